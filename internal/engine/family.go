package engine

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/engine/cause"
)

// family is the lines of one LocalQueue that differ only in their run time limits. Each job may have a limit of its own, so there can be
// as many lines as Workloads. But a longer limit never helps: what the head of one line cannot get, a later line can only if it is shorter.
// So only the first line stands in the index of its queue, a round looks at the others only if their length can matter, and all
// share one plan. Lines without a limit of their own, and those of growths, have no family.
type family struct {
	key string
	// lines counts all that name the family, and waiting those of them that have a plan and a head.
	lines, waiting int
	// first is the waiting line with the first head, and rest is a treap of the others.
	first, rest *line
	// model is the plan that one of the lines got since they last needed new ones, or nil.
	model *plan

	failure familyFailure
	// deferred means that one of the lines was refused an offer for a backfill slot in this round.
	deferred bool

	// firstUID is the head of the first line, and terseCause, unless it is nil, is what all other Workloads store. Both are as last explained.
	firstUID   types.UID
	terseCause *cause.Cause
}

// familyFailure says which lines are still worth an evaluation in this round. It is zero until the first one has failed.
type familyFailure struct {
	// after is the last head that has had its turn.
	after *entry
	// A later line has a chance only if it ends by endBy. That is true while the searcher has this version.
	endBy   instant
	version int
}

// joinFamily is for a new line.
func (l *line) joinFamily() {
	if l.shape.Run.Left <= 0 || l.shape.Growth != nil {
		return
	}
	lq, key := l.local, withoutRunTime(l.key)
	if lq.families[key] == nil {
		if lq.families == nil {
			lq.families = map[string]*family{}
		}
		lq.families[key] = &family{key: key}
	}
	l.family = lq.families[key]
	l.family.lines++
}

// leaveFamily is for a line that is being forgotten.
func (l *line) leaveFamily() {
	if f := l.family; f != nil {
		f.lines--
		if f.lines == 0 {
			delete(l.local.families, f.key)
		}
	}
}

// link adds a line that has a plan and a head.
func (f *family) link(l *line) {
	f.waiting++
	if f.first != nil && queueOrder(f.first.head, l.head) < 0 {
		f.addToRest(l)
		return
	}
	if f.first != nil {
		f.first.index.remove(f.first)
		f.addToRest(f.first)
	}
	f.first = l
	l.index.add(l)
}

func (f *family) addToRest(l *line) {
	l.behind = true
	f.rest = f.rest.with(l)
}

// unlink undoes link.
func (f *family) unlink(l *line) {
	f.waiting--
	if l != f.first {
		f.removeFromRest(l)
		return
	}
	l.index.remove(l)
	f.first = f.rest.next(nil)
	if f.first != nil {
		f.removeFromRest(f.first)
		f.first.index.add(f.first)
	}
}

func (f *family) removeFromRest(l *line) {
	f.rest = f.rest.without(l)
	l.behind, l.shortest = false, nil
}

// updateShortest is for a line in the rest of its family, whose children are up to date.
func (l *line) updateShortest() {
	l.shortest = l
	for _, child := range [...]*line{l.left, l.right} {
		if child != nil && child.shortest.shape.Run.Left < l.shortest.shape.Run.Left {
			l.shortest = child.shortest
		}
	}
}

// firstAfter returns the first line of the rest whose head comes after w, which may be nil, and that passes. What passes must also
// pass with a shorter limit.
func (f *family) firstAfter(w *entry, passes func(*line) bool) *line {
	return f.rest.firstWhere(w, func(l *line) bool { return passes(l.shortest) }, passes)
}

// all yields the waiting lines in order.
func (f *family) all(yield func(*line) bool) {
	for l := f.first; l != nil && yield(l); {
		l = f.rest.next(l.head)
	}
}

// noteFailure is for a line whose head has just been evaluated, and has got nothing.
func (s *searcher) noteFailure(l *line) {
	if !l.behind {
		l.index.failed = l.head
	}
	f := l.family
	if f == nil || f.rest == nil {
		return
	}
	if f.failure.after == nil {
		l.queue.failedFamilies = append(l.queue.failedFamilies, f)
		f.failure = familyFailure{endBy: forever, version: s.version}
	}
	f.failure.after = l.head
	// A rule does not say how short a run it would allow, and whom the head has preempted before is of no concern to the others.
	if l.blocked() || s.preemptions.history[jobID(l.head.obj)].Len() > 0 {
		return
	}
	endBy := s.helpfulEnd
	for _, r := range (assignment{plan: l.plan, outset: startingNow}).overlapping(l.plan.reservations) {
		endBy = max(endBy, r.from)
	}
	f.failure.endBy = min(f.failure.endBy, endBy)
}

// nextOfFamily returns the next line that may get what the earlier ones of its family have failed to get, or nil.
func (s *searcher) nextOfFamily(f *family) *line {
	failure := &f.failure
	// A decision may have moved the slots.
	if failure.version != s.version {
		failure.endBy, failure.version = forever, s.version
	}
	if f.rest == nil || failure.endBy <= s.time.now {
		return nil
	}
	next := f.firstAfter(failure.after, func(l *line) bool { return endOfTerm(l.plan.term(), s.time.now) <= failure.endBy && !l.blocked() })
	if next == nil {
		return nil
	}
	b := upperBound{preemptor: next.head, queue: next.queue, fair: s.fair()}
	return orNil(next, b.allows(next.floor))
}

// skipTo ends the turn of the lines that come before the nominee of their queue.
func (f *family) skipTo(nominee *line) {
	for l := f.rest; l != nil; {
		if nominee.queue.lineOrder(l, nominee) >= 0 {
			l = l.left
			continue
		}
		if queueOrder(l.head, f.failure.after) > 0 {
			f.failure.after = l.head
		}
		l = l.right
	}
}
