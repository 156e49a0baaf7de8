package workloads

import (
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/workload"
)

// stopLeftovers asks for the deletion of live pods that have to go, where no job is left to stop them.
func (p *plan) stopLeftovers() {
	wl := p.read
	switch {
	case !p.podsLeft:
	case workload.Is(wl, workload.Evicted) && (workload.Is(wl, workload.Finished) || workload.Orphaned(wl)):
		p.stopPods = workloadsync.WhyLeaving(wl)
	case wl.DeletionTimestamp != nil && p.reached(wl.DeletionTimestamp.Add(livepods.Patience)):
		p.stopPods = "Its Workload was deleted"
	}
}

// finishOrphan ends a Workload whose job is gone. The pods that the job left behind keep their priority and stay
// charged, until they end or the Workload is evicted.
func (p *plan) finishOrphan() {
	switch {
	case !p.podsLeft:
		workload.Finish(p.edit(), workload.ReasonOwnerNotFound, "The job of this Workload no longer exists", p.now)
	case !workload.Active(p.read):
		p.evict(workload.ReasonDeactivated, "", "The Workload is deactivated")
	default:
		p.obeyQueues()
	}
}
