package engine

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/engine/cause"
)

// As jobs start and end, the lines of a family go back and forth between a lack of quota, of nodes and of budget, and the slots of
// backfill. Storing that would cost a write for each Workload each time. So a large family is terse: its first Workload stores its
// cause, and the others only that they are behind it, which stays true. Their own causes are worked out for whoever asks.

// mostLinesInFull is the size of the largest family that is never terse.
const mostLinesInFull = 5

func (l *line) terse() bool { return l.family != nil && l.family.terseCause != nil && l.plan != nil }

// explainFamily decides whether f is terse, and finds its lines and Workloads that may have a new cause.
func (e *Engine) explainFamily(f *family) {
	x, first := &e.explanations, f.first
	var firstUID types.UID
	var terseCause *cause.Cause
	if first != nil {
		firstUID = first.head.obj.UID
	}
	if f.waiting > mostLinesInFull {
		old := first.cause
		e.updateCause(first)
		if first.queue.transient(first.cause) {
			terseCause = cause.BehindSameSize(first.queue.name)
			x.add(first.head)
		} else {
			// It is up to explainLine to see the change.
			first.cause = old
			x.recheck(first)
		}
	}
	if firstUID != f.firstUID {
		for _, uid := range [...]types.UID{firstUID, f.firstUID} {
			if w := e.entries[uid]; w != nil && w.line != nil {
				x.add(w)
			}
		}
	}
	switch changed := !terseCause.Equal(f.terseCause); {
	case changed:
		for l := range f.all {
			l.replanned = true
			x.recheck(l)
		}
	case terseCause == nil && f.deferred:
		// The round has not evaluated all of them.
		for l := range f.all {
			x.recheck(l)
		}
	}
	f.firstUID, f.terseCause = firstUID, terseCause
}

// explainTerseLine is explainLine for a terse family. Only its first line has a cause, which explainFamily has seen to.
func (e *Engine) explainTerseLine(l *line) {
	if l.replanned {
		e.explanations.addAll(l)
	}
	l.replanned = false
	if l != l.family.first {
		l.cause = nil
		l.queue.unsteady.Delete(l)
		l.setThresholds(nil)
	}
}

// staysTerse reports whether w has stored the terse cause, and may keep it although its family has become small. Otherwise one
// line that comes and goes could have all others rewritten each time.
func (e *Engine) staysTerse(w *entry, why *cause.Cause, stored *metav1.Condition) bool {
	l := w.line
	return l.family != nil && l.family.firstUID != w.obj.UID && l.queue.transient(why) && l.queue.first != w.obj.UID &&
		e.config.asStored(cause.BehindSameSize(l.queue.name)).Covers(stored)
}

// untoldCause returns the cause of a line of a terse family.
func (e *Engine) untoldCause(l *line) *cause.Cause {
	if l == l.family.first && l.cause != nil {
		return l.cause
	}
	kept := l.thresholds
	defer l.setThresholds(kept)
	why, _ := e.lineCause(l)
	return why
}
