package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// jobVersion is one version of a job under review, and whether it is ours.
type jobVersion struct {
	*jobkind.Job
	registry.Ownership
}

func (h *Hooks) readJob(ctx context.Context, kind *jobkind.Kind, request *admissionv1.AdmissionRequest, raw []byte) (jobVersion, error) {
	doc, err := decode(request, raw)
	if err != nil {
		return jobVersion{}, err
	}
	job := kind.Read(doc)
	ownership, err := h.kinds.OwnershipOf(ctx, job)
	return jobVersion{job, ownership}, err
}

func (h *Hooks) reviewJob(ctx context.Context, kind *jobkind.Kind, request *admissionv1.AdmissionRequest, mutating bool) (verdict, error) {
	job, err := h.readJob(ctx, kind, request, request.Object.Raw)
	if err != nil {
		return verdict{}, err
	}
	if v, err := h.checkOwner(ctx, request, job, job.Ownership); v.refusal != nil || err != nil {
		return v, err
	}
	var old jobVersion
	if request.Operation == admissionv1.Update {
		old, err = h.readJob(ctx, kind, request, request.OldObject.Raw)
	}
	switch {
	case err != nil:
		return verdict{}, err
	case mutating:
		return h.mutateJob(ctx, request, old, job)
	case old.Job == nil && job.Managed:
		return h.checkArrival(ctx, request, checkNew(job), job.arrival()), nil
	case old.Job == nil:
		return warnIfUnselected(job, job.Ownership), nil
	case old.Outcome != "" && job.Outcome != "":
		return verdict{}, nil
	case job.Ancestor != nil && !old.Managed:
		return h.checkGrowth(ctx, request, old.Job, job.Job, job.Ancestor.Elastic())
	}
	v, err := h.checkEdit(ctx, old, job)
	if err == nil && job.joins(old) {
		v = h.checkArrival(ctx, request, v, job.arrival())
	} else if err == nil && job.Managed {
		v = h.checkClassEdit(ctx, request, v, job.Labels, old.classes(), job.classes())
	}
	return v, err
}

// mutateJob first sets right what a start adds to a job, such as node selectors: a copy of a started job loses them, and a
// running job whose file is applied again keeps them. Then it suspends a new job, or undoes an edit of the suspend switch.
// Last, it records the job's user.
func (h *Hooks) mutateJob(ctx context.Context, request *admissionv1.AdmissionRequest, old, job jobVersion) (v verdict, err error) {
	ops, doc, err := gateIfElastic(request, job)
	if err != nil {
		return v, err
	}
	// A child job inherits what was added to its ancestor, and must keep it.
	if job.Ancestor == nil && (job.Selected || metav1.GetControllerOfNoCopy(job) == nil) &&
		(jobkind.MentionsStart(request.Object.Raw) || jobkind.MentionsStart(request.OldObject.Raw)) {
		sent, stored, err := decodeBoth(request)
		if err != nil {
			return v, err
		}
		doc, reapplied, err := job.Kind.Reapply(cmp.Or(doc, sent), stored)
		ops = append(ops, reapplied...)
		if err != nil && old.Outcome == "" {
			return verdict{refusal: fmt.Errorf("%w: stop the job first, with kubectl sluice hold", err)}, nil
		}
		job.Job = job.Kind.Read(doc)
		job.Managed = job.Managed || old.Managed && job.Queue() != "" && !job.Skipped
	}
	switch {
	case old.Job == nil:
		v, err = h.suspendNew(ctx, &job)
	case old.Outcome == "" || job.Outcome == "":
		v = revertSuspendEdit(old, job)
	}
	v.ops = append(ops, v.ops...)
	if err != nil || !needsRecord(job, job.Ownership) {
		return v, err
	}
	s := submission{owner: metav1.GetControllerOfNoCopy(job), ancestor: job.Ancestor, classes: job.classes()}
	if old.Job != nil {
		s.oldClasses, s.recorded = old.classes(), needsRecord(old, old.Ownership)
	} else if job.Managed {
		return h.recordNewcomer(ctx, request, v, s, newcomer{Object: job, queue: cmp.Or(job.Queue(), entries.DefaultQueue)})
	}
	return h.recordUser(ctx, request, v, s)
}

// gateIfElastic gives the pod templates of an elastic job their gate, and takes it from a copy that is not elastic, whose pods nobody would
// ungate. If it has to look, it also returns the job as it then is.
func gateIfElastic(request *admissionv1.AdmissionRequest, job jobVersion) ([]write.Op, *unstructured.Unstructured, error) {
	elastic := job.Elastic() && (job.Managed || job.Ancestor != nil && job.Ancestor.Elastic())
	copied := !workload.Elastic(job) && job.Ancestor == nil && request.Operation == admissionv1.Create && bytes.Contains(request.Object.Raw, []byte(workload.ElasticGate))
	if !elastic && !copied {
		return nil, nil, nil
	}
	doc, err := decode(request, request.Object.Raw)
	if err != nil {
		return nil, nil, err
	}
	return job.Kind.Gate(doc, elastic), doc, nil
}

// suspendNew gives a new job the default queue if it should get one, and suspends the job if it is ours. If its queue
// sends jobs to worker clusters, it also tells the job's own controller to leave it alone.
func (h *Hooks) suspendNew(ctx context.Context, job *jobVersion) (verdict, error) {
	var v verdict
	queue := job.Queue()
	if queue == "" {
		due, err := h.jobGetsDefaultQueue(ctx, *job)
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

// jobGetsDefaultQueue is false for the jobs that would get no Workload, since nobody would start them.
func (h *Hooks) jobGetsDefaultQueue(ctx context.Context, job jobVersion) (bool, error) {
	if job.Skipped || job.Ancestor != nil {
		return false, nil
	}
	return h.getsDefaultQueue(ctx, job, job.Ownership)
}

// revertSuspendEdit undoes an edit of the suspend switch, so that a job's file can be applied again whatever it says
// there. An edit that suspends a job and also moves it to another queue is deliberate, and goes through.
func revertSuspendEdit(old, job jobVersion) verdict {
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
func warnIfUnselected(obj metav1.Object, ownership registry.Ownership) verdict {
	if ownership.Selected || obj.GetLabels()[workload.QueueLabel] == "" {
		return verdict{}
	}
	return warn("the label %s has no effect, because Sluice's managedJobsNamespaceSelector leaves out this namespace", workload.QueueLabel)
}

func checkNew(job jobVersion) verdict {
	if !job.Suspended {
		return verdict{refusal: fmt.Errorf("the job would run without being queued: a webhook that runs after %s added the label %s or changed %s, and must set that to true",
			entries.MutatingName, workload.QueueLabel, job.Kind.Suspend.Field())}
	}
	return warnUnlessRefused(job, job.Refusal())
}

// warnUnlessRefused passes a refusal on. Without one, a job that cannot be queued is still stored, but with a warning.
func warnUnlessRefused(job jobVersion, refusal error) verdict {
	if refusal != nil {
		return verdict{refusal: refusal}
	}
	if problem := job.Check(); problem != nil {
		return warn("the job cannot be queued, and stays suspended until this is mended: %s", strings.Join(strings.Fields(problem.Error()), " "))
	}
	if job.Warning != "" {
		return warn("%s", job.Warning)
	}
	return verdict{}
}

func (h *Hooks) checkEdit(ctx context.Context, old, job jobVersion) (verdict, error) {
	if !old.Managed && !job.Managed {
		return verdict{}, nil
	}
	problems := []error{job.CheckEdit(old.Job)}
	if old.Suspended && !job.Suspended {
		problems = append(problems, fmt.Errorf("%s cannot be cleared: the job starts when its queue admits it", job.Kind.Suspend.Field()))
	}
	// A job that was already stored with such a fault must stay editable.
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
