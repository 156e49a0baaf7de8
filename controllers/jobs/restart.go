package jobs

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// endedAnnotation, on the Workload of a job that ran on a worker cluster, says that the job has shown its outcome here.
// Without it, a job that shows none may only lack its last status. It is a stored format.
const endedAnnotation = "sluice.dev/job-ended"

// recordEnd sets that annotation on a finished Workload, in the write that drops its finalizer.
func recordEnd(wl *kueue.Workload) plan {
	if wl.Annotations[endedAnnotation] != "" || wl.DeletionTimestamp != nil {
		return plan{workloadsync.DropFinalizer{Workload: wl}}
	}
	want := *wl
	want.ObjectMeta = *wl.ObjectMeta.DeepCopy()
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, endedAnnotation, "true")
	want.Finalizers = slices.DeleteFunc(want.Finalizers, func(name string) bool { return name == workload.Finalizer })
	return plan{workloadsync.Update{Read: wl, Want: &want}}
}

// planFinished handles a finished Workload whose job shows no outcome. A job that was once seen to end has been
// restarted, so it is stopped and queued afresh. Any other is left as it is.
func (f *facts) planFinished() (steps plan) {
	job, wl := f.job, f.wl
	restarted := false
	if f.mayBeRestarted() {
		restarted = f.finishedByQueue || !f.ranHere() && wl.Annotations[endedAnnotation] != ""
		// The cache may not show the outcome yet. While the finalizer is there, waiting for it spares recordEnd a write.
		if restarted || slices.Contains(wl.Finalizers, workload.Finalizer) {
			steps = plan{confirmJob{}}
		}
	}
	// Only this Workload tells what Kueue's start added, which must not reach the next run.
	switch ops := job.RecordKueueStart(wl); {
	case restarted && ops != nil:
		return append(steps, patchJob{part: write.Spec, ops: ops})
	case restarted && !job.Stopped():
		return append(steps, f.stop("It was restarted after its Workload had finished"))
	case restarted && job.Prebuilt() == "" && workload.Worker(wl) == "":
		return append(steps, f.discard(wl))
	case wl.Status.ClusterName != "" && !job.Suspended && job.Unreadable == nil && !job.Delegated():
		// Its own controller would run it here, although it may have done its work on the worker.
		return append(steps, f.stop("Its Workload has finished on a worker cluster"))
	default:
		return append(steps, workloadsync.DropFinalizer{Workload: wl})
	}
}

// mayBeRestarted reports whether the Workload was finished for an outcome that its job does not show now. For a job
// that cannot be read the answer is no, since the outcome may be the part that cannot.
func (f *facts) mayBeRestarted() bool {
	if f.job.Unreadable != nil || !workload.Is(f.wl, workload.Finished) {
		return false
	}
	reason := workload.Condition(f.wl, workload.Finished).Reason
	return reason == workload.ReasonSucceeded || reason == workload.ReasonFailed
}

// ranHere reports whether the job was not for a worker cluster.
func (f *facts) ranHere() bool { return f.wl.Status.ClusterName == "" && !f.job.Delegated() }

// isFinishByQueue reports whether Sluice or Kueue has finished a Workload, which they do on seeing its job's outcome.
// Kueue writes under its own name, with or without a suffix.
func isFinishByQueue(entry metav1.ManagedFieldsEntry) bool {
	byQueue := entry.Manager == write.FieldManager || entry.Manager == "kueue" || strings.HasPrefix(entry.Manager, "kueue-")
	return byQueue && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"k:{\"type\":\"Finished\"}"`)
}
