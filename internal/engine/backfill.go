package engine

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/engine/rules"
)

// In a queue with backfill, the first waiting Workload has a slot: the time at which it is sure to fit, and its nodes (see
// slot.go). A later Workload may start only if it does not delay that. This file judges offers against the slots of a tree.

// backfill is that of one tree. The zero value is for a tree in which no queue has it.
type backfill struct {
	queues []*backfillQueue
	// deferred has the lines that were refused an offer in this round. Some may have got another since.
	deferred []*line
	// ends is also kept for a tree without backfill, if it shares nodes with one that has it.
	ends sortedEnds
}

// deferral names the queue whose slot an offer would delay, and says whether it would take the nodes of that or its quota. It is zero
// for an offer that delays none.
type deferral struct {
	queue    *clusterQueue
	forNodes bool
}

// backfillQueue is what one queue keeps from later Workloads. It is worked out only when an offer has to be checked against
// it, and lasts until the round ends or makes a decision that it cannot follow.
type backfillQueue struct {
	*clusterQueue
	// owner is the Workload that has the slot. Both may be nil.
	owner *entry
	slot  *slot
	// version is the searcher's while these are true, or else noVersion.
	version int
}

const noVersion = -1

func newBackfill(queues []*clusterQueue) backfill {
	b := backfill{}
	for _, q := range queues {
		if q.rules.Backfill {
			b.queues = append(b.queues, &backfillQueue{clusterQueue: q, version: noVersion})
		}
	}
	return b
}

func (b *backfill) inUse() bool     { return len(b.queues) > 0 }
func (b *backfill) defersAny() bool { return len(b.deferred) > 0 }

func (l *line) deferred() bool { return l.deferral.queue != nil }

// reset begins a round. Any change may have moved the slots, so the deferred lines get another turn.
func (b *backfill) reset() {
	for _, q := range b.queues {
		q.owner, q.slot, q.version = nil, nil, noVersion
	}
	for _, l := range b.deferred {
		if l.deferred() {
			l.queue.newHead, l.deferral = true, deferral{}
		}
		if l.family != nil {
			l.family.deferred = false
		}
	}
	b.deferred = slices.Delete(b.deferred, 0, len(b.deferred))
}

// slotLine returns the line whose head has the slot of q, or nil: the first that is no growth, that no rule blocks and that could ever fit.
func (q *clusterQueue) slotLine() *line {
	return q.firstLine(func(l *line) bool {
		return l.shape.Growth == nil && !l.blocked() && (l.plan.possible() || l.plan.possibleFrom() != forever) && !l.plan.outgrowsNodes()
	})
}

// allows reports whether the Workload of a search can take an offer without delaying one that has a slot. To that end it
// keeps the pods of the offer off the nodes of the slots. If that is not enough, its line is deferred.
func (b *backfill) allows(s *flavorSearch, o *offer) bool {
	if !b.inUse() {
		return true
	}
	w := s.entry
	d := b.deferral(s.searcher, w, o, func(fence *placement.Fence) bool { return s.keepOff(o, fence) })
	if d.queue == nil {
		w.line.deferral = d
	} else if w.role == waiting {
		b.deferLine(w.line, d)
	}
	return d.queue == nil
}

func (b *backfill) deferLine(l *line, d deferral) {
	if !l.deferred() {
		b.deferred = append(b.deferred, l)
	}
	l.deferral = d
	if l.family != nil {
		l.family.deferred = true
	}
}

// deferral says which slot an offer for w delays. It asks keepOff whether the offer can do without the nodes of one.
func (b *backfill) deferral(s *searcher, w *entry, o *offer, keepOff func(*placement.Fence) bool) deferral {
	for _, q := range b.queues {
		// Nobody is kept from their queue's own quota for the sake of another queue.
		if q.clusterQueue != o.plan.queue && o.level == 0 {
			continue
		}
		switch slot, delays := q.slotAgainst(s, w, o); {
		case delays:
			return deferral{queue: q.clusterQueue}
		case slot == nil:
		case !slot.survives(o):
			s.helpfulEnd = max(s.helpfulEnd, slot.at)
			return deferral{queue: q.clusterQueue}
		case slot.fence != nil && o.plan.nodes != nil:
			s.helpfulEnd = max(s.helpfulEnd, slot.at)
			if !keepOff(slot.fence) || !slot.survives(o) {
				return deferral{queue: q.clusterQueue, forNodes: true}
			}
		}
	}
	return deferral{}
}

// keepOff puts the pods of o behind a fence, and reports whether they still have room. An offer that preempts may need other victims for that.
func (s *flavorSearch) keepOff(o *offer, fence *placement.Fence) bool {
	o.outset = &outset{fences: append(slices.Clip(o.outset.fences), fence)}
	if o.effort == fits {
		return o.gang().hasRoom(placement.AtOnce)
	}
	found := s.findVictims(o)
	o.level = o.levelWithoutVictims(o.charges)
	return found
}

// currentOwner returns the Workload that has the slot, or nil.
func (q *backfillQueue) currentOwner(s *searcher) *entry {
	if q.version != s.version {
		q.owner, q.slot, q.version = nil, nil, s.version
		if l := q.slotLine(); l != nil {
			q.owner = l.head
		}
	}
	return q.owner
}

// currentSlot is for a queue whose current owner is not nil. It may return nil.
func (q *backfillQueue) currentSlot(s *searcher) *slot {
	if q.slot == nil {
		q.slot = s.slotFor(q.owner)
	}
	return q.slot
}

// slotAgainst returns the slot of q if an offer for w has to leave room for it. It may know without one that the offer delays its owner.
func (q *backfillQueue) slotAgainst(s *searcher, w *entry, o *offer) (_ *slot, delays bool) {
	owner, sameQueue := q.currentOwner(s), q.clusterQueue == o.plan.queue
	switch {
	case owner == nil || owner == w || sameQueue && q.order(w, owner) < 0:
		return nil, false
	case w.role == preempting:
		// A preemptor is left out of the ledger while it looks at other flavors, so no slot can be worked out. It keeps its earmark.
		return nil, true
	case sameQueue && o.wouldBlock(owner.line):
		// Any shorter run may leave enough of a budget.
		if q.rules.Reads(rules.Terms) {
			s.helpfulEnd = max(s.helpfulEnd, s.time.endOf(w, o.plan.queue)-1)
		}
		return nil, true
	case !owner.line.plan.drawsOn(o.charges) && (owner.line.plan.nodes == nil || o.plan.nodes == nil):
		return nil, false
	}
	slot := q.currentSlot(s)
	if slot == nil || !sameQueue && slot.borrows && s.borrowsFirst(w, owner) || slot.comesAfter(s.time.endOf(w, o.plan.queue)) {
		return nil, false
	}
	return slot, false
}

// borrowsFirst orders two Workloads that both need what their queues do not own. So backfill gives a queue no
// better right to the cohort's quota, and two slots never wait for each other.
func (s *searcher) borrowsFirst(a, b *entry) bool {
	byShare := 0
	if s.fair() {
		byShare = a.line.queue.node.share(quota.Later).Compare(b.line.queue.node.share(quota.Later))
	}
	return cmp.Or(byShare, queueOrder(a, b)) < 0
}

// slotQueues returns the queues whose slots a Workload of q can delay: those of its tree and, if it has placed pods, all that share the nodes.
func (s *searcher) slotQueues(q *clusterQueue, placed bool) []*backfillQueue {
	if placed && q.node.tree.hasTopology {
		return s.nodes.slotQueues
	}
	return q.node.tree.backfill.queues
}

// keepSlotsThrough calls admit, which gives w that offer, and brings the slots up to date. That is cheaper than new ones.
func (s *searcher) keepSlotsThrough(w *entry, o *offer, admit func()) {
	var kept []*backfillQueue
	end := forever
	for _, q := range s.slotQueues(o.plan.queue, o.plan.nodes != nil) {
		// Where LocalQueues are ordered by usage, an admission can give the slot to another Workload.
		if q.version == s.version && q.slot != nil && q.owner != w && !q.spec.byUsage {
			end = s.time.endOf(w, o.plan.queue)
			if q.slot.count(w, o.charges, end) {
				kept = append(kept, q)
			}
		}
	}
	admit()
	for _, q := range kept {
		if q.slot.fence == nil || q.slot.comesAfter(end) || !s.nodes.crosses(w, q.slot.fence) {
			q.version = s.version
		}
	}
}

// backfillCause returns nil unless l is deferred.
func (s *searcher) backfillCause(l *line) *cause.Cause {
	// The round may have skipped it, because an earlier line of its family was deferred.
	if !l.deferred() && l.behind && l.family.deferred && !l.queue.spec.strict {
		s.bestOffer(l.head)
	}
	if !l.deferred() {
		return nil
	}
	d := l.deferral
	kind, fact := cause.Quota, cause.WouldDelaySlot{Length: l.length()}
	if d.forNodes {
		kind = cause.Nodes
	}
	if d.queue != l.queue {
		fact.OtherQueue = d.queue.name
	}
	return cause.New(kind, l.queue.name, fact)
}
