package webhook

import (
	"context"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/codec"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// claimed is one version of a job under review, and whether it is ours.
type claimed struct {
	*jobkind.Job
	registry.Ownership
}

// decode returns one version of the object under review.
func decode(request *admissionv1.AdmissionRequest, raw []byte) (*unstructured.Unstructured, error) {
	doc := new(unstructured.Unstructured)
	if err := kjson.Unmarshal(codec.WithoutManagedFields(raw), &doc.Object); err != nil {
		return nil, fmt.Errorf("decoding the %s: %w", request.Kind.Kind, err)
	}
	doc.SetNamespace(request.Namespace)
	if request.Operation == admissionv1.Create {
		// A copy of a job that has ended still says so here, though it will be stored without its status.
		delete(doc.Object, "status")
	}
	return doc, nil
}

// decodeBoth returns the object under review, and the stored one, which is nil for a creation.
func decodeBoth(request *admissionv1.AdmissionRequest) (doc, stored *unstructured.Unstructured, err error) {
	if doc, err = decode(request, request.Object.Raw); err == nil && request.Operation == admissionv1.Update {
		stored, err = decode(request, request.OldObject.Raw)
	}
	return doc, stored, err
}

func (h *Hooks) readJob(ctx context.Context, kind *jobkind.Kind, request *admissionv1.AdmissionRequest, raw []byte) (claimed, error) {
	doc, err := decode(request, raw)
	if err != nil {
		return claimed{}, err
	}
	job := kind.Read(doc)
	claim, err := h.kinds.OwnershipOf(ctx, job)
	return claimed{job, claim}, err
}

func (h *Hooks) reviewJob(ctx context.Context, kind *jobkind.Kind, request *admissionv1.AdmissionRequest, mutating bool) (verdict, error) {
	job, err := h.readJob(ctx, kind, request, request.Object.Raw)
	if err != nil {
		return verdict{}, err
	}
	if v, err := h.checkOwner(ctx, request, job, job.Ownership); v.refusal != nil || err != nil {
		return v, err
	}
	var old claimed
	if request.Operation == admissionv1.Update {
		old, err = h.readJob(ctx, kind, request, request.OldObject.Raw)
	}
	switch {
	case err != nil:
		return verdict{}, err
	case mutating:
		return h.mutateJob(ctx, request, old, job)
	case old.Job == nil && job.Managed:
		return h.receive(ctx, request, checkNew(job), job.arrival()), nil
	case old.Job == nil:
		return warnIfUnselected(job, job.Ownership), nil
	case old.Outcome != "" && job.Outcome != "":
		return verdict{}, nil
	case job.Ancestor != nil && !old.Managed:
		return h.checkGrowth(ctx, request, old.Job, job.Job)
	}
	v, err := h.checkEdit(ctx, old, job)
	if err == nil && job.joins(old) {
		v = h.receive(ctx, request, v, job.arrival())
	}
	return v, err
}

// mutateJob leaves in a job no start but its own, and then holds it if it is new, or keeps its switch.
func (h *Hooks) mutateJob(ctx context.Context, request *admissionv1.AdmissionRequest, old, job claimed) (v verdict, err error) {
	var ops []write.Op
	// A child has its ancestor's start, and must keep it.
	if job.Ancestor == nil && (job.Selected || metav1.GetControllerOfNoCopy(job) == nil) &&
		(jobkind.MentionsStart(request.Object.Raw) || jobkind.MentionsStart(request.OldObject.Raw)) {
		doc, stored, err := decodeBoth(request)
		if err != nil {
			return v, err
		}
		doc, ops, err = job.Kind.Reapply(doc, stored)
		if err != nil && old.Outcome == "" {
			return verdict{refusal: fmt.Errorf("%w: stop the job first, with kubectl sluice hold", err)}, nil
		}
		job.Job = job.Kind.Read(doc)
		job.Managed = job.Managed || old.Managed && job.Queue() != "" && !job.Skipped
	}
	switch {
	case old.Job == nil:
		v, err = h.hold(ctx, job)
	case old.Outcome == "" || job.Outcome == "":
		v = keepSwitch(old, job)
	}
	v.ops = append(ops, v.ops...)
	return v, err
}

// hold gives a new job the default queue, if it is due one, and suspends it if it is ours. If its queue leads to
// worker clusters, it also keeps the job from its own controller.
func (h *Hooks) hold(ctx context.Context, job claimed) (verdict, error) {
	var v verdict
	queue := job.Queue()
	if queue == "" {
		due, err := h.jobGetsDefaultQueue(ctx, job)
		if err != nil {
			return v, err
		}
		if due {
			v.ops, job.Managed, queue = append(v.ops, job.SetQueue(entries.DefaultQueue)), true, entries.DefaultQueue
		}
	}
	if !job.Managed {
		return v, nil
	}
	v.ops = append(v.ops, job.SuspendOnCreate()...)
	dispatches, err := h.dispatches(ctx, job.Namespace, queue)
	if dispatches {
		v.ops = append(v.ops, job.Delegate()...)
	}
	return v, err
}

// jobGetsDefaultQueue leaves out the jobs that would get no Workload, since nobody would start them.
func (h *Hooks) jobGetsDefaultQueue(ctx context.Context, job claimed) (bool, error) {
	if job.Skipped || job.Ancestor != nil {
		return false, nil
	}
	return h.getsDefaultQueue(ctx, job, job.Ownership)
}

// keepSwitch takes an edit of the suspend switch back, so that a job's file can be applied again whatever
// it says there. Suspending a job to move it to another queue is meant, and goes through.
func keepSwitch(old, job claimed) verdict {
	var v verdict
	switch field := job.Kind.Suspend.Field(); {
	case !job.Managed:
		return v
	case old.Suspended && !job.Suspended:
		v = warn("%s stays true: the job starts when its queue admits it", field)
	case !old.Suspended && job.Suspended && old.Started() && old.Outcome == "" && old.Queue() == job.Queue():
		v = warn("%s stays false: to stop an admitted job, use kubectl sluice hold", field)
	case !old.Suspended && job.Suspended:
		return verdict{ops: job.SuspendOnCreate()}
	default:
		return v
	}
	v.ops = job.SetSuspended(old.Suspended)
	return v
}

// warnIfUnselected is the verdict on a new object that is not ours.
func warnIfUnselected(obj metav1.Object, claim registry.Ownership) verdict {
	if claim.Selected || obj.GetLabels()[workload.QueueLabel] == "" {
		return verdict{}
	}
	return warn("the label %s has no effect, because Sluice's managedJobsNamespaceSelector leaves out this namespace", workload.QueueLabel)
}

func checkNew(job claimed) verdict {
	switch {
	case !job.Suspended:
		return verdict{refusal: fmt.Errorf("the job would run without being queued: a webhook that runs after %s added the label %s or changed %s, and must set that to true",
			entries.MutatingName, workload.QueueLabel, job.Kind.Suspend.Field())}
	default:
		return warnUnlessRefused(job, job.Refusal())
	}
}

// warnUnlessRefused lets a job that is ours be stored even if it cannot be read, and says so.
func warnUnlessRefused(job claimed, refusal error) verdict {
	if refusal != nil {
		return verdict{refusal: refusal}
	}
	if problem := job.Check(); problem != nil {
		return warn("the job cannot be queued, and stays suspended until this is mended: %s", strings.Join(strings.Fields(problem.Error()), " "))
	}
	return verdict{}
}

func (h *Hooks) checkEdit(ctx context.Context, old, job claimed) (verdict, error) {
	if !old.Managed && !job.Managed {
		return verdict{}, nil
	}
	problems := []error{job.CheckEdit(old.Job)}
	if old.Suspended && !job.Suspended {
		problems = append(problems, fmt.Errorf("%s cannot be cleared: the job starts when its queue admits it", job.Kind.Suspend.Field()))
	}
	// A fault that got in earlier must not block every later edit.
	if job.Managed && (!old.Managed || old.Refusal() == nil) {
		problems = append(problems, job.Refusal())
	}
	leaves := job.Queue() == "" && old.Queue() != ""
	if leaves {
		due, err := h.jobGetsDefaultQueue(ctx, job)
		if err != nil {
			return verdict{}, err
		}
		if due {
			problems = append(problems, fmt.Errorf("the label %s cannot be removed in a namespace that has a LocalQueue named %s", workload.QueueLabel, entries.DefaultQueue))
		}
	}
	switch refusal := errors.Join(problems...); {
	case refusal == nil && leaves && job.Suspended:
		return warn("the job has left the queue %s, and stays suspended: give it the label %s to queue it again", old.Queue(), workload.QueueLabel), nil
	case job.Managed && job.Suspended:
		return warnUnlessRefused(job, refusal), nil
	default:
		return verdict{refusal: refusal}, nil
	}
}
