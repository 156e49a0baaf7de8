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

// withdraw takes a job off the worker that it was dispatched to, and then ends the dispatch. It reads the worker live,
// because the job may run elsewhere from then on. If it gets nowhere, the manager's loop gives up on the worker.
func (w *worker) withdraw(ctx context.Context, f facts) error {
	copies, err := w.readAndMirror(ctx, f.wl)
	if errors.Is(err, remote.ErrPending) {
		return nil
	} else if err != nil {
		return err
	}
	copied, err := w.liveCopy(ctx, cache.MetaObjectToName(f.wl))
	if err != nil {
		return err
	}
	toDelete := w.unshared(maps.Clone(copies))
	next, policy := f.nextWithdrawal(copied, len(copies) > 0, toDelete)
	if next.action == deactivateCopy {
		err = w.deactivate(ctx, copied, f.now)
	} else {
		err = w.remove(ctx, toDelete, copied, policy, next.want == nil)
	}
	if err != nil {
		return err
	}
	// The end of an object that the cache has never had may bring no event.
	if next.want == nil && len(w.cachedJobs(cache.MetaObjectToName(f.wl))) < len(toDelete) {
		w.syncAt(f.wl, f.now.Add(pollInterval))
	}
	return w.apply(ctx, f.wl, next)
}

// readAndMirror reads the remote objects of a job live, and passes on their status, which goes on changing while they stop.
// It returns none for a kind that is unusable here or there. The worker then stops the job once its Workload has gone.
func (w *worker) readAndMirror(ctx context.Context, wl *kueue.Workload) (map[string]object, error) {
	j, err := w.c.resolve(wl)
	if err != nil || j.kind == nil {
		return nil, err
	}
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

// deactivate has the worker stop a job in the usual way, and keeps it from starting the job again.
func (w *worker) deactivate(ctx context.Context, copied *kueue.Workload, now time.Time) error {
	if !workload.Active(copied) {
		return nil
	}
	want := workload.EditStatus(copied)
	workload.SetCondition(want, workload.DeactivationTarget, true, "EvictedOnManagerCluster", "The manager cluster has evicted the Workload", now)
	_, err := w.copies.Status(ctx, copied, want)
	return err
}

// collect cleans up after a Workload that the manager does not have, once a live read has confirmed that.
func (w *worker) collect(ctx context.Context, name cache.ObjectName) error {
	copied := w.cachedCopy(name.Namespace, name.Name)
	if copied != nil || len(w.unshared(w.cachedJobs(name))) > 0 {
		if r := w.note(name, func(*record) {}); !r.deleted && w.c.opts.GCInterval == 0 {
			return nil
		}
		if err := w.c.writes.Confirm(ctx, name.Namespace, name.Name, nil); err != nil {
			return err
		}
	}
	return w.clean(ctx, name, copied)
}

// clean removes what a worker has of a job that is not to run there. Nothing waits for that, and each leftover brings
// an event, so it may start from the caches.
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
	case copied != nil && w.sentThroughAlias(copied):
		return nil
	default:
		return w.remove(ctx, copies, copied, metav1.DeletePropagationBackground, false)
	}
}

// forget drops the record of a key, unless a job has come since the last look.
func (w *worker) forget(name cache.ObjectName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r := w.records[name]; r != nil {
		maps.DeleteFunc(r.jobs, func(job string, kind schema.GroupVersionKind) bool { return w.cachedJob(name, job, kind) == nil })
		if len(r.jobs) == 0 {
			delete(w.records, name)
		}
	}
}

// sentThroughAlias reports whether a copy belongs to another MultiKueueCluster that leads to the same cluster.
func (w *worker) sentThroughAlias(copied *kueue.Workload) bool {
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
