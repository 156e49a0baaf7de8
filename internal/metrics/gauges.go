package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/engine"
)

// Observe registers the gauges, which read the engine through view at each scrape.
func (m *Metrics) Observe(view func(func(engine.View))) error {
	return m.registry.Register(newGauges(m, view))
}

// queueGauges are the gauges that ClusterQueues and LocalQueues both have.
type queueGauges struct {
	pending, reserving, admitted, finished *series
}

type gauges struct {
	*Metrics
	view  func(func(engine.View))
	descs []*prometheus.Desc

	ofCluster, ofLocal queueGauges

	shapes, recomputations                                            *series
	status, info, share, skips, unadmitted                            *series
	requested, reservation, usage, nominal, borrowLimit, lendLimit    *series
	localStatus, localUnadmitted, localReservation, localUsage, score *series
	oldestWaiting, oldestStopping, unready, oldestUnready             *series
	budget, budgetSpent, budgetCommitted                              *series
	cohortInfo, cohortShare, cohortQuota, cohortReserved, cohortBusy  *series
}

func newGauges(m *Metrics, view func(func(engine.View))) *gauges {
	g := &gauges{Metrics: m, view: view}
	shared := func(f family, ofWorkloads []string) queueGauges {
		admitted := f
		admitted.custom = slices.Concat(f.custom, ofWorkloads)
		return queueGauges{
			pending:   g.gauge(f, "pending_workloads", "Waiting Workloads: active ones wait for their turn, inadmissible ones for a change.", "status"),
			reserving: g.gauge(f, "reserving_active_workloads", "Workloads that have quota."),
			admitted:  g.gauge(admitted, "admitted_active_workloads", "Admitted Workloads that have not finished."),
			finished:  g.gauge(f, "finished_workloads", "Finished Workloads that still exist."),
		}
	}
	cluster, local := m.cluster.family, m.local.family
	g.ofCluster, g.ofLocal = shared(cluster, m.custom.workload.names()), shared(local, nil)

	const unadmitted = "Unfinished Workloads that are not admitted. The cause says why one has no quota."
	const share = "The share that fair sharing compares, in thousandths."
	g.status = g.gauge(cluster, "cluster_queue_status", "1 for the queue's status, which is pending, active or terminating.", "status")
	g.info = g.gauge(cluster, "cluster_queue_info", "Always 1; the labels place the queue in its cohort tree.", "parent_cohort", "root_cohort")
	g.share = g.gauge(cluster, "cluster_queue_weighted_share", share+" NaN while borrowing at weight 0.", "cohort")
	g.skips = g.gauge(cluster, "admission_cycle_preemption_skips", "Preemptions of the last pass that an earlier decision made impossible.")
	g.recomputations = g.gauge(cluster, "preemption_target_recomputations_total",
		"Preemptors that were judged again, since an earlier one of the same pass had taken a victim of theirs.", "result")
	g.shapes = g.gauge(cluster, "pending_scheduling_hashes", "Sets of waiting Workloads that are of one LocalQueue and ask for the same, and so are judged as one.", "status")
	g.unadmitted = g.gauge(cluster, "unadmitted_workloads", unadmitted, "reason", "underlying_cause")
	g.requested = g.gauge(cluster, "cluster_queue_resource_pending", "What waiting Workloads request.", "resource")

	own := family{prefix: "sluice_", labels: cluster.labels, custom: cluster.custom}
	g.oldestWaiting = g.gauge(own, "oldest_waiting_workload_seconds", "For how long the longest wait for quota has lasted, since creation or requeueing. 0 if none waits.")
	g.oldestStopping = g.gauge(own, "oldest_eviction_seconds", "For how long the slowest evicted or deleted Workload has kept its quota. 0 if none does.")
	g.unready = g.gauge(own, "unready_workloads", "Workloads that have quota while their admission checks or pods are not ready.")
	g.oldestUnready = g.gauge(own, "oldest_unready_workload_seconds", "For how long the slowest of the unready Workloads has been so. 0 if none is.")

	budgets := family{prefix: "sluice_budget_", labels: []string{"cluster_queue", "per", "name", "resource", "period"}}
	g.budget = g.gauge(budgets, "hours", "The resource-hours that a ClusterQueue, LocalQueue or user may use in a period.")
	g.budgetSpent = g.gauge(budgets, "spent_hours", "What has been used of a budget in this period.")
	g.budgetCommitted = g.gauge(budgets, "committed_hours", "What the jobs that have quota may still use of a budget, by their limits.")

	resources := family{prefix: prefix + "cluster_queue_", labels: []string{"cohort", "cluster_queue", "flavor", "resource"}, custom: cluster.custom}
	g.reservation = g.gauge(resources, "resource_reservation", "What Workloads that have quota are charged.")
	g.usage = g.gauge(resources, "resource_usage", "What admitted Workloads are charged.")
	g.nominal = g.gauge(resources, "nominal_quota", "The queue's own quota.")
	g.borrowLimit = g.gauge(resources, "borrowing_limit", "The borrowing limit, or +Inf.")
	g.lendLimit = g.gauge(resources, "lending_limit", "The lending limit, or +Inf.")

	g.localStatus = g.gauge(local, "status", "1 for the status of the Active condition, which is True, False or Unknown.", "active")
	g.localUnadmitted = g.gauge(local, "unadmitted_workloads", unadmitted, "cluster_queue", "reason", "underlying_cause")
	g.localReservation = g.gauge(local, "resource_reservation", "What Workloads that have quota are charged.", "flavor", "resource")
	g.localUsage = g.gauge(local, "resource_usage", "What admitted Workloads are charged.", "flavor", "resource")
	g.score = g.gauge(local, "admission_fair_sharing_usage", "The weighted past usage that admission fair sharing compares.", "cluster_queue")

	cohort := family{prefix: prefix + "cohort_", labels: []string{"cohort"}, custom: m.custom.cohort.names()}
	g.cohortInfo = g.gauge(cohort, "info", "Always 1; the labels place the cohort in its tree.", "parent_cohort", "root_cohort")
	g.cohortShare = g.gauge(cohort, "weighted_share", share+" +Inf while borrowing at weight 0.")
	g.cohortQuota = g.gauge(cohort, "subtree_quota", "The cohort's own quota and what its children lend.", "flavor", "resource")
	g.cohortReserved = g.gauge(cohort, "subtree_resource_reservations", "What is reserved in all queues below the cohort.", "flavor", "resource")
	g.cohortBusy = g.gauge(cohort, "subtree_admitted_active_workloads", "Admitted Workloads in all queues below the cohort.")
	return g
}

func (g *gauges) gauge(f family, name, help string, labels ...string) *series {
	s := newSeries(f.prefix+name, help, f.with(labels))
	g.descs = append(g.descs, s.desc)
	return s
}

func (g *gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range g.descs {
		out <- desc
	}
}
