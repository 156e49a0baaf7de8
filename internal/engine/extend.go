package engine

import (
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// This file answers a request for more time. An administrator's is granted whenever it can be, and an owner's only if nobody
// else is the worse for it.

func (w *entry) asksForTime() bool {
	return workload.OpenTimeRequest(w.obj) != nil && workload.MayRun(w.obj) && !w.grows
}

// awaitsGrowth reports whether the request of w must wait until its growth has taken over or gone. The growth has a copy of an
// owner's request, and would answer it again.
func (e *Engine) awaitsGrowth(w *entry) bool {
	return e.chains.of(w).growthOf(w) != nil && !workload.OpenTimeRequest(w.obj).ByAdministrator
}

func (e *Engine) answerTimeRequest(w *entry) {
	request := workload.OpenTimeRequest(w.obj)
	d := Decision{Action: Extend, TimeRequest: request}
	more, err := request.Length()
	if err != nil {
		d.Cause = cause.UnreadableExtension(err)
	} else {
		d.Cause = e.whyNotExtend(w, more, request.ByAdministrator)
	}
	if d.Cause == nil {
		d.MoreTime = more
	}
	e.issue(w, d)
}

func (e *Engine) whyNotExtend(w *entry, more time.Duration, byAdministrator bool) *cause.Cause {
	wl, policy := w.obj, &w.queue.rules
	limit, limited := workload.Limit(wl)
	switch {
	case !limited:
		return cause.NoLimitToExtend
	case workload.Is(wl, workload.DeactivationTarget) || e.time.stopOf(w, w.queue).after(more) <= e.time.now:
		return cause.LimitReached
	case workload.Worker(wl) != "" || workload.FromManager(wl):
		return cause.LimitOnWorker
	case e.chains.of(w).growthOf(w) != nil:
		return cause.GrowsJustNow
	case limit+more > math.MaxInt32*time.Second:
		return cause.LimitTooLong
	case byAdministrator:
		return nil
	case policy.MaxRunTime > 0 && limit+more > policy.MaxRunTime:
		return cause.ExtensionAboveMax(limit+more, policy.MaxRunTime)
	}
	if policy.Budgets != nil {
		r := w.ruleRequest()
		r.Term, r.Grows, r.Now = rules.Term{Lasts: more}, true, e.time.now.time()
		if short, _ := policy.Budgets.Blocks(r); short != nil {
			return cause.ExtensionAboveBudget(short.(cause.BudgetShort))
		}
	}
	for _, r := range e.time.against(w, e.time.endOf(w, w.queue).after(more)) {
		if e.isOn(w, r) {
			return cause.ExtensionInReservation(r.fact())
		}
	}
	delays := func(q *backfillQueue) bool { return e.search.delaysSlot(w, more, q.clusterQueue) }
	if slices.ContainsFunc(e.search.slotQueues(w.queue, e.nodes.placed[w] != nil), delays) {
		return cause.ExtensionInSlots
	}
	return nil
}

// delaysSlot reports whether the slot of q would be later if w ran for that much longer.
func (s *searcher) delaysSlot(w *entry, more time.Duration, q *clusterQueue) bool {
	l := q.slotLine()
	if l == nil {
		return false
	}
	before := s.slotFor(l.head)
	// Each change of the end outdates what the searcher has kept.
	w.inFlight, s.version = &Decision{Action: Extend, MoreTime: more}, s.version+1
	after := s.slotFor(l.head)
	w.inFlight, s.version = nil, s.version+1
	return before != nil && (after == nil || after.at > before.at)
}
