package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// gang is the pod sets of a Workload that need nodes. A nil one always has room.
type gang struct {
	nodes    *placement.Cluster
	requests []placement.Request
	// kept is the room that is earmarked for it. Pod sets are placed one by one, so a new search might not find that again.
	kept []*placement.Booking
}

// gang returns nil unless one of the flavors chosen so far places pods now.
func (a assignment) gang() *gang {
	if a.plan.nodes == nil {
		return nil
	}
	var placing []int
	for n := range a.picks {
		if o := a.option(n); o.requests != nil && !o.delayed {
			placing = append(placing, n)
		}
	}
	slices.SortStableFunc(placing, func(m, n int) int { return cmp.Compare(a.option(m).flavor.Name, a.option(n).flavor.Name) })
	g := &gang{nodes: a.plan.nodes}
	for _, n := range placing {
		fences := a.fences(a.option(n))
		for k, r := range a.option(n).requests {
			r.Count, r.Fences = a.counts[a.plan.choices[n].podSets[k]], fences
			if r.Count > 0 {
				g.requests = append(g.requests, r)
			}
		}
	}
	if growth := a.plan.line.shape.Growth; growth != nil {
		g.keepWithSurvivors(growth.current)
	}
	return orNil(g, len(g.requests) > 0)
}

// gangOf is gang for a Workload that may have room earmarked already.
func (n *nodeLedger) gangOf(w *entry, a assignment) *gang {
	g := a.gang()
	if g != nil {
		if room := n.earmarked[w]; room != nil && room.earmark.equals(a) {
			g.kept = room.bookings
		}
	}
	return g
}

func (g *gang) keeps(ledger placement.Ledger) bool {
	return g.kept != nil && ledger != placement.Bare && ledger != placement.AllUp && g.nodes.Fits(g.requests, g.kept, ledger)
}

func (g *gang) hasRoom(ledger placement.Ledger) bool {
	return g == nil || g.keeps(ledger) || g.nodes.HasRoom(g.requests, ledger)
}

func (g *gang) place(ledger placement.Ledger) []*placement.Booking {
	if g.keeps(ledger) {
		return g.kept
	}
	return g.nodes.Place(g.requests, ledger)
}

// confiningLevel returns the first level in one domain of which some pods of g must be, or "".
func (g *gang) confiningLevel() string {
	for _, r := range g.requests {
		if r.Required {
			return r.Level
		}
	}
	return ""
}

// couldTakeBackNodes reports whether w, with that assignment, might take the very nodes from which a preemptor has evicted
// it and for which that still waits. A Topology without hosts leaves the choice of nodes to the scheduler, so the room
// beside the earmark proves nothing, and w would be evicted again each time.
func (s *searcher) couldTakeBackNodes(w *entry, a assignment) bool {
	for preemptor, room := range s.nodes.earmarked {
		if !s.preemptions.history[jobID(preemptor.obj)].Has(jobID(w.obj)) {
			continue
		}
		for choice := range a.picks {
			o := a.option(choice)
			sharesNodes := func(b *placement.Booking) bool {
				_, differs := firstDifference(o.flavor.Spec.NodeLabels, b.Labels)
				return !differs
			}
			if o.requests != nil && !o.delayed && !workload.ByHost(o.requests[0].Scope.Levels) && slices.ContainsFunc(room.bookings, sharesNodes) {
				return true
			}
		}
	}
	return false
}

// earmarkNodes keeps room for w, if there will be any once those who are stopping have gone. The earmark of its quota is
// zero if it has the quota already.
func (e *Engine) earmarkNodes(w *entry, g *gang, earmark assignment) {
	if g == nil {
		return
	}
	n := &e.nodes
	old := n.earmarked[w]
	n.drop(n.earmarked, w)
	found := g.place(placement.Later)
	if found != nil {
		n.earmarked[w] = &nodeRoom{bookings: found, earmark: earmark}
		n.count(w, true)
	}
	if old == nil && found == nil || old != nil && slices.Equal(old.bookings, found) {
		return
	}
	// Room that only moves to other nodes wakes nobody, or two preemptors could move each other for ever.
	e.search.version++
	n.freed = n.freed || found == nil
	for _, t := range n.trees {
		t.causesOutdated = true
	}
}

// restoreEarmarkedNodes finds room for the preemptors that have none, as after a restart.
func (e *Engine) restoreEarmarkedNodes() {
	if len(e.nodes.trees) == 0 {
		return
	}
	for _, w := range slices.SortedFunc(maps.Keys(e.preemptions.earmarked), queueOrder) {
		if w.role == preempting && e.nodes.earmarked[w] == nil {
			*w.earmark = e.search.steer(w, *w.earmark, placement.Later)
			e.earmarkNodes(w, w.earmark.gang(), *w.earmark)
		}
	}
}
