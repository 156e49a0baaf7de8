package engine

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Cause says why a Workload waits. Its message has no number or name that changes while the cause lasts,
// because every change costs a write for every Workload that has it.
type Cause struct {
	// Reason is that of QuotaReserved=False.
	Reason, Message string
	// Warning means that waiting alone will not help, and stopped that this is only for a queue's stopPolicy.
	Warning, stopped bool
}

// Never reports whether the Workload does not fit its queue as that is set up.
func (c Cause) Never() bool { return c.Warning && !c.stopped }

func pending(format string, args ...any) Cause {
	return Cause{Reason: workload.ReasonPending, Message: fmt.Sprintf(format, args...)}
}

func warning(reason, format string, args ...any) Cause {
	return Cause{Reason: reason, Message: fmt.Sprintf(format, args...), Warning: true}
}

func awaitingVictims(q *clusterQueue) Cause {
	return pending("Quota in ClusterQueue %q is held for this Workload until the preempted ones have stopped", q.name)
}

// Unexplained returns the Workloads whose cause may have changed since the last call. It costs one evaluation
// for each line whose members or shortage changed. Call it now and then, right after Decide.
func (e *Engine) Unexplained() []types.UID {
	e.refresh()
	for _, t := range e.trees {
		if !t.suspect {
			continue
		}
		t.suspect = false
		for _, q := range t.queues {
			for i := range q.gauges {
				e.suspectCrossed(&q.gauges[i])
			}
			for l := range q.restless {
				e.suspect(l)
			}
			e.explainHead(q)
		}
	}
	for l := range e.suspectLines {
		if l.suspect = false; l.members > 0 {
			e.explainLine(l)
		}
	}
	e.suspectLines = sets.New[*line]()
	return e.unexplained.take()
}

// doubts is a set of entries, each of which knows its place in it.
type doubts []*entry

func (d *doubts) add(w *entry) {
	if w.doubt == 0 {
		*d = append(*d, w)
		w.doubt = int32(len(*d))
	}
}

func (d *doubts) remove(w *entry) {
	if w.doubt == 0 {
		return
	}
	end := len(*d) - 1
	last := (*d)[end]
	(*d)[w.doubt-1], last.doubt = last, w.doubt
	*d, w.doubt = slices.Delete(*d, end, end+1), 0
}

func (d *doubts) take() []types.UID {
	uids := make([]types.UID, len(*d))
	for i, w := range *d {
		uids[i], w.doubt = w.obj.UID, 0
	}
	*d = nil
	return uids
}

// suspect has the cause of l worked out again.
func (e *Engine) suspect(l *line) {
	if !l.suspect {
		l.suspect = true
		e.suspectLines.Insert(l)
	}
}

// Only this many Workloads at the front of a line follow its shortage from one resource to another. The
// others catch up as they get there, or each job that ends could rewrite the whole backlog.
const frontLength = 5

func (l *line) front() []*entry {
	front := make([]*entry, 0, frontLength)
	l.waiting.Ascend(func(w *entry) bool {
		front = append(front, w)
		return len(front) < frontLength
	})
	return front
}

func (e *Engine) explainLine(l *line) {
	if l.plan != nil {
		l.plan.detail = nodeDetail{}
	}
	old := l.cause
	cause, steady := e.lineCause(l)
	if l.cause = cause; !steady {
		l.queue.restless.Insert(l)
	} else if l.queue != nil {
		l.queue.restless.Delete(l)
	}
	if l.cause != old && (!passing(l.queue, old.Reason, old.Message) || !passing(l.queue, l.cause.Reason, l.cause.Message)) {
		l.waiting.Ascend(func(w *entry) bool { e.unexplained.add(w); return true })
		for w := range l.aside {
			e.unexplained.add(w)
		}
	}
	for _, w := range l.front() {
		if stored := workload.Condition(w.obj, workload.QuotaReserved); stored == nil || !stillTrue(stored.Message, cause.Message) {
			e.unexplained.add(w)
		}
	}
}

// explainHead finds the one Workload of a StrictFIFO queue that does not wait for its turn, or the one that holds a place.
func (e *Engine) explainHead(q *clusterQueue) {
	var first *line
	if q.policy.strict {
		first = q.firstInTurn()
	} else if q.rules.backfill {
		first = q.placeLine()
	}
	uid, cause := types.UID(""), Cause{}
	if first != nil && (q.rules.backfill || !q.behindClaimant(first.head)) {
		uid, cause = first.head.obj.UID, e.headCause(first)
	}
	if uid != q.head || cause != q.headCause {
		for _, changed := range []types.UID{uid, q.head} {
			if w := e.entries[changed]; w != nil {
				e.unexplained.add(w)
			}
		}
		q.head, q.headCause = uid, cause
	}
}

func (e *Engine) headCause(l *line) Cause {
	cause, ruled := e.ruleCause(l)
	switch {
	case ruled:
	case l.queue.policy.strict:
		// The head's own block is no reason for it to wait.
		cause, _ = e.shortage(l.plan, charge.fitsUnblocked)
	default:
		cause, _ = e.shortage(l.plan, charge.fitsAtOnce)
	}
	if l.queue.rules.backfill {
		cause.Message += betweenFlavors + "it holds a place, so later Workloads start only if they do not delay it (backfill)"
		if l.plan.nodes != nil {
			cause.Message += ", judged by quota and not by nodes"
		}
	}
	return cause
}

// Explain returns the cause that a Workload should show, as of the last call to Unexplained, or nil if it
// should be left as it is.
func (e *Engine) Explain(uid types.UID) *Decision {
	w := e.entries[uid]
	if w == nil || w.line == nil || w.flight != nil {
		return nil
	}
	cause := w.cause()
	if cause == (Cause{}) {
		return nil
	}
	l, totals := w.line, w.line.totals()
	if stored := workload.Condition(w.obj, workload.QuotaReserved); stored != nil && sameRequests(totals, w.obj.Status.ResourceRequests) {
		lags := passing(l.queue, stored.Reason, stored.Message) && passing(l.queue, cause.Reason, cause.Message) && !slices.Contains(l.front(), w)
		if lags || stored.Reason == cause.Reason && stillTrue(stored.Message, cause.Message) {
			return nil
		}
	}
	return &Decision{Action: Explain, Workload: w.obj, Cause: cause, Requests: totals}
}

func (w *entry) cause() Cause {
	l := w.line
	out, isOut := keptOut(w.obj)
	switch {
	// A stopped queue says more than the eviction that it led to.
	case isOut && (!out.queued || l.barred.Reason != workload.ReasonInadmissible):
		return out.Cause
	case w.refused():
		return warning(workload.ReasonRefused, "The API server refused a decision about this Workload, which is tried again: %s", *w.refusal)
	case w.claim != nil:
		return awaitingVictims(w.claim.plan.queue)
	case l.queue != nil && l.queue.head == w.obj.UID:
		return l.queue.headCause
	}
	return l.cause
}

// exclusion is why a Workload stays out of its line. The cause is zero if it is not ours to state.
type exclusion struct {
	Cause
	// queued means that it counts as pending, because it will return by itself.
	queued bool
}

func keptOut(wl *kueue.Workload) (exclusion, bool) {
	reserved, requeued := workload.Condition(wl, workload.QuotaReserved), workload.Condition(wl, workload.Requeued)
	gates := workload.Gates(wl.Annotations)
	var out exclusion
	switch {
	// A leftover admission cannot be overwritten, and is about to be removed.
	case wl.DeletionTimestamp != nil, wl.Status.Admission != nil, reserved != nil && reserved.Reason == workload.ReasonOnHold:
	case !workload.Active(wl) || workload.Is(wl, workload.DeactivationTarget) || outOfTime(wl):
		out.Cause = pending("The Workload is deactivated, and is queued again when spec.active is set to true")
	case len(gates) > 0:
		out.Cause = Cause{Reason: workload.ReasonAdmissionGated, Message: "Admission is gated by " + strings.Join(gates, ", ")}
	case workload.Is(wl, workload.WaitingForReplacementPods):
		out.Cause = pending("Waiting for replacement pods")
	case workload.CheckInState(wl, kueue.CheckRejected) != nil || workload.CheckInState(wl, kueue.CheckRetry) != nil:
		out = exclusion{pending("An admission check is in state Retry or Rejected"), true}
	case requeued != nil && !workload.Is(wl, workload.Requeued):
		out = exclusion{pending("Waiting to be queued again after an eviction (%s)", requeued.Reason), true}
	case wl.Status.RequeueState != nil && wl.Status.RequeueState.RequeueAt != nil:
		out = exclusion{pending("Waiting to be queued again at status.requeueState.requeueAt"), true}
	default:
		return exclusion{}, false
	}
	return out, true
}

// outOfTime means that a waiting Workload is about to be deactivated.
func outOfTime(wl *kueue.Workload) bool {
	limit, used := wl.Spec.MaximumExecutionTimeSeconds, wl.Status.AccumulatedPastExecutionTimeSeconds
	return limit != nil && used != nil && *used >= *limit
}

// lineCause also reports whether the cause is steady: only a new plan or a crossed mark can end it.
func (e *Engine) lineCause(l *line) (cause Cause, steady bool) {
	if l.plan == nil {
		return l.barred, true
	}
	if !l.queue.policy.strict {
		if cause, found := e.ruleCause(l); found {
			return cause, false
		}
		var marks []mark
		cause, steady = e.shortage(l.plan, func(c charge) bool {
			// A further shortage leaves a cause true, unless an earlier ask then gets another flavor or none.
			fits := c.fitsAtOnce()
			if m := (mark{l.queue.gaugeOf(c), c.amount, l}); (!fits || len(l.plan.asks) > 1) && !slices.Contains(marks, m) {
				marks = append(marks, m)
			}
			return fits
		})
		l.setMarks(marks)
		return cause, steady && !l.queue.restive()
	}
	if never, found := l.plan.never(); found {
		return never, true
	}
	if cause, found := l.capCause(); found {
		return cause, false
	}
	var needs []string
	for _, ask := range l.plan.asks {
		for _, name := range ask.resources {
			needs = append(needs, string(name))
		}
	}
	slices.Sort(needs)
	return pending(waitingItsTurn+" for quota (%s) in ClusterQueue %q, which is StrictFIFO: an earlier Workload has not started", listed(slices.Compact(needs), ", "), l.queue.name), !l.queue.rules.capped()
}
