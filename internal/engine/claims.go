package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
)

// hold records that w preempts. Its victims count as leaving from now on, so that others plan around
// them, but are evicted only by the review that follows the stored hold.
func (e *Engine) hold(w *entry, o *offer) {
	e.issue(w, Decision{Action: Hold, Hold: o.hold(), Cause: awaitingVictims(o.plan.queue), Requests: w.line.totals()})
	e.doom(w, o.victims)
	e.holdNodes(w, o.gang(), o.assignment)
	e.wake(o.plan.queue.node.tree, true)
}

// reviewAll reviews a tree's claimants, in order.
func (e *Engine) reviewAll(t *tree) {
	if len(e.preemptors) == 0 {
		return
	}
	claimants := t.claimants()
	// A planned victim may be spared after all, and be a claimant itself or leave an earlier one short.
	if slices.ContainsFunc(claimants, func(w *entry) bool { return len(e.planned[w]) > 0 }) {
		for _, w := range claimants {
			e.review(w)
		}
		claimants, t.moved = t.claimants(), true
	}
	for _, w := range claimants {
		e.review(w)
	}
}

func (t *tree) claimants() []*entry {
	var claimants []*entry
	for _, q := range t.queues {
		claimants = append(claimants, q.claimants...)
	}
	slices.SortFunc(claimants, queueOrder)
	return claimants
}

// review moves a claimant on: it is admitted, goes on waiting, evicts, or loses its hold.
func (e *Engine) review(w *entry) {
	if w.role != claiming || w.busy() {
		return
	}
	q, claim, planned := w.queue, *w.claim, e.planned[w]
	e.pardon(w, e.move)
	w.charges.refund(quota.Later)
	g := e.gangOf(w, claim)
	e.ground.count(w, false)
	fitsNow := claim.charges.fitAtOnce() && g.hasRoom(placement.AtOnce)
	fitsLater := claim.charges.fit(quota.Later) && g.hasRoom(placement.Later)
	if !fitsNow && !q.policy.stopAtPreempt && !q.policy.lowerLevelFirst {
		if elsewhere := e.offerFor(w, claim.counts, false); elsewhere != nil {
			claim, fitsNow = elsewhere.assignment, true
		}
	}
	var victims []victim
	if !fitsNow && (!fitsLater || len(planned) > 0) && !w.line.shape.PreemptionGated {
		victims, _ = e.victimsFor(w, q, claim.charges, g, planned)
	}
	var instead *offer
	if slices.ContainsFunc(victims, victim.refused) {
		victims, instead = e.avoidRefused(w, claim, victims)
	}
	w.charges.charge(quota.Later)
	switch {
	case instead != nil:
		e.hold(w, instead)
	case fitsNow && !e.blocked():
		e.admit(w, claim)
	case fitsNow || fitsLater && len(victims) == 0:
	case len(victims) == 0:
		e.issue(w, Decision{Action: DropHold})
	case slices.ContainsFunc(victims, victim.busy):
		// All or none, so that nobody is evicted in vain.
		e.doom(w, victims)
	default:
		e.evict(w, victims)
	}
	if w.role == claiming && instead == nil {
		e.holdNodes(w, g, *w.claim)
	}
	// Holds in other trees may have counted on the nodes of a victim that is now spared.
	if len(e.ground.held) > 0 && slices.ContainsFunc(planned, func(v victim) bool { return v.role == running || v.role == claiming }) {
		e.ground.moved = true
	}
}

// avoidRefused looks for a way round the victims whose eviction the API server has refused: other victims, or
// else other flavors. If there is none it keeps them, and they are tried again.
func (e *Engine) avoidRefused(w *entry, claim assignment, victims []victim) ([]victim, *offer) {
	w.choosy = true
	defer func() { w.choosy = false }()
	if others, _ := e.victimsFor(w, w.queue, claim.charges, e.gangOf(w, claim), nil); len(others) > 0 {
		return others, nil
	}
	if o := e.offerFor(w, claim.counts, true); o != nil && !slices.Equal(o.picks, claim.picks) {
		return nil, o
	}
	return victims, nil
}

func (e *Engine) evict(w *entry, victims []victim) {
	for _, v := range victims {
		e.history.record(w.obj.UID, v.obj.UID)
		if v.obj.Status.Admission != nil {
			e.issue(v.entry, Decision{Action: Evict, Preemption: &Preemption{For: w.obj, ClusterQueue: w.queue.name, Reason: v.reason, Last: lastPreemption(v.entry)}})
		} else {
			e.issue(v.entry, Decision{Action: DropHold})
		}
	}
}

// doom wakes nobody, since a review pardons and dooms without anything having changed.
func (e *Engine) doom(w *entry, victims []victim) {
	e.planned[w] = victims
	for _, v := range victims {
		e.move(v.entry, func() { v.doomed = true })
	}
}

// pardon undoes doom, by move or by update.
func (e *Engine) pardon(w *entry, by func(*entry, func())) {
	victims := e.planned[w]
	delete(e.planned, w)
	for _, v := range victims {
		by(v.entry, func() { v.doomed = false })
	}
}
