package engine

import (
	"github.com/sluice/sluice/internal/engine/placement"
)

// steer returns a with its pods kept, as far as they still have room in that ledger, on the nodes that are reserved for their queue and off the
// nodes of every slot. Unlike a fence that backfill demands, that keeps nobody from starting.
func (s *searcher) steer(w *entry, a assignment, ledger placement.Ledger) assignment {
	q := a.plan.queue
	if a.plan.nodes == nil {
		return a
	}
	prefer := func(fence *placement.Fence) {
		steered := a
		steered.outset = &outset{fences: append([]*placement.Fence{fence}, a.outset.fences...)}
		if steered.gang().hasRoom(ledger) {
			a = steered
		}
	}
	for _, r := range q.reservations {
		if r.admits(w.line.local.name) && r.overlaps(s.time.now, s.time.endOf(w, q)) {
			prefer(r.fence.Outside())
		}
	}
	for _, other := range s.nodes.slotQueues {
		if owner := other.currentOwner(s); owner != nil && owner != w && owner.line.plan.nodes != nil {
			// The owner of a slot without a time is about to be admitted, wherever there is room then.
			if slot := other.currentSlot(s); slot != nil && slot.fence != nil && slot.at > 0 {
				prefer(slot.fence)
			}
		}
	}
	return a
}
