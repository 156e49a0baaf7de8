package engine

import (
	"fmt"
	"maps"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// history says whom each Workload has preempted since it, or the terms of its tree, last changed. With several
// resources, priorities and policies, each step of a cycle of preemptions can be justified. Endless
// preemption would have to go round such a cycle twice, so the second round is refused.
type history map[types.UID]pastVictims

// pastVictims are those of one preemptor, which was in that ClusterQueue.
type pastVictims struct {
	sets.Set[types.UID]
	queue string
}

// jobID is the key of a Workload in the history. The slices of a chain have the same, since a job that grows back is the same job.
func jobID(wl *kueue.Workload) types.UID {
	if workload.Elastic(wl) {
		return types.UID(nameOf(wl).String())
	}
	return wl.UID
}

func (h history) record(preemptor types.UID, queue string, victim types.UID) {
	if h[preemptor].Set == nil {
		h[preemptor] = pastVictims{sets.New[types.UID](), queue}
	}
	h[preemptor].Insert(victim)
}

// staleTerms returns, by the queues of the preemptors, the terms of the trees that are about to be rebuilt.
func (h history) staleTerms(f *forest) map[string]string {
	old, described := map[string]string{}, termsByTree{}
	for _, past := range h {
		if q := f.clusterQueues[past.queue]; q == nil || q.stale() {
			old[past.queue] = described.of(q)
		}
	}
	return old
}

// forgetChanged forgets the preemptions in the trees whose terms a rebuild has changed. Most rebuilds change none, and a cycle
// could otherwise go round once more after each.
func (h history) forgetChanged(f *forest, old map[string]string) {
	changed, described := sets.New[string](), termsByTree{}
	for queue, terms := range old {
		if terms == "" || terms != described.of(f.clusterQueues[queue]) {
			changed.Insert(queue)
		}
	}
	maps.DeleteFunc(h, func(_ types.UID, past pastVictims) bool { return changed.Has(past.queue) })
}

// termsByTree describes each tree once.
type termsByTree map[*tree]string

// of returns "" for a queue that is nil or in no tree.
func (described termsByTree) of(q *clusterQueue) string {
	if q == nil || q.node == nil {
		return ""
	}
	t := q.node.tree
	if described[t] == "" {
		var terms strings.Builder
		t.root.writeTerms(&terms)
		described[t] = terms.String()
	}
	return described[t]
}

// writeTerms describes all that decides who may preempt whom at and below n: the shape of the tree, quotas, weights and policies.
func (n *treeNode) writeTerms(out *strings.Builder) {
	fmt.Fprint(out, "(", n.name, " ", n.weight)
	if q := n.queue; q != nil {
		fmt.Fprint(out, q.spec.own, q.spec.reclaim, q.spec.borrowAndPreempt, ptr.Deref(q.spec.borrowThreshold, math.MaxInt32))
	}
	for _, group := range n.groups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				account := n.accounts[keyOf(flavor.Name, r.Name)]
				fmt.Fprint(out, " ", flavor.Name, " ", r.Name, " ", account.Nominal, account.BorrowingLimit, account.LendingLimit)
			}
		}
	}
	for _, child := range n.children {
		child.writeTerms(out)
	}
	out.WriteString(")")
}

// endFlight is for a decision that is no longer in flight, with the stored version of its Workload. If that does not show
// the preemption which d recorded, the record is taken back, or the next try could pass for the second round of a cycle.
func (h history) endFlight(d *Decision, stored *kueue.Workload) {
	if d == nil || d.recordedFor == "" {
		return
	}
	evicted := workload.Evictions(stored, workload.ReasonPreempted, "") > workload.Evictions(d.Workload, workload.ReasonPreempted, "")
	if d.Action == Evict && !evicted || d.Action == DropEarmark && workload.Is(stored, workload.QuotaHeld) ||
		d.Action == Shrink && workload.PodsTaken(d.Workload, stored) == 0 {
		h[d.recordedFor].Delete(jobID(stored))
	}
}

// wouldRepeatCycle reports whether the preemptor has evicted that victim before, and a chain of preemptions leads from the
// victim back to the preemptor.
func (h history) wouldRepeatCycle(preemptor, victim types.UID) bool {
	if !h[preemptor].Has(victim) {
		return false
	}
	seen := sets.New(victim)
	for frontier := []types.UID{victim}; len(frontier) > 0; frontier = frontier[1:] {
		for next := range h[frontier[0]].Set {
			if !seen.Has(next) {
				seen.Insert(next)
				frontier = append(frontier, next)
			}
		}
	}
	return seen.Has(preemptor)
}

func (h history) clone() history {
	cloned := make(history, len(h))
	for preemptor, past := range h {
		cloned[preemptor] = pastVictims{past.Clone(), past.queue}
	}
	return cloned
}

// Memory is what an engine knows that no object says: who has preempted whom, what users have consumed, and the runs that no
// ledger has yet. It never changes.
type Memory struct {
	history history
	users   map[types.NamespacedName]consumedByUsers
	runs    rules.Runs
}

// Memory returns a copy of it, with which another engine decides as this one would.
func (e *Engine) Memory() Memory {
	return Memory{e.preemptions.history.clone(), e.forest.usersUsage(), e.spending.Runs()}
}

// Recall takes over another engine's memory. Call it after showing the objects, since new quota wipes the memory.
func (e *Engine) Recall(m Memory) {
	e.refresh()
	e.preemptions.history = m.history.clone()
	e.recallUsers(m.users)
	e.spending.Recall(m.runs)
}
