package pods

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// wantedName returns the name of the Workload that the set, which may be nil, would adopt or create if it had none.
// It is empty if the set would do neither.
func (s *set) wantedName() (name string, prebuilt bool) {
	switch {
	case s == nil:
		return "", false
	case s.Ask.Prebuilt && slices.ContainsFunc(s.pods, (*gatedpods.Pod).Waiting):
		return s.Workload, true
	case s.Obstacle != nil || s.Ask.Spec.PodSets == nil || s.Paused:
		return "", false
	default:
		return s.Workload, false
	}
}

// planWithoutWorkload gets a Workload for a set that has none in the cache.
func (s *set) planWithoutWorkload() (steps plan) {
	switch name, prebuilt := s.wantedName(); {
	case prebuilt:
		return s.adopt()
	case s.Obstacle != nil:
		return s.warnOfObstacle()
	case name == "":
		return nil
	case s.named == nil:
		return s.Create(s.Ask, name, s.Since, func(wl *kueue.Workload) {
			s.Attach(wl)
			s.recordGated(wl)
		})
	}
	if k, _ := keyOfWorkload(s.named); k != s.key {
		steps = s.warn("WorkloadNameConflict", "The pods wait for Workload "+s.Workload+" to be deleted, which has the name of their own but is not")
	}
	return append(steps, workloadsync.SyncOnChange{Workload: s.named})
}

func (s *set) warn(reason, message string) plan {
	return plan{workloadsync.Warn{About: s.Ask.Ref, Reason: reason, Message: message}}
}

// adopt makes the prebuilt Workload that the set names its own. Every event of that Workload brings another sync.
func (s *set) adopt() plan {
	wl := s.named
	if wl == nil || wl.DeletionTimestamp != nil {
		return s.warn("WorkloadNotFound", fmt.Sprintf("The pod waits for its prebuilt Workload %q, which does not exist", s.Workload))
	}
	if metav1.GetControllerOfNoCopy(wl) == nil && !workload.OfGroup(wl) && !workload.Orphaned(wl) {
		return workloadsync.Adopt(wl, s.Attach)
	}
	if k, ours := keyOfWorkload(wl); !ours || k != s.key || !s.has(wl) {
		return s.warn("WorkloadNameConflict", fmt.Sprintf("The prebuilt Workload %q belongs to another job", wl.Name))
	}
	return nil
}

// release gives back the quota of a set whose pods have stopped. See Planner.Released for keepOut.
func (m *members) release(keepOut bool, message string) plan {
	if m.chain.Growth != nil {
		return plan{m.Drop(m.chain.Growth)}
	}
	want := m.Released(m.wl, keepOut, message)
	m.reportMembers(want)
	return plan{stopLivePods{m.wl, message}, confirmStopped{m.wl, m.facts.pods}, workloadsync.WriteStatus{Read: m.wl, Want: want}}
}

// fail finishes the Workload of a set that will never start.
func (m *members) fail(reason, message string) plan {
	return plan{confirmStopped{m.wl, m.facts.pods}, m.Fail(m.desired.Ref, m.wl, reason, message)}
}

// planDeleting deletes the pods of a Workload that is being deleted, and lets it go once they have stopped. The
// waiting pods of a parent are spared, because the parent asks for a new Workload.
func (f *facts) planDeleting(pods []*gatedpods.Pod, wl *kueue.Workload) plan {
	owned := owners(wl)
	toDelete := append(f.activeUnder(pods, wl), gatedpods.Filter(pods, func(pod *gatedpods.Pod) bool {
		return f.parent == nil && pod.Waiting() && owned.Has(pod.UID)
	})...)
	if len(toDelete) > 0 {
		return plan{stopPods{toDelete, "WorkloadDeleted", "Its Workload was deleted"}}
	}
	return f.CompleteDeletion(wl, func(string) plan { return plan{confirmStopped{wl, f.pods}} })
}

// planUnwanted ends a Workload that no set wants any more. Pods that were left behind run on and stay charged,
// and can still be evicted.
func (f *facts) planUnwanted(wl *kueue.Workload) (steps plan) {
	switch active := f.activeUnder(f.pods, wl); {
	case workload.Is(wl, workload.Finished):
		return plan{workloadsync.DropFinalizer{Workload: wl}}
	case wl.DeletionTimestamp != nil:
		return f.planDeleting(f.pods, wl)
	case len(active) > 0 && !workload.MayRun(wl):
		return stopUnadmitted(active, wl)
	case len(active) > 0:
		return nil
	case f.parent != nil && len(wl.OwnerReferences) > 0:
		return workloadsync.Discard(write.JobRef(wl), wl, "has no pods any more")
	}
	if owner := metav1.GetControllerOfNoCopy(wl); owner != nil && !slices.ContainsFunc(f.pods, func(pod *gatedpods.Pod) bool { return pod.UID == owner.UID }) {
		steps = append(steps, confirmOurs{wl})
	}
	if workload.HasQuota(wl) {
		steps = append(steps, confirmStopped{wl, f.pods})
	}
	return append(steps, f.ConcludeDeleted(wl))
}
