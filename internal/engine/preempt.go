package engine

import (
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// victim is a Workload to evict, or a claimant to take its hold from.
type victim struct {
	*entry
	// reason is that of the Preempted condition.
	reason string
}

// hunt is one search for victims. It works on the Later ledger, where whoever is already stopping is
// gone, and takes its candidates off that ledger until it is over.
type hunt struct {
	engine    *Engine
	preemptor *entry
	queue     *clusterQueue
	need      charges
	gang      *gang
	// contested is the part of need that does not fit, or all of it if the nodes are crowded.
	contested charges
	crowded   bool
	// caps bound the queue's usage where the preemptor may only take the place of its own queue's Workloads.
	caps  charges
	taken []victim
	// planned means that other holds may count on the victims too.
	planned bool
}

// victimsFor returns a minimal set whose eviction makes need fit, and gives g room. It may be found and empty, if enough
// is being evicted already. Victims that were planned earlier are preferred.
func (e *Engine) victimsFor(w *entry, q *clusterQueue, need charges, g *gang, planned []victim) (victims []victim, found bool) {
	h := hunt{engine: e, preemptor: w, queue: q, need: need, gang: g, contested: need.short(quota.Later), crowded: !g.hasRoom(placement.Later)}
	if len(h.contested) == 0 && !h.crowded && len(planned) == 0 {
		return nil, h.mayAwait()
	}
	for _, c := range h.contested {
		if c.amount > c.account.Ceiling() {
			return nil, false
		}
		if !e.mayBorrowByPreempting(q, c) {
			c.amount = max(c.account.Used(quota.Reserved), c.account.Used(quota.Later))
			h.caps = append(h.caps, c)
		}
	}
	if h.crowded {
		h.contested = slices.DeleteFunc(slices.Clone(need), func(c charge) bool { return c.amount == 0 })
	}
	if h.crowded && !g.hasRoom(placement.Bare) || !h.retake(planned) && !h.search() {
		return nil, false
	}
	h.putBackAll()
	return h.taken, true
}

func (h *hunt) search() bool {
	if h.engine.fair() {
		return h.fair()
	}
	return h.classic()
}

// retake keeps to a plan whose victims are still allowed and still enough. A new search could fail only
// because of holds that were planned on top of this one, and all would then be dropped and planned again for ever.
func (h *hunt) retake(planned []victim) bool {
	for _, v := range planned {
		if v.role != running && v.role != claiming || !h.outranks(v.entry) || h.mustSpare(v.entry) {
			continue
		}
		if n := v.queue.node; v.queue == h.queue || n.borrowsAny(quota.Reserved, h.need) || n.borrowsAny(quota.Later, h.need) {
			h.take(v)
		}
	}
	if len(h.taken) == 0 || !h.need.fit(quota.Later) || !h.gang.hasRoom(placement.Later) {
		return h.giveUp()
	}
	// The plan met the caps that applied then. Those holds may have made more resources contested since.
	h.caps = slices.DeleteFunc(h.caps, h.exceeds)
	h.planned = true
	h.spareNeedless(h.engine.fair() || h.need.level() > 0)
	return true
}

// mayBorrowByPreempting is false for a request so large that, beyond replacing Workloads of its own
// queue, preemption would only win it quota that others can take back at once.
func (e *Engine) mayBorrowByPreempting(q *clusterQueue, c charge) bool {
	return c.amount <= c.account.Nominal || c.account.Level(quota.Later, c.amount) < q.node.tree.root.height ||
		q.policy.borrowAndPreempt || e.fair() && q.policy.reclaim != ""
}

// mayAwait reports whether the preemptor could have evicted someone who is stopping anyway. Without that
// right it gets no hold, or a stuck victim would block others through it.
func (h *hunt) mayAwait() bool {
	missing := h.need.short(quota.Reserved)
	if h.crowded = !h.gang.hasRoom(placement.AtOnce); h.crowded {
		missing = h.need
	}
	reclaims := h.need.level() < h.queue.node.tree.root.height
	for v := range h.queue.node.tree.leaving {
		if (v.charges.overlaps(missing) || h.sharesNodes(v)) && (v.queue == h.queue || reclaims) && h.outranks(v) {
			return true
		}
	}
	return false
}

// sharesNodes reports whether v, of the preemptor's queue, may be in the way although it has another flavor.
func (h *hunt) sharesNodes(v *entry) bool {
	return h.crowded && v.queue == h.queue && h.engine.ground.sited[v] != nil
}

// outranks applies the preemptor's policy to v.
func (h *hunt) outranks(v *entry) bool {
	w, policy := h.preemptor, h.queue.policy.reclaim
	if v.queue == h.queue {
		policy = h.queue.policy.own
	}
	return policy == kueue.PreemptAny || policy != "" && v.priority < w.priority ||
		policy == kueue.PreemptLowerOrNewerEqualPriority && v.priority == w.priority && v.queuedAt > w.queuedAt
}

func (h *hunt) fits(mayBorrow bool) bool {
	return h.need.fit(quota.Later) && (mayBorrow || h.need.level() == 0) && !slices.ContainsFunc(h.caps, h.exceeds) &&
		h.gang.hasRoom(placement.Later)
}

func (h *hunt) exceeds(limit charge) bool {
	return limit.account.Used(quota.Later).Plus(h.need.amountOf(limit.key)) > limit.amount
}

func (h *hunt) take(v victim) {
	h.takeOff(v.entry)
	h.taken = append(h.taken, v)
}

func (h *hunt) takeOff(v *entry) {
	if v.charges.refund(quota.Later); h.gang != nil {
		h.engine.ground.count(v, false)
	}
}

func (h *hunt) putBack(v *entry) {
	if v.charges.charge(quota.Later); h.gang != nil {
		h.engine.ground.count(v, true)
	}
}

func (h *hunt) putBackAll() {
	for _, v := range h.taken {
		h.putBack(v.entry)
	}
}

// spareNeedless gives back, from the last taken to the first, each victim without which there is still room.
func (h *hunt) spareNeedless(mayBorrow bool) {
	for i, v := range slices.Backward(h.taken) {
		if h.putBack(v.entry); h.fits(mayBorrow) && !h.othersNeed(v.entry) {
			h.taken[i].entry = nil
		} else {
			h.takeOff(v.entry)
		}
	}
	h.taken = slices.DeleteFunc(h.taken, func(v victim) bool { return v.entry == nil })
	// Staying within one's quota is the price of reclaiming, and no reason to evict otherwise.
	if !mayBorrow && !slices.ContainsFunc(h.taken, func(v victim) bool { return v.reason == workload.ReasonReclamation }) {
		h.spareNeedless(true)
	}
}

// othersNeed reports whether v, which is back on the ledger, takes the room of another hold.
func (h *hunt) othersNeed(v *entry) bool {
	if !h.planned {
		return false
	}
	h.need.charge(quota.Later)
	defer h.need.refund(quota.Later)
	needs := func(other *entry) bool {
		if other == h.preemptor || h.took(other) {
			return false
		}
		other.charges.refund(quota.Later)
		defer other.charges.charge(quota.Later)
		fitsBeside := other.charges.fit(quota.Later)
		v.charges.refund(quota.Later)
		defer v.charges.charge(quota.Later)
		return !fitsBeside && other.charges.fit(quota.Later)
	}
	return slices.ContainsFunc(h.queue.node.tree.queues, func(q *clusterQueue) bool { return slices.ContainsFunc(q.claimants, needs) })
}

func (h *hunt) took(w *entry) bool {
	return slices.ContainsFunc(h.taken, func(v victim) bool { return v.entry == w })
}

func (h *hunt) giveUp() bool {
	h.putBackAll()
	h.taken = nil
	return false
}

func restore(victims []victim) {
	for _, v := range victims {
		v.charges.charge(quota.Later)
	}
}
