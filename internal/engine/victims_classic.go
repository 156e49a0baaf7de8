package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Classic preemption takes borrowers in other queues before the preemptor's own Workloads, and within each class the
// lowest priority first.

// victimClass says in which order the candidates of different queues are taken.
type victimClass int

const (
	// borrowsFurther borrows from a level of the tree that the preemptor does not need to reach.
	borrowsFurther victimClass = iota
	// borrowsAlike borrows no further up than the preemptor would.
	borrowsAlike
	// ownQueue is in the preemptor's ClusterQueue.
	ownQueue
)

// victimSource is the candidates of one queue.
type victimSource struct {
	candidates
	class victimClass
	node  *treeNode
	// ancestor is the lowest cohort above both this queue and the preemptor's.
	ancestor *treeNode
}

// These are the two kinds of attempt.
const mayEndUpBorrowing, mustEndWithinQuota = true, false

// findClassically makes up to two attempts. In one the preemptor may end up borrowing, and so may take a Workload that
// borrows alike only by borrowWithinCohort. In the other it may take any such borrower, and must end up within its own quota.
func (s *victimSearch) findClassically() bool {
	policy, sources, level := &s.queue.spec, s.ownSource(), s.need.level()
	couldStopBorrowing := len(sources) > 0 && !slices.ContainsFunc(s.need, func(c charge) bool { return c.amount > c.account.Nominal })
	// A preemptor that must borrow from the root has no better right to the quota than any other borrower.
	borrowsFromRoot := level >= s.queue.node.tree.root.height
	if policy.reclaim != "" && (!borrowsFromRoot || policy.borrowAndPreempt || couldStopBorrowing) {
		sources = s.appendBorrowers(sources, level)
	}
	anyBorrower := slices.ContainsFunc(sources, func(from victimSource) bool { return from.class != ownQueue })
	anyFurther := slices.ContainsFunc(sources, func(from victimSource) bool { return from.class == borrowsFurther })
	atQuota := slices.ContainsFunc(s.contested, func(c charge) bool { return c.account.Used(quota.Later) >= c.account.Nominal })
	switch {
	case !anyBorrower || !policy.borrowAndPreempt && atQuota:
		// There is nobody to reclaim from, or the queue uses all its own quota and so has nothing to reclaim.
		return s.attempt(sources, mayEndUpBorrowing)
	case !policy.borrowAndPreempt && !anyFurther:
		// An attempt that borrows could take only the queue's own Workloads, so reclaiming comes first.
		return s.attempt(sources, mustEndWithinQuota) || s.attempt(sources, mayEndUpBorrowing)
	}
	return s.attempt(sources, mayEndUpBorrowing) || s.attempt(sources, mustEndWithinQuota)
}

func (s *victimSearch) ownSource() []victimSource {
	if c := s.candidatesIn(s.queue); c.current() != nil {
		return []victimSource{{candidates: c, class: ownQueue}}
	}
	return nil
}

// appendBorrowers adds the other queues of the tree that borrow a contested resource. The preemptor would borrow up to level.
func (s *victimSearch) appendBorrowers(sources []victimSource, level int) []victimSource {
	var gather func(n, ancestor *treeNode)
	gather = func(n, ancestor *treeNode) {
		if !n.borrowsAny(quota.Later, s.contested) {
			return
		}
		for _, child := range n.children {
			gather(child, ancestor)
		}
		if n.queue == nil {
			return
		}
		from := victimSource{candidates: s.candidatesIn(n.queue), class: borrowsAlike, node: n, ancestor: ancestor}
		if level < ancestor.height {
			from.class = borrowsFurther
		}
		if from.current() != nil {
			sources = append(sources, from)
		}
	}
	for side := s.queue.node; side.parent != nil; side = side.parent {
		for _, sibling := range side.parent.children {
			if sibling != side {
				gather(sibling, side.parent)
			}
		}
	}
	return sources
}

// attempt takes candidates in order until the preemptor fits. A queue gives up Workloads only while it still borrows.
func (s *victimSearch) attempt(sources []victimSource, mayBorrow bool) bool {
	order := rank(slices.Clone(sources), func(a, b victimSource) int {
		if first := a.current().first(); first != b.current().first() {
			return earlierIf(first)
		}
		if a.class != b.class {
			return int(a.class - b.class)
		}
		return victimOrder(a.current(), b.current())
	})
	for !order.empty() {
		from := &order.heap.items[0]
		if from.class != ownQueue && !from.node.borrowsUpTo(from.ancestor, s.contested) {
			order.dropFirst()
			continue
		}
		if reason := s.classicReason(from, mayBorrow); reason != "" {
			s.take(victim{entry: from.current(), reason: reason})
			if s.fits(mayBorrow) {
				s.spareNeedless(mayBorrow)
				return true
			}
		}
		s.advance(&from.candidates)
		if from.current() == nil {
			order.dropFirst()
		} else {
			order.fixFirst()
		}
	}
	return s.giveUp()
}

// borrowsUpTo reports whether n and every cohort between it and the ancestor are still above their quota.
func (n *treeNode) borrowsUpTo(ancestor *treeNode, contested charges) bool {
	for ; n != ancestor; n = n.parent {
		if !n.borrowsAny(quota.Later, contested) {
			return false
		}
	}
	return true
}

// classicReason is empty if this attempt may not take the source's current candidate.
func (s *victimSearch) classicReason(from *victimSource, mayBorrow bool) string {
	policy, v := &s.queue.spec, from.current()
	switch {
	case from.class == ownQueue:
		return workload.ReasonInClusterQueue
	case from.class == borrowsFurther:
		return workload.ReasonReclamation
	case policy.borrowAndPreempt && v.priority < s.preemptor.priority && (policy.borrowThreshold == nil || v.priority <= *policy.borrowThreshold):
		return workload.ReasonReclaimWhileBorrowing
	case !mayBorrow:
		return workload.ReasonReclamation
	}
	return ""
}
