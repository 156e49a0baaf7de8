package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/engine/placement"
)

// gang is the pod sets of a Workload that need nodes. A nil one always has room.
type gang struct {
	nodes    *placement.Cluster
	requests []placement.Request
	// kept is what is held for it. Pod sets are placed one by one, so a new search might not find that again.
	kept []*placement.Booking
}

// gang returns nil unless one of the flavors chosen so far places pods now.
func (a assignment) gang() *gang {
	if a.plan.nodes == nil {
		return nil
	}
	var asks []int
	for n, pick := range a.picks {
		if o := &a.plan.asks[n].options[pick]; o.requests != nil && !o.delayed {
			asks = append(asks, n)
		}
	}
	slices.SortStableFunc(asks, func(m, n int) int { return cmp.Compare(a.flavor(m), a.flavor(n)) })
	g := &gang{nodes: a.plan.nodes}
	for _, n := range asks {
		ask := &a.plan.asks[n]
		for k, r := range ask.options[a.picks[n]].requests {
			if r.Count = a.counts[ask.podSets[k]]; r.Count > 0 {
				g.requests = append(g.requests, r)
			}
		}
	}
	return orNil(g, len(g.requests) > 0)
}

func (e *Engine) gangOf(w *entry, a assignment) *gang {
	g := a.gang()
	if g != nil {
		if held := e.ground.held[w]; held != nil && held.claim.equals(a) {
			g.kept = held.bookings
		}
	}
	return g
}

func (g *gang) keeps(ledger placement.Ledger) bool {
	return g.kept != nil && ledger != placement.Bare && g.nodes.Fits(g.requests, g.kept, ledger)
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

// holdNodes keeps room for w, if there will be any once those who are stopping have gone. Its claim is zero
// if it has quota already.
func (e *Engine) holdNodes(w *entry, g *gang, claim assignment) {
	if g == nil {
		return
	}
	ground := &e.ground
	old := ground.held[w]
	ground.drop(ground.held, w)
	found := g.place(placement.Later)
	if found != nil {
		ground.held[w] = &site{bookings: found, claim: claim}
		ground.count(w, true)
	}
	if old == nil && found == nil || old != nil && slices.Equal(old.bookings, found) {
		return
	}
	// A hold that only moves wakes nobody, or two could move each other for ever.
	e.commits++
	ground.freed = ground.freed || found == nil
	for _, t := range ground.trees {
		t.suspect = true
	}
}

// recallNodes finds the room of the claimants that have none, as after a restart.
func (e *Engine) recallNodes() {
	if len(e.ground.trees) == 0 {
		return
	}
	for _, w := range slices.SortedFunc(maps.Keys(e.preemptors), queueOrder) {
		if w.role == claiming && e.ground.held[w] == nil {
			e.holdNodes(w, w.claim.gang(), *w.claim)
		}
	}
}
