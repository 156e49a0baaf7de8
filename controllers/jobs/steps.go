package jobs

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/write"
)

// The checks of a plan. A write is conditional only on the object that it changes, so these read the other objects, for
// the few decisions that a stale copy of those would make harmful.
type (
	// confirmJob checks that the job is the stored version and, with notEnded, that this has no outcome.
	confirmJob struct{ notEnded bool }
	// confirmAncestor checks that the owner which is charged for the job is the stored version.
	confirmAncestor struct{}
	// confirmJobGone checks that the job which controls wl is not stored.
	confirmJobGone struct{ wl *kueue.Workload }
	// confirmPodCache checks that the cache has every stored pod of wl.
	confirmPodCache struct{ wl *kueue.Workload }
	// confirmNoLivePods checks that the cache has no live pod of wl.
	confirmNoLivePods struct{ wl *kueue.Workload }
)

// The steps that wait for the live pods of a Workload to go. The plan goes on only once there are none.
type (
	// stopPods deletes them at once.
	stopPods struct {
		wl  *kueue.Workload
		why string
	}
	// stopAbandonedPods deletes them only if the job's controller does not. With withoutWaiting the plan goes on regardless.
	stopAbandonedPods struct {
		wl             *kueue.Workload
		why            string
		withoutWaiting bool
	}
	// awaitNoPods is stopAbandonedPods, after which there must be no pod for noPodsLongEnough.
	awaitNoPods stopPods
)

// The writes to jobs.
type (
	patchJob struct {
		part    write.Part
		ops     []write.Op
		effects []write.Effect
	}
	// startJob is a patch of the spec, whose refusal is reported on the job.
	startJob struct {
		ops     []write.Op
		effects []write.Effect
	}
	// stopJob is a patch whose refusal is reported on the job.
	stopJob   patchJob
	deleteJob struct{ message string }
	// stripChildren takes out of the job's child Jobs what an earlier start added and the coming one, with these
	// injections, would not. The plan goes on only if no child has any such thing.
	stripChildren struct{ injections []jobkind.Injection }
)

// do carries out one of the steps above, and reports whether the plan goes on.
func (s *syncer) do(ctx context.Context, step workloadsync.Step) (goOn bool, err error) {
	switch step := step.(type) {
	case confirmJob:
		live, err := confirmVersion(ctx, s.store, s.job)
		return err == nil && (!step.notEnded || live.Outcome == ""), err
	case confirmAncestor:
		if store := s.kinds.Store(keyOf(s.ownership.Ancestor).Kind); store != nil {
			_, err = confirmVersion(ctx, store, s.ownership.Ancestor)
		}
	case confirmJobGone:
		live, err := s.store.Live(ctx, s.key.ObjectName)
		if live != nil && metav1.IsControlledBy(step.wl, live) {
			err = write.ErrStale
		}
		return err == nil, err
	case confirmPodCache:
		err = s.opts.Pods.Confirm(ctx, step.wl)
	case confirmNoLivePods:
		return !s.opts.Pods.AnyLive(step.wl), nil
	case stopPods:
		return s.opts.Pods.Stop(ctx, s.runner.Writer, step.wl, step.why, s.confirmBoth(ctx, step.wl))
	case stopAbandonedPods:
		gone, err := s.stopAbandonedPods(ctx, step.wl, step.why)
		return gone || step.withoutWaiting && err == nil, err
	case awaitNoPods:
		return s.awaitNoPods(ctx, step.wl, step.why)
	case patchJob:
		err = s.patch(ctx, s.job, step)
	case startJob:
		err = s.patch(ctx, s.job, patchJob{write.Spec, step.ops, step.effects})
		s.runner.WarnIfRefused(s.ref(), "FailedStart", err)
	case stopJob:
		err = s.patch(ctx, s.job, patchJob(step))
		s.runner.WarnIfRefused(s.ref(), "FailedStop", err)
	case ungatePods:
		return true, s.ungatePods(ctx, step)
	case takePods:
		return true, s.takePods(ctx, step)
	case timeStop:
		s.timeStop()
	case suspendChildren:
		err = s.suspendChildren(ctx, step.why)
	case deleteJob:
		err = write.Delete(ctx, s.runner.Writer, s.job, func(ctx context.Context, opts metav1.DeleteOptions) error {
			return s.store.Client.Namespace(s.job.Namespace).Delete(ctx, s.job.Name, opts)
		}, write.Normal(s.ref(), "Deleted", step.message))
		err = describe(err, "deleting", s.job)
	case stripChildren:
		clean, err := s.stripChildren(ctx, step.injections)
		if !clean {
			s.runner.WarnIfRefused(s.ref(), "FailedStart", err)
		}
		return clean, err
	default:
		err = fmt.Errorf("a plan has the unknown step %T", step)
	}
	return err == nil, err
}

// confirmVersion returns the whole view of job, and fails unless it is the stored version.
func confirmVersion(ctx context.Context, store *registry.Store, job *jobkind.Job) (*jobkind.Job, error) {
	live, err := store.Live(ctx, cache.MetaObjectToName(job))
	if err == nil && (live == nil || live.ResourceVersion != job.ResourceVersion) {
		err = write.ErrStale
	}
	return live, err
}

// confirmBoth returns a function that fails unless the job and wl are the stored versions.
func (s *syncer) confirmBoth(ctx context.Context, wl *kueue.Workload) func() error {
	return func() error {
		if _, err := confirmVersion(ctx, s.store, s.job); err != nil {
			return err
		}
		return s.runner.Confirm(ctx, wl.Namespace, wl.Name, wl)
	}
}

func (s *syncer) stopAbandonedPods(ctx context.Context, wl *kueue.Workload, why string) (gone bool, err error) {
	gone, err = s.opts.Pods.StopIfAbandoned(ctx, s.runner.Writer, wl, why, func() error {
		if err := s.confirmBoth(ctx, wl)(); err != nil {
			return err
		}
		// A child that still runs would replace the pods that are about to be deleted.
		return s.suspendChildren(ctx, why)
	})
	if !gone {
		klog.FromContext(ctx).V(3).Info("Waiting", "key", s.key, "for", "the pods of a stopped job to go")
	}
	return gone, err
}

// noPodsLongEnough is for how long a job must have had no pods, if its status does not say whether it has any.
// One look is not enough, since the job's controller may not have seen the stop yet.
const noPodsLongEnough = 5 * time.Second

// noPodsSince is since when a Workload has had no pods under one generation of its job.
type noPodsSince struct {
	generation int64
	since      time.Time
}

func (s *syncer) awaitNoPods(ctx context.Context, wl *kueue.Workload, why string) (longEnough bool, _ error) {
	if gone, err := s.stopAbandonedPods(ctx, wl, why); !gone {
		s.noPods.Delete(wl.UID)
		return false, err
	}
	stored, _ := s.noPods.Load(wl.UID)
	seen, known := stored.(noPodsSince)
	if !known || seen.generation != s.job.Generation {
		seen = noPodsSince{s.job.Generation, s.Now}
		s.noPods.Store(wl.UID, seen)
	}
	left := seen.since.Add(noPodsLongEnough).Sub(s.Now)
	if left > 0 {
		s.loop.AddAfter(s.key, left)
	}
	return left <= 0, nil
}

func (s *syncer) patch(ctx context.Context, job *jobkind.Job, patch patchJob) error {
	// The metadata client will do, since the reply is only read for its version.
	client := s.opts.Metadata.Resource(job.Kind.GVR).Namespace(job.Namespace)
	_, err := write.Patch(ctx, s.runner.Writer, client, job, patch.part, patch.ops, patch.effects...)
	return describe(err, "patching", job)
}

func describe(err error, action string, job *jobkind.Job) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s %s/%s: %w", action, job.Kind.GVK.Kind, job.Namespace, job.Name, err)
}

func (s *syncer) stripChildren(ctx context.Context, injections []jobkind.Injection) (clean bool, err error) {
	children, err := s.kinds.KeptChildren(ctx, s.job)
	if err != nil || len(children) == 0 {
		return err == nil, err
	}
	next := make(map[string]jobkind.Injection, len(injections))
	for i, podSet := range s.wl.Spec.PodSets {
		next[podSet.Name] = injections[i]
	}
	flavors, patches := s.FlavorInjections(), map[*jobkind.Job]patchJob{}
	var toPatch []*jobkind.Job
	var running bool
	for _, child := range children {
		part, ops, stale := child.NextStrip(next, flavors)
		if !stale && child.Suspended && s.job.Kind.ResetsKeptChildren {
			part, ops = child.NextStop()
			stale = child.Active
		}
		if len(ops) > 0 {
			toPatch, patches[child] = append(toPatch, child), patchJob{part: part, ops: ops}
		} else if stale {
			running = true
		}
	}
	err = write.Each(ctx, toPatch, func(child *jobkind.Job) error { return s.patch(ctx, child, patches[child]) })
	// Children send no event that could be relied on: batch Jobs are watched only while that kind is queued.
	if err == nil && len(toPatch) > 0 {
		s.loop.Add(s.key)
	} else if running {
		s.loop.AddAfter(s.key, workloadsync.Recheck)
	}
	return len(toPatch) == 0 && !running, err
}
