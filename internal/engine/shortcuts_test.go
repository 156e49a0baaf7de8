package engine

import "slices"

// checkShortcuts compares the indexes and the kept causes with a look at every line. Call it right after the causes were taken.
func (w *world) checkShortcuts() {
	w.t.Helper()
	e := w.engine
	for _, q := range e.forest.clusterQueues {
		var heads, indexed []*entry
		for l := range q.lines {
			if l.head == nil {
				continue
			}
			heads = append(heads, l.head)
			if l.terse() && l.behind {
				continue
			}
			kept := l.thresholds
			if fresh, _ := e.lineCause(l); !saysNoMoreThan(l.cause.Message(), fresh.Message()) {
				w.fail("the line of %s keeps the cause %q, which should be %q", l.head.obj.Name, l.cause.Message(), fresh.Message())
			}
			l.setThresholds(kept)
		}
		for _, index := range q.indexes {
			for l := index.root.next(nil); l != nil; l = index.root.next(l.head) {
				if l.family == nil {
					indexed = append(indexed, l.head)
					continue
				}
				for member := range l.family.all {
					indexed = append(indexed, member.head)
				}
			}
		}
		slices.SortFunc(heads, queueOrder)
		if !slices.Equal(heads, slices.SortedFunc(slices.Values(indexed), queueOrder)) {
			w.fail("the indexes of %s have %d heads, and not the %d of its lines", q.name, len(indexed), len(heads))
		}
	}
}

// checkUpperBounds finds a line that would be skipped although it has an offer. Call it before a pass, when many have.
func (w *world) checkUpperBounds() {
	w.t.Helper()
	e := w.engine
	e.refresh()
	// Otherwise these searches would set timers and defer lines, and so hide a missed wake-up.
	search := e.search.ignoringTime()
	for _, q := range e.forest.clusterQueues {
		if open := len(q.node.tree.journal.steps); open > 0 {
			w.fail("a search has left %d changes in the ledgers of %s", open, q.name)
		}
		q.readFreeQuota()
		for l := range q.lines {
			if l.head == nil || search.bestOffer(l.head) == nil {
				continue
			}
			b := upperBound{preemptor: l.head, queue: q, fair: search.fair()}
			b.surveySiblings()
			if l.index.root.firstAfter(nil, b.allows) == nil || !b.allows(l.floor) {
				w.fail("%s has an offer above its upper bound", l.head.obj.Name)
			}
		}
	}
}
