package forecast

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/workload"
)

// play stands in for the API server, the clock and every controller but admission.
type play struct {
	ctx    context.Context
	config engine.Config
	engine *engine.Engine
	now    time.Time

	localQueues   map[types.NamespacedName]*kueue.LocalQueue
	clusterQueues map[string]*kueue.ClusterQueue
	jobs          map[types.UID]*job
	order         []*job

	// pods are those that were live at the start, by the name of their Workload. placing means that there is a Topology.
	pods    map[types.NamespacedName][]*live.Pod
	placing bool

	alarms alarms
	// endless are the runs without a limit, in the order in which the second act ends them.
	endless []stint
	// sampling is the interval of admission fair sharing, if a queue uses that.
	sampling time.Duration

	// opened is set once all have arrived, and blocker in the second act: it is the last to have been ended.
	opened  bool
	blocker *kueue.Workload
}

type job struct {
	Estimate
	// wl is the version that the engine has, or nil once the job has ended.
	wl *kueue.Workload
	// turn counts its starts and stops.
	turn      int
	running   bool
	preemptor *kueue.Workload
	// carried means that its present run began before the play, and checked that it has met an admission check.
	carried, checked bool
	// ending means that it had finished or was being deleted before the play. It has no estimate.
	ending bool
}

// stint is one run or one wait of a job.
type stint struct {
	job  *job
	turn int
}

func (s stint) current() bool { return s.job.turn == s.turn }

func newPlay(ctx context.Context, in Input) *play {
	p := &play{
		ctx: ctx, config: in.Config, engine: engine.New(in.Config), now: in.Now.Truncate(time.Second),
		localQueues: map[types.NamespacedName]*kueue.LocalQueue{}, clusterQueues: map[string]*kueue.ClusterQueue{},
		jobs: make(map[types.UID]*job, len(in.Objects)), pods: map[types.NamespacedName][]*live.Pod{},
	}
	var workloads []*kueue.Workload
	for _, obj := range in.Objects {
		switch obj := obj.(type) {
		case *kueue.Workload:
			workloads = append(workloads, obj)
			continue
		case *kueue.Topology:
			p.placing = true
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
	p.engine.View() // With the trees built, no Workload has to change lines for its time limit.
	if in.Look != nil {
		p.look(workloads, in)
	}
	for _, wl := range workloads {
		p.enter(wl)
	}
	p.engine.Recall(in.Memory)
	p.sortEndless()
	p.ringDue()
	return p
}

// look shows the present, and takes its decisions back.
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

func (p *play) enter(wl *kueue.Workload) {
	if workload.Is(wl, workload.Finished) || wl.DeletionTimestamp != nil {
		p.enterEnding(wl)
		return
	}
	j := &job{Estimate: Estimate{Workload: wl}, carried: workload.HasQuota(wl) && workload.Is(wl, workload.Admitted)}
	p.jobs[wl.UID], p.order = j, append(p.order, j)
	if workload.HasQuota(wl) || backsOff(wl) {
		wl = workload.EditStatus(wl)
	}
	p.store(j, wl)
}

// settle plays all that happens at this moment.
func (p *play) settle() {
	for p.ctx.Err() == nil {
		decisions := p.engine.Decide(p.now)
		for _, d := range decisions {
			j := p.jobs[d.Workload.UID]
			if d.Preemption != nil {
				j.preemptor = p.jobs[d.Preemption.For.UID].Workload
			}
			p.store(j, d.Apply(p.now))
		}
		// Jobs without a grace period stop now, once the engine has nothing more to decide.
		if len(decisions) == 0 && !p.ringDue() {
			return
		}
	}
}

// passTime plays until no known moment is left.
func (p *play) passTime() {
	for p.ctx.Err() == nil {
		next, due := p.alarms.next()
		if wake, asked := p.engine.NextWake(); asked && wake.After(p.now) && (!due || wake.Before(next)) {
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
		p.now = next
		p.ringDue()
		p.settle()
	}
}

// takeStock notes who runs once all have arrived, and why the others do not.
func (p *play) takeStock() {
	p.opened = true
	p.engine.Unexplained()
	view := p.engine.View()
	for _, j := range p.order {
		if local := p.localQueueOf(j.Workload); local != nil {
			j.ClusterQueue = local.Spec.ClusterQueue
		}
		if !j.running && j.wl != nil {
			cause, requests := view.Why(j.wl.UID)
			j.Cause, j.Requests = cause.Message, requests
			if workload.HasQuota(j.wl) && workload.Leaving(j.wl) {
				j.Cause, j.Requests = "It is queued again once it has stopped", requestsOf(j.wl.Status.Admission)
			}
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

// judgeRest says what keeps back the Workloads that have not started although nothing runs.
func (p *play) judgeRest() {
	p.engine.Unexplained()
	view := p.engine.View()
	for _, j := range p.order {
		if j.Outcome != "" {
			continue
		}
		cause, _ := view.Why(j.wl.UID)
		j.Outcome, j.Cause = Blocked, cause.Message
		if cause.Never() {
			j.Outcome = Never
		} else if cause.LacksNodes() {
			j.Outcome = Unknown
		}
	}
}
