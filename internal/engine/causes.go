package engine

import (
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// cause returns why w, which is in a line, waits. It is nil if that is not the engine's to say.
func (w *entry) cause() *cause.Cause {
	l := w.line
	out, excluded := w.exclusion()
	switch {
	case out.cause.Is(cause.Dependency) && l.cause.Never():
		return l.cause
	// A stopped queue says more than the eviction that it led to.
	case excluded && (!out.returns || l.barred.Reason() != workload.ReasonInadmissible):
		return out.cause
	case w.refused():
		return cause.Refused(*w.refusal)
	case w.earmark != nil:
		return cause.AwaitsVictims(w.earmark.plan.queue.name)
	case l.queue != nil && l.queue.first == w.obj.UID:
		return l.queue.firstCause
	case l.terse() && l.family.firstUID != w.obj.UID:
		return l.family.terseCause
	}
	return l.cause
}

// exclusion is why one Workload is set aside, whatever its line can get.
type exclusion struct {
	// cause is nil if another controller states it.
	cause *cause.Cause
	// returns means that it counts as pending, because it will be queued again by itself.
	returns bool
}

func (w *entry) exclusion() (out exclusion, excluded bool) {
	wl := w.obj
	reserved, requeued := workload.Condition(wl, workload.QuotaReserved), workload.Condition(wl, workload.Requeued)
	gates := workload.Gates(wl.Annotations)
	switch {
	// A leftover admission cannot be overwritten, and is about to be removed.
	case wl.DeletionTimestamp != nil, wl.Status.Admission != nil, reserved != nil && reserved.Reason == workload.ReasonOnHold:
	case !workload.Active(wl) || workload.Is(wl, workload.DeactivationTarget) || outOfTime(wl):
		out.cause = cause.NotActive
	case len(gates) > 0:
		out.cause = cause.GatedBy(gates)
	case workload.AwaitsJobs(wl):
		why := cause.AwaitsJob(workload.VerdictOn(wl))
		out = exclusion{why, why.Is(cause.Dependency)}
	case workload.Is(wl, workload.WaitingForReplacementPods):
		out.cause = cause.AwaitsReplacements
	case workload.CheckInState(wl, kueue.CheckRejected) != nil || workload.CheckInState(wl, kueue.CheckRetry) != nil:
		out = exclusion{cause.CheckNotPassed, true}
	case requeued != nil && !workload.Is(wl, workload.Requeued):
		out = exclusion{cause.AwaitsRequeue(requeued.Reason), true}
	case wl.Status.RequeueState != nil && wl.Status.RequeueState.RequeueAt != nil:
		out = exclusion{cause.AwaitsRequeueTime, true}
	case w.blockedByChain:
	default:
		return exclusion{}, false
	}
	return out, true
}

// outOfTime means that a waiting Workload is about to be deactivated.
func outOfTime(wl *kueue.Workload) bool {
	left, limited := workload.RunTime(wl)
	return limited && left <= 0 && wl.Status.AccumulatedPastExecutionTimeSeconds != nil
}

// lineCause returns why the Workloads of l wait. It also reports whether the cause is steady: only a new plan or a
// crossed threshold can end it.
func (e *Engine) lineCause(l *line) (why *cause.Cause, steady bool) {
	switch {
	case l.plan == nil:
		return l.barred, true
	case l.queue.spec.strict && (l.shape.Growth == nil || l.waitsItsTurn()):
		why, steady = l.strictCause()
		return why, steady && l.shape.Growth == nil
	}
	if why := e.policyCause(l); why != nil {
		return why, false
	}
	var thresholds []threshold
	why, steady = e.shortage(l.plan, func(c charge) bool {
		// A further shortage leaves a cause true, unless an earlier choice then gets another flavor or none.
		fits := c.fitsAtOnce()
		if t := (threshold{l.queue.resourceIndex(c), c.amount, l}); (!fits || len(l.plan.choices) > 1) && !slices.Contains(thresholds, t) {
			thresholds = append(thresholds, t)
		}
		return fits
	})
	l.setThresholds(thresholds)
	// A rule or a minRunTime can change the cause while the free quota stays the same.
	q := l.queue
	return why, steady && !q.spec.strict && !l.mayBeBlockedOnGates() && !q.rules.Reads(rules.State) && (!q.node.tree.hasMinRunTime || !q.spec.preempts())
}

// strictCause is lineCause for a StrictFIFO queue. Its first Workload gets firstCause instead.
func (l *line) strictCause() (why *cause.Cause, steady bool) {
	if why := l.plan.neverFits(); why != nil {
		return why, true
	}
	if why := l.ruleCause(); why != nil {
		return why, false
	}
	var needs []string
	for _, choice := range l.plan.choices {
		for _, name := range choice.resources {
			needs = append(needs, string(name))
		}
	}
	slices.Sort(needs)
	return cause.AwaitsTurn(l.queue.name, slices.Compact(needs)), !l.queue.rules.Reads(rules.State)
}

// firstCause is for the Workload that the others of its queue wait behind, which is the head of l.
func (e *Engine) firstCause(l *line) *cause.Cause {
	why := e.policyCause(l)
	switch {
	case why != nil:
	case l.queue.spec.strict:
		// What the head itself keeps from others is no reason for it to wait.
		why, _ = e.shortage(l.plan, charge.fitsIgnoringStrictHeads)
	default:
		why, _ = e.shortage(l.plan, charge.fitsAtOnce)
	}
	if l.queue.rules.Backfill {
		return why.WithSlot()
	}
	return why
}

// policyCause returns what in the QueuePolicies, or which preemption gate, keeps the head of l from quota that it could otherwise get, or nil.
func (e *Engine) policyCause(l *line) *cause.Cause {
	if why := l.ruleCause(); why != nil {
		return why
	}
	if why := e.search.backfillCause(l); why != nil {
		return why
	}
	if why := e.gateCause(l); why != nil {
		return why
	}
	if !e.search.awaitsMinRunTime(l) {
		return nil
	}
	p, lacks := l.plan, cause.Quota
	if _, crowded := p.crowded(charge.fitsIgnoringStrictHeads, placement.AtOnce); crowded {
		if _, short := p.greedy(p.least, charge.fitsIgnoringStrictHeads); !short {
			lacks = cause.Nodes
		}
	}
	return cause.New(lacks, l.queue.name, cause.VictimsWithinMinRunTime{})
}

// ruleCause is nil for a line that could never fit anyway, since waiting for the rule would not help it.
func (l *line) ruleCause() *cause.Cause {
	if fact := l.plan.blockedByRule(l.plan.least); fact != nil && l.plan.possible() {
		return cause.OfRule(l.queue.name, fact)
	}
	return nil
}
