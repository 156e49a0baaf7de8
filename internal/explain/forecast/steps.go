package forecast

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

// store does to a changed Workload what the controllers other than admission would, and shows the engine the result.
func (p *play) store(j *job, wl *kueue.Workload) {
	if j.ending {
		p.followEnding(j, wl)
	} else {
		wl = p.advance(j, wl)
	}
	p.show(j, wl)
}

func (p *play) show(j *job, wl *kueue.Workload) {
	if wl != j.Workload {
		wl.ResourceVersion = "" // The engine takes an empty version to be newer than any other.
	}
	j.wl, p.changed = wl, p.now
	p.engine.Observe(wl)
}

// advance applies the operator's life-cycle rules until they ask for no more writes, and returns the resulting Workload.
func (p *play) advance(j *job, wl *kueue.Workload) *kueue.Workload {
	for {
		p.follow(j, wl)
		// A job is assumed to end at its time limit, so it is not deactivated for reaching it.
		if end, limited := workload.EndsAt(wl); limited && workload.MayRun(wl) && !end.After(p.now) {
			return wl
		}
		// PodsLeft keeps the rules from releasing the quota of a Workload without a job before its grace period is over.
		facts := lifecycle.Facts{LocalQueue: p.localQueueOf(wl), PodsLeft: true, Now: p.now}
		facts.ClusterQueue = p.clusterQueues[lifecycle.ClusterQueueName(wl, facts.LocalQueue)]
		// The policy is empty, because pods are assumed to be ready at once.
		step := lifecycle.Advance(wl, facts, lifecycle.Policy{})
		switch {
		case step.Action != lifecycle.None:
			wl = step.Want
		case p.awaitsOthers(wl):
			wl = p.answerForOthers(j, wl)
		case !workload.HasQuota(wl) && !step.Deadline.IsZero():
			j.phase++
			p.setTimer(j, step.Deadline, func() { p.store(j, j.wl) })
			return wl
		default:
			return wl
		}
	}
}

// awaitsOthers reports whether a Workload that has quota waits for an admission check, a worker cluster or its pods.
func (p *play) awaitsOthers(wl *kueue.Workload) bool {
	return workload.HasQuota(wl) && !workload.Leaving(wl) &&
		(!workload.ChecksReady(wl) || workload.AwaitsTopology(wl) && workload.Worker(wl) != "" || p.config.BlockAdmission && !workload.Is(wl, workload.PodsReady))
}

// answerForOthers returns a copy of wl whose checks have passed and whose pods are ready.
func (p *play) answerForOthers(j *job, wl *kueue.Workload) *kueue.Workload {
	wl = workload.EditStatus(wl)
	j.checked = j.checked || !workload.ChecksReady(wl)
	// The nodes that an autoscaler or a worker cluster would provide are not known, and are assumed to be enough.
	if !workload.ChecksReady(wl) || workload.Worker(wl) != "" {
		for i := range wl.Status.Admission.PodSetAssignments {
			if a := &wl.Status.Admission.PodSetAssignments[i]; a.DelayedTopologyRequest != "" {
				a.DelayedTopologyRequest = kueue.DelayedTopologyReady
			}
		}
	}
	for i := range wl.Status.AdmissionChecks {
		wl.Status.AdmissionChecks[i].State = kueue.CheckReady
	}
	if p.config.BlockAdmission {
		workload.SetCondition(wl, workload.PodsReady, true, workload.ReasonStarted, "", p.now)
	}
	return wl
}

// follow starts or stops the job as its controller would, to match its Workload.
func (p *play) follow(j *job, wl *kueue.Workload) {
	if !workload.HasQuota(wl) {
		if j.stopping {
			j.stopping = false
			j.phase++
		}
		return
	}
	if !j.running && !j.stopping && workload.Is(wl, workload.Admitted) {
		p.start(j, wl)
	}
	if workload.Is(wl, workload.Shrunk) {
		p.takeSurplus(wl)
	}
	if !j.stopping && workload.Is(wl, workload.Evicted) {
		p.stop(j, wl)
	}
}

// stop ends the run of an evicted Workload. Its quota is released once its pods have used their grace period.
func (p *play) stop(j *job, wl *kueue.Workload) {
	if j.running && p.blocker == nil {
		run := &j.Runs[len(j.Runs)-1]
		run.End, run.Eviction = p.now, &Eviction{Reason: workload.Condition(wl, workload.Evicted).Reason, Preemptor: j.preemptor}
	}
	j.running, j.stopping, j.carried, j.preemptor = false, true, false, nil
	j.phase++
	p.setTimer(j, p.stoppedBy(j, wl), func() { p.release(j) })
}

// runOut stops a job that has reached its time limit. It too keeps its quota for its grace period.
func (p *play) runOut(j *job) {
	// The engine may have granted a request for more time since the run began.
	if end, _ := workload.EndsAt(j.wl); end.After(p.now) {
		if p.blocker == nil {
			j.Runs[len(j.Runs)-1].End = end
		}
		p.setTimer(j, end, func() { p.runOut(j) })
		return
	}
	at := p.stoppedBy(j, j.wl)
	if !at.After(p.now) {
		p.finish(j)
		return
	}
	// Only preemption and backfill treat a job that is stopping unlike one that runs, so a rough forecast saves this pass.
	if !p.rough {
		wl := workload.EditStatus(j.wl)
		wl.Spec.Active, j.stopping = new(false), true
		p.show(j, wl)
	}
	p.setTimer(j, at, func() { p.finish(j) })
}

func (p *play) start(j *job, wl *kueue.Workload) {
	j.running = true
	j.phase++
	run := Run{Admission: wl.Status.Admission, Start: workload.Condition(wl, workload.Admitted).LastTransitionTime.Time}
	if end, limited := workload.EndsAt(wl); limited {
		run.End = slices.MaxFunc([]time.Time{end, p.now}, time.Time.Compare)
		p.setTimer(j, run.End, func() { p.runOut(j) })
	} else {
		p.endless = append(p.endless, jobPhase{j, j.phase})
	}
	if p.blocker == nil {
		j.Runs = append(j.Runs, run)
	}
	switch {
	case !p.arrived || j.Outcome != "":
	case p.blocker == nil:
		j.Outcome, j.Start, j.Rough = Waits, p.now, p.rough
	default:
		j.Outcome, j.Blocker = Unknown, p.blocker
	}
}

// sortEndless puts the runs that began before the forecast in the order of their starts, so that the result does not
// depend on the order of the input. The pods that finished jobs have left come first.
func (p *play) sortEndless() {
	began := func(s jobPhase) time.Time {
		if s.job.ending {
			return time.Time{}
		}
		return s.job.Runs[0].Start
	}
	slices.SortFunc(p.endless, func(a, b jobPhase) int {
		return cmp.Or(began(a).Compare(began(b)), cmp.Compare(a.job.wl.UID, b.job.wl.UID))
	})
}

// release gives back the quota of a job that was told to stop.
func (p *play) release(j *job) {
	// It would otherwise start again at each renewal, and the forecast would never end.
	if j.Outcome != "" && workload.Condition(j.wl, workload.Evicted).Reason == workload.ReasonBudgetSpent {
		j.outOfBudget = true
		p.finish(j)
		return
	}
	p.dropGrowth(j.wl)
	wl := workload.EditStatus(j.wl)
	evicted := workload.Condition(wl, workload.Evicted)
	p.removePods(j.wl)
	workload.Undispatch(wl)
	workload.Release(wl, workload.ReasonPending, evicted.Message, p.now)
	p.store(j, wl)
}

func (p *play) finish(j *job) {
	p.dropGrowth(j.wl)
	p.removePods(j.wl)
	p.engine.Forget(j.wl)
	j.wl, j.running, p.changed = nil, false, p.now
	j.phase++
	p.judgeDependents(j)
}

func (p *play) localQueueOf(wl *kueue.Workload) *kueue.LocalQueue {
	return p.localQueues[types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}]
}
