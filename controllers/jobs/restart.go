package jobs

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// endedAnnotation, on the Workload of a job that ran on a worker cluster, says that the job has shown its outcome here.
// Without it, a job that shows none may only lack its last status. It is a stored format.
const endedAnnotation = "sluice.dev/job-ended"

// noteEnd sets that annotation on a finished Workload, in the write that drops its finalizer.
func (c *Controller) noteEnd(ctx context.Context, wl *kueue.Workload) error {
	if wl.Annotations[endedAnnotation] != "" || wl.DeletionTimestamp != nil {
		return c.writes.DropFinalizer(ctx, wl)
	}
	want := *wl
	want.ObjectMeta = *wl.ObjectMeta.DeepCopy()
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, endedAnnotation, "true")
	want.Finalizers = slices.DeleteFunc(want.Finalizers, func(name string) bool { return name == workload.Finalizer })
	_, err := c.writes.Update(ctx, wl, &want)
	return err
}

// followFinished handles a finished Workload whose job shows no outcome. A job that has been restarted is
// stopped and queued afresh. Any other is left as it is.
func (c *Controller) followFinished(ctx context.Context, job subject, wl *kueue.Workload) error {
	restarted, err := c.restarted(ctx, job, wl)
	if err != nil {
		return err
	}
	// Only this Workload tells what Kueue's start added, which must not reach the next run.
	if ops := job.RecordKueueStart(wl); restarted && ops != nil {
		return c.patch(ctx, job, write.Spec, ops)
	}
	switch {
	case restarted && !job.Stopped():
		return c.stop(ctx, job, "It was restarted after its Workload had finished")
	case restarted && job.Prebuilt() == "" && workload.Worker(wl) == "":
		return c.discard(ctx, job, wl, true)
	case wl.Status.ClusterName != "" && !job.Suspended && job.Unreadable == nil && !job.Delegated():
		// Its own controller would run it here, although it may have done its work on the worker.
		return c.stop(ctx, job, "Its Workload has finished on a worker cluster")
	default:
		return c.writes.DropFinalizer(ctx, wl)
	}
}

// restarted reports whether job has been seen to end, although it has no outcome now.
func (c *Controller) restarted(ctx context.Context, job subject, wl *kueue.Workload) (bool, error) {
	// The read that fails may be that of the outcome.
	if reason := workload.Condition(wl, workload.Finished).Reason; job.Unreadable != nil || reason != workload.ReasonSucceeded && reason != workload.ReasonFailed {
		return false, nil
	}
	seen := wl.Annotations[endedAnnotation] != ""
	if wl.Status.ClusterName == "" && !job.Delegated() {
		// The cache keeps no managed fields.
		live, err := c.writes.Live(ctx, wl.Namespace, wl.Name)
		if err != nil || live == nil || live.UID != wl.UID {
			return false, err
		}
		seen = slices.ContainsFunc(live.ManagedFields, isQueuesFinish)
	}
	// The cache may not show the outcome yet. While the finalizer is there, waiting for it spares noteEnd a write.
	if !seen && !slices.Contains(wl.Finalizers, workload.Finalizer) {
		return false, nil
	}
	_, err := c.confirmJob(ctx, job)
	return seen && err == nil, err
}

// isQueuesFinish reports whether Sluice or Kueue has finished a Workload, which they do on seeing its job's outcome.
// Kueue writes under its own name, with or without a suffix.
func isQueuesFinish(entry metav1.ManagedFieldsEntry) bool {
	byQueue := entry.Manager == write.FieldManager || entry.Manager == "kueue" || strings.HasPrefix(entry.Manager, "kueue-")
	return byQueue && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"k:{\"type\":\"Finished\"}"`)
}
