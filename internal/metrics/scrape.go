package metrics

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/engine/rules"
)

// Collect locks the engine for one report at a time, so that a scrape never delays admission for long.
func (g *gauges) Collect(out chan<- prometheus.Metric) {
	s := scrape{gauges: g, out: out, pairs: labelPairs{}, last: []string{g.opts.Role()}, workloadCounts: g.countWorkloads(), admittedBelow: map[string]int32{}}
	var clusterQueues, cohorts []string
	var localQueues []types.NamespacedName
	g.view(func(v engine.View) {
		clusterQueues, localQueues, cohorts = v.ClusterQueues(), v.LocalQueues(), v.Cohorts()
	})
	localQueues = slices.DeleteFunc(localQueues, func(name types.NamespacedName) bool {
		lq, _ := g.localQueues.LocalQueues(name.Namespace).Get(name.Name)
		return !g.selects(lq)
	})
	each(g.view, clusterQueues, engine.View.ClusterQueue, s.clusterQueue)
	for _, name := range clusterQueues {
		var balances []rules.Balance
		g.view(func(v engine.View) { balances = v.Balances(name, time.Now()) })
		s.budgets(name, balances)
	}
	each(g.view, localQueues, engine.View.LocalQueue, s.localQueue)
	each(g.view, cohorts, engine.View.Cohort, s.cohort)
}

// each reads the report of every name that still exists, and shows it once the engine is unlocked again.
func each[N, R any](view func(func(engine.View)), names []N, read func(engine.View, N) (R, bool), show func(R)) {
	for _, name := range names {
		var report R
		var exists bool
		view(func(v engine.View) { report, exists = read(v, name) })
		if exists {
			show(report)
		}
	}
}

// scrape turns reports into samples.
type scrape struct {
	*gauges
	workloadCounts
	out   chan<- prometheus.Metric
	pairs labelPairs
	// last has the values with which each series ends: the role, and those of the custom labels of the object that is being shown.
	last []string
	// admittedBelow is filled from the ClusterQueues before the cohorts are shown.
	admittedBelow map[string]int32
}

// with returns a scrape that adds the values of custom labels.
func (s scrape) with(custom []string) scrape {
	s.last = slices.Concat(s.last, custom)
	return s
}

func (s scrape) show(of *series, value float64, labels ...string) {
	s.out <- s.pairs.sample(of, value, slices.Concat(labels, s.last))
}

// showOneOf shows 1 for the current state, and 0 for the others.
func (s scrape) showOneOf(of *series, states []string, current string, labels ...string) {
	for _, state := range states {
		s.show(of, oneIf(state == current), append(labels, state)...)
	}
}

func (s scrape) tally(q queueGauges, t engine.Tally, finished int, queue ...string) {
	s.show(q.pending, float64(t.Pending-t.Parked), append(queue, "active")...)
	s.show(q.pending, float64(t.Parked), append(queue, "inadmissible")...)
	s.show(q.reserving, float64(t.Reserving), queue...)
	s.show(q.finished, float64(finished), queue...)
}

func (s scrape) clusterQueue(r engine.ClusterQueueReport) {
	name, cohort := r.Object.Name, r.Object.Spec.CohortName
	s = s.with(s.custom.clusterQueue.values(r.Object))
	counted := s.byClusterQueue[name]
	s.tally(s.ofCluster, r.Tally, counted.finished, name)
	s.admittedByLabels(name, r.Admitted)
	s.show(s.shapes, float64(r.ActiveLines), name, "active")
	s.show(s.shapes, float64(r.ParkedLines), name, "inadmissible")
	s.recomputed(name, r.Recomputations)
	for why, count := range counted.unadmitted {
		s.show(s.unadmitted, float64(count), name, why.reason, why.cause)
	}
	delays := s.delays[name]
	s.show(s.oldestWaiting, delays.waiting.Seconds(), name)
	s.show(s.oldestStopping, delays.stopping.Seconds(), name)
	s.show(s.unready, float64(delays.unreadyCount), name)
	s.show(s.oldestUnready, delays.unready.Seconds(), name)
	status := "pending"
	if r.Active {
		status = "active"
	} else if r.Reason == engine.ReasonTerminating {
		status = "terminating"
	}
	s.showOneOf(s.status, []string{"pending", "active", "terminating"}, status, name)
	s.show(s.info, 1, name, cohort, last(r.Cohorts, ""))
	s.show(s.skips, float64(r.PreemptionSkips), name)
	if r.WeightedShare != nil {
		share := r.ExactShare
		if math.IsInf(share, 1) {
			share = math.NaN() // Kueue does this for ClusterQueues, and not for cohorts.
		}
		s.show(s.share, share, name, cohort)
	}
	for _, above := range r.Cohorts {
		s.admittedBelow[above] += r.Admitted
	}
	if s.opts.ClusterQueueResources {
		s.resources(r)
	}
}

// admittedByLabels splits a ClusterQueue's admitted Workloads by their custom labels, if they have any.
func (s scrape) admittedByLabels(clusterQueue string, total int32) {
	labels, counts := len(s.custom.workload), s.admitted[clusterQueue]
	switch {
	case labels == 0:
		s.show(s.ofCluster.admitted, float64(total), clusterQueue)
	case len(counts) == 0:
		// A sum over the queue is then 0, and not absent.
		s.with(make([]string, labels)).show(s.ofCluster.admitted, 0, clusterQueue)
	}
	for values, count := range counts {
		s.with(values[:labels]).show(s.ofCluster.admitted, float64(count), clusterQueue)
	}
}

// recomputed shows the one counter that the engine keeps itself, since no write follows from what it counts.
func (s scrape) recomputed(clusterQueue string, r engine.Recomputations) {
	for result, count := range map[string]int{"new_targets": r.NewVictims, "deferred_fit": r.NoVictims, "skipped": r.Skipped} {
		if count > 0 {
			s.out <- prometheus.MustNewConstMetric(s.recomputations.desc, prometheus.CounterValue, float64(count), append([]string{clusterQueue, result}, s.last...)...)
		}
	}
}

func (s scrape) resources(r engine.ClusterQueueReport) {
	requested := map[corev1.ResourceName]quota.Amount{}
	for _, u := range r.Usage {
		labels := []string{r.Object.Spec.CohortName, r.Object.Name, u.Flavor, string(u.Resource)}
		s.show(s.reservation, units(u.Reserved, u.Resource), labels...)
		s.show(s.usage, units(u.Admitted, u.Resource), labels...)
		s.show(s.nominal, units(u.Nominal, u.Resource), labels...)
		s.show(s.borrowLimit, units(u.BorrowingLimit, u.Resource), labels...)
		s.show(s.lendLimit, units(u.LendingLimit, u.Resource), labels...)
		requested[u.Resource] = 0
	}
	maps.Copy(requested, r.Requested)
	for resource, amount := range requested {
		s.show(s.requested, units(amount, resource), r.Object.Name, string(resource))
	}
}

func (s scrape) budgets(clusterQueue string, balances []rules.Balance) {
	for _, b := range balances {
		labels := []string{clusterQueue, string(b.Per), b.Name, string(b.Resource), string(b.Period)}
		s.show(s.budget, b.Hours, labels...)
		s.show(s.budgetSpent, b.Spent, labels...)
		s.show(s.budgetCommitted, b.Committed, labels...)
	}
}

func (s scrape) localQueue(r engine.LocalQueueReport) {
	name, namespace, cq := r.Object.Name, r.Object.Namespace, r.Object.Spec.ClusterQueue
	counted := s.byLocalQueue[types.NamespacedName{Namespace: namespace, Name: name}]
	s = s.with(s.custom.localQueue.values(r.Object))
	s.tally(s.ofLocal, r.Tally, counted.finished, name, namespace)
	s.show(s.ofLocal.admitted, float64(r.Admitted), name, namespace)
	for why, count := range counted.unadmitted {
		s.show(s.localUnadmitted, float64(count), name, namespace, cq, why.reason, why.cause)
	}
	active := "False"
	if r.Active {
		active = "True"
	}
	s.showOneOf(s.localStatus, []string{"True", "False", "Unknown"}, active, name, namespace)
	for _, u := range r.Usage {
		s.show(s.localReservation, units(u.Reserved, u.Resource), name, namespace, u.Flavor, string(u.Resource))
		s.show(s.localUsage, units(u.Admitted, u.Resource), name, namespace, u.Flavor, string(u.Resource))
	}
	if r.Consumed != nil {
		s.show(s.score, r.Score, name, namespace, cq)
	}
}

func (s scrape) cohort(r engine.CohortReport) {
	s = s.with(s.custom.cohort.values(r.Object))
	parent := ""
	if len(r.Cohorts) > 0 {
		parent = r.Cohorts[0]
	}
	s.show(s.cohortInfo, 1, r.Name, parent, last(r.Cohorts, r.Name))
	s.show(s.cohortBusy, float64(s.admittedBelow[r.Name]), r.Name)
	if r.WeightedShare != nil {
		s.show(s.cohortShare, r.ExactShare, r.Name)
	}
	for of, amount := range r.Quota {
		s.show(s.cohortQuota, units(amount, of.Resource), r.Name, of.Flavor, string(of.Resource))
		s.show(s.cohortReserved, units(r.Reserved[of], of.Resource), r.Name, of.Flavor, string(of.Resource))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func units(amount quota.Amount, resource corev1.ResourceName) float64 {
	if amount == quota.Unlimited {
		return math.Inf(1)
	}
	return amount.Units(resource)
}

func last(names []string, otherwise string) string {
	if len(names) == 0 {
		return otherwise
	}
	return names[len(names)-1]
}
