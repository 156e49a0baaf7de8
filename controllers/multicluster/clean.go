package multicluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// withdraw takes the job of wl off the worker that it was given to, and then says so on the manager. It reads the worker
// live, as the job may run elsewhere from then on. It waits twice, each time as long as for a lost worker.
// If it gets nowhere, oversee gives up.
func (w *worker) withdraw(ctx context.Context, wl *kueue.Workload) error {
	name := cache.MetaObjectToName(wl)
	j, err := w.c.resolve(wl)
	if err != nil {
		return err
	}
	// Where the job is out of reach, the worker stops it for want of a Workload.
	var copies map[string]object
	if j.kind != nil {
		if copies, err = w.lastLook(ctx, wl, j); errors.Is(err, remote.ErrPending) {
			return nil
		} else if err != nil {
			return err
		}
	}
	copied, err := w.liveCopy(ctx, name)
	if err != nil {
		return err
	}
	if len(copies) > 0 && copied != nil && workload.HasQuota(copied) && workload.Is(wl, workload.Evicted) && workload.HasQuota(wl) &&
		w.waitsFrom(name, workload.Condition(wl, workload.Evicted).LastTransitionTime) {
		return w.deactivate(ctx, copied)
	}
	// In the foreground a job is there until its last pod has gone.
	policy, waits := metav1.DeletePropagationForeground, false
	if workload.Is(wl, workload.Finished) {
		policy = metav1.DeletePropagationBackground
	}
	copies = w.unshared(copies)
	for _, job := range copies {
		since := job.GetDeletionTimestamp()
		waits = waits || policy == metav1.DeletePropagationForeground && (since == nil || w.waitsFrom(name, *since))
	}
	if err := w.remove(ctx, copies, copied, policy, waits); err != nil || waits {
		w.loop.AddAfter(name, recheck)
		return err
	}
	return w.c.vacate(ctx, wl, workload.EditStatus(wl))
}

// lastLook returns the remote objects of a job, whose status goes on flowing back while they stop.
func (w *worker) lastLook(ctx context.Context, wl *kueue.Workload, j job) (map[string]object, error) {
	jobs, err := w.Jobs(j.gvk)
	if errors.Is(err, remote.ErrPending) {
		return nil, err
	} else if err != nil {
		return nil, nil
	}
	copies, err := w.liveJobs(ctx, wl, j, jobs)
	if err != nil || len(copies) == 0 || isParent(j.gvk) {
		return copies, err
	}
	originals, err := w.c.originals(ctx, wl, j)
	if err == nil {
		err = w.c.mirrorAll(ctx, wl, j, originals, copies)
	}
	return copies, err
}

// waitsFrom reports whether a worker still has time for something that began then, and asks for a sync when that is up.
func (w *worker) waitsFrom(name cache.ObjectName, began metav1.Time) bool {
	left := w.c.opts.LostTimeout - time.Since(began.Time)
	if left > 0 {
		w.loop.AddAfter(name, left)
	}
	return left > 0
}

// deactivate has the worker stop a job in the usual way, and keeps it from starting that again.
func (w *worker) deactivate(ctx context.Context, copied *kueue.Workload) error {
	if !workload.Active(copied) {
		return nil
	}
	want := workload.EditStatus(copied)
	workload.SetCondition(want, workload.DeactivationTarget, true, "EvictedOnManagerCluster", "The manager cluster has evicted the Workload", time.Now())
	return w.copies.WriteStatus(ctx, copied, want)
}

// collect cleans up after a Workload that the manager does not have.
func (w *worker) collect(ctx context.Context, name cache.ObjectName, copied *kueue.Workload) error {
	if copied != nil || len(w.unshared(w.cachedJobs(name))) > 0 {
		if t := w.note(name, func(*trace) {}); !t.deleted && w.c.opts.GCInterval == 0 {
			return nil
		}
		if err := w.c.writes.Confirm(ctx, name.Namespace, name.Name, nil); err != nil {
			return err
		}
	}
	return w.clean(ctx, name, copied)
}

// clean removes what a worker has of a job that is not to run there. Nothing waits for that, and each leftover brings
// an event, so the caches will do.
func (w *worker) clean(ctx context.Context, name cache.ObjectName, copied *kueue.Workload) (err error) {
	copies := w.unshared(w.cachedJobs(name))
	if len(copies) > 0 {
		if copied, err = w.liveCopy(ctx, name); err != nil {
			return err
		}
	}
	switch {
	case copied == nil && len(copies) == 0:
		w.forget(name)
		return nil
	case copied != nil && w.isTwins(copied):
		return nil
	default:
		return w.remove(ctx, copies, copied, metav1.DeletePropagationBackground, false)
	}
}

// forget drops a trace, unless a job has come since the last look.
func (w *worker) forget(name cache.ObjectName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.traces[name]; t != nil {
		maps.DeleteFunc(t.jobs, func(job string, kind schema.GroupVersionKind) bool { return w.cachedJob(name, job, kind) == nil })
		if len(t.jobs) == 0 {
			delete(w.traces, name)
		}
	}
}

// isTwins reports whether a copy belongs to another MultiKueueCluster that leads to the same cluster.
func (w *worker) isTwins(copied *kueue.Workload) bool {
	other := copied.Annotations[workerAnnotation]
	_, err := w.c.clusters.Get(other)
	return err == nil && other != w.Name
}

// shared reports whether a remote object is a LeaderWorkerSet of which some group is still meant to run there.
func (w *worker) shared(copied object) bool {
	return copied.GroupVersionKind() == gatedpods.LeaderWorkerSet.GVK &&
		slices.ContainsFunc(w.c.siblings(key{cache.MetaObjectToName(copied), true}), func(wl *kueue.Workload) bool {
			return wl.Status.ClusterName == w.Name && workload.HasQuota(wl) && wl.DeletionTimestamp == nil &&
				wl.Labels[workload.JobUIDLabel] == copied.GetAnnotations()[workload.OriginUIDAnnotation]
		})
}

func (w *worker) unshared(copies map[string]object) map[string]object {
	maps.DeleteFunc(copies, func(_ string, copied object) bool { return w.shared(copied) })
	return copies
}

// remove deletes a job and then the copy of its Workload, which may be nil. While the job is stopping, the copy keeps
// its finalizer and so its quota.
func (w *worker) remove(ctx context.Context, copies map[string]object, copied *kueue.Workload, policy metav1.DeletionPropagation, stopping bool) error {
	if err := w.deleteJobs(ctx, copies, policy); err != nil || copied == nil {
		return err
	}
	if copied.DeletionTimestamp == nil {
		// If a finalizer keeps it, its new version brings an event.
		return w.copies.Delete(ctx, copied)
	}
	if stopping {
		return nil
	}
	if err := w.copies.RemoveFinalizer(ctx, copied); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (w *worker) deleteJobs(ctx context.Context, copies map[string]object, policy metav1.DeletionPropagation) error {
	return write.Each(ctx, slices.Collect(maps.Values(copies)), func(copied object) error {
		jobs, err := w.Jobs(copied.GroupVersionKind())
		if err == nil && copied.GetDeletionTimestamp() == nil {
			err = write.Delete(ctx, w.Writer, copied, func(ctx context.Context, opts metav1.DeleteOptions) error {
				// A pod has no dependents to wait for.
				if copied.GetKind() != "Pod" {
					opts.PropagationPolicy = &policy
				}
				return jobs.Client.Namespace(copied.GetNamespace()).Delete(ctx, copied.GetName(), opts)
			})
		}
		if err != nil {
			return fmt.Errorf("deleting %s %s/%s: %w", copied.GetKind(), copied.GetNamespace(), copied.GetName(), err)
		}
		return nil
	})
}
