package engine

import (
	"cmp"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
)

// In a queue with backfill, the first waiting Workload has a slot: the time at which it is sure to fit (see slot.go). A later
// Workload may start only if it does not delay that. This file judges offers against the slots of a tree.

// backfill is that of one tree. The zero value is for a tree in which no queue has it.
type backfill struct {
	queues []*backfillQueue
	// deferred has the lines that were refused an offer in this round, and for each the queue whose slot it would delay.
	deferred map[*line]*clusterQueue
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
	b := backfill{deferred: map[*line]*clusterQueue{}}
	for _, q := range queues {
		if q.rules.Backfill {
			b.queues = append(b.queues, &backfillQueue{clusterQueue: q, version: noVersion})
		}
	}
	return b
}

func (b *backfill) inUse() bool         { return len(b.queues) > 0 }
func (b *backfill) defersAny() bool     { return len(b.deferred) > 0 }
func (b *backfill) defers(l *line) bool { return b.deferred[l] != nil }

// reset begins a round. Any change may have moved the slots, so the deferred lines get another turn.
func (b *backfill) reset() {
	for _, q := range b.queues {
		q.owner, q.slot, q.version = nil, nil, noVersion
	}
	for l := range b.deferred {
		if l.queue != nil {
			l.queue.newHead = true
		}
	}
	clear(b.deferred)
}

// slotLine returns the line whose head has the slot of q, or nil: the first that is no growth, that no rule blocks and that could ever fit.
func (q *clusterQueue) slotLine() *line {
	return q.firstLine(func(l *line) bool {
		return l.shape.Growth == nil && !l.blocked() && l.plan.possible() && !l.plan.outgrowsNodes()
	})
}

// allows reports whether w can take an offer without delaying a Workload that has a slot. If not, its line is deferred.
func (b *backfill) allows(s *searcher, w *entry, o *offer) bool {
	if !b.inUse() {
		return true
	}
	for _, q := range b.queues {
		// Nobody is kept from their queue's own quota for the sake of another queue.
		if (q.clusterQueue == o.plan.queue || o.level > 0) && q.delayedBy(s, w, o) {
			if w.role == waiting {
				b.deferred[w.line] = q.clusterQueue
			}
			return false
		}
	}
	delete(b.deferred, w.line)
	return true
}

// delayedBy reports whether an offer for w is in the way of the slot of q.
func (q *backfillQueue) delayedBy(s *searcher, w *entry, o *offer) bool {
	if q.version != s.version {
		q.owner, q.slot, q.version = nil, nil, s.version
		if l := q.slotLine(); l != nil {
			q.owner = l.head
		}
	}
	sameQueue := q.clusterQueue == o.plan.queue
	switch {
	case q.owner == nil || q.owner == w || sameQueue && q.order(w, q.owner) < 0:
		return false
	case w.role == preempting:
		// A preemptor is left out of the ledger while it looks at other flavors, so no slot can be worked out. It keeps its earmark.
		return true
	case sameQueue && o.wouldBlock(q.owner.line):
		return true
	case !q.owner.line.plan.drawsOn(o.charges):
		return false
	}
	if q.slot == nil {
		q.slot = s.time.slotFor(q.owner)
	}
	if q.slot == nil || !sameQueue && q.slot.borrows && s.borrowsFirst(w, q.owner) {
		return false
	}
	return !q.slot.comesAfter(s.time.endOf(w, o.plan.queue)) && !q.slot.survives(o)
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

// keepSlotsThrough calls admit, which gives w that offer, and brings the slots up to date. That is cheaper than new ones.
func (b *backfill) keepSlotsThrough(s *searcher, w *entry, o *offer, admit func()) {
	var kept []*backfillQueue
	for _, q := range b.queues {
		// Where LocalQueues are ordered by usage, an admission can give the slot to another Workload.
		if q.version == s.version && q.slot != nil && q.owner != w && !q.spec.byUsage && q.slot.count(w, o.charges, s.time.endOf(w, o.plan.queue)) {
			kept = append(kept, q)
		}
	}
	admit()
	for _, q := range kept {
		q.version = s.version
	}
}

// causeOf returns nil unless l is deferred.
func (b *backfill) causeOf(l *line) *cause.Cause {
	q, slotQueue := l.queue, b.deferred[l]
	if slotQueue == nil {
		return nil
	}
	fact := cause.WouldDelaySlot{RunTime: cmp.Or(l.shape.Run.Left, q.rules.DefaultRunTime), Grace: l.shape.Run.Grace}
	if slotQueue != q {
		fact.OtherQueue = slotQueue.name
	}
	return cause.New(cause.Quota, q.name, fact)
}
