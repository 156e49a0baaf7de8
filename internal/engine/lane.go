package engine

import (
	"math/bits"
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
)

// lane indexes the lines of a ClusterQueue that ask for amounts of similar size. It is a treap in the order
// of the heads, in which each node knows the least that any line below it needs. So the first line that may
// fit is found without a look at those that cannot.
type lane struct {
	key  laneKey
	root *line
	// lines counts those without a head too, which are not in the treap.
	lines int
	// failed is the last head that got nothing in this round.
	failed *entry
}

type laneKey struct {
	// local is set where LocalQueues are ordered by usage, so that the order within a lane never changes.
	local *localQueue
	// sizes keeps apart the lines that lack different things, which would hide each other's minimum.
	sizes string
}

// laneNode is a line's place in its lane.
type laneNode struct {
	lane        *lane
	left, right *line
	// floor is what the line needs at least, for each gauge of its queue; least is the minimum over the subtree.
	floor, least []quota.Amount
}

// enterLane is for a line that has just got its plan.
func (q *clusterQueue) enterLane(l *line) {
	l.floor = l.plan.floor()
	l.least = slices.Clone(l.floor)
	sizes := make([]byte, len(l.floor))
	for i, amount := range l.floor {
		sizes[i] = byte(bits.Len64(uint64(amount))+1) / 2
	}
	key := laneKey{orNil(l.local, q.policy.byUsage), string(sizes)}
	i := slices.IndexFunc(q.lanes, func(n *lane) bool { return n.key == key })
	if i < 0 {
		i, q.lanes = len(q.lanes), append(q.lanes, &lane{key: key})
	}
	l.lane = q.lanes[i]
	l.lane.lines++
	l.link()
}

func (q *clusterQueue) leaveLane(l *line) {
	l.unlink()
	if l.lane.lines--; l.lane.lines == 0 {
		q.lanes = slices.DeleteFunc(q.lanes, func(n *lane) bool { return n == l.lane })
	}
	l.laneNode = laneNode{}
}

// setHead keeps the lane in order. The old head must still have the place that it had.
func (l *line) setHead(w *entry) {
	l.unlink()
	l.head = w
	l.link()
}

func (l *line) link() {
	if l.lane != nil && l.head != nil {
		l.left, l.right = nil, nil
		before, after := split(l.lane.root, l.head)
		l.lane.root = join(join(before, l.summed()), after)
	}
}

func (l *line) unlink() {
	if l.lane != nil && l.head != nil {
		l.lane.root = l.lane.root.without(l)
	}
}

func (l *line) without(gone *line) *line {
	switch {
	case l == gone:
		return join(l.left, l.right)
	case queueOrder(gone.head, l.head) < 0:
		l.left = l.left.without(gone)
	default:
		l.right = l.right.without(gone)
	}
	return l.summed()
}

func split(l *line, at *entry) (before, after *line) {
	switch {
	case l == nil:
		return nil, nil
	case queueOrder(l.head, at) < 0:
		l.right, after = split(l.right, at)
		return l.summed(), after
	}
	before, l.left = split(l.left, at)
	return before, l.summed()
}

func join(before, after *line) *line {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.id > after.id:
		before.right = join(before.right, after)
		return before.summed()
	}
	after.left = join(before, after.left)
	return after.summed()
}

func (l *line) summed() *line {
	copy(l.least, l.floor)
	for _, child := range [...]*line{l.left, l.right} {
		if child != nil {
			for i, amount := range child.least {
				l.least[i] = min(l.least[i], amount)
			}
		}
	}
	return l
}

// firstAfter returns the first line of the subtree whose head comes after w, which may be nil, and whose
// floor passes. What passes must also pass with smaller amounts.
func (l *line) firstAfter(w *entry, passes func([]quota.Amount) bool) *line {
	for ; l != nil && passes(l.least); l = l.right {
		if w != nil && queueOrder(l.head, w) <= 0 {
			continue
		}
		if found := l.left.firstAfter(w, passes); found != nil {
			return found
		}
		if l.left == nil && l.right == nil || passes(l.floor) {
			return l
		}
	}
	return nil
}

// next returns the first line that has not failed in this round.
func (n *lane) next() *line { return n.root.firstAfter(n.failed, anything) }

func anything([]quota.Amount) bool { return true }

// firstLine returns the line with the first waiting Workload of q, or nil.
func (q *clusterQueue) firstLine() *line {
	var first *line
	for _, n := range q.lanes {
		if l := n.root.firstAfter(nil, anything); l != nil && (first == nil || q.lineOrder(l, first) < 0) {
			first = l
		}
	}
	return first
}
