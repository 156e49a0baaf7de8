package multicluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// recheck is the wait for something on a worker of which no event tells us.
	recheck = 5 * time.Second
	// shunTime keeps a worker that admits a Workload, but then does not run its job, from winning again and again.
	shunTime = 30 * time.Second
)

// obstacle is why a Workload is not offered to a worker until some moment.
type obstacle struct {
	cause string
	until time.Time
}

// shun keeps wl from this worker for a while, and tells the job's author once for each cause.
func (w *worker) shun(wl *kueue.Workload, pause time.Duration, cause string) {
	last, known := w.obstacles.Get(wl.UID)
	w.obstacles.Add(wl.UID, obstacle{cause, time.Now().Add(pause)})
	if !known || last.(obstacle).cause != cause {
		w.c.writes.Writer.Warn(write.JobRef(wl), eventReason, "Worker "+w.Name+" cannot take the job for now: "+cause)
		w.c.loop.Add(keyOf(wl))
	}
	w.loop.AddAfter(cache.MetaObjectToName(wl), pause)
}

func nameTaken(kind, name string) string {
	return fmt.Sprintf("it has a %s named %s that this manager did not make", kind, name)
}

// offer keeps a copy of wl, and nothing else of its name, on a worker that is nominated.
func (w *worker) offer(ctx context.Context, wl, copied *kueue.Workload) error {
	name := cache.MetaObjectToName(wl)
	if isCurrent(copied, wl, w.Name) && len(w.unshared(w.cachedJobs(name))) == 0 {
		switch {
		case drifted(copied, wl):
			w.shun(wl, recheck, "its copy of the Workload was changed")
		case workload.Is(copied, workload.Finished) || !workload.Active(copied):
			w.shun(wl, shunTime, "it has deactivated or finished its copy of the Workload")
		default:
			return w.sendPriority(ctx, wl, copied)
		}
	}
	// A job of an earlier attempt would adopt the new copy.
	if copied != nil || len(w.unshared(w.cachedJobs(name))) > 0 {
		return w.clean(ctx, name, copied)
	}
	if last, known := w.obstacles.Get(wl.UID); known && time.Now().Before(last.(obstacle).until) {
		w.loop.AddAfter(name, time.Until(last.(obstacle).until))
		return nil
	}
	j, err := w.c.resolve(wl)
	if j.kind == nil {
		return err
	}
	jobs, err := w.Jobs(j.gvk)
	if errors.Is(err, remote.ErrPending) {
		return nil
	} else if err != nil {
		w.shun(wl, recheck, err.Error())
		return nil
	}
	// Another worker should win rather than one where the job's name is taken.
	switch found, err := namesake(ctx, jobs, j, write.JobRef(wl).Name); {
	case err != nil:
		return err
	case found != nil && !w.ours(found):
		w.shun(wl, recheck, nameTaken(j.gvk.Kind, found.GetName()))
		return nil
	case found != nil && !w.shared(found):
		// It is about to be cleaned up, perhaps under another key.
		return write.ErrStale
	}
	return w.createCopy(ctx, wl)
}

func (w *worker) createCopy(ctx context.Context, wl *kueue.Workload) error {
	copied, err := copyWorkload(wl, w.Name, w.c.opts.Origin)
	if err == nil {
		_, err = w.copies.Create(ctx, copied)
	}
	if refused(err) {
		w.shun(wl, recheck, errors.Unwrap(err).Error())
		return nil
	}
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	found, readErr := w.copies.Live(ctx, wl.Namespace, wl.Name)
	switch {
	case found == nil:
		return errors.Join(err, readErr)
	case !w.ours(found):
		w.shun(wl, recheck, nameTaken("Workload", wl.Name))
	}
	// Our own will bring an event.
	return nil
}

// sendPriority passes on the one change to a Workload that its copy can take.
func (w *worker) sendPriority(ctx context.Context, wl, copied *kueue.Workload) error {
	if copied.Annotations[priorityAnnotation] == priorityOf(wl) {
		return nil
	}
	want := copied.DeepCopy()
	want.Spec.Priority, want.Spec.PriorityClassRef = wl.Spec.Priority, wl.Spec.PriorityClassRef
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, priorityAnnotation, priorityOf(wl))
	_, err := w.copies.Update(ctx, copied, want)
	if refused(err) {
		// The job goes on with the priority that it has there.
		w.c.writes.Writer.Warn(write.JobRef(wl), eventReason, "Worker "+w.Name+" refuses the new priority: "+err.Error())
		return nil
	}
	return err
}
