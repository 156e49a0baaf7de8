package jobs

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// replace gets rid of a Workload that cannot be made to fit its stopped job. A prebuilt one cannot be made again, so it fails.
func (f *facts) replace() plan {
	if f.job.Prebuilt() == "" {
		return f.discard(f.wl)
	}
	message := "The prebuilt Workload " + f.wl.Name + " differs from the job in pod counts, resources, placement or time limit"
	if err := f.job.Check(); err != nil {
		message = whyInvalid(err)
	}
	return f.fail(workload.ReasonOutOfSync, message)
}

// fail finishes the Workload of a stopped job that will never start.
func (f *facts) fail(reason, message string) plan {
	return plan{confirmJob{}, f.Fail(f.ref(), f.wl, reason, message)}
}

// discard takes the next step towards the deletion of wl.
func (f *facts) discard(wl *kueue.Workload) plan {
	switch {
	case wl.DeletionTimestamp == nil:
		return workloadsync.Discard(f.ref(), wl, "did not match the job")
	case workload.LeavingWorker(wl):
		return workloadsync.AwaitWorker()
	default:
		return f.CompleteDeletion(wl, func(why string) plan { return confirmStopped(wl, why) })
	}
}

// planEnding handles a Workload whose job has ended or is being deleted.
func (f *facts) planEnding(wl *kueue.Workload) plan {
	job := f.job
	if job.Outcome != "" {
		if workload.Is(wl, workload.Finished) && wl.Status.ClusterName != "" {
			return recordEnd(wl)
		}
		if workload.Is(wl, workload.Finished) && workload.Is(wl, workload.Evicted) {
			// The pods that outlive the job are being deleted. A child, such as a RayJob's cluster, would make new ones.
			return plan{suspendChildren{workload.WhyLeaving(wl)}, workloadsync.DropFinalizer{Workload: wl}}
		}
		return plan{f.Conclude(wl, job.Outcome, cmp.Or(job.Message, "The job has ended"), workloadsync.FinishedEvent(f.ref(), wl))}
	}
	// Orphaned pods outlive the job. The Workload is about to lose its owner, and then stays for as long as they do.
	orphaning := slices.Contains(job.Finalizers, metav1.FinalizerOrphanDependents)
	// A job deleted in the foreground is there until its last pod is gone, unless it waits for wl too.
	draining := slices.Contains(job.Finalizers, metav1.FinalizerDeleteDependents) &&
		!ptr.Deref(metav1.GetControllerOfNoCopy(wl).BlockOwnerDeletion, false)
	switch {
	case !workload.HasQuota(wl) || !orphaning && !draining && !job.Active:
		return f.planDeleted(wl)
	case workload.Is(wl, workload.Evicted):
		// A job that is being deleted ignores a suspension, and makes no new pods.
		return plan{stopPods{wl, workload.WhyLeaving(wl)}, f.planDeleted(wl)}
	default:
		return plan{workloadsync.Wait{For: "the pods of a deleted job to end"}}
	}
}

// planOwnerless handles a Workload whose job is not in the cache. If that was seen to end, ended is that version of it.
func (f *facts) planOwnerless(wl *kueue.Workload, ended *jobkind.Job) plan {
	if workload.Is(wl, workload.Finished) {
		return f.planDeleted(wl)
	}
	if ended != nil {
		return plan{confirmJobGone{wl}, f.Conclude(wl, ended.Outcome, cmp.Or(ended.Message, "The job has ended"))}
	}
	return plan{confirmJobGone{wl}, f.planDeleted(wl)}
}

// planDeleted ends the Workload of a job that was deleted. Its pods are charged until they have gone.
func (f *facts) planDeleted(wl *kueue.Workload) (steps plan) {
	if !workloadsync.OutlivesFinalizer(wl) && !workload.FromManager(wl) && wl.Status.Admission != nil {
		// Only the finalizer is left to remove, and that waits for the last pod. Confirming the cache for each pod before it would be wasted.
		steps = plan{confirmNoLivePods{wl}}
	}
	return append(steps, confirmPodCache{wl}, f.ConcludeDeleted(wl))
}
