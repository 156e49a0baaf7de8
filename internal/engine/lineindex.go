package engine

import (
	"math/bits"
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
)

// lineIndex has the lines of a ClusterQueue whose requests agree within a factor of four. It is a treap in the order
// of the heads, in which each node knows the least that any line below it needs. So the first line that may
// fit is found without a look at those that cannot. Of a family, the treap has only the first line.
type lineIndex struct {
	key  indexKey
	root *line
	// lines counts those without a head too, which are not in the treap.
	lines int
	// failed is the last head that got nothing in this round.
	failed *entry
}

type indexKey struct {
	// local is set where LocalQueues are ordered by usage, so that the order within an index never changes.
	local *localQueue
	// user is set where users are ordered in the same way.
	user string
	// priority is set under aging, which leaves only Workloads of one priority in their order.
	priority int32
	// sizes keeps apart the lines that lack different things, which would hide each other's minimum.
	sizes string
}

// indexNode is a line's node in its index.
type indexNode struct {
	index       *lineIndex
	left, right *line
	// floor is what the line needs at least, for each resource of its queue; least is the minimum over the subtree.
	floor, least []quota.Amount
	// behind means that it is in the treap of its family instead. There, shortest is the line of the subtree with the shortest run time limit.
	behind   bool
	shortest *line
}

// addToIndex is for a line that has just got its plan.
func (q *clusterQueue) addToIndex(l *line) {
	l.floor = l.plan.floor()
	l.least = slices.Clone(l.floor)
	sizes := make([]byte, len(l.floor))
	for i, amount := range l.floor {
		sizes[i] = byte(bits.Len64(uint64(amount))+1) / 2
	}
	key := indexKey{local: orNil(l.local, q.spec.byUsage), priority: l.shape.Priority, sizes: string(sizes)}
	if q.spec.byUser {
		key.user = l.shape.Submitter.User
	}
	i := slices.IndexFunc(q.indexes, func(n *lineIndex) bool { return n.key == key })
	if i < 0 {
		i, q.indexes = len(q.indexes), append(q.indexes, &lineIndex{key: key})
	}
	l.index = q.indexes[i]
	l.index.lines++
	l.link()
}

func (q *clusterQueue) removeFromIndex(l *line) {
	l.unlink()
	l.index.lines--
	if l.index.lines == 0 {
		q.indexes = slices.DeleteFunc(q.indexes, func(n *lineIndex) bool { return n == l.index })
	}
	l.indexNode = indexNode{}
}

// setHead keeps the index in order. The old head must still have the priority and time by which it was linked.
func (l *line) setHead(w *entry) {
	l.unlink()
	l.head = w
	l.link()
}

func (l *line) link() {
	switch {
	case l.index == nil || l.head == nil:
	case l.family != nil:
		l.family.link(l)
	default:
		l.index.add(l)
	}
}

func (l *line) unlink() {
	switch {
	case l.index == nil || l.head == nil:
	case l.family != nil:
		l.family.unlink(l)
	default:
		l.index.remove(l)
	}
}

func (index *lineIndex) add(l *line)    { index.root = index.root.with(l) }
func (index *lineIndex) remove(l *line) { index.root = index.root.without(l) }

func (l *line) with(added *line) *line {
	if l == nil || added.id > l.id {
		added.left, added.right = split(l, added.head)
		return added.withLeastUpdated()
	}
	if queueOrder(added.head, l.head) < 0 {
		l.left = l.left.with(added)
	} else {
		l.right = l.right.with(added)
	}
	return l.withLeastUpdated()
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
	return l.withLeastUpdated()
}

func split(l *line, at *entry) (before, after *line) {
	switch {
	case l == nil:
		return nil, nil
	case queueOrder(l.head, at) < 0:
		l.right, after = split(l.right, at)
		return l.withLeastUpdated(), after
	}
	before, l.left = split(l.left, at)
	return before, l.withLeastUpdated()
}

func join(before, after *line) *line {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.id > after.id:
		before.right = join(before.right, after)
		return before.withLeastUpdated()
	}
	after.left = join(before, after.left)
	return after.withLeastUpdated()
}

func (l *line) withLeastUpdated() *line {
	if l.behind {
		l.updateShortest()
		return l
	}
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
	return l.firstWhere(w, func(l *line) bool { return passes(l.least) }, func(l *line) bool { return passes(l.floor) })
}

// firstWhere returns the first line of the subtree whose head comes after w, which may be nil, and that passes. It skips the
// subtrees for whose roots somePass is false. For a leaf, both tests must agree.
func (l *line) firstWhere(w *entry, somePass, passes func(*line) bool) *line {
	for ; l != nil && somePass(l); l = l.right {
		if w != nil && queueOrder(l.head, w) <= 0 {
			continue
		}
		if found := l.left.firstWhere(w, somePass, passes); found != nil {
			return found
		}
		if l.left == nil && l.right == nil || passes(l) {
			return l
		}
	}
	return nil
}

// next returns the first line of the subtree whose head comes after w, which may be nil.
func (l *line) next(w *entry) (first *line) {
	for l != nil {
		if w == nil || queueOrder(l.head, w) > 0 {
			first, l = l, l.left
		} else {
			l = l.right
		}
	}
	return first
}

// firstLine returns the line with the first waiting Workload of q among those that pass, or nil. What passes must also pass with a
// shorter run time limit.
func (q *clusterQueue) firstLine(passes func(*line) bool) (first *line) {
	isEarlier := func(l *line) bool { return l != nil && (first == nil || q.lineOrder(l, first) < 0) }
	// Mostly the very first line passes, and then no other has to be asked.
	for _, index := range q.indexes {
		if l := index.root.next(nil); isEarlier(l) {
			first = l
		}
	}
	if first == nil || passes(first) {
		return first
	}
	failed := first
	first = nil
	for _, index := range q.indexes {
		for l := index.root.next(nil); isEarlier(l); l = index.root.next(l.head) {
			if l != failed && passes(l) {
				first = l
			} else if l.family != nil {
				if shorter := l.family.firstAfter(nil, passes); isEarlier(shorter) {
					first = shorter
				}
			}
		}
	}
	return first
}

// forgetFailures begins a round for q, and reports whether any of its Workloads waits.
func (q *clusterQueue) forgetFailures() (waits bool) {
	for _, f := range q.failedFamilies {
		f.failure = familyFailure{}
	}
	q.failedFamilies = slices.Delete(q.failedFamilies, 0, len(q.failedFamilies))
	for _, index := range q.indexes {
		index.failed, waits = nil, waits || index.root != nil
	}
	return waits
}
