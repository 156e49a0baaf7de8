package engine

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// Budgets are a rule, but they also need to know what has run, and they stop Workloads. This file tells rules.Spending of each
// run in a ClusterQueue that has budgets, and evicts those that have nothing left to run on.

// spending is the engine's side of rules.Spending.
type spending struct {
	*rules.Spending
	// changed have a run that has ended or changed. Often nothing stored says when, so the next pass, which has the time, sees to it.
	changed sets.Set[*entry]
}

func (e *Engine) newSpending() spending {
	return spending{changed: sets.New[*entry](), Spending: rules.NewSpending(e.config.NoLedgers, func(name types.NamespacedName) string {
		if lq := e.forest.localQueues[name.Namespace][name.Name]; lq != nil && lq.obj != nil {
			return lq.obj.Spec.ClusterQueue
		}
		return ""
	})}
}

func (e *Engine) setLedger(obj *sluice.UsageLedger, exists bool) {
	for _, name := range e.spending.SetLedger(obj, exists) {
		e.spendingChanged(name)
	}
}

// attachBudgets is for queues that have been rebuilt.
func (e *Engine) attachBudgets(queues map[string]*clusterQueue) {
	first := sets.New[string]()
	for name, q := range queues {
		if e.spending.Attach(name, q.rules.Budgets) {
			first.Insert(name)
		}
	}
	if len(first) == 0 {
		return
	}
	for _, w := range e.entries {
		if admission := w.obj.Status.Admission; admission != nil && first.Has(admission.ClusterQueue) {
			e.noteFinishedRun(w)
			e.followRun(w)
		}
	}
}

// noteFinishedRun is for a Workload that may have finished before the engine could follow it. Its ledger may lack that run.
func (e *Engine) noteFinishedRun(w *entry) {
	wl := w.obj
	if !w.finished() || wl.Status.Admission == nil || !workload.Is(wl, workload.Admitted) || e.spending.Budgets()[wl.Status.Admission.ClusterQueue] == nil {
		return
	}
	r := runOf(wl, wl.Status.Admission.ClusterQueue, chargesOf(wl, wl.Status.Admission, true))
	r.From = workload.ChangedAt(wl, workload.Admitted)
	e.spending.Open(r)
	e.spending.Close(wl.UID, workload.ChangedAt(wl, workload.Finished))
}

func runOf(wl *kueue.Workload, clusterQueue string, cs charges) rules.Run {
	r := rules.Run{
		UID: wl.UID, ClusterQueue: clusterQueue, LocalQueue: types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName},
		User: workload.User(wl), Amounts: requests{},
	}
	for _, c := range cs {
		name := c.key.Value().Resource
		r.Amounts[name] = r.Amounts[name].Plus(c.amount)
	}
	return r
}

// counted reports whether usage is being counted for w, which is booked.
func (w *entry) counted() bool {
	return w.finished() || workload.HasQuota(w.obj) && workload.Is(w.obj, workload.Admitted)
}

// currentRun returns the run that w has as it is booked, without a start.
func (e *Engine) currentRun(w *entry) (_ rules.Run, runs bool) {
	if w.queue == nil || e.spending.Budgets()[w.queue.name] == nil || !w.counted() {
		return rules.Run{}, false
	}
	r := runOf(w.obj, w.queue.name, w.charges)
	r.Leftover = w.finished()
	return r, true
}

// followRun is called after each update.
func (e *Engine) followRun(w *entry) {
	if len(e.spending.Budgets()) == 0 {
		return
	}
	if _, open := e.spending.OpenRun(w.obj.UID); open && e.leading {
		e.spending.changed.Insert(w)
	} else {
		e.settleRun(w)
	}
}

// settleRun makes the open run of w match its booking, as of the last pass.
func (e *Engine) settleRun(w *entry) {
	wl, now := w.obj, int64(e.time.now)
	old, open := e.spending.OpenRun(wl.UID)
	cur, runs := e.currentRun(w)
	if open && runs && old.Leftover == cur.Leftover && maps.Equal(old.Amounts, cur.Amounts) {
		return
	}
	switch {
	case open && old.Leftover:
		cur.From = max(now, old.From)
	case open && !e.leading && w.finished():
		// An engine that does not lead has no time. Any other end is in a ledger by now.
		cur.From = workload.ChangedAt(wl, workload.Finished)
	case open:
		cur.From = max(workload.RunEnd(wl, now), old.From)
	case cur.Leftover:
		cur.From = max(now, workload.ChangedAt(wl, workload.Finished))
	case runs:
		cur.From = workload.ChangedAt(wl, workload.Admitted)
	}
	if open {
		e.spending.Close(wl.UID, cur.From)
	}
	if runs {
		e.spending.Open(cur)
	}
}

// settleRuns begins a pass.
func (e *Engine) settleRuns() {
	for w := range e.spending.changed {
		e.settleRun(w)
	}
	clear(e.spending.changed)
}

// stopExhausted evicts the Workloads without a run time limit whose budget is spent, and sets a timer for the next.
func (e *Engine) stopExhausted() {
	for _, name := range slices.Sorted(maps.Keys(e.spending.Budgets())) {
		exhausted, until := e.spending.Budgets()[name].Exhausted(e.time.now.time())
		e.time.wakeBy(e.forest.clusterQueues[name].node.tree, until)
		for _, uid := range slices.Sorted(maps.Keys(exhausted)) {
			// A growth goes with its predecessor, and a preemptor loses its earmark at its next review.
			if w := e.entries[uid]; w != nil && w.role == running && !w.busy() && !w.grows {
				e.issue(w, Decision{Action: Evict, Cause: cause.New(cause.BudgetSpent, name, exhausted[uid])})
			}
		}
	}
}

// Balances returns the budgets of a ClusterQueue at some time, which must not be before the last pass.
func (v View) Balances(clusterQueue string, now time.Time) []rules.Balance {
	if b := v.engine.spending.Budgets()[clusterQueue]; b != nil {
		return b.Balances(now)
	}
	return nil
}
