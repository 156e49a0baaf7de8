package engine

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// Decide runs one pass: it makes every decision that the present state allows, at most one for each Workload. They are
// independent, so they may be stored in any order, or at once.
func (e *Engine) Decide(now time.Time) []*Decision {
	e.SetDate(now)
	e.refresh()
	e.leading = true
	// The time and the nodes may have changed, so no slot of an earlier pass is good any more.
	e.search.version++
	e.wakeForTime(now)
	e.settleRuns()
	e.stopExhausted()
	e.vacate()
	e.sampleUsage(now)
	e.restoreEarmarkedNodes()
	e.evictForUnpaidClaims()
	e.judgeExcess()
	e.retryScaleUps()
	e.wakeForNodes()
	// A decision can wake another tree, or its own again.
	for len(e.agenda.trees) > 0 || len(e.agenda.workloads) > 0 {
		workloads := e.agenda.workloads.UnsortedList()
		slices.SortFunc(workloads, queueOrder)
		for _, w := range workloads {
			// An earlier one may have evicted it.
			if e.agenda.workloads.Has(w) {
				e.decideOutOfTurn(w)
			}
		}
		trees := e.agenda.trees
		e.agenda.trees = nil
		e.rounds(trees)
		e.stopExhausted()
		e.wakeForNodes()
	}
	decisions := e.decisions
	e.decisions = nil
	return decisions
}

// rounds gives each tree a round. Trees that compete for something share one, so that their queues take turns in order.
func (e *Engine) rounds(trees []*tree) {
	slices.SortFunc(trees, func(a, b *tree) int { return cmp.Compare(a.queues[0].name, b.queues[0].name) })
	var competing []*tree
	for i, t := range trees {
		// Under BlockAdmission only one Workload can start, and the trees that have a Topology share the nodes.
		if e.config.BlockAdmission || t.hasTopology {
			competing = append(competing, t)
		} else {
			e.round(trees[i : i+1])
		}
	}
	e.round(competing)
}

// decideOutOfTurn makes a decision that does not depend on the order of any queue.
func (e *Engine) decideOutOfTurn(w *entry) {
	switch successor := e.chains.of(w).successorOf(w); {
	case successor != nil:
		e.issue(w, Decision{Action: Replace, OtherSlice: successor.obj})
	case w.role != running:
		e.issue(w, Decision{Action: DropEarmark})
	case w.asksForTime() && !e.awaitsGrowth(w):
		e.answerTimeRequest(w)
	case !w.wantsPodsBack() && !needsSecondPass(w.obj):
		e.agenda.workloads.Delete(w)
	case !w.wantsPodsBack():
		e.secondPass(w)
	case e.mayRegrow(w):
		e.issue(w, Decision{Action: Regrow})
	case !w.outgrown && workload.ScalesUp(w.obj):
		e.postponeScaleUp(w)
	default:
		e.issue(w, Decision{Action: Evict})
	}
}

// issue puts d in flight. From now on the engine counts w as if d were stored.
func (e *Engine) issue(w *entry, d Decision) {
	d.Workload, d.finerReasons = w.obj, e.config.FinerReasons && (d.Action == Admit || d.Action == Earmark)
	e.decisions = append(e.decisions, &d)
	e.update(w, func() { w.inFlight = &d })
}

func (e *Engine) admit(w *entry, a assignment) {
	if g := a.plan.line.shape.Growth; g != nil {
		has := workload.Counts{}
		for i, podSet := range a.plan.line.shape.PodSets {
			has[podSet.Name] = g.has(i)
		}
		admission := e.withSurvivors(e.placedAtOnce(w, a, a.admission()), g.predecessor, has)
		e.issue(w, Decision{Action: Admit, Admission: admission, Checks: workload.RequiredChecks(a.plan.queue.obj, admission), OtherSlice: g.predecessor.obj})
		return
	}
	last := a.plan.last
	if last.admission == nil || !slices.Equal(last.picks, a.picks) || !slices.Equal(last.counts, a.counts) {
		last.assignment, last.admission = a, a.admission()
		last.charges = chargesOf(w.obj, last.admission, true)
	}
	q, admission := a.plan.queue, e.placedAtOnce(w, a, last.admission)
	e.issue(w, Decision{Action: Admit, Admission: admission, Checks: workload.RequiredChecks(q.obj, admission), DefaultRunTime: q.rules.DefaultRunTimeFor(w.obj)})
}

// placedAtOnce returns the admission for an assignment with the domains of its pods, if it places any.
func (e *Engine) placedAtOnce(w *entry, a assignment, admission *kueue.Admission) *kueue.Admission {
	if g := e.nodes.gangOf(w, a); g != nil {
		return withDomains(admission, g.place(placement.AtOnce))
	}
	return admission
}

// Settle tells the engine how d ended, with what is stored: the reply to its write, or a read made after a conflict.
func (e *Engine) Settle(d *Decision, stored *kueue.Workload) {
	w := e.entries[d.Workload.UID]
	// A Workload that was deleted meanwhile must stay forgotten.
	if w == nil {
		return
	}
	e.observeVersion(w, stored)
	if w.inFlight == d {
		e.preemptions.history.endFlight(d, w.obj)
		e.update(w, func() { w.inFlight = nil })
	}
}

// Refuse tells the engine that d was certainly not stored. Its Workload is passed over until Resume.
func (e *Engine) Refuse(d *Decision, why error) {
	if w := e.entries[d.Workload.UID]; w != nil && w.inFlight == d {
		e.preemptions.history.endFlight(d, w.obj)
		e.update(w, func() { w.inFlight, w.refusal = nil, new(why.Error()) })
	}
}

// Resume lets the engine decide about a refused Workload again, and reports whether it still exists.
func (e *Engine) Resume(uid types.UID) bool {
	w := e.entries[uid]
	if w != nil && w.refused() {
		e.update(w, func() { w.refusal = nil })
	}
	return w != nil
}
