package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Decide makes every decision that the present state allows, at most one for each Workload. They are
// independent: they may be stored in any order, or at once.
func (e *Engine) Decide(now time.Time) []*Decision {
	e.refresh()
	e.sampleUsage(now)
	for len(e.dirty) > 0 || len(e.unanswered) > 0 {
		for _, w := range slices.SortedFunc(slices.Values(e.unanswered.UnsortedList()), queueOrder) {
			e.answer(w)
		}
		trees := e.dirty
		e.dirty = nil
		slices.SortFunc(trees, treeOrder)
		if e.config.BlockAdmission {
			// Only one Workload can start, so the trees compete.
			e.round(trees)
			continue
		}
		for i := range trees {
			e.round(trees[i : i+1])
		}
	}
	decisions := e.decisions
	e.decisions = nil
	return decisions
}

func treeOrder(a, b *tree) int { return cmp.Compare(a.queues[0].name, b.queues[0].name) }

// answer decides what needs no turn in a round.
func (e *Engine) answer(w *entry) {
	switch {
	case w.role != running:
		e.issue(w, Decision{Action: DropHold})
	case w.outgrown != nil:
		before := w.outgrown
		if e.update(w, func() { w.outgrown = nil }); !w.couldGrow(before, w.charges) {
			e.issue(w, Decision{Action: Evict})
		}
	case w.admittedWhole() && w.couldGrow(w.charges, chargesOf(w.obj, w.obj.Status.Admission, false)):
		e.issue(w, Decision{Action: Regrow})
	default:
		e.issue(w, Decision{Action: Evict})
	}
}

// couldGrow reports whether there is room for a holder's charges to rise between two sizes.
func (w *entry) couldGrow(from, to charges) bool {
	var grown charges
	for _, c := range w.charges {
		if c.amount = to.amountOf(c.key); c.amount > from.amountOf(c.key) {
			grown = append(grown, c)
		}
	}
	room := true
	for _, ledger := range []quota.Ledger{quota.Reserved, quota.Later} {
		w.charges.refund(ledger)
		room = room && grown.fit(ledger)
		w.charges.charge(ledger)
	}
	return room
}

// admittedWhole is false if pods were already reclaimable at admission, which then has no room for them.
func (w *entry) admittedWhole() bool {
	for _, assigned := range w.obj.Status.Admission.PodSetAssignments {
		for _, podSet := range w.obj.Spec.PodSets {
			if podSet.Name == assigned.Name && podSet.MinCount == nil && assigned.Count != nil && *assigned.Count < podSet.Count {
				return false
			}
		}
	}
	return true
}

// hold records that w preempts. Its victims count as leaving from now on, so that others plan around
// them, but are chosen for good only in the review that follows the stored hold.
func (e *Engine) hold(w *entry, o *offer) {
	e.issue(w, Decision{Action: Hold, Hold: o.hold(), Cause: awaitingVictims(o.plan.queue), Requests: w.line.totals()})
	e.doom(w, o.victims)
	e.wake(o.plan.queue.node.tree, true)
}

// review moves a claimant on: it is admitted, goes on waiting, evicts, or loses its hold.
func (e *Engine) review(w *entry) {
	if w.role != claiming || w.busy() {
		return
	}
	q, claim := w.queue, *w.claim
	e.pardon(w)
	w.charges.refund(quota.Later)
	fitsNow, fitsLater := claim.charges.fitAtOnce(), claim.charges.fit(quota.Later)
	if !fitsNow && !q.policy.stopAtPreempt && !q.policy.lowerLevelFirst {
		if elsewhere := e.offerFor(w, claim.counts, false); elsewhere != nil {
			claim, fitsNow = elsewhere.assignment, true
		}
	}
	var victims []victim
	if !fitsNow && !fitsLater && !w.line.shape.PreemptionGated {
		victims, _ = e.victimsFor(w, q, claim.charges)
	}
	w.charges.charge(quota.Later)
	switch {
	case fitsNow && !e.blocked():
		e.admit(w, claim)
	case fitsNow || fitsLater:
	case len(victims) == 0:
		e.issue(w, Decision{Action: DropHold})
	case slices.ContainsFunc(victims, victim.busy):
		// All or none, so that nobody is evicted in vain.
		e.doom(w, victims)
	default:
		e.evict(w, victims)
	}
}

func (e *Engine) evict(w *entry, victims []victim) {
	for _, v := range victims {
		e.history.record(w.obj.UID, v.obj.UID)
		if workload.HoldsQuota(v.obj) {
			e.issue(v.entry, Decision{Action: Evict, Preemption: &Preemption{For: w.obj, ClusterQueue: w.queue.name, Reason: v.reason}})
		} else {
			e.issue(v.entry, Decision{Action: DropHold})
		}
	}
}

// doom and pardon wake nobody, since a review does both without anything having changed.
func (e *Engine) doom(w *entry, victims []victim) {
	w.victims = victims
	for _, v := range victims {
		e.setDoomed(v.entry, true)
	}
}

func (e *Engine) pardon(w *entry) {
	victims := w.victims
	w.victims = nil
	for _, v := range victims {
		e.setDoomed(v.entry, false)
	}
}

// spare pardons the victims of a preemptor that is one no longer.
func (e *Engine) spare(w *entry) {
	victims := w.victims
	w.victims = nil
	for _, v := range victims {
		e.update(v.entry, func() { v.doomed = false })
	}
}

func (e *Engine) setDoomed(w *entry, doomed bool) {
	e.lift(w)
	w.doomed = doomed
	e.put(w)
}
