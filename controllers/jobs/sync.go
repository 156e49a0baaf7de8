package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// subject is the job that a sync is about.
type subject struct {
	*jobkind.Job
	store *registry.Store
}

func (s subject) ref() *corev1.ObjectReference { return write.Ref(s.Kind.GVK, s) }

func (c *Controller) sync(ctx context.Context, k key) error {
	store := c.kinds.Store(k.Kind)
	if store == nil {
		return nil
	}
	job, workloads := store.Cached(k.ObjectName), c.workloadsOf(k)
	if job == nil && !store.Synced() {
		c.backlog.AddAfter(k, workloadsync.Recheck)
		return nil
	}
	// The newer version will bring its own event.
	outdated := func(wl *kueue.Workload) bool { return c.writes.Writer.Outdated(wl) }
	if job != nil && c.writes.Writer.Outdated(job) || slices.ContainsFunc(workloads, outdated) {
		return nil
	}
	var own []*kueue.Workload
	var failures []error
	for _, wl := range workloads {
		if job != nil && metav1.IsControlledBy(wl, job) {
			own = append(own, wl)
		} else {
			failures = append(failures, c.syncOwnerless(ctx, store, k, wl))
		}
	}
	if job != nil && !job.Whole && len(own) > 0 {
		live, err := store.Live(ctx, k.ObjectName)
		if failures = append(failures, err); live == nil || live.UID != job.UID {
			return errors.Join(failures...)
		}
		job = live
	}
	if job != nil {
		failures = append(failures, c.syncJob(ctx, subject{job, store}, own))
	}
	return errors.Join(failures...)
}

func (c *Controller) syncJob(ctx context.Context, job subject, own []*kueue.Workload) error {
	if job.Outcome != "" || job.DeletionTimestamp != nil {
		return each(own, func(wl *kueue.Workload) error { return c.syncEnding(ctx, job, wl) })
	}
	claim, err := c.kinds.OwnershipOf(ctx, job.Job)
	switch {
	case err == nil || claim.Selected && len(own) > 0:
		// Whatever has become of its owners, a job that has a Workload can be stopped.
	case errors.Is(err, registry.ErrTooDeep):
		c.writes.Writer.Warn(job.ref(), "JobNestingTooDeep", "The job cannot be queued: "+err.Error())
		return nil
	default:
		return err
	}
	// Taking a namespace out of the selector must not leave its jobs' quota reserved for ever.
	seeThrough := !claim.Selected && job.Queue() != "" && len(own) > 0
	wl := choose(job.Job, own)
	if job.NeedsRuntime() && (claim.Managed || len(own) > 0) {
		if job.Job, err = c.complete(ctx, job, wl); err != nil {
			return err
		}
	}
	if !claim.Managed && !seeThrough {
		return c.syncUnmanaged(ctx, job, own, claim)
	}
	if job.Unreadable != nil {
		c.warnInvalid(job, job.Unreadable)
	}
	err = each(own, func(surplus *kueue.Workload) error {
		if surplus == wl {
			return nil
		}
		return c.discard(ctx, job, surplus, job.Stopped() || wl != nil && workload.MayRun(wl))
	})
	if wl == nil {
		return errors.Join(err, c.provide(ctx, job))
	}
	return errors.Join(err, c.follow(ctx, job, wl))
}

func (c *Controller) warnInvalid(job subject, problem error) {
	c.writes.Writer.Warn(job.ref(), "InvalidJob", whyInvalid(problem))
}

func whyInvalid(problem error) string { return "The job cannot be queued: " + problem.Error() }

// mended lets a job that has got past a warning be given the same one again.
func (c *Controller) mended(job subject) write.Effect {
	return write.Then(func() { c.writes.Writer.Mended(job.UID) })
}

// complete adds to a job the pod sets that its runtime gives it.
func (c *Controller) complete(ctx context.Context, job subject, wl *kueue.Workload) (*jobkind.Job, error) {
	whole, err := c.kinds.Complete(ctx, job.Job, wl)
	if err != nil {
		c.warnInvalid(job, err)
	} else if wl == nil {
		// We watch neither the runtime nor the priority classes that it names.
		c.loop.AddAfter(keyOf(job.Job), workloadsync.Recheck)
	}
	return whole, err
}

func each(workloads []*kueue.Workload, do func(*kueue.Workload) error) error {
	var failures []error
	for _, wl := range workloads {
		failures = append(failures, do(wl))
	}
	return errors.Join(failures...)
}

// choose returns the one Workload that a job keeps, or nil.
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

// follow takes the next step for a job and its Workload.
func (c *Controller) follow(ctx context.Context, job subject, wl *kueue.Workload) error {
	if workload.Is(wl, workload.Finished) {
		return c.followFinished(ctx, job, wl)
	}
	if ops := job.RecordKueueStart(wl); ops != nil {
		return c.patch(ctx, job, write.Spec, ops)
	}
	switch {
	case job.Unreadable != nil && job.Suspended && job.Active && (!job.Started() || !workload.HasQuota(wl)):
		// It may never be seen to have stopped, and wl pays for none of its pods.
		return c.hold(ctx, job, wl, whyInvalid(job.Unreadable))
	case job.Suspended && job.ActiveUnknown:
		return c.holdWhenIdle(ctx, job, wl)
	case wl.DeletionTimestamp != nil && !job.Stopped():
		return c.stop(ctx, job, "Its Workload was deleted")
	case wl.DeletionTimestamp != nil:
		return c.discard(ctx, job, wl, true)
	case workload.HasQuota(wl):
		return c.followReserved(ctx, job, wl)
	case !job.Stopped():
		return c.stopUnadmitted(ctx, job, wl.Name, wl)
	default:
		return c.followWaiting(ctx, job, wl)
	}
}

// followWaiting keeps a Workload without quota like its job, which is stopped.
func (c *Controller) followWaiting(ctx context.Context, job subject, wl *kueue.Workload) error {
	// They are there if another controller took the admission away, or if the job made them a moment too late.
	if _, err := c.stopPods(ctx, job, wl, "Its Workload is not admitted"); err != nil {
		return err
	}
	if expired, err := c.retire(ctx, job, wl); expired {
		return err
	}
	if job.Held {
		return c.hold(ctx, job, wl, job.WhyHeld())
	}
	request := job.Request()
	if job.Check() != nil || job.Prebuilt() != "" && !fits(job.Job, request, wl) {
		return c.replace(ctx, job, wl)
	}
	if upToDate, err := c.writes.Align(ctx, workloadsync.DesiredBy(job.Job, request), wl); !upToDate {
		return err
	}
	want := workload.EditStatus(wl)
	workloadsync.LiftHold(want)
	reportNeed(job.Job, want)
	return c.writes.WriteStatus(ctx, wl, want, c.mended(job))
}

// followReserved runs the job for as long as its Workload, which holds quota, covers it and lets it.
func (c *Controller) followReserved(ctx context.Context, job subject, wl *kueue.Workload) error {
	request := job.Request()
	misfit := job.Unreadable != nil || !fits(job.Job, request, wl) || job.Suspended && job.Check() != nil
	moved := request.QueueName != wl.Spec.QueueName
	switch {
	case workload.Leaving(wl) && !job.Stopped():
		return c.stop(ctx, job, workloadsync.WhyLeaving(wl))
	case misfit && workload.Is(wl, workload.Evicted) && workload.Condition(wl, workload.Evicted).Reason == workload.ReasonPodsExceedAdmission:
		// The pods of a job that was made larger may be seen before the edit, which must end in the same way.
		return c.replace(ctx, job, wl)
	case workload.Is(wl, workload.Evicted):
		return c.release(ctx, job, wl, misfit || moved, workloadsync.WhyLeaving(wl))
	case workload.Leaving(wl):
		// A deactivation is recorded as an eviction first, so that it is counted.
		return nil
	case job.Held && !job.Stopped():
		return c.stop(ctx, job, job.WhyHeld())
	case job.Held:
		return c.release(ctx, job, wl, true, job.WhyHeld())
	case (misfit || moved) && !job.Stopped():
		return c.stop(ctx, job, "It was edited, and its Workload's quota no longer covers it")
	case misfit:
		return c.replace(ctx, job, wl)
	case moved:
		return c.release(ctx, job, wl, true, "The job moves to another queue")
	case !workload.MayRun(wl) && !job.Stopped():
		return c.stopUnadmitted(ctx, job, wl.Name, wl)
	case job.Suspended && !job.Stopped():
		return c.stop(ctx, job, "")
	}
	// A priority class that is missing holds back the update, but takes nothing from the job.
	if _, err := c.writes.Align(ctx, workloadsync.DesiredBy(job.Job, request), wl); err != nil || c.writes.Writer.Outdated(wl) {
		return err
	}
	want := workload.EditStatus(wl)
	reportNeed(job.Job, want)
	if job.Suspended && workload.MayRun(want) && !workload.Is(want, workload.PodsWanted) {
		// The admission pays for the pods of one run, so those of an earlier one must go first.
		if gone, err := c.stopPods(ctx, job, wl, "It belongs to an earlier run"); !gone {
			return err
		}
		return c.start(ctx, job, wl)
	}
	var err error
	if c.readiness != nil && !job.Suspended {
		err = c.reportReadiness(ctx, job, want)
	}
	return errors.Join(err, c.writes.WriteStatus(ctx, wl, want))
}

// syncUnmanaged takes back the Workloads of a job that no longer needs any, and holds a child job
// for as long as the ancestor that is charged for it is not admitted. An owner that is being deleted
// would never resume its child, and may be waiting for it to clean up.
func (c *Controller) syncUnmanaged(ctx context.Context, job subject, own []*kueue.Workload, claim registry.Ownership) error {
	ancestor := claim.Ancestor
	own = slices.DeleteFunc(own, func(wl *kueue.Workload) bool { return wl.Labels[workload.JobUIDLabel] != string(job.UID) })
	switch {
	case len(own) > 0 && job.Started():
		return c.stop(ctx, job, "It is no longer queued")
	case len(own) > 0:
		return each(own, func(wl *kueue.Workload) error { return c.discard(ctx, job, wl, true) })
	case ancestor == nil || claim.OwnerDeleted || job.Suspended:
		return nil
	}
	workloads := slices.DeleteFunc(c.workloadsOf(keyOf(ancestor)), func(wl *kueue.Workload) bool { return !metav1.IsControlledBy(wl, ancestor) })
	wl, name := choose(ancestor, workloads), ancestor.WorkloadName()
	if wl != nil {
		if workload.HasQuota(wl) && workload.Is(wl, workload.Admitted) {
			return nil
		}
		name = wl.Name
	}
	live, err := c.confirmJob(ctx, job)
	if err != nil || live.Outcome != "" {
		return err
	}
	if err := c.writes.Confirm(ctx, job.Namespace, name, wl); err != nil {
		return err
	}
	if store := c.kinds.Store(keyOf(ancestor).Kind); store != nil {
		if _, err := c.confirmJob(ctx, subject{ancestor, store}); err != nil {
			return err
		}
	}
	message := "Suspended, because " + ancestor.Kind.GVK.Kind + " " + ancestor.Name + " is not admitted"
	return c.patch(ctx, job, write.Spec, job.SetSuspended(true), write.Detail(write.Normal(job.ref(), "Suspended", message)))
}
