package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
)

// A preemption takes three steps, each with its own writes, so that a new leader can go on after any of them:
//
//  1. In a round, the preemptor gets an earmark, which keeps the quota for it in the ledger Later. Its victims are only
//     marked in memory, and count as stopping so that others plan around them.
//  2. Once the earmark is stored, a review evicts the marked victims that are still needed. If the marks were lost, the
//     earmark does not fit Later, and the review searches for victims again.
//  3. The victims keep their quota until their pods have gone. Then a review admits the preemptor.
//
// Every round of a tree begins with a review of its preemptors.

// preemptions is the state of those that are under way.
type preemptions struct {
	// earmarked have an earmark, stored or in flight, whether or not it is still valid.
	earmarked sets.Set[*entry]
	// marked has the victims of each preemptor that are chosen but not evicted yet.
	marked  map[*entry][]victim
	history history
}

func newPreemptions() preemptions {
	return preemptions{earmarked: sets.New[*entry](), marked: map[*entry][]victim{}, history: history{}}
}

// earmark is the first step.
func (e *Engine) earmark(w *entry, o *offer) {
	q := o.plan.queue
	e.issue(w, Decision{Action: Earmark, Earmark: o.asEarmark(), Cause: e.config.asStored(cause.AwaitsVictims(q.name)), Requests: w.line.totals()})
	e.markVictims(w, o.victims)
	e.earmarkNodes(w, o.gang(), o.assignment)
	e.agenda.victimsMarked(q)
}

// reviewPreemptors reviews those of a tree, in order.
func (e *Engine) reviewPreemptors(t *tree) {
	if len(e.preemptions.earmarked) == 0 {
		return
	}
	preemptors := t.preemptors()
	// If victims are marked, a first review evicts or spares them. One that is spared may be a preemptor itself, or leave an
	// earlier preemptor short, so all are then reviewed again.
	if slices.ContainsFunc(preemptors, func(w *entry) bool { return len(e.preemptions.marked[w]) > 0 }) {
		for _, w := range preemptors {
			e.review(w)
		}
		preemptors, t.change = t.preemptors(), max(t.change, usageChanged)
	}
	for _, w := range preemptors {
		e.review(w)
	}
}

func (t *tree) preemptors() []*entry {
	var preemptors []*entry
	for _, q := range t.queues {
		preemptors = append(preemptors, q.preemptors...)
	}
	slices.SortFunc(preemptors, queueOrder)
	return preemptors
}

// outlook is what a preemptor can do now.
type outlook struct {
	// assignment is its earmark, or other flavors that fit now.
	assignment assignment
	// fitsLater means that it fits once the Workloads that are stopping have gone.
	fitsNow, fitsLater bool
	victims            []victim
	// instead is set if it should give up its earmark for another, because the API server refuses to evict its victims.
	instead *offer
}

// review moves a preemptor on: it is admitted, goes on waiting, evicts, or loses its earmark.
func (e *Engine) review(w *entry) {
	if w.role != preempting || w.busy() || e.search.awaitsPredecessor(w) {
		return
	}
	if w.earmarkBlocked() {
		e.issue(w, Decision{Action: DropEarmark})
		return
	}
	marked := e.preemptions.marked[w]
	e.unmarkVictims(w, e.updateWithoutWaking)
	// Its earmarked room on the nodes is freed for the search. Whatever follows books its room again.
	g := e.nodes.gangOf(w, *w.earmark)
	e.nodes.count(w, false)
	next := e.search.outlookOf(w, g, marked)
	switch {
	case next.instead != nil:
		e.earmark(w, next.instead)
	case next.fitsNow && !e.admissionBlocked():
		e.admit(w, next.assignment)
	case next.fitsNow || next.fitsLater && len(next.victims) == 0:
		// It goes on waiting.
	case len(next.victims) == 0:
		e.issue(w, Decision{Action: DropEarmark})
	case slices.ContainsFunc(next.victims, victim.busy):
		// A write to one of them is under way. Evicting only the others could be in vain, so all wait for the next review.
		e.markVictims(w, next.victims)
	default:
		e.evict(w, next.victims)
	}
	if w.role == preempting && next.instead == nil {
		e.earmarkNodes(w, g, *w.earmark)
	}
	// Preemptors in other trees may have counted on the nodes of a victim that is now spared.
	if len(e.nodes.earmarked) > 0 && slices.ContainsFunc(marked, e.spared) {
		e.nodes.moved = true
	}
}

// spared reports whether v, which was marked before a review, is a victim no more.
func (e *Engine) spared(v victim) bool {
	return (v.role == running || v.role == preempting) && (v.pods == nil || e.chains.marked[v.entry] == nil && !v.doing(Shrink))
}

// outlookOf judges a preemptor against the ledgers as they are without its own earmark.
func (s *searcher) outlookOf(w *entry, g *gang, marked []victim) outlook {
	q, earmark := w.queue, *w.earmark
	view := q.node.tree.whatIf()
	defer view.drop()
	view.subtract(w.charges)
	next := outlook{
		assignment: earmark,
		fitsNow:    earmark.charges.fitAtOnce() && g.hasRoom(placement.AtOnce),
		fitsLater:  earmark.charges.fit(quota.Later) && g.hasRoom(placement.Later),
	}
	// Unless the queue prefers to preempt, another flavor that has become free is better than waiting.
	if !next.fitsNow && !q.spec.stopAtPreempt && !q.spec.lowerLevelFirst {
		if elsewhere := s.offerFor(w, earmark.counts, false); elsewhere != nil {
			next.assignment, next.fitsNow = elsewhere.assignment, true
		}
	}
	if !next.fitsNow && (!next.fitsLater || len(marked) > 0) && !w.line.shape.PreemptionGated {
		next.victims, _ = s.victimsFor(w, q, earmark.charges, g, marked)
	}
	if !slices.ContainsFunc(next.victims, victim.refused) {
		return next
	}
	// Other victims are the best way round a refusal, and other flavors the next best. Failing both, the eviction is tried again.
	if others, _ := s.sparingRefused().victimsFor(w, q, earmark.charges, s.nodes.gangOf(w, earmark), nil); len(others) > 0 {
		next.victims = others
	} else if o := s.sparingRefused().offerFor(w, earmark.counts, true); o != nil && !slices.Equal(o.picks, earmark.picks) {
		next.instead = o
	}
	return next
}

// evict is the second step. A victim that is itself only a preemptor just loses its earmark.
func (e *Engine) evict(w *entry, victims []victim) {
	for _, v := range victims {
		d := Decision{Action: DropEarmark}
		if v.obj.Status.Admission != nil {
			d = Decision{Action: Evict, Preemption: &Preemption{For: w.obj, ClusterQueue: w.queue.name, Reason: v.reason, Last: v.queue.rules.IsLastPreemption(v.obj)}}
		}
		if v.pods != nil {
			d = v.shrinking(&Preemption{For: w.obj, ClusterQueue: w.queue.name, Reason: v.reason})
		}
		if !e.preemptions.history[jobID(w.obj)].Has(jobID(v.obj)) {
			e.preemptions.history.record(jobID(w.obj), w.queue.name, jobID(v.obj))
			d.recordedFor = jobID(w.obj)
		}
		e.issue(v.entry, d)
	}
}

// markVictims wakes nobody. A review unmarks and marks the same victims, and would otherwise wake its tree for ever.
func (e *Engine) markVictims(w *entry, victims []victim) {
	e.preemptions.marked[w] = victims
	for _, v := range victims {
		e.updateWithoutWaking(v.entry, func() { e.setMarked(v, true) })
	}
}

// unmarkVictims undoes markVictims, with one of the two ways to update an entry.
func (e *Engine) unmarkVictims(w *entry, update func(*entry, func())) {
	victims := e.preemptions.marked[w]
	delete(e.preemptions.marked, w)
	for _, v := range victims {
		update(v.entry, func() { e.setMarked(v, false) })
	}
}

func (e *Engine) setMarked(v victim, marked bool) {
	switch {
	case v.pods == nil:
		v.markedForEviction = marked
	case marked:
		e.chains.mark(v.entry, v.pods, 1)
	default:
		e.chains.mark(v.entry, v.pods, -1)
	}
}

// forgetStalePreemptions is for a rebuild. What was planned in a stale tree was right for the old quota.
func (e *Engine) forgetStalePreemptions() {
	clear(e.chains.partitions)
	clear(e.chains.parts)
	for w := range e.preemptions.marked {
		if w.queue == nil || w.queue.stale() {
			e.unmarkVictims(w, e.updateWithoutWaking)
		}
	}
}
