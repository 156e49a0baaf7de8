package forecast

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// store takes the steps that other controllers would, and shows the engine the result. It may change the
// status of a Workload that holds quota or backs off.
func (p *play) store(j *job, wl *kueue.Workload) {
	switch {
	case j.ending:
		p.followEnding(j, wl)
	case workload.HasQuota(wl):
		p.hold(j, wl)
	case backsOff(wl):
		p.requeue(j, wl)
	}
	p.show(j, wl)
}

func (p *play) show(j *job, wl *kueue.Workload) {
	if wl != j.Workload {
		wl.ResourceVersion = "" // It then counts as newer than any.
	}
	j.wl = wl
	p.engine.Observe(wl)
}

// hold lets a Workload that has quota run, or tells it to stop.
func (p *play) hold(j *job, wl *kueue.Workload) {
	p.evictIfDue(wl)
	if !workload.Leaving(wl) {
		if workload.AwaitsTopology(wl) && (!workload.ChecksReady(wl) || workload.Worker(wl) != "") {
			provide(wl)
		}
		for i := range wl.Status.AdmissionChecks {
			check := &wl.Status.AdmissionChecks[i]
			j.checked, check.State = j.checked || check.State != kueue.CheckReady, kueue.CheckReady
		}
		workload.AdmitIfReady(wl, p.now)
		if p.config.BlockAdmission {
			workload.SetCondition(wl, workload.PodsReady, true, workload.ReasonStarted, "", p.now)
		}
	}
	if !j.running && workload.Is(wl, workload.Admitted) {
		p.start(j, wl)
	}
	if workload.Leaving(wl) && (j.wl == nil || !workload.Leaving(j.wl)) {
		p.stop(j, wl)
	}
}

// stop ends the run of an evicted Workload. Its quota comes back once its pods have used their grace period.
func (p *play) stop(j *job, wl *kueue.Workload) {
	if j.running && p.blocker == nil {
		run := &j.Runs[len(j.Runs)-1]
		run.End, run.Eviction = p.now, &Eviction{Reason: workload.Condition(wl, workload.Evicted).Reason, Preemptor: j.preemptor}
	}
	j.running, j.carried, j.preemptor = false, false, nil
	j.turn++
	p.setAlarm(j, p.stoppedBy(j, wl), func() { p.release(j) })
}

// runOut stops a job that has reached its time limit. It too keeps its quota for its grace period.
func (p *play) runOut(j *job) {
	at := p.stoppedBy(j, j.wl)
	if !at.After(p.now) {
		p.finish(j)
		return
	}
	wl := workload.EditStatus(j.wl)
	wl.Spec.Active = new(false)
	p.show(j, wl)
	p.setAlarm(j, at, func() { p.finish(j) })
}

// provide stands in for the autoscaler or the worker cluster, whose nodes are not known.
func provide(wl *kueue.Workload) {
	wl.Status.Admission = wl.Status.Admission.DeepCopy()
	for i := range wl.Status.Admission.PodSetAssignments {
		if a := &wl.Status.Admission.PodSetAssignments[i]; a.DelayedTopologyRequest != "" {
			a.DelayedTopologyRequest = kueue.DelayedTopologyReady
		}
	}
}

func (p *play) evictIfDue(wl *kueue.Workload) {
	local, cluster := p.stopPolicies(wl)
	ends := func(policy kueue.StopPolicy) bool {
		return policy == kueue.HoldAndDrain || policy == kueue.Hold && !workload.Is(wl, workload.Admitted)
	}
	switch {
	case !workload.Active(wl) || workload.Is(wl, workload.DeactivationTarget) || workload.CheckInState(wl, kueue.CheckRejected) != nil:
		wl.Spec.Active = new(false)
		workload.Evict(wl, workload.ReasonDeactivated, "", "The Workload is deactivated", p.now)
	case ends(local):
		workload.Evict(wl, workload.ReasonLocalQueueStopped, "", "LocalQueue "+wl.Spec.QueueName+" is stopped", p.now)
	case ends(cluster):
		workload.Evict(wl, workload.ReasonClusterQueueStopped, "", "ClusterQueue "+wl.Status.Admission.ClusterQueue+" is stopped", p.now)
	}
}

func (p *play) start(j *job, wl *kueue.Workload) {
	j.running = true
	j.turn++
	run := Run{Admission: wl.Status.Admission, Start: workload.Condition(wl, workload.Admitted).LastTransitionTime.Time}
	if end, limited := workload.EndsAt(wl); limited {
		run.End = slices.MaxFunc([]time.Time{end, p.now}, time.Time.Compare)
		p.setAlarm(j, run.End, func() { p.runOut(j) })
	} else {
		p.endless = append(p.endless, stint{j, j.turn})
	}
	if p.blocker == nil {
		j.Runs = append(j.Runs, run)
	}
	switch {
	case !p.opened || j.Outcome != "":
	case p.blocker == nil:
		j.Outcome, j.Start = Waits, p.now
	default:
		j.Outcome, j.Blocker = Unknown, p.blocker
	}
}

// sortEndless orders the runs that began before the play, whatever order they were given in. The pods that
// finished jobs have left come first.
func (p *play) sortEndless() {
	began := func(s stint) time.Time {
		if s.job.ending {
			return time.Time{}
		}
		return s.job.Runs[0].Start
	}
	slices.SortFunc(p.endless, func(a, b stint) int {
		return cmp.Or(began(a).Compare(began(b)), cmp.Compare(a.job.wl.UID, b.job.wl.UID))
	})
}

// release gives back the quota of a job that was told to stop.
func (p *play) release(j *job) {
	wl := workload.EditStatus(j.wl)
	evicted := workload.Condition(wl, workload.Evicted)
	p.removePods(j.wl)
	workload.Undispatch(wl)
	workload.Release(wl, workload.ReasonPending, evicted.Message, p.now)
	p.store(j, wl)
}

func (p *play) finish(j *job) {
	p.removePods(j.wl)
	p.engine.Forget(j.wl)
	j.wl, j.running = nil, false
	j.turn++
}

// backsOff reports whether a Workload without quota has yet to return to its queue.
func backsOff(wl *kueue.Workload) bool {
	state := wl.Status.RequeueState
	return state != nil && state.RequeueAt != nil || workload.Condition(wl, workload.Requeued) != nil && !workload.Is(wl, workload.Requeued)
}

// requeue returns a Workload to its queue when its backoff is over. The engine sees for itself if that is
// stopped, or the Workload deactivated.
func (p *play) requeue(j *job, wl *kueue.Workload) {
	if state := wl.Status.RequeueState; state != nil && state.RequeueAt != nil {
		if state.RequeueAt.After(p.now) {
			j.turn++
			p.setAlarm(j, state.RequeueAt.Time, func() { p.store(j, workload.EditStatus(j.wl)) })
			return
		}
		state.RequeueAt = nil
		workload.ResetChecks(wl, p.now)
	}
	workload.SetCondition(wl, workload.Requeued, true, "BackoffFinished", "", p.now)
}

func (p *play) localQueueOf(wl *kueue.Workload) *kueue.LocalQueue {
	return p.localQueues[types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}]
}

func (p *play) stopPolicies(wl *kueue.Workload) (local, cluster kueue.StopPolicy) {
	var name string
	if queue := p.localQueueOf(wl); queue != nil {
		local, name = queue.Spec.StopPolicy, queue.Spec.ClusterQueue
	}
	if workload.HasQuota(wl) {
		name = wl.Status.Admission.ClusterQueue
	}
	if queue := p.clusterQueues[name]; queue != nil {
		cluster = queue.Spec.StopPolicy
	}
	return local, cluster
}
