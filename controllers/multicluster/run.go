package multicluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// refusal is why a worker does not take a job.
type refusal string

func (r refusal) Error() string { return string(r) }

// run sends a job to the worker that it is assigned to, and follows it there.
func (w *worker) run(ctx context.Context, a assignment) error {
	if a.copied == nil {
		r := w.note(cache.MetaObjectToName(a.wl), func(r *record) { r.missingSince = cmp.Or(r.missingSince, a.now) })
		a.copied, a.missingSince = r.finished, r.missingSince
	}
	if leave, err := w.c.leaveToJobsController(a.wl); leave {
		return err
	}
	jobs, readErr := w.readJob(ctx, &a)
	// That may have given the job its outcome.
	if leave, err := w.c.leaveToJobsController(a.wl); leave {
		return cmp.Or(readErr, err)
	}
	next := a.nextForCopy()
	if next.action == updateCopy {
		return errors.Join(w.updateCopy(ctx, a.wl, a.copied), w.follow(ctx, a, jobs))
	}
	if err := w.apply(ctx, a.wl, next); err != nil || next.want != nil {
		return err
	}
	return readErr
}

// leaveToJobsController reports whether the job of wl shows an outcome on the manager. The jobs controller then finishes wl, and a write
// from here would only conflict with that. While the cache lacks our last write to the job, that is not known, and the error is ErrStale.
func (c *Controller) leaveToJobsController(wl *kueue.Workload) (bool, error) {
	cached := c.cachedJob(wl)
	if cached != nil && c.writes.Writer.Outdated(cached) {
		return true, write.ErrStale
	}
	return cached != nil && cached.Outcome != "", nil
}

// readJob adds the job to a, as far as it can be read, and returns the client of its kind on the worker. If the copy has
// finished, it also passes on the job's last status, which must be stored before the Workload is finished.
func (w *worker) readJob(ctx context.Context, a *assignment) (jobs *remote.Jobs, err error) {
	if !isCurrent(a.copied, a.wl, w.Name) {
		return nil, nil
	}
	if a.job, err = w.c.resolve(a.wl); a.job.kind == nil {
		return nil, err
	}
	jobs, a.kindErr = w.Jobs(a.job.gvk)
	if a.kindErr != nil {
		return nil, nil
	}
	a.originals, err = w.c.originals(ctx, a.wl, a.job)
	if err == nil && workload.Is(a.copied, workload.Finished) {
		var copies map[string]object
		if copies, err = w.liveJobs(ctx, a.wl, a.job, jobs); err == nil {
			err = w.c.mirrorAll(ctx, a.wl, a.job, a.originals, copies)
		}
	}
	a.jobRead = err == nil
	return jobs, err
}

// follow takes the next step for a job whose copy is admitted.
func (w *worker) follow(ctx context.Context, a assignment, jobs *remote.Jobs) error {
	copies := w.cachedJobs(cache.MetaObjectToName(a.wl))
	switch next := a.nextForJob(); {
	case next.action == noAction:
		return w.apply(ctx, a.wl, next)
	case next.action == sendJob:
		send := w.send
		if a.grows() {
			send = w.move
		}
		err := send(ctx, a, jobs, copies)
		if cause, ok := errors.AsType[refusal](err); ok {
			next = a.afterRefusal(string(cause))
			err = w.apply(ctx, a.wl, next)
		}
		if err != nil || next.want != nil {
			return err
		}
	case len(copies) == 0 && len(a.copied.OwnerReferences) == 0:
		// The job may have been deleted before it adopted the copy. The worker reports any later deletion in the copy.
		if live, err := w.liveJobs(ctx, a.wl, a.job, jobs); err != nil {
			return err
		} else if len(live) == 0 {
			return w.apply(ctx, a.wl, a.retry(corev1.EventTypeNormal, "no longer has the job"))
		}
	}
	if err := errors.Join(w.forward(ctx, a, jobs, copies), w.c.mirrorAll(ctx, a.wl, a.job, a.originals, copies)); err != nil {
		return err
	}
	return errors.Join(w.apply(ctx, a.wl, a.confirm()), w.followAutoscaler(ctx, a, copies[a.job.Name]))
}

// send creates the objects that the worker lacks and adds them to copies. It deletes the members of a group that have left it.
func (w *worker) send(ctx context.Context, a assignment, jobs *remote.Jobs, copies map[string]object) error {
	missing, gated, surplus := a.compare(copies)
	for _, pod := range gated {
		w.c.writes.Writer.Warn(write.Ref(a.job.gvk, pod), workload.ReasonAdmissionGated, "The pod stays gated until its annotation "+workload.GatesAnnotation+" is empty")
		w.syncAt(a.wl, a.now.Add(pollInterval))
	}
	var adding sync.Mutex
	err := write.Each(ctx, missing, func(original object) error {
		copied, err := w.createJob(ctx, a, jobs, original)
		if copied != nil {
			adding.Lock()
			defer adding.Unlock()
			copies[copied.GetName()] = copied
		}
		return err
	})
	if !a.job.group {
		return err
	}
	return errors.Join(err, w.deleteJobs(ctx, surplus, metav1.DeletePropagationBackground))
}

// createJob returns the copy of one object, or a refusal if trying again would not help.
func (w *worker) createJob(ctx context.Context, a assignment, jobs *remote.Jobs, original object) (object, error) {
	name := original.GetName()
	copied, err := write.Create(ctx, w.Writer, func(ctx context.Context, opts metav1.CreateOptions) (object, error) {
		return jobs.Client.Namespace(a.job.Namespace).Create(ctx, copyJob(original, a.job, a.wl, w.c.opts.Origin), opts)
	})
	switch {
	case err == nil:
		return copied, nil
	case refused(err):
		return nil, refusal(err.Error())
	case apierrors.IsInternalError(err):
		w.warn(a.wl, "Worker "+w.Name+" fails to store the job, and is tried again: "+err.Error())
		fallthrough
	case !apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("creating %s %s/%s: %w", a.job.gvk.Kind, a.job.Namespace, name, err)
	}
	switch found, err := liveJob(ctx, jobs, a.job, name); {
	case err != nil:
		return nil, err
	case found != nil && !w.ours(found):
		return nil, refusal(nameTaken(a.job.gvk.Kind, name))
	case found != nil && found.GetDeletionTimestamp() == nil && isCopyOf(found, original, a.job) &&
		(slices.Contains(workloadsOf(found), a.wl.Name) || found.GetAnnotations()[workload.OriginUIDAnnotation] == string(original.GetUID())):
		// An earlier sync has made it, perhaps for another group of a LeaderWorkerSet that has grown since.
		return found, nil
	default:
		return nil, write.ErrStale
	}
}

// forward passes on the edits that a job can take while it runs.
func (w *worker) forward(ctx context.Context, a assignment, jobs *remote.Jobs, copies map[string]object) error {
	original := a.originals[0]
	copied := copies[original.GetName()]
	if copied == nil {
		return nil
	}
	if _, err := write.Patch(ctx, w.Writer, jobs.Client.Namespace(a.job.Namespace), copied, write.Spec, append(a.job.kind.Forward(original, copied), a.sizeForWorker(copied)...)); err != nil {
		w.c.writes.WarnIfRefused(write.Ref(a.job.gvk, original), eventReason, err)
		return fmt.Errorf("patching %s %s: %w", a.job.gvk.Kind, a.job.ObjectName, err)
	}
	return nil
}
