package engine

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// This file finds the victims for a preemptor. Sluice evicts Workloads only if that lets the preemptor start, and spares
// each one that need not go. In which order candidates are taken is in victims_classic.go and victims_fair.go, and what
// then happens to the victims is in preemption.go.

// victim is a Workload to evict, or another preemptor that loses its earmark.
type victim struct {
	*entry
	// reason is that of the Preempted condition.
	reason string
	// pods are nil unless it loses only those, and is shrunk. Then freed is what they are charged.
	pods  workload.Counts
	freed charges
}

func (v victim) frees() charges {
	if v.pods != nil {
		return v.freed
	}
	return v.charges
}

// victimSearch is one search. It works on a what-if view of the ledger Later, in which whoever is already stopping is
// gone. It takes candidates out of that view until the preemptor fits, and then puts back those that it can do without.
type victimSearch struct {
	*searcher
	view      whatIf
	preemptor *entry
	queue     *clusterQueue
	need      charges
	gang      *gang
	// contested is the part of need that does not fit, or all of it if the nodes are crowded. Only a Workload that uses
	// some of it is a candidate.
	contested charges
	// crowded means that the nodes have no room for the gang.
	crowded bool
	// onNodes means that the view follows the victims on the nodes too, because this or another preemptor needs some.
	onNodes bool
	// usageLimits bound the queue's usage of the resources that the preemptor may not borrow more of by preempting. There
	// it can only replace Workloads of its own queue.
	usageLimits charges
	taken       []victim
	// takenSlices has those of taken that belong to elastic jobs, which may be thousands of parts.
	takenSlices sets.Set[*entry]
	// reusing means that the victims are those that were marked earlier, which other earmarks may count on too.
	reusing bool
}

// victimsFor returns a minimal set of victims whose eviction makes need fit in q, and gives g room. The set is found and
// empty if enough is being evicted already. Victims that were marked for w earlier are preferred.
func (s *searcher) victimsFor(w *entry, q *clusterQueue, need charges, g *gang, marked []victim) (victims []victim, found bool) {
	search := victimSearch{
		searcher: s, view: q.node.tree.whatIf(), preemptor: w, queue: q, need: need, gang: g,
		contested: need.short(quota.Later), crowded: !g.hasRoom(placement.Later), onNodes: g != nil || len(marked) > 0 && len(s.nodes.earmarked) > 0,
	}
	if len(search.contested) == 0 && !search.crowded && len(marked) == 0 {
		// It needs no new victim, only the quota of those that are stopping.
		return nil, search.mayAwait()
	}
	for _, c := range search.contested {
		if c.amount > c.account.Ceiling() {
			return nil, false
		}
		if !s.mayBorrowByPreempting(q, c) {
			c.amount = max(c.account.Used(quota.Reserved), c.account.Used(quota.Later))
			search.usageLimits = append(search.usageLimits, c)
		}
	}
	if search.crowded {
		if !g.hasRoom(placement.Bare) {
			return nil, false
		}
		search.contested = slices.DeleteFunc(slices.Clone(need), func(c charge) bool { return c.amount == 0 })
	}
	defer search.view.drop()
	switch {
	case search.reuse(marked):
		found = true
	case s.fair():
		found = search.findFairly()
	default:
		found = search.findClassically()
	}
	return search.victims(), found
}

// reuse keeps the marked victims if they are still allowed and still enough. A new search could fail only because other
// preemptors have since planned on top of this one, and all would then lose their earmarks and plan again for ever.
func (s *victimSearch) reuse(marked []victim) bool {
	for _, v := range marked {
		if v.role != running && v.role != preempting || !s.outranks(v.entry) || s.mustSpare(v.entry) || s.chains.of(v.entry).handsOver(v.entry) {
			continue
		}
		if n := v.queue.node; v.queue == s.queue || n.borrowsAny(quota.Reserved, s.need) || n.borrowsAny(quota.Later, s.need) {
			s.takeAgain(v)
		}
	}
	if len(s.taken) == 0 || !s.need.fit(quota.Later) || !s.gang.hasRoom(placement.Later) {
		return s.giveUp()
	}
	// The victims met the limits that applied then. The other preemptors may have made more resources contested since.
	s.usageLimits = slices.DeleteFunc(s.usageLimits, s.exceeds)
	s.reusing = true
	s.spareNeedless(s.fair() || s.need.level() > 0)
	return true
}

// mayBorrowByPreempting is false for a request so large that, beyond replacing Workloads of its own
// queue, preemption would only win it quota that others can take back at once.
func (s *searcher) mayBorrowByPreempting(q *clusterQueue, c charge) bool {
	return c.amount <= c.account.Nominal || c.account.Level(quota.Later, c.amount) < q.node.tree.root.height ||
		q.spec.borrowAndPreempt || s.fair() && q.spec.reclaim != ""
}

// mayAwait is for a preemptor that fits once the stopping Workloads have gone. It reports whether the preemptor could have
// evicted one of those. Without that right it gets no earmark, or a victim that never stops would block others through it.
func (s *victimSearch) mayAwait() bool {
	missing := s.need.short(quota.Reserved)
	s.crowded = !s.gang.hasRoom(placement.AtOnce)
	if s.crowded {
		missing = s.need
	}
	reclaims := s.need.level() < s.queue.node.tree.root.height
	for v := range s.queue.node.tree.stopping {
		if (v.charges.overlaps(missing) || s.sharesNodes(v)) && (v.queue == s.queue || reclaims) && s.queue.outranks(s.preemptor, v) {
			return true
		}
	}
	return false
}

// sharesNodes reports whether v, of the preemptor's queue, may be in the way although it has another flavor.
func (s *victimSearch) sharesNodes(v *entry) bool {
	return s.crowded && v.queue == s.queue && s.nodes.placed[s.chains.wholeOf(v)] != nil
}

// outranks reports whether the preemption policy of q lets its Workload w evict v.
func (q *clusterQueue) outranks(w, v *entry) bool {
	policy := q.spec.reclaim
	if v.queue == q {
		policy = q.spec.own
	}
	return policy == kueue.PreemptAny || policy != "" && v.priority < w.priority ||
		policy == kueue.PreemptLowerOrNewerEqualPriority && v.priority == w.priority && v.queuedAt > w.queuedAt
}

// fits reports whether the preemptor has room with the victims that are taken now.
func (s *victimSearch) fits(mayBorrow bool) bool {
	return s.need.fit(quota.Later) && (mayBorrow || s.need.level() == 0) && !slices.ContainsFunc(s.usageLimits, s.exceeds) &&
		s.gang.hasRoom(placement.Later)
}

func (s *victimSearch) exceeds(limit charge) bool {
	return limit.account.Used(quota.Later).Plus(s.need.amountOf(limit.key)) > limit.amount
}

func (s *victimSearch) take(v victim) {
	if v.slice {
		if s.took(v.entry) {
			return
		}
		if p := s.chains.parts[v.entry]; p != nil {
			s.takeNeeded(p, v.reason)
		}
		if s.takenSlices == nil {
			s.takenSlices = sets.New[*entry]()
		}
		s.takenSlices.Insert(v.entry)
	}
	s.setStays(s.view, v.entry, false)
	s.taken = append(s.taken, v)
}

// setStays counts v in a view, or leaves it out.
func (s *victimSearch) setStays(view whatIf, v *entry, stays bool) {
	view.change(quota.Later, v.charges, stays)
	if s.onNodes {
		view.setOnNodes(v, stays)
	}
}

// innerView opens a view inside that of the search.
func (s *victimSearch) innerView() whatIf { return s.queue.node.tree.whatIf() }

// spareNeedless puts back, from the last taken to the first, each victim that can stay while the preemptor still fits.
func (s *victimSearch) spareNeedless(mayBorrow bool) {
	for i, v := range slices.Backward(s.taken) {
		if v.slice && s.neededByTaken(v.entry) {
			continue
		}
		trial := s.innerView()
		s.setStays(trial, v.entry, true)
		if s.fits(mayBorrow) && !s.othersNeedGone(v.entry) {
			s.taken[i].entry = nil
			s.takenSlices.Delete(v.entry)
		} else {
			trial.drop()
		}
	}
	s.taken = slices.DeleteFunc(s.taken, func(v victim) bool { return v.entry == nil })
	// A queue that reclaims must stay within its own quota. If no victim is left that it reclaims from, it may borrow after all.
	if !mayBorrow && !slices.ContainsFunc(s.taken, func(v victim) bool { return v.reason == workload.ReasonReclamation }) {
		s.spareNeedless(true)
	}
}

// othersNeedGone reports whether v, which has been put back, takes room that is earmarked for another preemptor.
func (s *victimSearch) othersNeedGone(v *entry) bool {
	if !s.reusing {
		return false
	}
	return s.othersNeedQuotaOf(v) || s.onNodes && s.othersNeedNodesOf(v)
}

func (s *victimSearch) othersNeedNodesOf(v *entry) bool {
	for _, other := range slices.Collect(maps.Keys(s.nodes.earmarked)) {
		if other.role != preempting || other == s.preemptor || s.took(other) {
			continue
		}
		g, view := s.nodes.gangOf(other, *other.earmark), s.innerView()
		view.setOnNodes(other, false)
		fitsBeside := g.hasRoom(placement.Later)
		view.setOnNodes(v, false)
		needsGone := !fitsBeside && g.hasRoom(placement.Later)
		view.drop()
		if needsGone {
			return true
		}
	}
	return false
}

func (s *victimSearch) othersNeedQuotaOf(v *entry) bool {
	view := s.innerView()
	defer view.drop()
	view.add(s.need)
	needsGone := func(other *entry) bool {
		if other == s.preemptor || s.took(other) {
			return false
		}
		view := s.innerView()
		defer view.drop()
		view.subtract(other.charges)
		fitsBeside := other.charges.fit(quota.Later)
		view.subtract(v.charges)
		return !fitsBeside && other.charges.fit(quota.Later)
	}
	return slices.ContainsFunc(s.queue.node.tree.queues, func(q *clusterQueue) bool { return slices.ContainsFunc(q.preemptors, needsGone) })
}

func (s *victimSearch) took(w *entry) bool {
	if w.slice {
		return s.takenSlices.Has(w)
	}
	return slices.ContainsFunc(s.taken, func(v victim) bool { return v.entry == w })
}

// giveUp puts all victims back, and returns false for its caller to pass on.
func (s *victimSearch) giveUp() bool {
	s.view.drop()
	s.taken, s.takenSlices = nil, nil
	return false
}
