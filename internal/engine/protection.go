package engine

import (
	"time"

	"github.com/sluice/sluice/internal/workload"
)

// protectedUntil returns when minRunTime first lets a Workload of q preempt v.
func (e *Engine) protectedUntil(v *entry, q *clusterQueue) instant {
	least := v.queue.rules.minRunIfReclaimed
	if v.queue == q {
		least = v.queue.rules.minRun
	}
	switch {
	case least == 0 || v.finished():
	case workload.Is(v.obj, workload.Admitted):
		return instant(workload.Condition(v.obj, workload.Admitted).LastTransitionTime.Unix()).after(least)
	case v.doing(Admit) && len(v.flight.Checks) == 0:
		return e.now.after(least)
	}
	return 0
}

// mustSpare reports whether v is still within its minRunTime, and then has the tree woken when that ends.
func (h *hunt) mustSpare(v *entry) bool {
	e, t := h.engine, h.queue.node.tree
	until := e.protectedUntil(v, h.queue)
	if until <= e.now || e.supposing {
		return false
	}
	if set, found := e.alarms[t]; !found || until < set {
		e.alarms[t] = until
	}
	return true
}

// setTime wakes the trees whose alarm is due. Their preemptors search again, and set the next one.
func (e *Engine) setTime(now time.Time) {
	e.now = instant(now.Unix())
	for t, due := range e.alarms {
		if due <= e.now {
			delete(e.alarms, t)
			e.wake(t, true)
			e.ground.moved = true
		}
	}
}

// NextWake returns when Decide may next have something to decide although no object has changed, as of its
// last call. Samples of past usage are not counted: they are taken at whatever call comes next.
func (e *Engine) NextWake() (_ time.Time, due bool) {
	next := forever
	for _, alarm := range e.alarms {
		next = min(next, alarm)
	}
	if next == forever {
		return time.Time{}, false
	}
	return time.Unix(int64(next), 0), true
}

// awaitsMinRunTime reports whether the head of l could preempt, were it not for minRunTime.
func (e *Engine) awaitsMinRunTime(l *line) bool {
	if _, set := e.alarms[l.queue.node.tree]; !set || l.head == nil || !l.queue.policy.preempts() {
		return false
	}
	e.supposing = true
	o := e.bestOffer(l.head)
	e.supposing = false
	return o != nil && len(o.victims) > 0
}

// lastPreemption reports whether preempting v reaches its queue's maxPreemptions. Each reactivation after
// that allows as many again.
func lastPreemption(v *entry) bool {
	most, lives := int64(v.queue.rules.maxPreemptions), int64(workload.Evictions(v.obj, workload.ReasonDeactivated, workload.CausePreemptionLimit))+1
	return most > 0 && !v.finished() && int64(workload.Evictions(v.obj, workload.ReasonPreempted, ""))+1 >= most*lives
}
