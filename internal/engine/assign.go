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
const mostRetreats = 64

// effort is what it takes to get quota, the least first.
type effort int

const (
	// fits at once.
	fits effort = iota
	// awaits needs only victims that are already stopping.
	awaits
	// reclaims has victims in other queues only, and preempts some in its own.
	reclaims
	preempts
)

// offer is a way for a Workload to get quota.
type offer struct {
	assignment
	effort effort
	// level is how far up the tree it borrows once the victims are gone.
	level   int
	victims []victim
}

// search looks for flavors for one Workload. It takes the asks in order, and tries the options of each as
// the queue's fungibility ranks them; it goes back only if a choice leaves a later ask with none.
type search struct {
	engine     *Engine
	entry      *entry
	policy     *policy
	mayPreempt bool
	retreats   int
}

// bestOffer returns nil if w cannot get quota. Partial admission is the last resort, after preemption.
func (e *Engine) bestOffer(w *entry) *offer {
	p := w.line.plan
	mayPreempt := p.queue.policy.preempts() && !w.line.shape.PreemptionGated
	if best := e.offerFor(w, p.full, mayPreempt); best != nil || slices.Equal(p.full, p.least) {
		return best
	}
	var best *offer
	least, full := int(p.least[p.partial]), int(p.full[p.partial])
	sort.Search(full-least, func(extra int) bool {
		counts := slices.Clone(p.full)
		counts[p.partial] = int32(least + extra)
		found := e.offerFor(w, counts, mayPreempt)
		if found != nil {
			best = found
		}
		return found == nil
	})
	return best
}

func (e *Engine) offerFor(w *entry, counts []int32, mayPreempt bool) *offer {
	p := w.line.plan
	// A claimant counts against the caps already.
	if _, over := p.overCap(counts); len(p.uncovered) > 0 || over && w.role != claiming {
		return nil
	}
	s := search{engine: e, entry: w, policy: &p.queue.policy, mayPreempt: mayPreempt}
	return s.complete(offer{assignment: assignment{plan: p, counts: counts}})
}

// complete extends an offer for the first asks to one for all.
func (s *search) complete(sofar offer) *offer {
	if len(sofar.picks) == len(sofar.plan.asks) {
		return s.settle(sofar)
	}
	var ranked []offer
	for pick := range sofar.plan.asks[len(sofar.picks)].options {
		next, possible := s.try(sofar, pick)
		if !possible {
			continue
		}
		if !s.stopsAt(next) {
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

func (s *search) follow(next offer) (done *offer, over bool) {
	if done = s.complete(next); done == nil {
		s.retreats++
	}
	return done, done != nil || s.retreats > mostRetreats
}

// try returns the offer with one more choice. Its effort and level are those of that choice alone.
func (s *search) try(sofar offer, pick int) (offer, bool) {
	if sofar.whyNot(pick) != "" {
		return offer{}, false
	}
	chosen, drawn := sofar.choose(pick)
	next := offer{assignment: chosen}
	if drawn.fitAtOnce() && chosen.gang().hasRoom(placement.AtOnce) {
		next.level = drawn.level()
		return next, true
	}
	// Whether the Workload has a right to wait for room that is coming depends on all that it needs.
	undecided := len(next.picks) < len(next.plan.asks) && next.charges.fit(quota.Later)
	if !s.mayPreempt || !s.findVictims(&next) && !undecided {
		return offer{}, false
	}
	next.level = levelWithout(next.victims, drawn)
	return next, true
}

// settle works out the effort, victims and level of a whole assignment.
func (s *search) settle(whole offer) *offer {
	// The last choice's search, if it made one, was for the whole.
	if whole.effort == fits && !whole.charges.fitAtOnce() && !s.findVictims(&whole) {
		return nil
	}
	whole.level = levelWithout(whole.victims, whole.charges)
	o := new(whole)
	return orNil(o, s.engine.keepsPlaces(s.entry, o))
}

func (s *search) findVictims(o *offer) bool {
	q := o.plan.queue
	victims, found := s.engine.victimsFor(s.entry, q, o.charges, o.gang(), nil)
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

func levelWithout(victims []victim, cs charges) int {
	for _, v := range victims {
		v.charges.refund(quota.Later)
	}
	defer restore(victims)
	return cs.level()
}

func (s *search) stopsAt(o offer) bool {
	return (o.effort == fits || s.policy.stopAtPreempt) && (o.level == 0 || s.policy.stopAtBorrow)
}

func (s *search) rank(a, b offer) int {
	byEffort, byLevel := cmp.Compare(a.effort, b.effort), cmp.Compare(a.level, b.level)
	if s.policy.lowerLevelFirst {
		return cmp.Or(byLevel, byEffort)
	}
	return cmp.Or(byEffort, byLevel)
}

// blockFor returns the quota that the stuck head of a StrictFIFO queue keeps from the rest of its cohort:
// what it could have had by preemption, had there been victims. A queue that may reclaim from anybody
// keeps nothing, since it can always get its quota back.
func (e *Engine) blockFor(w *entry) *offer {
	p := w.line.plan
	q := p.queue
	if q.node.parent == nil || q.policy.reclaim == kueue.PreemptAny || len(p.uncovered) > 0 || p.outgrowsNodes() {
		return nil
	}
	whole, short := p.greedy(p.full, func(c charge) bool {
		return c.fitsAtOnce() || c.amount <= c.account.Ceiling() && e.mayBorrowByPreempting(q, c)
	})
	if short {
		return nil
	}
	block := &offer{assignment: whole, effort: preempts, level: whole.charges.level()}
	for i, c := range block.charges {
		room := c.account.Nominal
		if block.level > 0 {
			room = room.Plus(c.account.BorrowingLimit)
		}
		block.charges[i].amount = min(c.amount, room.Minus(c.account.Used(quota.Reserved)))
	}
	return block
}

// greedy gives each ask the first option whose charges all pass, and stops at an ask that has none.
func (p *plan) greedy(counts []int32, pass func(charge) bool) (sofar assignment, short bool) {
	sofar = assignment{plan: p, counts: counts}
asks:
	for _, ask := range p.asks {
		for pick := range ask.options {
			if next, ok := sofar.chooseIf(pick, pass); ok {
				sofar = next
				continue asks
			}
		}
		return sofar, true
	}
	return sofar, false
}

func (a assignment) chooseIf(pick int, pass func(charge) bool) (assignment, bool) {
	next, drawn := a.choose(pick)
	return next, a.whyNot(pick) == "" && !slices.ContainsFunc(drawn, func(c charge) bool { return !pass(c) })
}
