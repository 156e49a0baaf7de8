package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Strategy is a test that the preemptor's share, with its request, must pass against a victim's.
type Strategy string

const (
	// FinalShare needs it to be at most the victim's side's share without the victim.
	FinalShare Strategy = "LessThanOrEqualToFinalShare"
	// InitialShare needs it to be below the victim's side's share with the victim.
	InitialShare Strategy = "LessThanInitialShare"
)

// branch is a part of the tree that has candidates in a fair hunt.
type branch struct {
	node     *node
	share    quota.Share
	children ranking[*branch]
	// candidates are those of a ClusterQueue.
	candidates candidates
}

func (h *hunt) fair() bool {
	h.need.charge(quota.Later)
	reclaims := !h.queue.node.borrowsAny(quota.Later, h.contested)
	h.need.refund(quota.Later)
	for round, strategy := range h.engine.config.FairSharing {
		if h.fairRound(strategy, reclaims, round > 0) {
			if h.spareNeedless(true); h.improvesFairness() {
				return true
			}
			h.giveUp()
			// The preemptor's own queue may have enough by itself, and for that no share matters.
			return h.pass(h.ownSource(), true)
		}
	}
	return h.giveUp()
}

// fairRound takes victims, always from the branch with the highest share, until there is room.
// A second round takes at most one from each queue.
func (h *hunt) fairRound(strategy Strategy, reclaims, second bool) bool {
	h.need.charge(quota.Later)
	defer h.need.refund(quota.Later)
	root := h.branchOf(h.queue.node.tree.root, second)
	for root != nil {
		path := []*branch{root}
		for b := root; b.node.queue == nil; path = append(path, b) {
			b = b.children.first()
		}
		leaf := path[len(path)-1]
		v, exhausted := h.nextFairVictim(leaf, strategy, reclaims)
		if v.entry != nil {
			if h.take(v); h.fitsAsCharged() {
				return true
			}
		}
		root = reorder(path, exhausted || second)
	}
	return false
}

// fitsAsCharged is fits while the need is on the ledger.
func (h *hunt) fitsAsCharged() bool {
	h.need.refund(quota.Later)
	defer h.need.charge(quota.Later)
	return h.fits(true)
}

// branchOf returns nil if nothing below n can be taken.
func (h *hunt) branchOf(n *node, second bool) *branch {
	if !n.holds(h.queue.node) && (h.queue.policy.reclaim == "" || !n.borrowsAny(quota.Later, h.contested)) {
		return nil
	}
	b := &branch{node: n, share: n.share(quota.Later)}
	if n.queue != nil {
		b.candidates = h.candidatesIn(n.queue)
		if second {
			b.candidates.rest = slices.DeleteFunc(slices.Clone(b.candidates.rest), h.took)
			b.candidates.seek()
		}
		return orNil(b, b.candidates.current() != nil)
	}
	var children []*branch
	for _, child := range n.children {
		if below := h.branchOf(child, second); below != nil {
			children = append(children, below)
		}
	}
	b.children = rank(children, branchOrder)
	return orNil(b, len(children) > 0)
}

// holds reports whether other is n or below it.
func (n *node) holds(other *node) bool {
	for other != nil && other != n {
		other = other.parent
	}
	return other == n
}

// branchOrder puts the highest share first, then cohorts, then the queue with the first victim.
func branchOrder(a, b *branch) int {
	if byShare := b.share.Compare(a.share); byShare != 0 {
		return byShare
	}
	switch qa, qb := a.node.queue, b.node.queue; {
	case qa != nil && qb != nil:
		return victimOrder(a.candidates.current(), b.candidates.current())
	case qa == nil && (qb != nil || a.node.name < b.node.name):
		return -1
	}
	return 1
}

// reorder mends the branches from a leaf up after a visit, and returns the root unless it is used up.
func reorder(path []*branch, exhausted bool) *branch {
	for i := len(path) - 1; i > 0; i-- {
		siblings := &path[i-1].children
		if exhausted {
			siblings.dropFirst()
		} else {
			path[i].share = path[i].node.share(quota.Later)
			siblings.fixFirst()
		}
		exhausted = siblings.empty()
	}
	return orNil(path[0], !exhausted)
}

// nextFairVictim returns the first candidate of a queue that passes the strategy, if any.
func (h *hunt) nextFairVictim(leaf *branch, strategy Strategy, reclaims bool) (v victim, exhausted bool) {
	c := &leaf.candidates
	if leaf.node == h.queue.node {
		v = victim{c.current(), workload.ReasonInClusterQueue}
		c.advance()
		return v, c.current() == nil
	}
	ours, theirs := sides(h.queue.node, leaf.node)
	if !leaf.node.borrowsUpTo(theirs.parent, h.contested) {
		return victim{}, true
	}
	if reclaims {
		v = victim{c.current(), workload.ReasonReclamation}
		c.advance()
		return v, c.current() == nil
	}
	share := ours.share(quota.Later)
	if order := share.Compare(theirs.share(quota.Later)); order > 0 || order == 0 && strategy == InitialShare {
		return victim{}, true
	}
	for ; c.current() != nil && v.entry == nil; c.advance() {
		if strategy == InitialShare || share.Compare(shareWithout(theirs, c.current())) <= 0 {
			v = victim{c.current(), workload.ReasonFairSharing}
		}
	}
	return v, c.current() == nil
}

func shareWithout(n *node, w *entry) quota.Share {
	w.charges.refund(quota.Later)
	defer w.charges.charge(quota.Later)
	return n.share(quota.Later)
}

// sides returns the two children of the lowest common ancestor of a and b.
func sides(a, b *node) (aboveA, aboveB *node) {
	for !a.parent.holds(b) {
		a = a.parent
	}
	for b.parent != a.parent {
		b = b.parent
	}
	return a, b
}

// improvesFairness checks the final set of victims. Each was tested when it was taken, but sparing
// Workloads on the preemptor's side has raised that side's share since.
func (h *hunt) improvesFairness() bool {
	h.need.charge(quota.Later)
	defer h.need.refund(quota.Later)
	belowInitial := map[*node]quota.Share{}
	for _, v := range h.taken {
		if v.reason == workload.ReasonFairSharing {
			if ours, theirs := sides(h.queue.node, v.queue.node); ours.share(quota.Later).Compare(theirs.share(quota.Later)) > 0 {
				belowInitial[theirs] = ours.share(quota.Later)
			}
		}
	}
	restore(h.taken)
	improves := len(belowInitial) == 0 || slices.Contains(h.engine.config.FairSharing, InitialShare)
	for theirs, share := range belowInitial {
		improves = improves && share.Compare(theirs.share(quota.Later)) < 0
	}
	for _, v := range h.taken {
		v.charges.refund(quota.Later)
	}
	return improves
}
