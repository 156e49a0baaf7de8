package engine

import (
	"cmp"
	"slices"
	"sort"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
)

// A search gives up after going back on this many choices, which bounds it for any number of pod sets and flavors.
const mostBacktracks = 64

// effort is what it takes to get quota, the least first.
type effort int

const (
	// fits means that there is room now.
	fits effort = iota
	// awaits needs only Workloads to end that are already stopping.
	awaits
	// reclaims has victims in other queues only, and preempts has some in its own.
	reclaims
	preempts
)

// offer is a way for a Workload to get quota.
type offer struct {
	assignment
	effort effort
	// level is how far up the tree it borrows once the victims are gone. It is 0 within the queue's own quota.
	level   int
	victims []victim
}

// flavorSearch looks for the flavors of one Workload. It makes the choices of the plan in order, and tries the options
// of each as the queue's flavorFungibility ranks them. It goes back only if an option leaves a later choice with none.
type flavorSearch struct {
	*searcher
	entry      *entry
	policy     *queueSpec
	mayPreempt bool
	backtracks int
}

// bestOffer returns nil if w cannot get quota. Partial admission is the last resort, after preemption.
func (s *searcher) bestOffer(w *entry) *offer {
	p := w.line.plan
	mayPreempt := p.queue.spec.preempts() && (!w.line.shape.PreemptionGated || s.ignoresGates)
	if best := s.offerFor(w, p.full, mayPreempt); best != nil || slices.Equal(p.full, p.least) {
		return best
	}
	if p.growsInPart() {
		return s.largestGrowth(w, mayPreempt)
	}
	var best *offer
	least, full := int(p.least[p.partial]), int(p.full[p.partial])
	sort.Search(full-least, func(extra int) bool {
		counts := slices.Clone(p.full)
		counts[p.partial] = int32(least + extra)
		found := s.offerFor(w, counts, mayPreempt)
		if found != nil {
			best = found
		}
		return found == nil
	})
	return best
}

// offerFor returns the best offer for those pod counts, or nil.
func (s *searcher) offerFor(w *entry, counts []int32, mayPreempt bool) *offer {
	p := w.line.plan
	// The rules have booked a preemptor already, and would count it twice.
	if len(p.uncovered) > 0 || s.awaitsPredecessor(w) || w.role != preempting && p.blockedByRule(counts) != nil {
		return nil
	}
	search := flavorSearch{searcher: s, entry: w, policy: &p.queue.spec, mayPreempt: mayPreempt}
	return search.complete(offer{assignment: assignment{plan: p, counts: counts, outset: startingNow}})
}

// complete extends an offer for the first choices to one for all, or returns nil.
func (s *flavorSearch) complete(sofar offer) *offer {
	if len(sofar.picks) == len(sofar.plan.choices) {
		return s.finish(sofar)
	}
	var ranked []offer
	for pick := range sofar.next().options {
		next, possible := s.try(sofar, pick)
		if !possible {
			continue
		}
		if !s.goodEnough(next) {
			ranked = append(ranked, next)
		} else if done, over := s.follow(next); over {
			return done
		}
	}
	slices.SortStableFunc(ranked, s.rank)
	for _, next := range ranked {
		if done, over := s.follow(next); over {
			return done
		}
	}
	return nil
}

// follow completes an offer, and reports whether the search is over: it has succeeded, or gone back too often.
func (s *flavorSearch) follow(next offer) (done *offer, over bool) {
	done = s.complete(next)
	if done == nil {
		s.backtracks++
	}
	return done, done != nil || s.backtracks > mostBacktracks
}

// try returns the offer with one more option picked. Its effort and level are those of that option alone.
func (s *flavorSearch) try(sofar offer, pick int) (offer, bool) {
	if sofar.problemWith(pick) != "" || sofar.closes(&sofar.next().options[pick]) {
		return offer{}, false
	}
	chosen, drawn := sofar.choose(pick)
	if chosen.plan.nodes != nil && s.couldTakeBackNodes(s.entry, chosen) {
		return offer{}, false
	}
	next := offer{assignment: chosen}
	if drawn.fitAtOnce() && chosen.gang().hasRoom(placement.AtOnce) {
		next.level = drawn.level()
		return next, true
	}
	// Whether the Workload has a right to wait for room that is coming depends on all that it needs.
	undecided := len(next.picks) < len(next.plan.choices) && next.charges.fit(quota.Later)
	if !s.mayPreempt || !s.findVictims(&next) && !undecided {
		return offer{}, false
	}
	next.level = next.levelWithoutVictims(drawn)
	return next, true
}

// finish works out the effort, victims and level of a whole assignment. It returns nil if backfill forbids the offer.
func (s *flavorSearch) finish(whole offer) *offer {
	// If the last option needed victims, they were searched for the whole assignment already.
	if whole.effort == fits && !whole.charges.fitAtOnce() && !s.findVictims(&whole) {
		return nil
	}
	whole.level = whole.levelWithoutVictims(whole.charges)
	o := new(whole)
	return orNil(o, s.ignoresTime || s.ignoresGates || o.plan.queue.node.tree.backfill.allows(s, o))
}

func (s *flavorSearch) findVictims(o *offer) bool {
	q := o.plan.queue
	victims, found := s.victimsFor(s.entry, q, o.charges, o.gang(), nil)
	switch {
	case len(victims) == 0:
		o.effort = awaits
	case slices.ContainsFunc(victims, func(v victim) bool { return v.queue == q }):
		o.effort = preempts
	default:
		o.effort = reclaims
	}
	o.victims = victims
	return found
}

func (o *offer) levelWithoutVictims(cs charges) int {
	view := o.plan.queue.node.tree.whatIf()
	defer view.drop()
	for _, v := range o.victims {
		view.subtract(v.frees())
	}
	return cs.level()
}

// goodEnough reports whether flavorFungibility takes o without a look at the later flavors.
func (s *flavorSearch) goodEnough(o offer) bool {
	return (o.effort == fits || s.policy.stopAtPreempt) && (o.level == 0 || s.policy.stopAtBorrow)
}

func (s *flavorSearch) rank(a, b offer) int {
	byEffort, byLevel := cmp.Compare(a.effort, b.effort), cmp.Compare(a.level, b.level)
	if s.policy.lowerLevelFirst {
		return cmp.Or(byLevel, byEffort)
	}
	return cmp.Or(byEffort, byLevel)
}

// keptByStrictHead returns the quota that the stuck head of a StrictFIFO queue keeps from the rest of its cohort:
// what it could have had by preemption, had there been victims. A queue that may reclaim from anybody
// keeps nothing, since it can always get its quota back.
func (s *searcher) keptByStrictHead(w *entry) *offer {
	p := w.line.plan
	q := p.queue
	if q.node.parent == nil || q.spec.reclaim == kueue.PreemptAny || len(p.uncovered) > 0 || p.outgrowsNodes() {
		return nil
	}
	whole, short := p.greedy(p.full, func(c charge) bool {
		return c.fitsAtOnce() || c.amount <= c.account.Ceiling() && s.mayBorrowByPreempting(q, c)
	})
	if short {
		return nil
	}
	kept := &offer{assignment: whole, effort: preempts, level: whole.charges.level()}
	for i, c := range kept.charges {
		room := c.account.Nominal
		if kept.level > 0 {
			room = room.Plus(c.account.BorrowingLimit)
		}
		kept.charges[i].amount = min(c.amount, room.Minus(c.account.Used(quota.Reserved)))
	}
	return kept
}
