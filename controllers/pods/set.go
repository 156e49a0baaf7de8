package pods

import (
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// set is some pods and what they want of their one Workload.
type set struct {
	*facts
	*gatedpods.Want
	// pods are those of the facts, except that a single pod is alone.
	pods []*gatedpods.Pod
	// idleSurge says that this is a group of a LeaderWorkerSet beyond its replicas, and has no pods for now.
	idleSurge bool
	// chain is empty unless the set's Workload is a slice.
	chain workload.Chain
}

// set returns the set that the key names, or nil if nothing wants a Workload under that key.
func (f *facts) set() *set {
	switch parent := f.parentObject; {
	case f.group:
		return &set{facts: f, Want: gatedpods.GroupWant(f.Name, f.pods, f.LabelKeysToCopy), pods: f.pods}
	case f.parent != nil:
		if parent == nil || !parent.Marked || parent.DeletionTimestamp != nil {
			return nil
		}
		// A group beyond the replicas is being scaled away, or is a surge, of whatever size the rollout chose.
		idle := f.parent == gatedpods.LeaderWorkerSet && f.index >= parent.Replicas && !slices.ContainsFunc(f.pods, (*gatedpods.Pod).Present)
		// The pods of an evicted surge come back, and must find the deactivation or backoff on its Workload.
		evicted := func(wl *kueue.Workload) bool {
			return workload.OwnedBy(wl, parent.UID) && (workload.Leaving(wl) || !workload.HasQuota(wl))
		}
		if idle && (!parent.RollingOut || !slices.ContainsFunc(f.workloads, evicted)) {
			return nil
		}
		return &set{facts: f, Want: parent.Want(f.index), pods: f.pods, idleSurge: idle}
	case len(f.pods) == 0 || f.pods[0].DeletionTimestamp != nil && !f.pods[0].Active(f.Now):
		return nil
	default:
		return &set{facts: f, Want: f.pods[0].Want(), pods: f.pods[:1]}
	}
}

// fromManager reports whether a manager cluster has sent the set, which may be nil, and so provides its Workload.
func (s *set) fromManager() bool { return s != nil && s.Ask.Labels[workload.OriginLabel] != "" }

// isOffered reports whether wl was sent ahead of the set, and waits to be adopted by it.
func (s *set) isOffered(wl *kueue.Workload) bool {
	return s.fromManager() && workload.Unadopted(wl) && wl.Name == s.Workload && wl.DeletionTimestamp == nil
}

// owns is has, for a Workload that the set need not adopt first.
func (s *set) owns(wl *kueue.Workload) bool { return s.has(wl) && !workload.Unadopted(wl) }

// has reports whether wl, which has the key of the set, is its own and not that of an earlier set of the same name.
func (s *set) has(wl *kueue.Workload) bool {
	return s.group || workload.OwnedBy(wl, s.UID) && (s.parent != nil || wl.Name == s.Workload)
}

// inherits reports whether wl was left behind by an earlier parent of the same name, and asks for what this one does.
func (s *set) inherits(wl *kueue.Workload) bool {
	same := func(own, stored []byte) bool {
		return gatedpods.SameShape(own, stored) || gatedpods.EnlargedFrom(stored, own)
	}
	return s.parent != nil && len(wl.OwnerReferences) == 0 && wl.Labels[workload.JobUIDLabel] != string(s.UID) && !workload.Is(wl, workload.Finished) &&
		wl.Spec.QueueName == s.Ask.Spec.QueueName && workloadsync.Fits(s.Ask.Spec, wl, same)
}

// desiredOf returns what the set wants of wl. Whatever its pods do not tell stays as it is.
func (s *set) desiredOf(wl *kueue.Workload) workloadsync.Desired {
	desired := s.Ask
	if desired.Ref == nil {
		desired.Ref, desired.Annotations, desired.Prebuilt = write.WorkloadRef(wl), wl.Annotations, wl.Annotations[jobkind.PrebuiltKey] != ""
	}
	if desired.Spec.QueueName == "" {
		desired.Spec.QueueName = wl.Spec.QueueName
	}
	switch {
	case desired.Spec.PodSets == nil || desired.Prebuilt || s.Paused || s.parent == nil && len(wl.Status.ReclaimablePods) > 0:
		desired.Spec.PodSets, desired.Spec.MaximumExecutionTimeSeconds = wl.Spec.PodSets, wl.Spec.MaximumExecutionTimeSeconds
	case s.parent == nil:
	case workload.HasQuota(wl) || s.fromManager():
		desired.Spec.PodSets = s.asEnlargedIn(wl)
	case workload.LargerPodsOf(wl) != "" && !workload.OnHold(wl):
		// Following the gated pods, which may be about to go, would edit the spec and so void that condition.
		desired.Spec.PodSets = s.asEnlargedIn(wl)
	default:
		desired.Spec.PodSets = s.enlarged()
	}
	return desired
}
