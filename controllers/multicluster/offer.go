package multicluster

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

func nameTaken(kind, name string) string {
	return fmt.Sprintf("it has a %s named %s that this manager did not make", kind, name)
}

func (w *worker) offer(ctx context.Context, f facts, here workerFacts) error {
	name := cache.MetaObjectToName(f.wl)
	next := f.nextOffer(here, len(w.unshared(w.cachedJobs(name))) > 0)
	w.noteObstacle(f.wl, next.obstacle)
	w.syncAt(f.wl, next.deadline)
	switch next.action {
	case clean:
		return w.clean(ctx, name, here.copied)
	case updateCopy:
		return w.updateCopy(ctx, f.wl, here.copied)
	case openGate:
		return w.openGate(ctx, here.copied, f.now)
	case createCopy:
		found, err := w.createCopy(ctx, f)
		w.noteObstacle(f.wl, found)
		return err
	default:
		return nil
	}
}

// createCopy creates the copy of the Workload, or returns why this worker cannot take the job.
func (w *worker) createCopy(ctx context.Context, f facts) (*obstacle, error) {
	wl, grows := f.wl, f.grows()
	polled := func(cause string) *obstacle { return &obstacle{cause, w.c.clock.Now().Add(pollInterval)} }
	j, err := w.c.resolve(wl)
	if j.kind == nil {
		return nil, err
	}
	jobs, err := w.Jobs(j.gvk)
	if errors.Is(err, remote.ErrPending) {
		return nil, nil
	} else if err != nil {
		return &obstacle{cause: err.Error()}, nil
	}
	// Another worker should be chosen rather than one where the job's name is taken.
	switch found, err := liveJob(ctx, jobs, j, write.JobRef(wl).Name); {
	case err != nil:
		return nil, err
	case found != nil && !w.ours(found):
		return polled(nameTaken(j.gvk.Kind, found.GetName())), nil
	case found != nil && !w.shared(found) && !grows:
		// It is about to be cleaned up, perhaps under another key.
		return nil, write.ErrStale
	case grows && found != nil:
		// A worker that admits the growth has replaced the job's slice, and there is no way back from that but a restart.
		_, err := jobs.Client.Namespace(wl.Namespace).Patch(ctx, found.GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		if write.Denied(err) {
			return polled("the job cannot be resized there: " + err.Error()), nil
		} else if err != nil {
			return nil, fmt.Errorf("trying a patch of %s %s: %w", j.gvk.Kind, j.ObjectName, err)
		}
	}
	copied, err := copyWorkload(wl, w.Name, w.c.opts.Origin)
	if err == nil {
		if f.gatesCopies() {
			copied.Spec.PreemptionGates = []kueue.PreemptionGate{{Name: preemptionGate}}
		}
		_, err = w.copies.Create(ctx, copied, write.Then(func() { w.c.opts.Dispatched(wl.Status.Admission.ClusterQueue, w.Name) }))
	}
	if refused(err) {
		return polled(errors.Unwrap(err).Error()), nil
	} else if !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	switch found, readErr := w.copies.Live(ctx, wl.Namespace, wl.Name); {
	case found == nil:
		return nil, errors.Join(err, readErr)
	case !w.ours(found):
		return polled(nameTaken("Workload", wl.Name)), nil
	default:
		// It is our own, which will bring an event.
		return nil, nil
	}
}

// updateCopy passes on the two changes to a Workload that its copy can take: a new priority, and the lower counts of a slice.
func (w *worker) updateCopy(ctx context.Context, wl, copied *kueue.Workload) error {
	podSets, samePriority := withCountsOf(wl, copied), copied.Annotations[priorityAnnotation] == priorityOf(wl)
	if samePriority && workload.SamePodSets(podSets, copied.Spec.PodSets) {
		return nil
	}
	want := copied.DeepCopy()
	want.Spec.PodSets = podSets
	if !samePriority {
		want.Spec.Priority, want.Spec.PriorityClassRef = wl.Spec.Priority, wl.Spec.PriorityClassRef
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, priorityAnnotation, priorityOf(wl))
		if choice := wl.Annotations[workload.PriorityByAnnotation]; choice != "" {
			want.Annotations[workload.PriorityByAnnotation] = choice
		}
	}
	_, err := w.copies.Update(ctx, copied, want)
	if refused(err) {
		// The job goes on as it is there.
		w.warn(wl, "Worker "+w.Name+" refuses the new priority or size: "+err.Error())
		return nil
	}
	return err
}
