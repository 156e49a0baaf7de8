package workloadsync

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Planner makes the steps that are the same for every kind of job. It sends no request and reads no clock.
type Planner struct {
	Settings
	Now     time.Time
	Classes Classes
	Flavors kueuelisters.ResourceFlavorLister
}

// Settings are the parts of the configuration that decisions depend on.
type Settings struct {
	// LabelKeysToCopy and AnnotationKeysToCopy say what a new Workload takes from its job.
	LabelKeysToCopy, AnnotationKeysToCopy []string
	// PodsReady, unless nil, turns on the Workload condition of that name.
	PodsReady *ReadinessTimeouts
	// AfterDeactivated is how long a job is kept once the operator has deactivated its Workload. Nil is for ever.
	AfterDeactivated *time.Duration
}

// Create makes the Workload of a job, to which attach adds its owners. A job whose priority class is missing gets a warning instead.
func (p Planner) Create(job Desired, name string, since time.Time, attach func(*kueue.Workload)) Plan {
	wl, err := p.Classes.Draft(job, name, p.LabelKeysToCopy)
	if err != nil {
		return Plan{warnOfClass(job, err)}
	}
	wl.Annotations = withCopies(wl.Annotations, job.Annotations, false, p.AnnotationKeysToCopy...)
	attach(wl)
	return Plan{Create{job.Ref, wl, since}}
}

// Adopt gives a Workload that exists to a job, by way of attach.
func Adopt(wl *kueue.Workload, attach func(*kueue.Workload), effects ...write.Effect) Plan {
	want := wl.DeepCopy()
	attach(want)
	return Plan{Update{wl, want, effects}}
}

// Align brings the queue, gates, dependencies, priority and pod sets of wl in line with its job, as far as its reservation allows.
// The steps after it are taken only if wl needed no change. If the job names a priority class that is missing, a
// Workload with quota goes on as it is, and one without is kept out of its queue.
func (p Planner) Align(job Desired, wl *kueue.Workload) Plan {
	want := *wl
	want.Spec.QueueName = job.Spec.QueueName
	want.Annotations = withCopies(wl.Annotations, job.Annotations, false, workload.MoreTimeAnnotation)
	if !job.Prebuilt {
		if !workload.HasQuota(wl) {
			want.Annotations = withCopies(want.Annotations, job.Annotations, true, workload.AfterAnnotations...)
			want.Spec.PodSets, want.Spec.MaximumExecutionTimeSeconds = job.Spec.PodSets, job.Spec.MaximumExecutionTimeSeconds
			if MayRunAgain(job, wl) {
				want.Spec.Active = new(true)
			}
		}
		want.Annotations = withCopies(withGates(want.Annotations, job.Annotations), job.Annotations, false, workload.PriorityByAnnotation)
		if needsClass(job, wl) {
			switch missing := p.Classes.setPriority(job, &want.Spec); {
			case missing != nil && workload.HasQuota(wl):
				return Plan{warnOfClass(job, missing)}
			case missing != nil:
				return Plan{warnOfClass(job, missing), WriteStatus{Read: wl, Want: p.QueuedUnless(wl, "The job names a priority class that does not exist: "+missing.Error())}}
			}
		}
	}
	if reflect.DeepEqual(&want, wl) {
		return nil
	}
	return Plan{Update{wl, &want, []write.Effect{write.Normal(job.Ref, "UpdatedWorkload", "Updated Workload "+wl.Name+" to match the job"), Mended(job.Ref)}}}
}

// MayRunAgain reports whether a job that has reached its time limit has been given a higher one. Its owner may not edit Workloads, so
// that is how they activate wl, which has no quota.
func MayRunAgain(job Desired, wl *kueue.Workload) bool {
	raised := ptr.Deref(job.Spec.MaximumExecutionTimeSeconds, 0) > ptr.Deref(wl.Spec.MaximumExecutionTimeSeconds, 0)
	return raised && !job.Prebuilt && workload.TimedOut(wl) && workload.DeactivatedBySluice(wl)
}

// Mended is the effect by which a job that has got past a warning can be given the same one again.
func Mended(job *corev1.ObjectReference) write.Effect {
	return func(w *write.Writer) { w.Mended(job.UID) }
}

// QueuedUnless returns a copy of wl, which has no quota, whose status keeps it out of its queue for the reason why.
// If why is empty, the status lets it back in.
func (p Planner) QueuedUnless(wl *kueue.Workload, why string) *kueue.Workload {
	want := workload.EditStatus(wl)
	if why != "" {
		workload.SetCondition(want, workload.QuotaReserved, false, workload.ReasonOnHold, why, p.Now)
	} else if workload.OnHold(wl) {
		workload.LiftHold(want, p.Now)
	}
	return want
}

// Released returns a copy of wl that has given its quota back. With keepOut it is not queued again until it has been
// brought in line with its job. Otherwise it could win the same reservation back first, again and again.
func (p Planner) Released(wl *kueue.Workload, keepOut bool, message string) *kueue.Workload {
	want, reason := workload.EditStatus(wl), workload.ReasonPending
	if keepOut {
		reason = workload.ReasonOnHold
	}
	workload.Release(want, reason, message, p.Now)
	return want
}

// AwaitEviction is the plan for a deactivated Workload that still has quota. The workloads controller records the
// deactivation as an eviction first, so that it is counted.
func AwaitEviction() Plan { return Plan{Wait{"the deactivation to be recorded as an eviction"}} }

// AwaitWorker is the plan for a Workload whose job may still have pods on a worker cluster, and so must keep its quota.
func AwaitWorker() Plan { return Plan{Wait{"the job to be taken off its worker cluster"}} }

// Expired reports whether the operator deactivated wl longer ago than AfterDeactivated. If that moment is still
// to come, timer asks for a sync then. A job that somebody holds, or has given more time, is meant to be kept.
func (p Planner) Expired(job Desired, wl *kueue.Workload) (expired bool, timer Step) {
	// With a DeactivationTarget, the eviction that starts the clock is not stored yet.
	if p.AfterDeactivated == nil || !workload.DeactivatedBySluice(wl) || workload.Is(wl, workload.DeactivationTarget) ||
		jobkind.WhyOwnerHolds(job.Annotations) != "" || MayRunAgain(job, wl) {
		return false, nil
	}
	if left := workload.Condition(wl, workload.Evicted).LastTransitionTime.Add(*p.AfterDeactivated).Sub(p.Now); left > 0 {
		return false, SyncAfter{left}
	}
	return true, nil
}

// OutlivesFinalizer reports whether wl would still be there without our finalizer.
func OutlivesFinalizer(wl *kueue.Workload) bool {
	return wl.DeletionTimestamp == nil || slices.ContainsFunc(wl.Finalizers, func(f string) bool { return f != workload.Finalizer })
}

// CompleteDeletion lets go of a Workload that is being deleted, and whose job has stopped. If that frees quota, it is guarded
// by the checks from confirmStopped, which is given the message for any pod that they delete.
func (p Planner) CompleteDeletion(wl *kueue.Workload, confirmStopped func(why string) Plan) Plan {
	switch {
	case !workload.HasQuota(wl):
		return Plan{DropFinalizer{wl}}
	case OutlivesFinalizer(wl):
		const why = "The Workload is being deleted"
		return Plan{confirmStopped(why), WriteStatus{Read: wl, Want: p.Released(wl, true, why)}}
	default:
		return Plan{confirmStopped("Its Workload was deleted"), DropFinalizer{wl}}
	}
}

// Conclude finishes the Workload of a job that has ended and, in the next sync, drops its finalizer. The Workload of a deleted job
// skips the first write if it is about to vanish, unless a manager cluster has to learn from it how the job ended.
func (p Planner) Conclude(wl *kueue.Workload, reason, message string, effects ...write.Effect) Step {
	if !workload.Is(wl, workload.Finished) && (OutlivesFinalizer(wl) || workload.FromManager(wl) || reason != workload.ReasonOwnerNotFound) {
		return p.finish(wl, reason, message, effects...)
	}
	return DropFinalizer{wl}
}

// ConcludeDeleted is Conclude for a job that was deleted.
func (p Planner) ConcludeDeleted(wl *kueue.Workload) Step {
	return p.Conclude(wl, workload.ReasonOwnerNotFound, "The job was deleted")
}

// FinishedEvent tells the job that its Workload is finished.
func FinishedEvent(job *corev1.ObjectReference, wl *kueue.Workload) write.Effect {
	return write.Detail(write.Normal(job, "FinishedWorkload", "Workload "+wl.Name+" is finished"))
}

// Fail finishes the Workload of a job that will never start, and warns the job.
func (p Planner) Fail(job *corev1.ObjectReference, wl *kueue.Workload, reason, message string) Step {
	return p.finish(wl, reason, message, write.Warning(job, reason, message))
}

func (p Planner) finish(wl *kueue.Workload, reason, message string, effects ...write.Effect) Step {
	want := workload.EditStatus(wl)
	workload.Finish(want, reason, message, p.Now)
	return WriteStatus{wl, want, effects}
}

// Discard deletes a Workload, and tells the job why. The Workload stays charged behind its finalizer until CompleteDeletion.
func Discard(job *corev1.ObjectReference, wl *kueue.Workload, why string) Plan {
	return Plan{Delete{wl, []write.Effect{write.Detail(write.Normal(job, "DeletedWorkload", "Deleted Workload "+wl.Name+", which "+why))}}}
}
