package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// settlingTime is how long a new job's controller is given to settle pod sets that are provisional.
const settlingTime = 15 * time.Second

// syncer is one sync of a key. It does the reading and writing on both sides of decide.
type syncer struct {
	*Controller
	key   key
	store *registry.Store
	// stopping is whether a plan of this sync has asked the job to stop.
	stopping bool
	facts
}

func (c *Controller) sync(ctx context.Context, k key) error {
	store := c.kinds.Store(k.Kind)
	if store == nil {
		return nil
	}
	job, workloads := store.Cached(k.ObjectName), c.workloadsOf(k)
	if job == nil && !store.Synced() {
		// A job that does not exist sends no event, and neither does the end of the kind's first list.
		c.backlog.AddAfter(k, workloadsync.Recheck)
		return nil
	}
	// The cache does not show one of our own writes yet. Its event will bring another sync.
	outdated := func(wl *kueue.Workload) bool { return c.runner.Writer.Outdated(wl) }
	if job != nil && c.runner.Writer.Outdated(job) || slices.ContainsFunc(workloads, outdated) {
		return nil
	}
	s := &syncer{Controller: c, key: k, store: store, facts: facts{Planner: c.runner.Planner(), job: job, custom: store.Custom}}
	var ownerless []plan
	// A growth goes before its predecessor, without which it would ask for its whole size.
	if job == nil && len(workloads) > 1 {
		current := workload.ChainOf(workloads).Current
		if i := slices.Index(workloads, current); i >= 0 {
			workloads = append(slices.Delete(workloads, i, i+1), current)
		}
	}
	for _, wl := range workloads {
		if job != nil && metav1.IsControlledBy(wl, job) {
			s.own = append(s.own, wl)
		} else {
			seen, _ := c.outcomes.Load(wl.UID)
			ended, _ := seen.(*jobkind.Job)
			ownerless = append(ownerless, s.planOwnerless(wl, ended))
		}
	}
	err := c.runner.Run(ctx, k, s.do, ownerless...)
	if job == nil {
		c.stops.Delete(k)
		c.ungatings.Delete(k)
		return err
	}
	complete, gatherErr := s.gather(ctx)
	if !complete {
		return errors.Join(err, gatherErr)
	}
	err = errors.Join(err, gatherErr, c.runner.Run(ctx, k, s.do, s.decide()...))
	if !s.stopping {
		c.stops.Delete(k)
	}
	return err
}

// gather fills in the facts about the job, and reports whether they are enough to decide on. Since some facts cost a
// request, it reads only those that the decision will use.
func (s *syncer) gather(ctx context.Context) (complete bool, err error) {
	if !s.job.Whole && len(s.own) > 0 {
		live, err := s.store.Live(ctx, s.key.ObjectName)
		if live == nil || live.UID != s.job.UID {
			return false, err
		}
		s.job = live
	}
	if s.job.Elastic() {
		s.gatherElastic()
	}
	if s.ending() {
		return true, nil
	}
	s.ownership, err = s.kinds.OwnershipOf(ctx, s.job)
	switch {
	case err == nil || s.ownership.Selected && len(s.own) > 0:
		// Whatever has become of its owners, a job that has a Workload can be stopped.
	case errors.Is(err, registry.ErrTooDeep):
		s.runner.Writer.Warn(s.ref(), "JobNestingTooDeep", whyInvalid(err))
		return false, nil
	default:
		return false, err
	}
	if s.elastic == nil {
		s.wl = choose(s.job, s.own)
	}
	progress := s.progressOfStop()
	s.stopOverdue = progress.overdue && progress.job == s.job.UID
	s.podsReplaced = s.stopOverdue && s.wl != nil && progress.next(s.job.UID, s.opts.Pods.Live(s.wl), s.Now).replaced
	if s.job.NeedsRuntime() && (s.ownership.Managed || len(s.own) > 0) {
		if err := s.addRuntime(ctx); err != nil {
			return false, err
		}
		// A Workload that asks for too much could preempt others for nothing, and would keep that charge for its run.
		if left := s.job.CreationTimestamp.Add(settlingTime).Sub(s.Now); s.job.Provisional && s.wl == nil && s.job.Stopped() && left > 0 {
			s.loop.AddAfter(s.key, left)
			return false, nil
		}
	}
	switch {
	case !s.queued():
		if ancestor := s.ownership.Ancestor; ancestor != nil {
			own := slices.DeleteFunc(s.workloadsOf(keyOf(ancestor)), func(wl *kueue.Workload) bool { return !metav1.IsControlledBy(wl, ancestor) })
			s.ancestorWorkload = choose(ancestor, own)
			if ancestor.Elastic() {
				s.ancestorWorkload = currentSlice(s.withNamedSlice(ancestor, own), s.opts.Pods.Slices)
			}
		}
	case s.wl == nil && s.job.Prebuilt() != "":
		s.named = s.runner.Cached(s.job.Namespace, s.job.Prebuilt())
	case s.wl == nil && s.job.Stopped():
		s.named, err = s.runner.Named(ctx, s.job.Namespace, s.workloadName())
		return err == nil, err
	case s.wl == nil:
	case s.mayBeRestarted() && s.ranHere():
		// The cache keeps no managed fields.
		live, err := s.runner.Live(ctx, s.wl.Namespace, s.wl.Name)
		s.finishedByQueue = live != nil && live.UID == s.wl.UID && slices.ContainsFunc(live.ManagedFields, isFinishByQueue)
		return err == nil, err
	case s.PodsReady != nil && !s.job.Suspended && workload.MayRun(s.wl):
		// If this fails, everything but readiness is still dealt with.
		return true, s.gatherReadiness(ctx)
	}
	return true, nil
}

// addRuntime adds to the job the pod sets that its runtime gives it.
func (s *syncer) addRuntime(ctx context.Context) error {
	whole, err := s.kinds.Complete(ctx, s.job, s.wl)
	if err != nil {
		s.runner.Writer.Warn(s.ref(), reasonInvalid, whyInvalid(err))
		return err
	}
	s.job = whole
	if s.wl == nil {
		// Runtimes are not watched, and the cached job does not show which priority classes they name.
		s.loop.AddAfter(s.key, workloadsync.Recheck)
	}
	return nil
}
