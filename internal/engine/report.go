package engine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// View reads the engine. It is valid until the engine is next changed; the reports stay valid.
type View struct{ engine *Engine }

// View returns a view of the present state.
func (e *Engine) View() View {
	e.refresh()
	return View{e}
}

// Tally counts the Workloads of a queue as they are stored, whatever is in flight.
type Tally struct {
	// Pending are queued or will be again by themselves. Parked are those of them that wait for a change
	// rather than for their turn or their victims.
	Pending, Parked     int32
	Reserving, Admitted int32
	// ActiveLines and ParkedLines count the lines that have a pending Workload which is not parked, and one which is.
	ActiveLines, ParkedLines int32
	// Requested is what the pending Workloads ask for.
	Requested map[corev1.ResourceName]quota.Amount
	// Usage has every resource that the ClusterQueue lists: flavors in the order of its spec, resources by name.
	// One that it has dropped is there too, with a quota of 0, for as long as it is in use.
	Usage []Usage
}

// Usage is what a queue's Workloads have of one resource in one flavor.
type Usage struct {
	FlavorResource
	Reserved, Admitted quota.Amount
	// Nominal and the limits are the ClusterQueue's. A limit that is not set is quota.Unlimited.
	Nominal, BorrowingLimit, LendingLimit quota.Amount
}

// ClusterQueueReport describes a ClusterQueue.
type ClusterQueueReport struct {
	// Object is the version that the engine has seen.
	Object *kueue.ClusterQueue
	// Policy is nil if the queue has none.
	Policy *sluice.QueuePolicy
	Activity
	Tally
	// Cohorts are the cohorts above the queue, from its parent to the root. It is empty below a cycle.
	Cohorts []string
	// WithQuota counts the Workloads that have quota, or will once a write is stored.
	WithQuota int
	// WeightedShare is nil without fair sharing. It is ExactShare rounded up.
	WeightedShare *int64
	ExactShare    float64
	// PreemptionSkips counts the preemptions of the queue's last round that an earlier decision made impossible.
	PreemptionSkips int
	Recomputations  Recomputations
}

// Recomputations counts how often a nominee had to be judged again because an earlier preemptor of its round had taken one of its victims.
// It then found other victims, needed none beside those that are stopping, or lost its turn.
type Recomputations struct{ NewVictims, NoVictims, Skipped int }

// LocalQueueReport describes a LocalQueue.
type LocalQueueReport struct {
	Object *kueue.LocalQueue
	Activity
	Tally
	// Consumed is to be stored in the status, from where a new leader loads it. It is nil without
	// admission fair sharing. Score is the weighted usage that orders the queue.
	Consumed *kueue.AdmissionFairSharingStatus
	Score    float64
}

// CohortReport describes a cohort that is not in or below a cycle.
type CohortReport struct {
	Name string
	// Object is nil for a cohort that is only named by its children.
	Object *kueue.Cohort
	// Cohorts are the cohorts above it, from its parent to the root.
	Cohorts []string
	// Quota is its own and what its children lend. Reserved is all that is reserved below it.
	Quota, Reserved map[FlavorResource]quota.Amount
	WeightedShare   *int64
	ExactShare      float64
}

// ClusterQueues returns the sorted names of the ClusterQueues.
func (v View) ClusterQueues() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.engine.forest.clusterQueues)), func(name string) bool { return v.engine.forest.clusterQueues[name].obj == nil })
}

// LocalQueues returns the names of the LocalQueues.
func (v View) LocalQueues() []types.NamespacedName {
	var names []types.NamespacedName
	for _, siblings := range v.engine.forest.localQueues {
		for _, lq := range siblings {
			if lq.obj != nil {
				names = append(names, lq.name)
			}
		}
	}
	return names
}

// Cohorts returns the sorted names of the cohorts.
func (v View) Cohorts() []string { return slices.Sorted(maps.Keys(v.engine.forest.cohorts)) }

// ClusterQueue reports on a ClusterQueue, if the engine knows it.
func (v View) ClusterQueue(name string) (ClusterQueueReport, bool) {
	q := v.engine.forest.clusterQueues[name]
	if q == nil || q.obj == nil {
		return ClusterQueueReport{}, false
	}
	return ClusterQueueReport{
		Object: q.obj, Policy: v.engine.catalog.policies[name], Activity: q.activity(), Tally: tally(q, q.withQuota, q.locals.UnsortedList()),
		Cohorts: q.node.ancestors(), WithQuota: len(q.withQuota), WeightedShare: v.weightedShare(q.node), PreemptionSkips: q.skips,
		ExactShare: q.node.share(quota.Reserved).Thousandths(), Recomputations: q.recomputations,
	}, true
}

// LocalQueue reports on a LocalQueue, if the engine knows it.
func (v View) LocalQueue(name types.NamespacedName) (LocalQueueReport, bool) {
	lq := v.engine.forest.localQueues[name.Namespace][name.Name]
	if lq == nil || lq.obj == nil {
		return LocalQueueReport{}, false
	}
	report := LocalQueueReport{Object: lq.obj, Activity: lq.activity(), Tally: tally(lq.queue, lq.withQuota, []*localQueue{lq})}
	if lq.queue != nil && v.engine.config.UsageSharing != nil {
		report.Consumed, report.Score = lq.usageStatus(), lq.usage.score
	}
	return report, true
}

// Cohort reports on a cohort, if the engine knows it.
func (v View) Cohort(name string) (CohortReport, bool) {
	n := v.engine.forest.cohorts[name]
	if n == nil {
		return CohortReport{}, false
	}
	report := CohortReport{
		Name: name, Object: v.engine.catalog.cohorts[name], Cohorts: n.ancestors(), WeightedShare: v.weightedShare(n), ExactShare: n.share(quota.Reserved).Thousandths(),
		Quota: map[FlavorResource]quota.Amount{}, Reserved: map[FlavorResource]quota.Amount{},
	}
	for key, account := range n.accounts {
		report.Quota[key.Value()] = account.Quota()
	}
	for _, q := range n.tree.queues {
		if n.contains(q.node) {
			for key, account := range q.node.accounts {
				report.Reserved[key.Value()] = report.Reserved[key.Value()].Plus(account.Used(quota.Reserved))
			}
		}
	}
	return report, true
}

func (v View) weightedShare(n *treeNode) *int64 {
	if !v.engine.search.fair() {
		return nil
	}
	return new(n.share(quota.Reserved).PerMille())
}

func (n *treeNode) ancestors() []string {
	var names []string
	for n = n.parent; n != nil; n = n.parent {
		names = append(names, n.name)
	}
	return names
}

// tally counts the Workloads that have quota and the lines of locals against the quota of q, which may be nil.
func tally(q *clusterQueue, withQuota sets.Set[*entry], locals []*localQueue) Tally {
	t := Tally{Requested: requests{}}
	index := map[accountKey]int{}
	if q != nil {
		for i, key := range q.reportedAccounts() {
			account := q.node.accounts[key]
			index[key] = i
			t.Usage = append(t.Usage, Usage{FlavorResource: key.Value(), Nominal: account.Nominal, BorrowingLimit: account.BorrowingLimit, LendingLimit: account.LendingLimit})
		}
	}
	for w := range withQuota {
		t.addWithQuota(w, index)
	}
	for _, lq := range locals {
		if !workload.QueueStopped(lq.obj.Spec.StopPolicy) {
			t.addBacklog(&lq.backlog)
		}
	}
	return t
}

// reportedAccounts returns those that q lists, and those that it has dropped while they are in use. The accounts of
// one flavor stand together.
func (q *clusterQueue) reportedAccounts() []accountKey {
	keys := make([]accountKey, len(q.resources))
	for i, g := range q.resources {
		keys[i] = g.key
	}
	if len(q.node.accounts) == len(keys) {
		return keys
	}
	byName := func(a, b accountKey) int { return a.Value().compare(b.Value()) }
	for _, key := range slices.SortedFunc(maps.Keys(q.node.accounts), byName) {
		if q.node.accounts[key].Used(quota.Reserved) == 0 || slices.Contains(keys, key) {
			continue
		}
		at := slices.IndexFunc(keys, func(other accountKey) bool { return other.Value().Flavor == key.Value().Flavor })
		if at < 0 {
			at = len(keys)
		}
		for at < len(keys) && keys[at].Value().Flavor == key.Value().Flavor && byName(keys[at], key) < 0 {
			at++
		}
		keys = slices.Insert(keys, at, key)
	}
	return keys
}

// FlavorInUse reports whether a ClusterQueue lists a flavor, or a Workload or its pods are charged in it.
func (v View) FlavorInUse(name string) bool {
	for _, q := range v.engine.forest.clusterQueues {
		if slices.ContainsFunc(q.resources, func(g queueResource) bool { return g.key.Value().Flavor == name }) {
			return true
		}
		for w := range q.withQuota {
			if slices.ContainsFunc(w.charges, func(c charge) bool { return c.key.Value().Flavor == name }) {
				return true
			}
		}
	}
	return false
}

func (t *Tally) addWithQuota(w *entry, index map[accountKey]int) {
	admitted := workload.Is(w.obj, workload.Admitted)
	switch {
	case w.finished():
		// Its pods are usage, but it is not among the Workloads of the queue any more.
		admitted = true
	case !workload.HasQuota(w.obj):
		t.Pending++
		return
	case admitted:
		t.Reserving++
		t.Admitted++
	default:
		t.Reserving++
	}
	for _, c := range w.charges {
		if i, listed := index[c.key]; listed {
			t.Usage[i].Reserved = t.Usage[i].Reserved.Plus(c.amount)
			if admitted {
				t.Usage[i].Admitted = t.Usage[i].Admitted.Plus(c.amount)
			}
		}
	}
}
