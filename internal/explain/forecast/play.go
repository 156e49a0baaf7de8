package forecast

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/workload"
)

// play is the state of one forecast. It stands in for the API server, the clock and every controller but admission.
type play struct {
	ctx    context.Context
	config engine.Config
	engine *engine.Engine
	// changed is when the engine was last shown a change.
	now, changed time.Time

	localQueues   map[types.NamespacedName]*kueue.LocalQueue
	clusterQueues map[string]*kueue.ClusterQueue
	jobs          map[types.UID]*job
	order         []*job

	// slices has those of the jobs that belong to elastic jobs, by the name of their chain.
	slices map[types.NamespacedName][]*job
	// pods are those that were live at the start, by the name of their Workload. placing means that there is a Topology.
	pods    map[types.NamespacedName][]*live.Pod
	placing bool

	timers timers
	// endless are the runs without a limit, in the order in which the second stage ends them.
	endless []jobPhase
	// sampling is the interval of admission fair sharing, if a queue uses that.
	sampling time.Duration

	// dated means that there is a QuotaOverride or a NodeReservation.
	dated        bool
	dependencies dependencies
	// arrived is set once all of Input.Arrivals have been created.
	arrived bool
	// hurry is that of the Input, until it has been true. rough means that the engine was then simplified.
	hurry func() bool
	rough bool
	// blocker is nil in the first stage. In the second it is the job without a limit that was last ended.
	blocker *kueue.Workload
}

type job struct {
	Estimate
	// wl is the version that the engine has, or nil once the job has ended.
	wl *kueue.Workload
	// phase goes up whenever the job starts, stops or begins to wait, which cancels its timers.
	phase int
	// stopping means that it has been told to stop, and still has quota.
	running, stopping bool
	preemptor         *kueue.Workload
	// carried means that its present run began before the forecast, and checked that it had to pass an admission check.
	carried, checked bool
	// ending means that it had finished or was being deleted before the forecast. It has no estimate.
	ending bool
	// outOfBudget means that it was taken to end because its budget was spent.
	outOfBudget bool
	// possible means that it was not too large when the forecast began.
	possible bool
}

// jobPhase is one run or one wait of a job.
type jobPhase struct {
	job   *job
	phase int
}

func (s jobPhase) current() bool { return s.job.phase == s.phase }

// setUp returns a play that has been shown all objects but the Workloads, and those.
func setUp(ctx context.Context, in Input) (*play, []*kueue.Workload) {
	p := &play{
		ctx: ctx, config: in.Config, engine: engine.New(in.Config), now: in.Now.Truncate(time.Second), hurry: in.Hurry,
		localQueues: map[types.NamespacedName]*kueue.LocalQueue{}, clusterQueues: map[string]*kueue.ClusterQueue{},
		jobs: make(map[types.UID]*job, len(in.Objects)), pods: map[types.NamespacedName][]*live.Pod{}, slices: map[types.NamespacedName][]*job{},
	}
	p.changed = p.now
	var workloads []*kueue.Workload
	for _, obj := range in.Objects {
		switch obj := obj.(type) {
		case *kueue.Workload:
			workloads = append(workloads, obj)
			continue
		case *kueue.Topology:
			p.placing = true
		case *sluice.QuotaOverride, *sluice.NodeReservation:
			p.dated = true
		case *live.Pod:
			p.addPod(obj)
		case *kueue.LocalQueue:
			p.localQueues[types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name}] = obj
		case *kueue.ClusterQueue:
			p.clusterQueues[obj.Name] = obj
			if scope := obj.Spec.AdmissionScope; scope != nil && scope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing && in.Config.UsageSharing != nil {
				p.sampling = in.Config.UsageSharing.Interval
			}
		}
		p.engine.Observe(obj)
	}
	p.dependencies = newDependencies(workloads, in.Arrivals)
	p.engine.SetDate(p.now)
	p.engine.View() // This builds the quota trees, so that Workloads need not be sorted again once their time limits are known.
	return p, workloads
}

func newPlay(ctx context.Context, in Input) *play {
	p, workloads := setUp(ctx, in)
	if in.Look != nil {
		p.look(workloads, in)
	}
	for _, wl := range workloads {
		p.enter(wl)
	}
	for _, j := range p.order {
		p.judge(j)
	}
	p.engine.Recall(in.Memory)
	p.sortEndless()
	p.fireDue()
	return p
}

// look shows Input.Look the engine's first decisions, and then undoes them.
func (p *play) look(workloads []*kueue.Workload, in Input) {
	for _, wl := range workloads {
		p.engine.Observe(wl)
	}
	p.engine.Recall(in.Memory)
	decisions := p.engine.Decide(p.now)
	p.engine.Unexplained()
	in.Look(p.engine.View())
	for _, d := range decisions {
		p.engine.Settle(d, d.Workload)
	}
}

func (p *play) enter(wl *kueue.Workload) *job {
	if workload.Is(wl, workload.Finished) || wl.DeletionTimestamp != nil {
		return p.enterEnding(wl)
	}
	j := &job{Estimate: Estimate{Workload: wl}, carried: workload.HasQuota(wl) && workload.Is(wl, workload.Admitted)}
	p.jobs[wl.UID], p.order = j, append(p.order, j)
	if workload.Elastic(wl) {
		p.slices[runOf(wl)] = append(p.slices[runOf(wl)], j)
	}
	p.dependencies.add(j)
	p.store(j, wl)
	return j
}

// settle applies decisions and timers until nothing more happens at this moment.
func (p *play) settle() {
	for p.ctx.Err() == nil {
		decisions := p.engine.Decide(p.now)
		for _, d := range decisions {
			j := p.jobs[d.Workload.UID]
			if d.Action == engine.Evict && d.Preemption != nil {
				j.preemptor = p.jobs[d.Preemption.For.UID].Workload
			}
			switch {
			case j.wl == nil:
			case d.Action == engine.Replace:
				p.replace(j, d.Apply(p.now))
			default:
				p.store(j, d.Apply(p.now))
			}
		}
		// Jobs without a grace period stop now, once the engine has nothing more to decide.
		if len(decisions) == 0 && !p.fireDue() {
			return
		}
	}
}

// longestLull is for how long wake-ups are followed while nothing happens. The renewals of a budget would go on for ever, and
// whatever they can bring about has happened after two of the longest period.
const longestLull = 2 * 366 * 24 * time.Hour

// passTime moves the clock from one timer or wake-up of the engine to the next, until there is none left.
func (p *play) passTime() {
	for p.ctx.Err() == nil {
		next, due := p.timers.next()
		if wake, asked := p.engine.NextWake(); asked && wake.After(p.now) && (due && wake.Before(next) || !due && p.now.Sub(p.changed) < longestLull) {
			next, due = wake, true
		}
		if !due {
			return
		}
		// Usage is steady until then, so a few samples give the same average as many.
		if p.sampling > 0 {
			const share = 8
			if sample := p.now.Add(max(p.sampling, next.Sub(p.now)/share).Round(time.Second)); sample.After(p.now) && sample.Before(next) {
				next = sample
			}
		}
		if p.hurry != nil && p.hurry() {
			p.hurry, p.rough = nil, p.engine.Simplify()
		}
		p.now = next
		p.fireDue()
		p.settle()
	}
}

// recordPresent notes which jobs run once all have arrived, and why the others do not.
func (p *play) recordPresent() {
	p.arrived = true
	p.engine.Unexplained()
	view := p.engine.View()
	for _, j := range p.order {
		if local := p.localQueueOf(j.Workload); local != nil {
			j.ClusterQueue = local.Spec.ClusterQueue
		}
		if !j.running && j.wl != nil {
			why, requests := view.Why(j.wl.UID)
			j.Cause, j.Requests, j.possible = why.Message(), requests, !why.Never()
			if workload.HasQuota(j.wl) && workload.Leaving(j.wl) {
				j.Cause, j.Requests = "It is queued again once it has stopped", requestsOf(j.wl.Status.Admission)
			}
			continue
		}
		if len(j.Runs) == 0 {
			continue
		}
		run := j.Runs[len(j.Runs)-1]
		j.Outcome, j.Start, j.ClusterQueue = Starts, run.Start, run.Admission.ClusterQueue
		if j.carried {
			j.Outcome = Running
		}
		j.Requests = requestsOf(run.Admission)
	}
}

func requestsOf(admission *kueue.Admission) (requests []kueue.PodSetRequest) {
	for _, assigned := range admission.PodSetAssignments {
		requests = append(requests, kueue.PodSetRequest{Name: assigned.Name, Resources: assigned.ResourceUsage})
	}
	return requests
}

// explainRest says why the remaining Workloads have not started although nothing runs any more.
func (p *play) explainRest() {
	p.engine.Unexplained()
	view := p.engine.View()
	for _, j := range p.order {
		if j.Outcome != "" {
			continue
		}
		why, _ := view.Why(j.wl.UID)
		if why.Never() && j.possible && p.dated {
			j.Outcome, j.Overtaken, j.Cause = Unknown, true, j.Cause+". It is not forecast to start before the QuotaOverride that it needs ends"
			continue
		}
		j.Outcome, j.Cause = Blocked, why.Message()
		if why.Never() {
			j.Outcome = Never
		} else if why.Is(cause.Nodes) {
			j.Outcome = Unknown
		}
	}
}
