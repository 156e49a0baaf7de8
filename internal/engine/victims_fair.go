package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Fair sharing takes each victim from the part of the tree that has the highest share. Shares are compared between the two
// children of the lowest cohort above both queues, called the preemptor's side and the victim's side.

// Strategy is a test that the preemptor's share, with its request, must pass against a victim's.
type Strategy string

const (
	// FinalShare needs it to be at most the share of the victim's side without the victim.
	FinalShare Strategy = "LessThanOrEqualToFinalShare"
	// InitialShare needs it to be below the share of the victim's side with the victim.
	InitialShare Strategy = "LessThanInitialShare"
)

// branch is a part of the tree that has candidates.
type branch struct {
	node     *treeNode
	share    quota.Share
	children ranking[*branch]
	// candidates are those of a ClusterQueue.
	candidates candidates
}

// findFairly tries the strategies in order. The victims of one stay taken for the next.
func (s *victimSearch) findFairly() bool {
	owner := s.ownerOfQuota()
	for i, strategy := range s.strategies {
		if s.takeByShare(strategy, owner, i > 0) {
			s.spareNeedless(true)
			if s.improvesFairness() {
				return true
			}
			s.giveUp()
			// The preemptor's own queue may have enough by itself, and for that no share matters.
			return s.attempt(s.ownSource(), mayEndUpBorrowing)
		}
	}
	return s.giveUp()
}

// ownerOfQuota returns the lowest node at or above the preemptor's queue that stays within its own quota with the preemptor, or else
// the root. It takes from any borrower outside itself, whatever the shares.
func (s *victimSearch) ownerOfQuota() *treeNode {
	view := s.innerView()
	defer view.drop()
	view.add(s.need)
	n := s.queue.node
	for n.parent != nil && n.borrowsAny(quota.Later, s.contested) {
		n = n.parent
	}
	return n
}

// takeByShare takes victims, always from the branch with the highest share, until there is room.
// A second strategy takes at most one whole job from each queue.
func (s *victimSearch) takeByShare(strategy Strategy, owner *treeNode, second bool) bool {
	// The shares must count the preemptor.
	s.view.add(s.need)
	defer s.view.subtract(s.need)
	root := s.branchOf(s.queue.node.tree.root, second)
	for root != nil {
		path := []*branch{root}
		for b := root; b.node.queue == nil; path = append(path, b) {
			b = b.children.first()
		}
		v, exhausted := s.nextFairVictim(path[len(path)-1], strategy, owner)
		if v.entry != nil {
			s.take(v)
			if s.fitsWhileCounted() {
				return true
			}
		}
		root = reorder(path, exhausted || second && (v.entry == nil || !v.first()))
	}
	return false
}

// fitsWhileCounted is fits for a view that counts the preemptor already.
func (s *victimSearch) fitsWhileCounted() bool {
	view := s.innerView()
	defer view.drop()
	view.subtract(s.need)
	return s.fits(true)
}

// branchOf returns nil if nothing below n can be taken.
func (s *victimSearch) branchOf(n *treeNode, second bool) *branch {
	if !n.contains(s.queue.node) && (s.queue.spec.reclaim == "" || !n.borrowsAny(quota.Later, s.contested)) {
		return nil
	}
	b := &branch{node: n, share: n.share(quota.Later)}
	if n.queue != nil {
		b.candidates = s.candidatesIn(n.queue)
		if second {
			b.candidates.rest = slices.DeleteFunc(slices.Clone(b.candidates.rest), s.took)
			s.skipUntakeable(&b.candidates)
		}
		return orNil(b, b.candidates.current() != nil)
	}
	var children []*branch
	for _, child := range n.children {
		if below := s.branchOf(child, second); below != nil {
			children = append(children, below)
		}
	}
	b.children = rank(children, branchOrder)
	return orNil(b, len(children) > 0)
}

// next returns the candidate that b would give.
func (b *branch) next() *entry {
	if b.node.queue != nil {
		return b.candidates.current()
	}
	return b.children.first().next()
}

// branchOrder puts surplus pods first, and then the highest share. Between equal shares the candidates decide, at every level
// of the tree, so that no name does: an earmark goes before a running Workload, since it loses no work.
func branchOrder(a, b *branch) int {
	va, vb := a.next(), b.next()
	if va.first() != vb.first() {
		return earlierIf(va.first())
	}
	if byShare := b.share.Compare(a.share); byShare != 0 {
		return byShare
	}
	if earmarked := va.role == preempting; earmarked != (vb.role == preempting) {
		return earlierIf(earmarked)
	}
	return victimOrder(va, vb)
}

// reorder ranks the branches again from a leaf up, after a visit to that leaf. It returns the root unless that is used up.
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
func (s *victimSearch) nextFairVictim(leaf *branch, strategy Strategy, owner *treeNode) (v victim, exhausted bool) {
	c := &leaf.candidates
	if leaf.node == s.queue.node {
		v = victim{entry: c.current(), reason: workload.ReasonInClusterQueue}
		s.advance(c)
		return v, c.current() == nil
	}
	ours, theirs := sides(s.queue.node, leaf.node)
	if !leaf.node.borrowsUpTo(theirs.parent, s.contested) {
		return victim{}, true
	}
	share := ours.share(quota.Later)
	// A cohort without any share passes both strategies anyway, and Kueue calls that fair sharing.
	if owner == s.queue.node || ours.contains(owner) && share.Borrowed > 0 {
		v = victim{entry: c.current(), reason: workload.ReasonReclamation}
		s.advance(c)
		return v, c.current() == nil
	}
	if order := share.Compare(theirs.share(quota.Later)); order > 0 || order == 0 && strategy == InitialShare {
		return victim{}, true
	}
	for ; c.current() != nil && v.entry == nil; s.advance(c) {
		if strategy == InitialShare || share.Compare(theirs.shareWithout(c.current())) <= 0 {
			v = victim{entry: c.current(), reason: workload.ReasonFairSharing}
		}
	}
	return v, c.current() == nil
}

func (n *treeNode) shareWithout(w *entry) quota.Share {
	view := n.tree.whatIf()
	defer view.drop()
	view.subtract(w.charges)
	return n.share(quota.Later)
}

// sides returns the two children of the lowest common ancestor of a and b.
func sides(a, b *treeNode) (aboveA, aboveB *treeNode) {
	for !a.parent.contains(b) {
		a = a.parent
	}
	for b.parent != a.parent {
		b = b.parent
	}
	return a, b
}

// improvesFairness checks the final set of victims. Each was tested when it was taken, but sparing
// Workloads on the preemptor's side has raised that side's share since.
func (s *victimSearch) improvesFairness() bool {
	view := s.innerView()
	defer view.drop()
	view.add(s.need)
	// These sides fail FinalShare, so the preemptor's side must be below the share that they have with their victims.
	mustBeAbove := map[*treeNode]quota.Share{}
	for _, v := range s.taken {
		if v.reason == workload.ReasonFairSharing {
			if ours, theirs := sides(s.queue.node, v.queue.node); ours.share(quota.Later).Compare(theirs.share(quota.Later)) > 0 {
				mustBeAbove[theirs] = ours.share(quota.Later)
			}
		}
	}
	if len(mustBeAbove) == 0 {
		return true
	}
	for _, v := range s.taken {
		view.add(v.charges)
	}
	for theirs, share := range mustBeAbove {
		if share.Compare(theirs.share(quota.Later)) >= 0 {
			return false
		}
	}
	return slices.Contains(s.strategies, InitialShare)
}
