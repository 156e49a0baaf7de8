package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A pass looks only at what may have been helped since the last one. This file alone decides what that is: the other
// files say what has changed, and never whom to wake. Waking too many costs time, and waking too few leaves a Workload
// waiting, which the model tests find by comparing with a new engine.

// agenda is the work of the next pass.
type agenda struct {
	trees []*tree
	// workloads need a decision that takes no turn in a round: to drop an earmark that is no longer valid, to give back
	// reclaimable pods, to place pods that have quota already, or to answer a request for more time.
	workloads sets.Set[*entry]
	// scalingUp run on while they wait for room to take reclaimable pods back.
	scalingUp sets.Set[*entry]
}

func newAgenda() agenda { return agenda{workloads: sets.New[*entry](), scalingUp: sets.New[*entry]()} }

// treeChange is what has happened in a tree since its last round. Each value includes those before it.
type treeChange uint8

const (
	// sameUsage is enough to review the preemptors, and to give a turn to the queues that have a new head.
	sameUsage treeChange = iota
	// usageChanged can make new victims, and change what the head of a StrictFIFO queue keeps from others.
	usageChanged
	// roomFreed can help any queue.
	roomFreed
)

// wake asks for a round in t.
func (a *agenda) wake(t *tree, change treeChange) {
	t.change, t.causesOutdated = max(t.change, change), true
	if !t.onAgenda {
		t.onAgenda = true
		a.trees = append(a.trees, t)
	}
}

// wakeTreeOf accepts a nil queue. A stale tree is left alone, since its replacement is woken.
func (a *agenda) wakeTreeOf(q *clusterQueue, change treeChange) {
	if q != nil && !q.stale() {
		a.wake(q.node.tree, change)
	}
}

// needsTurn reports whether anything that has happened since the last round can help a Workload of q.
func (q *clusterQueue) needsTurn() bool {
	change := q.node.tree.change
	return q.newHead || change == roomFreed || change == usageChanged && (q.spec.preempts() || q.spec.strict)
}

// headChanged is for a line that has a new head or a new plan.
func (a *agenda) headChanged(l *line) {
	if l.queue != nil {
		l.queue.newHead = true
		a.wakeTreeOf(l.queue, sameUsage)
	}
}

// lineLeft is for a queue that has lost a line, whose head may have been the one that the others wait behind.
func (a *agenda) lineLeft(q *clusterQueue) {
	if q.spec.strict || q.rules.Backfill {
		a.wakeTreeOf(q, usageChanged)
	}
}

// scoreChanged is for a LocalQueue whose past usage has changed, which can put another Workload first.
func (e *Engine) scoreChanged(lq *localQueue) {
	e.changes.add(lq, nil)
	if lq.queue != nil && lq.queue.spec.byUsage {
		e.agenda.wakeTreeOf(lq.queue, usageChanged)
	}
}

// spendingChanged is for a ClusterQueue whose budgets may have more or less left than its runs explain.
func (e *Engine) spendingChanged(name string) {
	e.agenda.wakeTreeOf(e.forest.clusterQueues[name], roomFreed)
}

// victimsMarked is for a queue in which a preemptor has chosen victims. They may free more than it needs.
func (a *agenda) victimsMarked(q *clusterQueue) { a.wakeTreeOf(q, roomFreed) }

// rebuilt is for a queue that has been put in a new tree.
func (e *Engine) rebuilt(q *clusterQueue) {
	e.changes.add(nil, q)
	e.agenda.wakeTreeOf(q, roomFreed)
}

// effect is all that one Workload means to the others.
type effect struct {
	booking
	role                 role
	priority             int32
	queuedAt, reservedAt int64
	busy, podsReturn     bool
	// headOf is the line whose head the Workload is, or nil.
	headOf           *line
	onNodes          footprint
	admissionBlocked bool
}

func (e *Engine) effectOf(w *entry) effect {
	return effect{
		booking: w.booking, role: w.role, priority: w.priority, queuedAt: w.queuedAt, reservedAt: w.reservedAt, busy: w.busy(), podsReturn: w.podsReturn,
		headOf: orNil(w.line, w.line != nil && w.line.head == w), onNodes: e.nodes.footprintOf(w), admissionBlocked: e.admissionBlocked(),
	}
}

// wakeAfterUpdate compares w with what it was before an update.
func (e *Engine) wakeAfterUpdate(w *entry, was *effect) {
	if was.headOf != nil && was.headOf.head != w {
		e.agenda.headChanged(was.headOf)
	}
	if w.role == waiting && w.line.head == w {
		e.agenda.headChanged(w.line)
	}
	switch q := was.queue; {
	case q == nil || q.stale():
	case was.role != w.role || was.podsReturn != w.podsReturn || q != w.queue || !was.charges.equals(w.charges):
		e.agenda.wakeTreeOf(q, roomFreed)
	case was.priority != w.priority || was.queuedAt != w.queuedAt || was.reservedAt != w.reservedAt || was.role == preempting && was.busy:
		// A search that failed can succeed with the victims in another order, or with an earmark that can now be taken.
		e.agenda.wakeTreeOf(q, usageChanged)
	case len(e.preemptions.earmarked) > 0 || q.node.tree.backfill.defersAny():
		// A preemptor may have been waiting for this write before it evicts, and a new end time moves backfill slots.
		e.agenda.wakeTreeOf(q, sameUsage)
	}
	switch {
	case w.queue == was.queue:
	case w.role == stopping:
		e.agenda.wakeTreeOf(w.queue, roomFreed)
	default:
		e.agenda.wakeTreeOf(w.queue, usageChanged)
	}
	if was.admissionBlocked && !e.admissionBlocked() {
		for _, t := range e.forest.trees {
			e.agenda.wake(t, roomFreed)
		}
	}
}

// outdateReportsOf notes that the reports and causes which count w, as it is now, may change. It is called before and
// after each update.
func (e *Engine) outdateReportsOf(w *entry) {
	if w.pending() {
		e.explanations.recheck(w.line)
		e.changes.add(w.line.local, w.line.local.queue)
	}
	e.changes.add(w.local, w.queue)
}

// wakeForTime moves the clock on. The preemptors of a tree whose timer is due search again, and set the next one.
func (e *Engine) wakeForTime(now time.Time) {
	for _, t := range e.time.advance(now) {
		e.agenda.wake(t, roomFreed)
		e.nodes.moved = true
	}
}

// wakeForNodes wakes whom the changes on the nodes may concern, in whatever tree.
func (e *Engine) wakeForNodes() {
	n := &e.nodes
	if !n.moved && !n.freed {
		return
	}
	for _, t := range n.trees {
		t.causesOutdated = true
		if n.freed {
			e.agenda.wake(t, roomFreed)
		} else if len(n.earmarked) > 0 || t.backfill.defersAny() || len(t.keptByStrictHeads) > 0 {
			e.agenda.wake(t, sameUsage)
		}
		// A line that lacks quota may have come to be too large for the nodes.
		for i := 0; n.reshaped && i < len(t.queues); i++ {
			for l := range t.queues[i].lines {
				if l.plan.nodes != nil {
					e.explanations.recheck(l)
				}
			}
		}
	}
	for w := range n.postponed {
		if w.role == running && !w.busy() && needsSecondPass(w.obj) {
			e.agenda.workloads.Insert(w)
		}
	}
	clear(n.postponed)
	n.moved, n.freed, n.reshaped = false, false, false
}
