package multicluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// lastWords is how long the event that a copy has finished may lag behind the cache that shows it to be gone.
const lastWords = time.Second

// refusal is why a worker does not take a job.
type refusal string

func (r refusal) Error() string { return string(r) }

// assignment is a Workload on the worker that it was given to, as one sync finds it.
type assignment struct {
	*worker
	wl, copied *kueue.Workload
	job        job
	jobs       *remote.Jobs
	originals  []object
}

// run sends the job of wl to its worker, and follows it there.
func (w *worker) run(ctx context.Context, wl, copied *kueue.Workload) error {
	name := cache.MetaObjectToName(wl)
	if copied == nil {
		t := w.note(name, func(t *trace) {
			if t.missed.IsZero() {
				t.missed = time.Now()
			}
		})
		if left := lastWords - time.Since(t.missed); t.finished == nil && left > 0 {
			w.loop.AddAfter(name, left)
			return nil
		}
		copied = t.finished
	}
	a := &assignment{worker: w, wl: wl, copied: copied}
	if !isCurrent(copied, wl, w.Name) {
		return a.retry(ctx, write.Normal, "no longer has the Workload")
	}
	var err error
	// While a JobKind is being mended, its jobs run on.
	if a.job, err = w.c.resolve(wl); a.job.kind == nil {
		return a.outOfReach(ctx, err)
	}
	if a.jobs, err = w.Jobs(a.job.gvk); errors.Is(err, remote.ErrPending) {
		return a.outOfReach(ctx, nil)
	} else if err != nil {
		return a.retry(ctx, write.Warning, "cannot run the job: "+err.Error())
	}
	if a.originals, err = w.c.originals(ctx, wl, a.job); err != nil {
		return a.outOfReach(ctx, err)
	}
	switch {
	case workload.Is(copied, workload.Finished):
		return a.finish(ctx)
	case copied.DeletionTimestamp != nil && !workload.Is(copied, workload.Evicted):
		// If its job was deleted, it will be finished first.
		return nil
	case !workload.MayRun(copied):
		return a.retry(ctx, write.Normal, "has evicted the Workload: "+workloadsync.WhyLeaving(copied))
	case drifted(copied, wl):
		return a.retry(ctx, write.Normal, "has a copy of the Workload that differs from it")
	}
	return errors.Join(w.sendPriority(ctx, wl, copied), a.follow(ctx))
}

func (a *assignment) retry(ctx context.Context, event eventType, what string) error {
	return a.c.tell(ctx, a.wl, kueue.CheckRetry, event, "Worker "+a.Name+" "+what)
}

// finish passes on how a copy has ended, after the last status of its job.
func (a *assignment) finish(ctx context.Context) error {
	copies, err := a.liveJobs(ctx, a.wl, a.job, a.jobs)
	if err == nil {
		err = a.c.mirrorAll(ctx, a.wl, a.job, a.originals, copies)
	}
	if err != nil {
		return a.outOfReach(ctx, err)
	}
	return a.conclude(ctx)
}

// outOfReach waits for a job that cannot be read, and returns the cause, which may be nil. If the copy has finished,
// it waits for the job's last status only as long as for a lost worker.
func (a *assignment) outOfReach(ctx context.Context, cause error) error {
	if !workload.Is(a.copied, workload.Finished) {
		return cause
	}
	if left := a.timeLeft(workload.Condition(a.copied, workload.Finished).LastTransitionTime, a.c.opts.LostTimeout); left > 0 {
		a.loop.AddAfter(cache.MetaObjectToName(a.wl), left)
		return cause
	}
	a.c.writes.Writer.Warn(write.JobRef(a.wl), eventReason, "The job has ended on worker "+a.Name+", but its last status cannot be passed on")
	return a.conclude(ctx)
}

func (a *assignment) conclude(ctx context.Context) error {
	switch end := workload.Condition(a.copied, workload.Finished); {
	case end.Reason == workload.ReasonOutOfSync:
		a.shun(a.wl, shunTime, end.Message)
		return a.retry(ctx, write.Warning, "finds that the job does not match its Workload: "+end.Message)
	case end.Reason != workload.ReasonSucceeded && a.job.isPods() && workload.Is(a.copied, workload.Evicted):
		// A worker evicts pods by deleting them.
		return a.retry(ctx, write.Normal, "has evicted the Workload: "+workloadsync.WhyLeaving(a.copied))
	default:
		return a.c.writes.Finish(ctx, a.wl, end.Reason, end.Message)
	}
}

// follow takes the next step for a job whose copy is admitted.
func (a *assignment) follow(ctx context.Context) error {
	if len(a.originals) == 0 {
		// The job's controller will end the Workload.
		return nil
	}
	unsent, copies := a.c.unsent(a.wl), a.cachedJobs(cache.MetaObjectToName(a.wl))
	if field := a.job.kind.ManagedByField(); field != "" && a.job.kind.ManagedBy(a.originals[0].Object) != workload.MultiKueue {
		return a.retry(ctx, write.Warning, "has to give up the job, whose "+field+" has changed")
	}
	if a.job.kind.Suspend != nil {
		switch here := a.job.kind.Read(a.originals[0]); {
		case here.Outcome != "":
			return nil
		case unsent && (!here.Suspended || here.Started()):
			// It must arrive without what a start here adds.
			return nil
		case !unsent && here.Suspended && here.Active:
			return a.retry(ctx, write.Normal, "has to give up the job, which was stopped on the manager")
		}
	}
	if unsent || a.job.group {
		err := a.send(ctx, copies)
		if cause, ok := errors.AsType[refusal](err); ok {
			a.shun(a.wl, shunTime, string(cause))
			if unsent {
				return a.retry(ctx, write.Warning, "does not take the job: "+string(cause))
			}
		} else if err != nil {
			return err
		}
	} else if lost, err := a.lost(ctx, copies); err != nil {
		return err
	} else if lost {
		return a.retry(ctx, write.Normal, "no longer has the job")
	}
	if err := errors.Join(a.forward(ctx, copies), a.c.mirrorAll(ctx, a.wl, a.job, a.originals, copies)); err != nil {
		return err
	}
	return a.confirm(ctx)
}

// confirm lets the Workload be admitted here. The worker has admitted its copy, so it has placed the pods, or does not
// place by topology at all. Its assignment names nodes that mean nothing here, and is not copied.
func (a *assignment) confirm(ctx context.Context) error {
	pending := a.c.stateOf(a.wl) == kueue.CheckPending
	if !pending && workload.Is(a.wl, workload.Admitted) {
		return nil
	}
	want := workload.EditStatus(a.wl)
	for i := range want.Status.Admission.PodSetAssignments {
		if delayed := &want.Status.Admission.PodSetAssignments[i].DelayedTopologyRequest; *delayed == kueue.DelayedTopologyPending {
			*delayed = kueue.DelayedTopologyReady
		}
	}
	if !pending {
		return a.c.writes.WriteStatus(ctx, a.wl, want)
	}
	message := "The job was sent to worker " + a.Name
	a.c.answer(want, kueue.CheckReady, message)
	return a.c.writes.WriteStatus(ctx, a.wl, want, write.Normal(write.WorkloadRef(a.wl), eventReason, message))
}

// lost reports whether a job was deleted before it had adopted its copy. The worker tells of any later deletion.
func (a *assignment) lost(ctx context.Context, copies map[string]object) (bool, error) {
	if len(copies) > 0 || len(a.copied.OwnerReferences) > 0 {
		return false, nil
	}
	live, err := a.liveJobs(ctx, a.wl, a.job, a.jobs)
	return len(live) == 0, err
}

// send creates the objects that the worker lacks and adds them to copies. It deletes the members of a group that have left it.
func (a *assignment) send(ctx context.Context, copies map[string]object) error {
	var missing []object
	surplus := maps.Clone(copies)
	fast := a.job.group && slices.ContainsFunc(a.originals, func(pod object) bool { return pod.GetAnnotations()[gatedpods.FastAnnotation] == "true" })
	for _, original := range a.originals {
		switch copied := copies[original.GetName()]; {
		case original.GetDeletionTimestamp() != nil:
		case copied != nil && isCopyOf(copied, original, a.job):
			delete(surplus, original.GetName())
		case copied == nil && fast && len(workload.Gates(original.GetAnnotations())) > 0:
			// Its copy would keep the admission gate for ever. No event tells us when that is lifted here.
			a.c.writes.Writer.Warn(write.Ref(a.job.gvk, original), workload.ReasonAdmissionGated, "The pod stays gated until its annotation "+workload.GatesAnnotation+" is empty")
			a.loop.AddAfter(cache.MetaObjectToName(a.wl), recheck)
		case copied == nil && (!a.job.isPods() || gatedpods.ReadPod(original).Waiting()):
			missing = append(missing, original)
		}
	}
	var adding sync.Mutex
	err := write.Each(ctx, missing, func(original object) error {
		copied, err := a.create(ctx, original)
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
	return errors.Join(err, a.deleteJobs(ctx, surplus, metav1.DeletePropagationBackground))
}

func (a *assignment) create(ctx context.Context, original object) (object, error) {
	name := original.GetName()
	copied, err := write.Create(ctx, a.Writer, func(ctx context.Context, opts metav1.CreateOptions) (object, error) {
		return a.jobs.Client.Namespace(a.job.Namespace).Create(ctx, copyJob(original, a.job, a.wl, a.c.opts.Origin), opts)
	})
	switch {
	case err == nil:
		return copied, nil
	case refused(err):
		return nil, refusal(err.Error())
	case apierrors.IsInternalError(err):
		a.c.writes.Writer.Warn(write.JobRef(a.wl), eventReason, "Worker "+a.Name+" fails to store the job, and is tried again: "+err.Error())
		fallthrough
	case !apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("creating %s %s/%s: %w", a.job.gvk.Kind, a.job.Namespace, name, err)
	}
	switch found, err := namesake(ctx, a.jobs, a.job, name); {
	case err != nil:
		return nil, err
	case found != nil && !a.ours(found):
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
func (a *assignment) forward(ctx context.Context, copies map[string]object) error {
	original := a.originals[0]
	copied := copies[original.GetName()]
	if copied == nil {
		return nil
	}
	if _, err := write.Patch(ctx, a.Writer, a.jobs.Client.Namespace(a.job.Namespace), copied, write.Spec, a.job.kind.Forward(original, copied)); err != nil {
		a.c.writes.WarnIfRefused(write.Ref(a.job.gvk, original), eventReason, err)
		return fmt.Errorf("patching %s %s: %w", a.job.gvk.Kind, a.job.ObjectName, err)
	}
	return nil
}
