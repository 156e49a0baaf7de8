package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/placement"
)

// A search takes victims in their order until some domain has room for the gang. That spares the higher priorities, but says
// little of how much work is lost. So the loss is estimated for every domain, and the search is repeated in those that lose least.

// mostAlternatives bounds those repeats. One fails only where the policy or the quota needs other victims than the nodes do.
const mostAlternatives = 3

// leastLoss returns the victims for g, given those that a search has found. Others replace them only if they are of the
// same queues, have no higher priority and are allowed.
func (s *searcher) leastLoss(w *entry, q *clusterQueue, need charges, g *gang, first []victim, allowed func([]victim) bool) []victim {
	// A job that only shrinks, or loses its growth, loses no run.
	if g == nil || len(first) == 0 || slices.ContainsFunc(first, func(v victim) bool { return v.pods != nil || v.grows }) {
		return first
	}
	level := g.confiningLevel()
	if level == "" || g.hasRoom(placement.Later) {
		return first
	}
	type alternative struct {
		domain string
		lost   float64
	}
	var better []alternative
	lost, byDomain := s.time.lostWork(first, need), s.comparableTo(w, q, first, level)
	for domain, candidates := range byDomain {
		// Booking nodes is slow, so a domain is left out if each of its candidates alone would lose more.
		if !slices.ContainsFunc(candidates, func(v *entry) bool { return s.time.lostWork([]victim{{entry: v}}, need) < lost }) {
			continue
		}
		if victims := s.fewestToFree(q, g, candidates); victims != nil && s.time.lostWork(victims, need) < lost {
			better = append(better, alternative{domain, s.time.lostWork(victims, need)})
		}
	}
	slices.SortFunc(better, func(a, b alternative) int {
		return cmp.Or(cmp.Compare(a.lost, b.lost), cmp.Compare(a.domain, b.domain))
	})
	for _, a := range better[:min(len(better), mostAlternatives)] {
		victims, found := s.takingOnly(sets.New(byDomain[a.domain]...)).victimsFor(w, q, need, g, nil)
		if found && len(victims) > 0 && s.time.lostWork(victims, need) < lost && allowed(victims) {
			return victims
		}
	}
	return first
}

// comparableTo returns the Workloads that could replace some victims, by their domains of a level and in victim order.
func (s *searcher) comparableTo(w *entry, q *clusterQueue, victims []victim, level string) map[string][]*entry {
	queues, highest := sets.New[*clusterQueue](), victims[0].priority
	for _, v := range victims {
		queues.Insert(v.queue)
		highest = max(highest, v.priority)
	}
	byDomain := map[string][]*entry{}
	for other := range queues {
		for _, v := range other.evictable {
			room := s.nodes.placed[v]
			if room == nil || v.priority > highest || !q.outranks(w, v) || s.time.protectedUntil(v, q) > s.time.now {
				continue
			}
			for _, domain := range s.nodes.cluster.DomainsOf(room.bookings, level) {
				byDomain[domain] = append(byDomain[domain], v)
			}
		}
	}
	for _, candidates := range byDomain {
		slices.SortFunc(candidates, victimOrder)
	}
	return byDomain
}

// fewestToFree returns those of some candidates that must go for g to have room, or nil if all of them are not enough. It looks only at the nodes.
func (s *searcher) fewestToFree(q *clusterQueue, g *gang, candidates []*entry) (victims []victim) {
	view := q.node.tree.whatIf()
	defer view.drop()
	for _, v := range candidates {
		view.setOnNodes(v, false)
	}
	if !g.hasRoom(placement.Later) {
		return nil
	}
	for _, v := range slices.Backward(candidates) {
		view.setOnNodes(v, true)
		if !g.hasRoom(placement.Later) {
			view.setOnNodes(v, false)
			victims = append(victims, victim{entry: v})
		}
	}
	return victims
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
		return other.level <= o.level && q.node.tree.backfill.deferral(s, w, other, func(*placement.Fence) bool { return true }) == deferral{}
	}))
}
