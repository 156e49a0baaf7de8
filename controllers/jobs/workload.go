package jobs

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// provide gets a Workload for a job that has none in the cache.
func (c *Controller) provide(ctx context.Context, job subject) error {
	name := job.WorkloadName()
	problem := job.Check()
	if problem != nil {
		c.warnInvalid(job, problem)
	}
	switch {
	case !job.Stopped():
		return c.stopUnadmitted(ctx, job, name, nil)
	case problem != nil:
		return nil
	case job.Held:
		c.writes.Writer.Warn(job.ref(), "OnHold", job.WhyHeld())
		return nil
	case job.Prebuilt() != "":
		return c.adopt(ctx, job)
	}
	switch wl, err := c.writes.Named(ctx, job.Namespace, name); {
	case err != nil:
		return err
	case wl == nil:
		return c.create(ctx, job)
	case !metav1.IsControlledBy(wl, job):
		c.writes.Writer.Warn(job.ref(), "WorkloadNameConflict", "The job waits for Workload "+name+" to be deleted, which has the name of its own but is not")
	}
	c.loop.AddAfter(keyOf(job.Job), workloadsync.Recheck)
	return nil
}

func (c *Controller) create(ctx context.Context, job subject) error {
	wl := c.writes.Draft(workloadsync.DesiredBy(job.Job, job.Request()), job.WorkloadName(), c.opts.LabelKeysToCopy)
	if wl == nil {
		return nil
	}
	workloadsync.Attach(wl, job.Job, job.store.Custom)
	return c.writes.Submit(ctx, job.ref(), wl, write.Then(func() {
		if c.opts.WorkloadCreated != nil && job.Generation == 1 {
			c.opts.WorkloadCreated(job.Kind.GVK.Kind, time.Since(job.CreationTimestamp.Time))
		}
	}))
}

// adopt makes the prebuilt Workload that a job names its own.
func (c *Controller) adopt(ctx context.Context, job subject) error {
	wl := c.writes.Cached(job.Namespace, job.Prebuilt())
	if wl == nil || wl.DeletionTimestamp != nil {
		if err := c.writes.Confirm(ctx, job.Namespace, job.Prebuilt(), wl); err != nil {
			return err
		}
		c.writes.Writer.Warn(job.ref(), "WorkloadNotFound", fmt.Sprintf("The job waits for its prebuilt Workload %q, which does not exist", job.Prebuilt()))
		return nil
	}
	if owner := metav1.GetControllerOfNoCopy(wl); owner != nil {
		if owner.UID != job.UID {
			c.writes.Writer.Warn(job.ref(), "WorkloadNameConflict", fmt.Sprintf("The prebuilt Workload %q belongs to %s %s", wl.Name, owner.Kind, owner.Name))
		}
		return nil
	}
	if workload.OfGroup(wl) || workload.Orphaned(wl) {
		// It has no controller, and yet pays for pods.
		c.writes.Writer.Warn(job.ref(), "WorkloadNameConflict", fmt.Sprintf("The prebuilt Workload %q belongs to another job", wl.Name))
		return nil
	}
	want := wl.DeepCopy()
	workloadsync.Attach(want, job.Job, job.store.Custom)
	_, err := c.writes.Update(ctx, wl, want, c.mended(job))
	return err
}

// fits reports whether admitting wl is the same as admitting job, which asks for request.
func fits(job *jobkind.Job, request kueue.WorkloadSpec, wl *kueue.Workload) bool {
	same := workloadsync.Fits(request, wl, jobkind.SameToAdmission)
	if !same && job.CoveredBy(wl, request) {
		return true
	}
	if !same || job.Suspended || !workload.HasQuota(wl) {
		return same
	}
	// The request of a job that was started smaller is still its full size, whatever it has grown to since.
	for i, podSet := range wl.Spec.PodSets {
		if podSet.MinCount != nil && min(job.PodSets[i].Count, job.PodSets[i].Remaining) > workloadsync.AdmittedCount(wl, podSet) {
			return false
		}
	}
	return true
}
