package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// class says in which order the candidates of different queues are used.
type class int

const (
	// outdone borrows from a level of the tree that the preemptor does not need to reach.
	outdone class = iota
	// peer borrows no further up than the preemptor would.
	peer
	own
)

// source is one queue's candidates in a classic hunt.
type source struct {
	candidates
	class class
	node  *node
	// ancestor is the lowest cohort above both this queue and the preemptor's.
	ancestor *node
}

// classic makes up to two passes, one of which must leave the preemptor within its own quota.
func (h *hunt) classic() bool {
	policy, sources, level := &h.queue.policy, h.ownSource(), h.need.level()
	couldStopBorrowing := len(sources) > 0 && !slices.ContainsFunc(h.need, func(c charge) bool { return c.amount > c.account.Nominal })
	if policy.reclaim != "" && (level < h.queue.node.tree.root.height || policy.borrowAndPreempt || couldStopBorrowing) {
		sources = h.appendOthers(sources, level)
	}
	others := slices.ContainsFunc(sources, func(s source) bool { return s.class != own })
	advantage := slices.ContainsFunc(sources, func(s source) bool { return s.class == outdone })
	atQuota := slices.ContainsFunc(h.contested, func(c charge) bool { return c.account.Used(quota.Later) >= c.account.Nominal })
	switch {
	case !others || !policy.borrowAndPreempt && atQuota:
		return h.pass(sources, true)
	case !policy.borrowAndPreempt && !advantage:
		return h.pass(sources, false) || h.pass(sources, true)
	}
	return h.pass(sources, true) || h.pass(sources, false)
}

func (h *hunt) ownSource() []source {
	if c := h.candidatesIn(h.queue); c.current() != nil {
		return []source{{candidates: c, class: own}}
	}
	return nil
}

func (h *hunt) appendOthers(sources []source, level int) []source {
	var gather func(n, ancestor *node)
	gather = func(n, ancestor *node) {
		if !n.borrowsAny(quota.Later, h.contested) {
			return
		}
		for _, child := range n.children {
			gather(child, ancestor)
		}
		if n.queue == nil {
			return
		}
		s := source{candidates: h.candidatesIn(n.queue), class: peer, node: n, ancestor: ancestor}
		if level < ancestor.height {
			s.class = outdone
		}
		if s.current() != nil {
			sources = append(sources, s)
		}
	}
	for side := h.queue.node; side.parent != nil; side = side.parent {
		for _, sibling := range side.parent.children {
			if sibling != side {
				gather(sibling, side.parent)
			}
		}
	}
	return sources
}

func (h *hunt) pass(sources []source, mayBorrow bool) bool {
	order := rank(slices.Clone(sources), func(a, b source) int {
		if a.class != b.class {
			return int(a.class - b.class)
		}
		return victimOrder(a.current(), b.current())
	})
	for !order.empty() {
		s := &order.heap.items[0]
		if s.class != own && !s.node.borrowsUpTo(s.ancestor, h.contested) {
			order.dropFirst()
			continue
		}
		if reason := h.classicReason(s, mayBorrow); reason != "" {
			if h.take(victim{s.current(), reason}); h.fits(mayBorrow) {
				h.spareNeedless(mayBorrow)
				return true
			}
		}
		if s.advance(); s.current() == nil {
			order.dropFirst()
		} else {
			order.fixFirst()
		}
	}
	return h.giveUp()
}

// borrowsUpTo reports whether n and every cohort between it and the ancestor are still above their quota.
func (n *node) borrowsUpTo(ancestor *node, contested charges) bool {
	for ; n != ancestor; n = n.parent {
		if !n.borrowsAny(quota.Later, contested) {
			return false
		}
	}
	return true
}

// classicReason is empty if this pass may not take the source's candidate.
func (h *hunt) classicReason(s *source, mayBorrow bool) string {
	policy, v := &h.queue.policy, s.current()
	switch {
	case s.class == own:
		return workload.ReasonInClusterQueue
	case s.class == outdone:
		return workload.ReasonReclamation
	case policy.borrowAndPreempt && v.priority < h.preemptor.priority && (policy.borrowThreshold == nil || v.priority <= *policy.borrowThreshold):
		return workload.ReasonReclaimWhileBorrowing
	case !mayBorrow:
		return workload.ReasonReclamation
	}
	return ""
}
