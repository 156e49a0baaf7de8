package engine

import (
	"cmp"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// candidates walks, in victim order, the Workloads of one queue that a search may take.
type candidates struct {
	// rest is in reverse victim order, like clusterQueue.evictable, so the current candidate is its last item.
	rest []*entry
	// byPriority means that priorities only rise during the walk, so the first that is too high ends it.
	byPriority bool
}

func (s *victimSearch) candidatesIn(q *clusterQueue) candidates {
	c := candidates{rest: q.evictable, byPriority: !q.spec.byUsage}
	if !q.active() {
		c.rest = nil
	}
	// Under admission fair sharing, the LocalQueue that has used most gives up its Workloads first.
	if !c.byPriority {
		c.rest = slices.Clone(c.rest)
		slices.SortStableFunc(c.rest, func(a, b *entry) int { return cmp.Compare(a.local.usage.score, b.local.usage.score) })
	}
	if len(q.preemptors) > 0 && q.active() && s.takesEarmarksIn(q) {
		c.rest = withEarmarksFirst(c.rest, q.preemptors)
	}
	if q.slices > 0 {
		c.rest = s.withSurplusFirst(c.rest)
	}
	s.skipUntakeable(&c)
	return c
}

// takesEarmarksIn reports whether the shares alone decide who gets the quota that is earmarked in q. Free quota goes to the lowest
// share whatever the priorities, and having asked first must not change that.
func (s *victimSearch) takesEarmarksIn(q *clusterQueue) bool {
	return s.fair() && q != s.queue && s.queue.spec.reclaim != ""
}

// withEarmarksFirst moves the preemptors among the candidates to their end, where a walk begins.
func withEarmarksFirst(rest, preemptors []*entry) []*entry {
	ordered, earmarks := make([]*entry, 0, len(rest)), make([]*entry, 0, len(preemptors))
	for _, v := range rest {
		if v.role == preempting {
			earmarks = append(earmarks, v)
		} else {
			ordered = append(ordered, v)
		}
	}
	return append(ordered, earmarks...)
}

// outranks reports whether the preemptor has the right to take v, as far as priorities go.
func (s *victimSearch) outranks(v *entry) bool {
	return s.queue.outranks(s.preemptor, v) || v.role == preempting && s.takesEarmarksIn(v.queue)
}

// current returns nil at the end.
func (c *candidates) current() *entry {
	if len(c.rest) == 0 {
		return nil
	}
	return c.rest[len(c.rest)-1]
}

// advance moves c on to its next candidate.
func (s *victimSearch) advance(c *candidates) {
	c.rest = c.rest[:len(c.rest)-1]
	s.skipUntakeable(c)
}

func (s *victimSearch) skipUntakeable(c *candidates) {
	for v := c.current(); v != nil; v = c.current() {
		outranked := s.outranks(v)
		if outranked && s.mayTake(v) {
			return
		}
		c.rest = c.rest[:len(c.rest)-1]
		if !outranked && c.byPriority && !s.queue.mayOutrankLater(s.preemptor, v) {
			c.rest = nil
		}
	}
}

// mayOutrankLater is for a v that w does not outrank. It reports whether w may still outrank one that comes after v in victim order.
func (q *clusterQueue) mayOutrankLater(w, v *entry) bool {
	return v.priority == w.priority && q.spec.own == kueue.PreemptLowerOrNewerEqualPriority
}

// mayTake reports whether evicting v, which the preemptor outranks, would help and is allowed now.
func (s *victimSearch) mayTake(v *entry) bool {
	if g := s.preemptor.growth(); g != nil && g.regrows && v.queue == s.queue && !v.first() {
		return false
	}
	if s.only != nil && !s.only.Has(s.chains.wholeOf(v)) {
		return false
	}
	if v.slice {
		whole := s.chains.wholeOf(v)
		if c := s.chains.of(whole); s.took(v) || slices.Contains(c, s.preemptor) || c.handsOver(whole) || slices.ContainsFunc(c, s.undecided) {
			return false
		}
	}
	return !s.undecided(v) && (!s.sparesRefused || !v.refused()) && (v.charges.overlaps(s.contested) || s.sharesNodes(v)) &&
		!s.preemptions.history.wouldRepeatCycle(jobID(s.preemptor.obj), jobID(v.obj)) && !s.mustSpare(v)
}

// undecided reports whether v is a preemptor whose own victims are not evicted yet. It will be done with that in a moment, and can
// be taken then. Until then the search counts those victims as stopping, although they would run on if v lost its earmark. A growth
// loses it with any pod of its job.
func (s *victimSearch) undecided(v *entry) bool {
	return v.role == preempting && (v.busy() || len(s.preemptions.marked[v]) > 0)
}

// earlierIf is the result of a comparison.
func earlierIf(earlier bool) int {
	if earlier {
		return -1
	}
	return 1
}
