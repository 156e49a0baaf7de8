package lifecycle

import (
	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// DependsOnPods reports whether the next step of wl depends on its live pods. That is so once it has an admission but
// no running job, since until then the job's controller looks after the pods.
func DependsOnPods(wl *kueue.Workload) bool {
	return wl.Status.Admission != nil && (workload.Is(wl, workload.Finished) || wl.DeletionTimestamp != nil || workload.Ownerless(wl))
}

// stopLeftovers asks for the deletion of live pods that have to go, where no job is left to stop them.
func (p *plan) stopLeftovers() {
	wl := p.read
	switch {
	case !p.PodsLeft:
	case workload.Is(wl, workload.Evicted) && (workload.Is(wl, workload.Finished) || workload.Orphaned(wl)):
		p.StopPods = workload.WhyLeaving(wl)
	case wl.DeletionTimestamp != nil && p.reached(wl.DeletionTimestamp.Add(workload.PodCleanupTimeout)):
		p.StopPods = "Its Workload was deleted"
	}
}

// finishOrphan ends a Workload whose job is gone. The pods that the job left behind keep their priority and stay
// charged, until they end or the Workload is evicted.
func (p *plan) finishOrphan() {
	switch {
	case !p.PodsLeft:
		workload.Finish(p.edit(), workload.ReasonOwnerNotFound, "The job of this Workload no longer exists", p.Now)
	case !workload.Active(p.read):
		p.evict(workload.ReasonDeactivated, "", "The Workload is deactivated")
	default:
		p.applyStopPolicies()
	}
}

// releaseOwnerless frees the quota of a Workload that has no job to stop first.
func (p *plan) releaseOwnerless(message string) {
	if workload.Ownerless(p.Want) && workload.HasQuota(p.Want) && !p.PodsLeft {
		workload.Release(p.edit(), workload.ReasonPending, message, p.Now)
	}
}

// deleteIfExpired deletes a finished Workload that has been kept for long enough, and is charged for no pod.
func (p *plan) deleteIfExpired() {
	keep, finished := p.policy.AfterFinished, workload.Condition(p.read, workload.Finished)
	if keep != nil && !p.PodsLeft && p.read.DeletionTimestamp == nil && p.reached(finished.LastTransitionTime.Add(*keep)) {
		p.Action = Delete
		p.inform("Deleted", "Finished Workloads are kept for "+keep.String())
	}
}
