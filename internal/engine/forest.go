package engine

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/rules"
)

// forest has all queues, and the quota trees that they form. A change to a queue only marks its tree as stale. The accounts
// of a stale tree are not kept up to date, and the next refresh replaces it.
type forest struct {
	clusterQueues map[string]*clusterQueue
	// localQueues are by namespace, and then by name.
	localQueues map[string]map[string]*localQueue
	cohorts     map[string]*treeNode
	// trees leaves out those without a ClusterQueue.
	trees []*tree
	// allStale means that an object has changed which any queue may use.
	anyStale, allStale bool
}

func newForest() forest {
	return forest{clusterQueues: map[string]*clusterQueue{}, localQueues: map[string]map[string]*localQueue{}, cohorts: map[string]*treeNode{}}
}

// clusterQueue returns the queue of that name, which it adds if need be.
func (f *forest) clusterQueue(name string) *clusterQueue {
	q := f.clusterQueues[name]
	if q == nil {
		q = &clusterQueue{name: name, withQuota: sets.New[*entry](), locals: sets.New[*localQueue](), lines: sets.New[*line](), unsteady: sets.New[*line]()}
		f.clusterQueues[name] = q
		f.markStale(q)
	}
	return q
}

// localQueue returns the queue of that name, which it adds if need be.
func (f *forest) localQueue(namespace, name string) *localQueue {
	lq := f.localQueues[namespace][name]
	if lq == nil {
		lq = &localQueue{name: types.NamespacedName{Namespace: namespace, Name: name}, lines: map[string]*line{}, withQuota: sets.New[*entry]()}
		if f.localQueues[namespace] == nil {
			f.localQueues[namespace] = map[string]*localQueue{}
		}
		f.localQueues[namespace][name] = lq
	}
	return lq
}

func (f *forest) dropIfUnused(lq *localQueue) {
	if lq.obj != nil || len(lq.lines) > 0 || len(lq.withQuota) > 0 {
		return
	}
	siblings := f.localQueues[lq.name.Namespace]
	if siblings[lq.name.Name] != lq {
		return
	}
	delete(siblings, lq.name.Name)
	if len(siblings) == 0 {
		delete(f.localQueues, lq.name.Namespace)
	}
}

// unused means that q has been deleted, and that nothing is booked in it any more.
func (q *clusterQueue) unused() bool {
	return q.obj == nil && len(q.withQuota) == 0 && len(q.preemptors) == 0
}

func (q *clusterQueue) stale() bool { return q.node == nil || q.node.tree.stale }

func (f *forest) markStale(q *clusterQueue) {
	f.anyStale = true
	if q.node != nil {
		q.node.tree.stale = true
	}
}

func (f *forest) markAllStaleIf(changed bool) {
	if !changed || f.allStale {
		return
	}
	f.anyStale, f.allStale = true, true
	for _, t := range f.trees {
		t.stale = true
	}
}

// rebuild replaces the stale trees, and charges their bookings to the new ones. It costs their queues, lines and
// bookings, never the waiting Workloads.
func (e *Engine) rebuild() {
	f, all := &e.forest, e.forest.allStale
	if all {
		e.catalog.calendar.rebuild()
	}
	e.vacating.reset(&e.catalog)
	queues := f.staleQueues()
	e.forgetStalePreemptions()
	oldTerms := e.preemptions.history.staleTerms(f)
	maps.DeleteFunc(e.time.timers, func(t *tree, _ instant) bool { return t.stale })
	e.agenda.trees = slices.DeleteFunc(e.agenda.trees, func(t *tree) bool { return t.stale })
	e.pods.rechargeStale(all)

	for _, root := range f.remakeNodes(queues, &e.catalog, &e.changes) {
		t := newTree(root, &e.time, &e.nodes)
		root.openAccounts()
		e.catalog.calendar.override(t)
		if e.search.fair() {
			root.groupAccounts(nil, nil)
		}
		if len(t.queues) > 0 {
			f.trees = append(f.trees, t)
		}
	}
	e.preemptions.history.forgetChanged(f, oldTerms)
	e.attachBudgets(queues)
	e.nodes.setTrees(f.trees)
	if all {
		e.rebookAllNodes()
	}
	for name, q := range queues {
		if f.clusterQueues[name] == nil {
			// The owner must learn that its flavors are free. Nobody takes the changes of a follower, which must not collect names.
			e.changes.queues.Insert(name)
			if !e.leading {
				e.changes.queues.Delete(name)
			}
			continue
		}
		for _, w := range slices.Concat(q.withQuota.UnsortedList(), q.preemptors) {
			w.chargeTree()
		}
		e.rebuilt(q)
	}
	for _, siblings := range f.localQueues {
		for _, lq := range siblings {
			if all || lq.obj != nil && queues[lq.obj.Spec.ClusterQueue] != nil {
				e.attach(lq)
			}
		}
	}
}

// staleQueues returns the queues to rebuild, by name. A tree that one of them joins is stale too.
func (f *forest) staleQueues() map[string]*clusterQueue {
	for _, q := range f.clusterQueues {
		if q.unused() {
			f.markStale(q)
		}
		if q.stale() && q.obj != nil && f.cohorts[q.obj.Spec.CohortName] != nil {
			f.cohorts[q.obj.Spec.CohortName].tree.stale = true
		}
	}
	stale := maps.Clone(f.clusterQueues)
	maps.DeleteFunc(stale, func(_ string, q *clusterQueue) bool { return !q.stale() })
	return stale
}

// remakeNodes drops the stale trees, makes new nodes for their cohorts and for those queues, and returns the new roots.
func (f *forest) remakeNodes(queues map[string]*clusterQueue, cat *catalog, changed *changes) (roots []*treeNode) {
	f.trees = slices.DeleteFunc(f.trees, func(t *tree) bool { return t.stale })
	maps.DeleteFunc(f.cohorts, func(_ string, n *treeNode) bool { return f.allStale || n.tree.stale })
	f.anyStale, f.allStale = false, false

	var cohortNode func(name string) *treeNode
	link := func(n *treeNode, parent string) {
		if parent == "" {
			roots = append(roots, n)
			return
		}
		n.parent = cohortNode(parent)
		n.parent.children = append(n.parent.children, n)
	}
	cohortNode = func(name string) *treeNode {
		if f.cohorts[name] == nil {
			// A name with no object is a root without quota.
			spec := ptr.Deref(cat.cohorts[name], kueue.Cohort{}).Spec
			f.cohorts[name] = &treeNode{name: name, groups: spec.ResourceGroups, weight: weightOf(spec.FairSharing)}
			changed.cohorts.Insert(name)
			link(f.cohorts[name], spec.ParentName)
		}
		return f.cohorts[name]
	}
	for _, name := range slices.Sorted(maps.Keys(cat.cohorts)) {
		if f.cohorts[name] == nil && cat.cycleAbove(name) == nil {
			cohortNode(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if q := queues[name]; q.unused() {
			q.rules = rules.Policy{}
			delete(f.clusterQueues, name)
		} else {
			parent := cat.configure(q)
			link(q.node, parent)
		}
	}
	return roots
}

// configure gives q a new node and reads its spec. It returns the cohort to put it in, which is none below a cycle.
func (cat *catalog) configure(q *clusterQueue) (parent string) {
	q.node, q.rules, q.topology, q.reservations = &treeNode{name: q.name, queue: q}, rules.Policy{}, queueTopology{}, nil
	if q.obj == nil {
		return ""
	}
	spec := &q.obj.Spec
	cycle := cat.cycleAbove(spec.CohortName)
	q.spec, q.inactive = cat.config.specOf(spec), cat.whyInactive(q.obj, cycle)
	q.rules, q.topology = rules.For(cat.policies[q.name], spec.ResourceGroups), cat.topologyOf(q.obj)
	q.reservations = cat.reservationsFor(q)
	// Backfill protects the first Workload in its own way.
	q.spec.strict = q.spec.strict && !q.rules.Backfill
	if cat.simplified {
		q.spec.own, q.spec.reclaim, q.rules.Backfill = "", "", false
	}
	q.spec.byUser = q.spec.byUsage && q.rules.UsersTakeTurns
	q.node.groups, q.node.weight = spec.ResourceGroups, weightOf(spec.FairSharing)
	if cycle != nil {
		return ""
	}
	return spec.CohortName
}
