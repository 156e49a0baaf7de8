// Package forecast says when Workloads start, by playing the engine forward in time. Each job runs to its
// time limit and then uses its grace period, and nothing new arrives. Between the engine's decisions it applies the
// operator's own rules, from package lifecycle.
//
// A forecast has two stages. The first goes from one known moment to the next, and gives times. In the second, the jobs
// without a limit end one by one, the oldest first. That gives no times, but shows whose end each remaining Workload
// waits for. The Workloads that are then left would not start even in an empty cluster.
package forecast

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
)

// Input is where a forecast begins. Its objects are never changed, so they may be a cache's.
type Input struct {
	Config engine.Config
	Now    time.Time
	// Objects are of the kinds that the engine observes.
	Objects []metav1.Object
	// Memory is that of the engine that decides. Without it, Workloads that preempt each other in a cycle may be forecast wrongly.
	Memory engine.Memory
	// Arrivals are created at Now, each once the engine has dealt with the one before.
	Arrivals []*kueue.Workload
	// Look, if set, is shown the engine with its first decisions in flight, before any job is taken to have stopped.
	Look func(engine.View)
	// Hurry, if set, is asked at each step in time. Once it is true the rest is played without preemption and backfill, which can be
	// a hundred times as fast, and gives estimates that are Rough.
	Hurry func() bool
}

// Outcome is where a Workload stands once all have arrived.
type Outcome string

const (
	// Running was admitted before, and Starts is admitted at once.
	Running Outcome = "Running"
	Starts  Outcome = "Starts"
	// Waits starts at a known time, and Unknown after a job that has no limit or a pod that has no Workload.
	Waits   Outcome = "Waits"
	Unknown Outcome = "Unknown"
	// Blocked is on hold, or behind one that never starts. Never does not fit its queue as that is set up.
	Blocked Outcome = "Blocked"
	Never   Outcome = "Never"
)

// Estimate is the future of one Workload.
type Estimate struct {
	// Workload is the one that was given.
	Workload *kueue.Workload
	// ClusterQueue is empty if its LocalQueue does not exist.
	ClusterQueue string
	Outcome      Outcome
	// Start is zero for Unknown, Blocked and Never.
	Start time.Time
	// Rough means that Start was reached in a hurry.
	Rough bool
	// Cause says why it does not run at once, and Requests what it would be charged.
	Cause    string
	Requests []kueue.PodSetRequest
	// Blocker is for Unknown: the Workload without a limit whose end lets it start. It is nil if pods without a
	// Workload take the nodes.
	Blocker *kueue.Workload
	// Overtaken is for Unknown too: its turn comes only after the QuotaOverride that it needs has ended.
	Overtaken bool
	// Runs are those whose start is known.
	Runs []Run
}

// Run is one stretch for which a Workload is admitted.
type Run struct {
	Admission *kueue.Admission
	// End is zero if it is not known.
	Start, End time.Time
	// Eviction is nil if the run ends at its limit, or not at all.
	Eviction *Eviction
}

// Eviction says why a run is cut short.
type Eviction struct {
	// Reason is that of the Evicted condition.
	Reason string
	// Preemptor is nil unless the forecast itself preempts.
	Preemptor *kueue.Workload
}

// Forecast has an estimate for each Workload that is neither finished nor being deleted, in the order given.
type Forecast struct {
	Estimates []Estimate
	// Assumptions are sentences that say what the times rest on.
	Assumptions []string
}

// Look only calls in.Look, for a caller that needs no estimates.
func Look(ctx context.Context, in Input) {
	p, workloads := setUp(ctx, in)
	p.look(workloads, in)
}

// Play returns the forecast. It fails only if ctx ends first, and then leaves out the outcomes that it has not reached.
func Play(ctx context.Context, in Input) (*Forecast, error) {
	p := newPlay(ctx, in)
	p.settle()
	for _, wl := range in.Arrivals {
		j := p.enter(wl)
		p.judge(j)
		p.judgeDependents(j)
		p.settle()
	}
	p.recordPresent()
	p.passTime()
	p.endGrowingJobsLast()
	for i := 0; i < len(p.endless) && ctx.Err() == nil; i++ {
		if run := p.endless[i]; run.current() {
			p.blocker, p.now = run.job.Workload, p.now.Add(time.Second)
			p.finish(run.job)
			p.settle()
			p.passTime()
		}
	}
	err := ctx.Err()
	if err == nil {
		p.explainRest()
	}

	forecast := &Forecast{Estimates: make([]Estimate, len(p.order)), Assumptions: p.assumptions()}
	for i, j := range p.order {
		forecast.Estimates[i] = j.Estimate
	}
	return forecast, err
}

func (p *play) assumptions() []string {
	all := []string{"No other job arrives, no queue changes, pods start at once, and a job that is stopped uses its whole grace period"}
	note := func(applies bool, sentence string) {
		if applies {
			all = append(all, sentence)
		}
	}
	note(len(p.order) > 0, "Each job runs to its time limit, and one without a limit keeps running")
	note(slices.ContainsFunc(p.order, func(j *job) bool { return j.checked }), "Admission checks pass at once")
	note(len(p.slices) > 0, "An elastic job that is shrunk, or gets only a part of its growth, does not ask again")
	note(p.dependencies.named != nil, "A job that another waits for succeeds")
	note(p.dated, "QuotaOverrides and NodeReservations begin and end as they say")
	note(slices.ContainsFunc(p.order, func(j *job) bool { return j.outOfBudget }), "A job without a limit that is stopped for its budget does not start again")
	note(p.placing, "Pods are placed on the nodes as they are, where pods without a Workload stay, and an admission check that brings nodes brings enough")
	note(p.rough, "A rough start is too far ahead to work out in full, and leaves out preemption and backfill")
	note(p.sampling > 0, "Past usage is sampled at other moments than the operator will, so close LocalQueues may change places")
	return all
}
