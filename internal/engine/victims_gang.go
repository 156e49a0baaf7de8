package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/placement"
)

// A search takes victims in their order until some domain has room for the gang. That spares the higher priorities, but says
// little of how much work is lost. So the search is repeated in other domains, and the victims that lose least are taken.

// mostAlternatives bounds those repeats. Each has victims that come later in the order, so the first few are the promising ones.
const mostAlternatives = 16

// leastLoss returns the victims for g, given those that a search has found. Others take their place only if they are of the
// same queues, have no higher priority and are allowed.
func (s *searcher) leastLoss(w *entry, q *clusterQueue, need charges, g *gang, first []victim, allowed func([]victim) bool) []victim {
	// A job that only shrinks, or loses its growth, loses no run.
	if g == nil || len(first) == 0 || slices.ContainsFunc(first, func(v victim) bool { return v.pods != nil || v.grows }) || g.hasRoom(placement.Later) {
		return first
	}
	highest := slices.MaxFunc(first, func(a, b victim) int { return victimOrder(a.entry, b.entry) }).priority
	ofOtherQueue := func(v victim) bool {
		return !slices.ContainsFunc(first, func(other victim) bool { return other.queue == v.queue })
	}
	best, last := first, first
	for range mostAlternatives {
		found := g.placeWithout(q.node.tree, last)
		if found == nil {
			break
		}
		g = g.behind(placement.FenceAround(found, g.requiredLevel()))
		next, enough := s.victimsFor(w, q, need, g, nil)
		if !enough || len(next) == 0 || slices.ContainsFunc(next, func(v victim) bool { return v.priority > highest }) {
			break
		}
		if last = next; !slices.ContainsFunc(next, ofOtherQueue) && s.time.lostWork(next, need) < s.time.lostWork(best, need) && allowed(next) {
			best = next
		}
	}
	return best
}

// placeWithout returns where g would go once those victims have stopped.
func (g *gang) placeWithout(t *tree, victims []victim) []*placement.Booking {
	view := t.whatIf()
	defer view.drop()
	for _, v := range victims {
		view.setOnNodes(v.entry, false)
	}
	return g.place(placement.Later)
}

// lostWork adds up, over the victims, the seconds of each one's run times its size. A size is measured against what the preemptor
// needs, in the resource of which the victim has most.
func (tl *timeline) lostWork(victims []victim, need charges) (lost float64) {
	for _, v := range victims {
		size := 0.0
		for _, c := range need {
			if c.amount > 0 {
				size = max(size, float64(v.frees().total(c.key.Value().Resource))/float64(c.amount))
			}
		}
		// Even a run that has only just begun has to start again.
		lost += size * float64(max(int64(tl.now)-v.reservedAt, 0)+1)
	}
	return lost
}

// withLeastLoss returns o with those victims.
func (s *searcher) withLeastLoss(w *entry, o *offer) *offer {
	q := o.plan.queue
	if o.plan.nodes == nil {
		return o
	}
	with := func(victims []victim) *offer {
		other := *o
		other.victims = victims
		other.level = other.levelWithoutVictims(other.charges)
		return &other
	}
	return with(s.leastLoss(w, q, o.charges, o.gang(), o.victims, func(victims []victim) bool {
		other := with(victims)
		// Its gang is behind the fences of the slots already.
		return other.level <= o.level && q.node.tree.backfill.deferral(s, w, other, func(*placement.Fence) bool { return true }) == nil
	}))
}
