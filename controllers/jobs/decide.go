package jobs

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

type plan = workloadsync.Plan

// facts are all that a decision about a job rests on. Their methods send no request and read no clock.
type facts struct {
	workloadsync.Planner
	job *jobkind.Job
	// custom is whether a JobKind describes the job's kind.
	custom    bool
	ownership registry.Ownership
	// own are the Workloads that the job controls, and wl is the one that it keeps, or nil.
	own []*kueue.Workload
	wl  *kueue.Workload
	// named is the Workload that has the name which a job without one wants, or nil.
	named *kueue.Workload
	// ancestorWorkload is that of the queued owner whose quota covers the job, or nil.
	ancestorWorkload *kueue.Workload
	// finishedByQueue is whether it was Sluice or Kueue that finished wl.
	finishedByQueue bool
	// stopOverdue is whether the job has been asked to stop for longer than stopPatience, to no effect.
	stopOverdue bool
	// podsReplaced is whether, since then, all its pods have made way for new ones.
	podsReplaced bool
	// readiness is nil unless the job runs and its readiness is to be reported.
	readiness *workloadsync.Readiness
	// elastic is nil unless the job is. Then wl is its current slice.
	elastic *elasticFacts
}

func (f *facts) ref() *corev1.ObjectReference { return write.Ref(f.job.Kind.GVK, f.job) }

func (f *facts) ending() bool { return f.job.Outcome != "" || f.job.DeletionTimestamp != nil }

// queued reports whether the job is to have a Workload. One that has a Workload keeps it when its namespace is taken
// out of the selector, since its quota would otherwise stay reserved for ever.
func (f *facts) queued() bool {
	return f.ownership.Managed || !f.ownership.Selected && f.job.Queue() != "" && len(f.own) > 0
}

// decide returns the plans for the job and for each of its Workloads.
func (f *facts) decide() []plan {
	plans := f.planJob()
	if f.stopOverdue && slices.ContainsFunc(plans, asksToStop) {
		plans = append(plans, f.planOverdueStop())
	}
	return plans
}

func (f *facts) planJob() []plan {
	if f.elastic == nil {
		return f.planWorkloads(f.own)
	}
	plans, settled := f.planChain()
	switch {
	case !settled:
		return plans
	case f.wl == nil:
		return append(plans, f.planWorkloads(nil)...)
	default:
		return append(plans, f.planWorkloads([]*kueue.Workload{f.wl})...)
	}
}

// planWorkloads returns the plans for the job, and for these of its Workloads.
func (f *facts) planWorkloads(own []*kueue.Workload) (plans []plan) {
	if f.ending() {
		for _, wl := range own {
			plans = append(plans, f.planEnding(wl))
		}
		return plans
	}
	if !f.queued() {
		return f.planUnqueued()
	}
	if f.job.Unreadable != nil {
		plans = append(plans, plan{f.warn(reasonInvalid, whyInvalid(f.job.Unreadable))})
	}
	for _, surplus := range own {
		if surplus == f.wl {
			continue
		}
		// A surplus Workload stays charged for as long as it may be the only one that covers the job's pods.
		needed := workload.HasQuota(surplus) && !f.job.Stopped() && (f.wl == nil || !workload.MayRun(f.wl))
		if surplus.DeletionTimestamp == nil || !needed {
			plans = append(plans, f.discard(surplus))
		}
	}
	if f.wl == nil {
		return append(plans, f.planWithoutWorkload())
	}
	return append(plans, f.planWithWorkload())
}

const reasonInvalid = "InvalidJob"

func whyInvalid(problem error) string { return "The job cannot be queued: " + problem.Error() }

func (f *facts) warn(reason, message string) workloadsync.Warn {
	return workloadsync.Warn{About: f.ref(), Reason: reason, Message: message}
}

// choose returns the one Workload that a job keeps, or nil. It prefers one that may run, then one that has quota, then
// the one with the expected name.
func choose(job *jobkind.Job, own []*kueue.Workload) *kueue.Workload {
	rank := func(wl *kueue.Workload) int {
		return slices.Index([]bool{workload.MayRun(wl), workload.HasQuota(wl), wl.Name == job.WorkloadName(), true}, true)
	}
	var best *kueue.Workload
	for _, wl := range own {
		eligible := job.Prebuilt() == "" || wl.Name == job.Prebuilt()
		if eligible && (best == nil || cmp.Or(cmp.Compare(rank(wl), rank(best)), cmp.Compare(wl.Name, best.Name)) < 0) {
			best = wl
		}
	}
	return best
}

func (f *facts) planWithWorkload() plan {
	job, wl := f.job, f.wl
	if workload.Is(wl, workload.Finished) {
		return f.planFinished()
	}
	if ops := job.RecordKueueStart(wl); ops != nil {
		return plan{patchJob{part: write.Spec, ops: ops}}
	}
	switch {
	case job.Unreadable != nil && job.Suspended && job.Active && (!job.Started() || !workload.HasQuota(wl)):
		// The job may never be seen to have stopped, and none of its pods was started under wl.
		return f.keepOutOfQueue(whyInvalid(job.Unreadable))
	case job.Suspended && job.ActiveUnknown:
		// Its status does not say whether it has pods, so the pods themselves are watched for a while.
		return plan{awaitNoPods{wl, whyInvalid(job.Unreadable)}, f.keepOutOfQueue(whyInvalid(job.Unreadable))}
	case wl.DeletionTimestamp != nil && !job.Stopped():
		return f.stop("Its Workload was deleted")
	case wl.DeletionTimestamp != nil:
		return f.discard(wl)
	case workload.HasQuota(wl):
		return f.planReserved()
	case !job.Stopped():
		return f.stopUnadmitted(wl.Name)
	default:
		return f.planWaiting()
	}
}

// planWaiting keeps a Workload without quota in line with its job, which is stopped.
func (f *facts) planWaiting() plan {
	job, wl := f.job, f.wl
	// There are pods if another controller took the admission away, or if the job made them a moment too late.
	strays := stopAbandonedPods{wl: wl, why: "Its Workload is not admitted", withoutWaiting: true}
	desired := workloadsync.DesiredBy(job, f.request())
	expired, timer := f.Expired(desired, wl)
	switch {
	case expired:
		return plan{strays, workloadsync.Confirm(wl), deleteJob{"Deleted " + f.AfterDeactivated.String() + " after its Workload was deactivated: " + workload.WhyLeaving(wl)}}
	case job.Held && workload.OnHold(wl) && job.Check() == nil && workloadsync.MayRunAgain(desired, wl):
		// The owner can lift the hold only once the Workload is active again.
		return plan{strays, timer, f.Align(desired, wl), f.keepOutOfQueue(job.WhyHeld())}
	case job.Held:
		return plan{strays, timer, f.keepOutOfQueue(job.WhyHeld())}
	}
	if job.Check() != nil || job.Prebuilt() != "" && !fits(job, desired.Spec, wl) {
		return plan{strays, timer, f.replace()}
	}
	want := f.QueuedUnless(wl, "")
	setReclaimable(job, want, f.Now)
	return plan{
		strays, timer, f.keepMarked(), f.Align(desired, wl),
		workloadsync.WriteStatus{Read: wl, Want: want, Effects: []write.Effect{workloadsync.Mended(f.ref())}},
	}
}

// planReserved runs the job for as long as its Workload, which has quota, covers it and lets it run.
func (f *facts) planReserved() plan {
	job, wl, request := f.job, f.wl, f.request()
	misfit := job.Unreadable != nil || !fits(job, request, wl) || job.Suspended && job.Check() != nil
	moved := request.QueueName != wl.Spec.QueueName
	switch {
	case workload.Leaving(wl) && !job.Stopped():
		return f.stop(workload.WhyLeaving(wl))
	case misfit && workload.Is(wl, workload.Evicted) && workload.Condition(wl, workload.Evicted).Reason == workload.ReasonPodsExceedAdmission:
		// When a job is made larger, its new pods may be seen before the edit is. The result must not depend on that order.
		return f.replace()
	case workload.Is(wl, workload.Evicted):
		return f.release(misfit || moved, workload.WhyLeaving(wl))
	case workload.Leaving(wl):
		return workloadsync.AwaitEviction()
	case job.Held && !job.Stopped():
		return f.stop(job.WhyHeld())
	case job.Held:
		return f.release(true, job.WhyHeld())
	case (misfit || moved) && !job.Stopped():
		return f.stop("It was edited, and its Workload's quota no longer covers it")
	case misfit:
		return f.replace()
	case moved:
		return f.release(true, "The job moves to another queue")
	case !workload.MayRun(wl) && !job.Stopped():
		return f.stopUnadmitted(wl.Name)
	case job.Suspended && !job.Stopped():
		// A stop that has begun is completed before the next start.
		return f.stop("")
	}
	steps, want := f.Align(workloadsync.DesiredBy(job, request), wl), workload.EditStatus(wl)
	setReclaimable(job, want, f.Now)
	if job.Suspended && workload.MayRun(want) && !workload.Is(want, workload.PodsWanted) {
		// The admission covers the pods of one run, so those of an earlier run must go first.
		return append(steps, stopAbandonedPods{wl: wl, why: "It belongs to an earlier run"}, f.start())
	}
	steps = append(steps, f.planResize(request))
	if f.readiness != nil {
		steps = append(steps, workloadsync.ReportReadiness{Want: want, Found: *f.readiness})
	}
	return append(steps, workloadsync.WriteStatus{Read: wl, Want: want})
}

// planUnqueued stops a job that is no longer queued and discards the Workloads that were made for it.
func (f *facts) planUnqueued() (plans []plan) {
	for _, wl := range f.own {
		if wl.Labels[workload.JobUIDLabel] == string(f.job.UID) {
			plans = append(plans, f.discard(wl))
		}
	}
	switch {
	case len(plans) == 0:
		return []plan{f.planChild()}
	case f.job.Started():
		return []plan{f.stop("It is no longer queued")}
	default:
		return plans
	}
}

// planChild suspends a job while the ancestor that is charged for it is not admitted. It spares the child of an owner that is
// being deleted, which would never resume it and may be waiting for it to clean up.
func (f *facts) planChild() plan {
	ancestor, wl := f.ownership.Ancestor, f.ancestorWorkload
	if ancestor == nil || f.ownership.OwnerDeleted || f.job.Suspended || wl != nil && workload.HasQuota(wl) && workload.Is(wl, workload.Admitted) {
		return nil
	}
	name := ancestor.WorkloadName()
	if wl != nil {
		name = wl.Name
	}
	event := write.Normal(f.ref(), "Suspended", "Suspended, because "+ancestor.Kind.GVK.Kind+" "+ancestor.Name+" is not admitted")
	return plan{
		confirmJob{notEnded: true}, f.confirmWorkload(name, wl), confirmAncestor{},
		patchJob{part: write.Spec, ops: f.job.SetSuspended(true), effects: []write.Effect{write.Detail(event)}},
	}
}
