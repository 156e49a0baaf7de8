package pods

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// set is some pods and what they want of their one Workload.
type set struct {
	key
	*gatedpods.Want
	pods []*gatedpods.Pod
	// parentCreated is zero unless the set is a parent's.
	parentCreated metav1.Time
	inOrder       bool
}

// setOf returns the set that k names, or nil if nothing wants a Workload under that key.
func (c *Controller) setOf(ctx context.Context, k key, pods []*gatedpods.Pod, workloads []*kueue.Workload) (*set, error) {
	switch {
	case k.group:
		return &set{key: k, Want: gatedpods.GroupWant(k.Name, pods, c.opts.LabelKeysToCopy), pods: pods}, nil
	case k.parent != nil:
		parent, err := c.parentOf(ctx, k)
		if parent == nil || !parent.Marked || parent.DeletionTimestamp != nil {
			return nil, err
		}
		// A group beyond the replicas is a surge, of whatever size the rollout chose, or is being scaled away.
		if k.parent == gatedpods.LeaderWorkerSet && k.index >= parent.Replicas && !slices.ContainsFunc(pods, (*gatedpods.Pod).Present) {
			// The pods of an evicted surge come back, and must find its deactivation or backoff.
			if !parent.RollingOut || !slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool {
				return workload.OwnedBy(wl, parent.UID) && (workload.Leaving(wl) || !workload.HasQuota(wl))
			}) {
				return nil, nil
			}
			c.loop.AddAfter(k, workloadsync.Recheck)
		}
		return &set{key: k, Want: parent.Want(k.index), pods: pods, parentCreated: parent.CreationTimestamp, inOrder: parent.InOrder}, nil
	case len(pods) == 0 || pods[0].DeletionTimestamp != nil && !pods[0].Active(time.Now()):
		return nil, nil
	default:
		return &set{key: k, Want: pods[0].Want(), pods: pods[:1]}, nil
	}
}

// has reports whether wl, which has the key of the set, is its own and not that of a namesake.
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

// askOf returns what the set wants of wl. What its pods do not tell stays as it is.
func (s *set) askOf(wl *kueue.Workload) workloadsync.Desired {
	ask := s.Ask
	if ask.Ref == nil {
		ask.Ref, ask.Annotations, ask.Prebuilt = write.WorkloadRef(wl), wl.Annotations, wl.Annotations[jobkind.PrebuiltKey] != ""
	}
	if ask.Spec.QueueName == "" {
		ask.Spec.QueueName = wl.Spec.QueueName
	}
	switch {
	case ask.Spec.PodSets == nil || ask.Prebuilt || s.Paused || s.parent == nil && len(wl.Status.ReclaimablePods) > 0:
		ask.Spec.PodSets, ask.Spec.MaximumExecutionTimeSeconds = wl.Spec.PodSets, wl.Spec.MaximumExecutionTimeSeconds
	case s.parent == nil:
	case workload.HasQuota(wl) || s.fromManager():
		ask.Spec.PodSets = s.asEnlargedIn(wl)
	case workload.LargerPodsOf(wl) != "" && !workload.OnHold(wl):
		// Following the gated pods, which may be about to go, would edit the spec and so void that condition.
		ask.Spec.PodSets = s.asEnlargedIn(wl)
	default:
		ask.Spec.PodSets = s.enlarged()
	}
	return ask
}
