package pods

import (
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// readiness judges the pods that are wanted and admitted. Those of a set that runs on a worker cluster stay gated,
// and show the status of their copies. A parent's pods show none, so only the worker applies the timeout to those.
func (m *members) readiness() workloadsync.Readiness {
	pods, onWorker := m.active, m.onWorker()
	inOrder := m.parent != nil && m.parentObject.InOrder
	if onWorker {
		pods = m.pods
	}
	var present, healthy, initializing int
	for _, pod := range gatedpods.Filter(pods, (*gatedpods.Pod).Present) {
		if !onWorker && m.roleOf(pod) == nil {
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
	wanted := min(workload.PodsIn(m.desired.Spec.PodSets), m.size()) - m.sum(func(role role) int { return role.succeeded + role.excused })
	if m.scalable() {
		// Replicas that wait for quota are not late.
		wanted = min(wanted, m.quotaFor(m.roles[0]))
	}
	found := workloadsync.Readiness{State: workloadsync.Late, Stage: 1, Certain: true}
	switch {
	case healthy >= wanted || onWorker && m.parent != nil:
		found.State = workloadsync.Ready
	case healthy+initializing >= wanted || inOrder && initializing > 0 && healthy+initializing == present:
		found.State = workloadsync.Excused
	case inOrder:
		found.Stage += healthy
	}
	return found
}
