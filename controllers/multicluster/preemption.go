package multicluster

import (
	"context"
	"slices"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Every nominated worker could preempt for a job that will run on only one of them. With Options.OrchestratePreemption, each
// copy has a closed preemption gate. The manager's loop stores in the Workload which workers may preempt, and only then
// does the loop of such a worker open its gate. So a new leader keeps to the same turns, even with a worker that it cannot reach.

const (
	preemptionGate = kueue.GateName(workload.MultiKueue)
	// preemptionTurn is how long a worker may preempt before the next one may too.
	preemptionTurn = 5 * time.Minute
)

// gatesCopies reports whether a new copy gets the gate. A growth does not, since it is offered only to the worker that has its job.
func (f facts) gatesCopies() bool { return f.orchestrated && !f.grows() }

// mayPreempt is true for every worker once orchestration has been turned off, because nothing else would open the gates of older copies.
func (f facts) mayPreempt(worker string) bool {
	allowed, _ := workload.PreemptingWorkers(f.wl)
	return !f.orchestrated || slices.Contains(allowed, worker)
}

func gateClosed(copied *kueue.Workload) bool {
	return slices.Contains(workload.ClosedPreemptionGates(copied), preemptionGate)
}

// awaitsTurn reports whether a nominee has found victims for its copy, and may not preempt them yet.
func (s search) awaitsTurn(w workerFacts) bool {
	return s.hasGoodCopy(w) && !s.mayPreempt(w.name) && gateClosed(w.copied) && workload.Is(w.copied, workload.BlockedOnPreemptionGates)
}

// nextToPreempt returns the nominee that has waited longest for its turn, or "", and when that turn comes.
func (s search) nextToPreempt() (next string, due time.Time) {
	allowed, last := workload.PreemptingWorkers(s.wl)
	var earliest time.Time
	for _, w := range s.workers {
		// The turn of a worker that is lost, or is no longer offered the job, ends at once.
		if len(allowed) > 0 && w.name == allowed[len(allowed)-1] && s.isNominated(w) && !w.failed {
			due = last.Add(preemptionTurn)
		}
		if !s.awaitsTurn(w) {
			continue
		}
		if at := workload.Condition(w.copied, workload.BlockedOnPreemptionGates).LastTransitionTime.Time; next == "" || at.Before(earliest) {
			next, earliest = w.name, at
		}
	}
	return next, due
}

func (w *worker) openGate(ctx context.Context, copied *kueue.Workload, now time.Time) error {
	want := workload.EditStatus(copied)
	workload.SetPreemptionGate(want, preemptionGate, kueue.GateOpen, now)
	_, err := w.copies.Status(ctx, copied, want)
	return err
}
