package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// release gives back the quota of a stopped job. With onHold the Workload is not queued again until it has
// been brought up to date, or it could win the same reservation back first, for ever.
func (c *Controller) release(ctx context.Context, job subject, wl *kueue.Workload, onHold bool, message string) error {
	if workload.LeavingWorker(wl) {
		return nil
	}
	if gone, err := c.confirmStopped(ctx, job, wl, message); !gone {
		return err
	}
	want := workload.EditStatus(wl)
	if onHold {
		workload.Release(want, workload.ReasonOnHold, message, time.Now())
	} else {
		workload.Release(want, workload.ReasonPending, message, time.Now())
		reportNeed(job.Job, want)
	}
	return c.writes.WriteStatus(ctx, wl, want)
}

// stopPods reports whether wl, whose job has stopped, has no live pods left. It deletes those that nobody else does.
func (c *Controller) stopPods(ctx context.Context, job subject, wl *kueue.Workload, why string) (gone bool, _ error) {
	return c.opts.Pods.StopIfAbandoned(ctx, c.writes.Writer, wl, why, c.confirmBoth(ctx, job, wl))
}

// hold keeps wl, which covers no pods, out of its queue.
func (c *Controller) hold(ctx context.Context, job subject, wl *kueue.Workload, message string) error {
	switch {
	case wl.DeletionTimestamp != nil:
		return c.discard(ctx, job, wl, true)
	case workload.HasQuota(wl):
		return c.release(ctx, job, wl, true, message)
	}
	want := workload.EditStatus(wl)
	workload.SetCondition(want, workload.QuotaReserved, false, workload.ReasonOnHold, message, time.Now())
	return c.writes.WriteStatus(ctx, wl, want)
}

// replace gets rid of a Workload that cannot be made to fit its stopped job.
func (c *Controller) replace(ctx context.Context, job subject, wl *kueue.Workload) error {
	if job.Prebuilt() == "" {
		return c.discard(ctx, job, wl, true)
	}
	message := "The prebuilt Workload " + wl.Name + " differs from the job in pod counts, resources, placement or time limit"
	if err := job.Check(); err != nil {
		message = whyInvalid(err)
	}
	return c.fail(ctx, job, wl, workload.ReasonOutOfSync, message)
}

// fail finishes the Workload of a stopped job that will never start.
func (c *Controller) fail(ctx context.Context, job subject, wl *kueue.Workload, reason, message string) error {
	if _, err := c.confirmJob(ctx, job); err != nil {
		return err
	}
	return c.writes.Finish(ctx, wl, reason, message, write.Warning(job.ref(), reason, message))
}

// discard deletes wl. It stays charged behind its finalizer until a later sync finds it unneeded.
func (c *Controller) discard(ctx context.Context, job subject, wl *kueue.Workload, unneeded bool) error {
	if wl.DeletionTimestamp == nil {
		return c.writes.Delete(ctx, wl, write.Detail(write.Normal(job.ref(), "DeletedWorkload", "Deleted Workload "+wl.Name+", which did not match the job")))
	}
	if workload.LeavingWorker(wl) {
		return nil
	}
	if workload.HasQuota(wl) {
		if !unneeded {
			return nil
		}
		if workloadsync.OthersKeep(wl) {
			return c.release(ctx, job, wl, true, "The Workload is being deleted")
		}
		if gone, err := c.confirmStopped(ctx, job, wl, "Its Workload was deleted"); !gone {
			return err
		}
	}
	return c.writes.DropFinalizer(ctx, wl)
}

// syncEnding handles a Workload whose job has ended or is being deleted.
func (c *Controller) syncEnding(ctx context.Context, job subject, wl *kueue.Workload) error {
	if job.Outcome != "" {
		if workload.Is(wl, workload.Finished) && wl.Status.ClusterName != "" {
			return c.noteEnd(ctx, wl)
		}
		message := cmp.Or(job.Message, "The job has ended")
		return c.writes.Conclude(ctx, wl, job.Outcome, message, write.Detail(write.Normal(job.ref(), "FinishedWorkload", "Workload "+wl.Name+" is finished")))
	}
	// Orphaned pods outlive the job, and the Workload is about to lose its owner and be judged by them.
	orphaning := slices.Contains(job.Finalizers, metav1.FinalizerOrphanDependents)
	// A job deleted in the foreground is there until its last pod is gone, unless it waits for wl too.
	draining := slices.Contains(job.Finalizers, metav1.FinalizerDeleteDependents) &&
		!ptr.Deref(metav1.GetControllerOfNoCopy(wl).BlockOwnerDeletion, false)
	if workload.HasQuota(wl) && (orphaning || draining || job.Active) {
		if !workload.Is(wl, workload.Evicted) {
			return nil
		}
		// A job that is being deleted ignores a suspension, and makes no new pods.
		gone, err := c.opts.Pods.Stop(ctx, c.writes.Writer, wl, workloadsync.WhyLeaving(wl), c.confirmBoth(ctx, job, wl))
		if !gone {
			return err
		}
	}
	return c.concludeDeleted(ctx, wl)
}

// syncOwnerless handles a Workload whose job is not in the cache.
func (c *Controller) syncOwnerless(ctx context.Context, store *registry.Store, k key, wl *kueue.Workload) error {
	if !workload.Is(wl, workload.Finished) {
		live, err := store.Live(ctx, k.ObjectName)
		if err != nil {
			return err
		}
		if live != nil && metav1.IsControlledBy(wl, live) {
			c.loop.AddAfter(k, workloadsync.Recheck)
			return nil
		}
	}
	return c.concludeDeleted(ctx, wl)
}

// concludeDeleted ends the Workload of a job that was deleted. Its pods are charged until they have gone.
func (c *Controller) concludeDeleted(ctx context.Context, wl *kueue.Workload) error {
	// Only the finalizer is left to remove, and that waits for the last pod. Confirming at each one before would be wasted.
	if !workloadsync.OthersKeep(wl) && !workload.FromManager(wl) && wl.Status.Admission != nil && c.opts.Pods.AnyLive(wl) {
		return nil
	}
	if err := c.opts.Pods.Confirm(ctx, wl); err != nil {
		return err
	}
	return c.writes.Conclude(ctx, wl, workload.ReasonOwnerNotFound, "The job was deleted")
}

// retire deletes a stopped job once the operator's deactivation of its Workload is old enough.
func (c *Controller) retire(ctx context.Context, job subject, wl *kueue.Workload) (expired bool, err error) {
	left, due := workloadsync.RetiresIn(wl, c.opts.AfterDeactivated)
	if !due {
		return false, nil
	}
	if left > 0 {
		c.loop.AddAfter(keyOf(job.Job), left)
		return false, nil
	}
	if err := c.writes.Confirm(ctx, wl.Namespace, wl.Name, wl); err != nil {
		return true, err
	}
	err = write.Delete(ctx, c.writes.Writer, job, func(ctx context.Context, opts metav1.DeleteOptions) error {
		return job.store.Client.Namespace(job.Namespace).Delete(ctx, job.Name, opts)
	}, write.Normal(job.ref(), "Deleted", fmt.Sprintf("Deleted %s after its Workload was deactivated: %s", c.opts.AfterDeactivated, workloadsync.WhyLeaving(wl))))
	if err != nil {
		err = fmt.Errorf("deleting %s %s/%s: %w", job.Kind.GVK.Kind, job.Namespace, job.Name, err)
	}
	return true, err
}
