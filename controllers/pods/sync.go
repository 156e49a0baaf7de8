package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

func (c *Controller) sync(ctx context.Context, k key) error {
	pods, workloads := indexed[*gatedpods.Pod](c.pods.GetIndexer(), k), indexed[*kueue.Workload](c.workloads, k)
	// The newer version will bring its own event.
	if slices.ContainsFunc(pods, func(pod *gatedpods.Pod) bool { return c.writes.Writer.Outdated(pod) }) ||
		slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool { return c.writes.Writer.Outdated(wl) }) {
		return nil
	}
	s, err := c.setOf(ctx, k, pods, workloads)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(workloads, s.isOffered); i >= 0 {
		return c.take(ctx, s, workloads[i])
	}
	workloads = slices.DeleteFunc(workloads, workload.Unadopted)
	if s != nil && !slices.ContainsFunc(workloads, s.has) {
		if i := slices.IndexFunc(workloads, s.inherits); i >= 0 {
			return c.take(ctx, s, workloads[i])
		}
	}
	var own *kueue.Workload
	failures := []error{c.tidy(ctx, k, pods, workloads)}
	for _, wl := range workloads {
		if own == nil && s != nil && s.has(wl) {
			own = wl
		} else {
			failures = append(failures, c.drain(ctx, k, pods, wl))
		}
	}
	switch {
	case s == nil && k.parent != nil:
		c.warnWaiting(pods, "ParentNotFound", fmt.Sprintf("The pod stays gated, because there is no queued %s named %s", k.parent.GVK.Kind, k.Name))
	case s == nil:
	case own == nil && k.parent != nil && s.fromManager():
		c.warnWaiting(pods, "WorkloadNotFound", "The pod stays gated until the manager cluster sends Workload "+s.Workload)
	case own == nil:
		failures = append(failures, c.provide(ctx, s))
	default:
		failures = append(failures, c.follow(ctx, s, own))
	}
	return errors.Join(failures...)
}

// follow takes the next step for a set and its Workload.
func (c *Controller) follow(ctx context.Context, s *set, wl *kueue.Workload) error {
	if workload.Is(wl, workload.Finished) {
		c.warnWaiting(s.pods, "WorkloadFinished", "The pod stays gated, because its Workload "+wl.Name+" has finished: "+workload.Condition(wl, workload.Finished).Message)
		return c.writes.DropFinalizer(ctx, wl)
	}
	r := c.rosterOf(s, wl)
	if reason, message := r.outcome(); reason != "" {
		if err := c.reown(ctx, r); err != nil || c.writes.Writer.Outdated(wl) {
			return err
		}
		return c.writes.Conclude(ctx, wl, reason, message, finishedEvent(wl))
	}
	if wl.DeletionTimestamp != nil && !workload.LeavingWorker(wl) {
		return c.discard(ctx, s.key, s.pods, wl)
	}
	if err := c.recordMembers(ctx, r); err != nil || c.writes.Writer.Outdated(wl) {
		return err
	}
	if s.Obstacle != nil && !s.Obstacle.NewOnly {
		c.report(s)
	}
	moved := r.ask.Spec.QueueName != wl.Spec.QueueName
	switch {
	case workload.LeavingWorker(wl):
		return nil
	case len(r.active) > 0 && !workload.MayRun(wl):
		return c.stopUnadmitted(ctx, r.active, wl)
	case len(r.active) > 0 && moved:
		return c.stop(ctx, r.active, noPlace, "The job moves to another queue")
	case !workload.HasQuota(wl):
		return c.followWaiting(ctx, r)
	case workload.Is(wl, workload.Evicted):
		return c.release(ctx, r, moved || r.keptOut() != "" || !r.fits(), workloadsync.WhyLeaving(wl))
	case workload.Leaving(wl):
		// A deactivation is recorded as an eviction first, so that it is counted.
		return nil
	case len(r.active) == 0 && r.keptOut() != "":
		return c.release(ctx, r, true, r.keptOut())
	case len(r.active) == 0 && (moved || !r.fits() && !r.scaledDown()):
		return c.release(ctx, r, true, "The job was edited")
	case len(r.active) == 0 && r.undersized():
		return c.release(ctx, r, true, "The pods request more than their template")
	case len(r.active) > 0 && slices.ContainsFunc(r.unpaid, r.stranded):
		return c.evictForUnpaid(ctx, r)
	default:
		return c.followReserved(ctx, r)
	}
}

const noReplicas = "The StatefulSet has no replicas"

// followWaiting keeps a Workload without quota like its set, of which no pod runs.
func (c *Controller) followWaiting(ctx context.Context, r *roster) error {
	if r.superseded() {
		return c.writes.Delete(ctx, r.wl)
	}
	if left, due := workloadsync.RetiresIn(r.wl, c.opts.AfterDeactivated); due && r.parent == nil {
		if left <= 0 {
			return c.writes.Delete(ctx, r.wl)
		}
		c.loop.AddAfter(r.key, left)
	}
	// Whoever else released it has left these, which would be taken off the new size.
	if r.parent != nil && len(r.wl.Status.ReclaimablePods) > 0 {
		want := workload.EditStatus(r.wl)
		r.reportScale(want)
		return c.writes.WriteStatus(ctx, r.wl, want)
	}
	if upToDate, err := c.align(ctx, r); !upToDate {
		return err
	}
	want := workload.EditStatus(r.wl)
	if why := r.keptOut(); why != "" {
		workload.SetCondition(want, workload.QuotaReserved, false, workload.ReasonOnHold, why, time.Now())
	} else {
		workloadsync.LiftHold(want)
	}
	r.reportMembers(want)
	return errors.Join(c.turnAway(ctx, r), c.writes.WriteStatus(ctx, r.wl, want))
}

// followReserved starts as many pods as the Workload, which holds quota, lets run.
func (c *Controller) followReserved(ctx context.Context, r *roster) error {
	// A priority class that is missing holds back the update, but takes nothing from the pods.
	if _, err := c.align(ctx, r); err != nil || c.writes.Writer.Outdated(r.wl) {
		return err
	}
	if err := c.askForReplicas(ctx, r); err != nil || c.writes.Writer.Outdated(r.wl) {
		return err
	}
	if r.ask.Prebuilt && len(r.strangers) > 0 && len(r.active) == 0 {
		return c.fail(ctx, r, workload.ReasonOutOfSync, "The prebuilt Workload "+r.wl.Name+" has no pod set that covers pod "+r.strangers[0].Name)
	}
	err := c.turnAway(ctx, r)
	away := r.away()
	if workload.MayRun(r.wl) && !r.Paused && !away {
		if err = errors.Join(err, c.start(ctx, r)); c.writes.Writer.Outdated(r.wl) {
			return err
		}
	}
	want := workload.EditStatus(r.wl)
	r.reportMembers(want)
	if c.readiness != nil && workload.MayRun(r.wl) {
		c.reportReadiness(r, want, away)
	}
	return errors.Join(err, c.writes.WriteStatus(ctx, r.wl, want))
}

func (c *Controller) align(ctx context.Context, r *roster) (upToDate bool, err error) {
	upToDate, err = c.writes.Align(ctx, r.ask, r.wl)
	if !upToDate && err == nil && !c.writes.Writer.Outdated(r.wl) {
		// It waits for a priority class.
		c.loop.AddAfter(r.key, workloadsync.Recheck)
	}
	return upToDate, err
}

func (c *Controller) warnWaiting(pods []*gatedpods.Pod, reason, message string) {
	for _, pod := range gatedpods.Filter(pods, (*gatedpods.Pod).Waiting) {
		c.writes.Writer.Warn(pod.Ref(), reason, message)
	}
}

func (c *Controller) report(s *set) {
	if quiet := time.Until(s.Obstacle.QuietUntil); quiet > 0 {
		c.loop.AddAfter(s.key, quiet)
		return
	}
	c.writes.Writer.Warn(s.Ask.Ref, s.Obstacle.Reason, s.Obstacle.Message)
	if s.Obstacle.Culprit != nil {
		c.writes.Writer.Warn(s.Obstacle.Culprit.Ref(), s.Obstacle.Reason, s.Obstacle.Message)
	}
}
