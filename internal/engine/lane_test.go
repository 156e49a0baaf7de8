package engine

import "slices"

// checkShortcuts holds the indexes against a look at every line. Call it right after the causes were taken.
func (w *world) checkShortcuts() {
	w.t.Helper()
	e := w.engine
	for _, q := range e.queues {
		var heads, indexed []*entry
		for l := range q.lines {
			if l.head == nil {
				continue
			}
			heads = append(heads, l.head)
			kept := l.marks
			if fresh, _ := e.lineCause(l); !stillTrue(l.cause.Message, fresh.Message) {
				w.fail("the line of %s keeps the cause %q, which should be %q", l.head.obj.Name, l.cause.Message, fresh.Message)
			}
			l.setMarks(kept)
		}
		for _, n := range q.lanes {
			for l := n.root.firstAfter(nil, anything); l != nil; l = n.root.firstAfter(l.head, anything) {
				indexed = append(indexed, l.head)
			}
		}
		if slices.SortFunc(heads, queueOrder); !slices.Equal(heads, slices.SortedFunc(slices.Values(indexed), queueOrder)) {
			w.fail("the lanes of %s have %d heads, and not the %d of its lines", q.name, len(indexed), len(heads))
		}
	}
}

// checkProspects finds a line that would be skipped although it has an offer. Call it before a pass, when many have.
func (w *world) checkProspects() {
	// Otherwise these searches would set alarms and defer lines, and so hide a missed wake-up.
	w.engine.supposing = true
	defer func() { w.engine.supposing = false }()
	w.t.Helper()
	e := w.engine
	e.refresh()
	for _, q := range e.queues {
		q.readGauges()
		for l := range q.lines {
			if l.head == nil || e.bestOffer(l.head) == nil {
				continue
			}
			p := prospect{hunt: hunt{engine: e, preemptor: l.head, queue: q}}
			if p.survey(); l.lane.root.firstAfter(nil, p.allows) == nil || !p.allows(l.floor) {
				w.fail("%s has an offer, but no prospect", l.head.obj.Name)
			}
		}
	}
}
