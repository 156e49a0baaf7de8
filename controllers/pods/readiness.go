package pods

import (
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
)

// reportReadiness records in want, a copy of the set's Workload, whether all that should run now does.
func (c *Controller) reportReadiness(r *roster, want *kueue.Workload, away bool) {
	if again := c.readiness.Report(want, r.readiness(away), time.Now()); again > 0 {
		c.loop.AddAfter(r.key, again)
	}
}

// readiness judges the pods that are wanted and admitted. Those of a set that is away on a worker cluster stay gated,
// and show the status of their copies. A parent's pods show none, so there the worker alone keeps time.
func (r *roster) readiness(away bool) workloadsync.Readiness {
	pods := r.active
	if away {
		pods = r.pods
	}
	var present, healthy, initializing int
	for _, pod := range gatedpods.Filter(pods, (*gatedpods.Pod).Present) {
		if !away && r.roleOf(pod) == nil {
			continue
		}
		present++
		switch pod.Health {
		case live.Healthy:
			healthy++
		case live.Initializing:
			initializing++
		}
	}
	wanted := min(podsIn(r.ask.Spec.PodSets), r.size()) - r.sum(func(role role) int { return role.succeeded })
	if r.scalable() {
		// Replicas that wait for quota are not late.
		wanted = min(wanted, r.paidFor(r.roles[0]))
	}
	found := workloadsync.Readiness{State: workloadsync.Late, Stage: 1, Certain: true}
	switch {
	case healthy >= wanted || away && r.parent != nil:
		found.State = workloadsync.Ready
	case healthy+initializing >= wanted || r.inOrder && initializing > 0 && healthy+initializing == present:
		found.State = workloadsync.Excused
	case r.inOrder:
		found.Stage += healthy
	}
	return found
}
