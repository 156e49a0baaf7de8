package webhook

import (
	"cmp"
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// arrival is a job, pod or parent of pods that joins a queue: it is new, has moved, or its hold was lifted.
type arrival struct {
	metav1.Object
	// workload names the Workload that will wait for it. It is empty if none will.
	workload string
	classes  classes
	// desired is what it asks for. That is costly to work out, so it is called only if somebody will read the warnings.
	desired func() workloadsync.Desired
}

// checkArrival adds to a verdict a refusal if the job may not have its priority or the queue has too many waiting jobs, or else warnings about the job.
func (h *Hooks) checkArrival(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, job arrival) verdict {
	if !fromAPIServer(ctx) {
		return v
	}
	v = h.checkPriority(ctx, request, v, job.GetLabels()[workload.QueueLabel], nil, job.classes)
	if v.refusal == nil && job.workload != "" {
		queue := types.NamespacedName{Namespace: request.Namespace, Name: job.GetLabels()[workload.QueueLabel]}
		v.refusal = h.waitingCaps.join(queue, job.workload, workload.User(job), ptr.Deref(request.DryRun, false))
	}
	if v.refusal == nil && len(job.GetOwnerReferences()) == 0 {
		// A misspelt annotation is only in the raw object, since our view of a job keeps just the ones that it knows.
		written := metav1.ObjectMeta{Namespace: request.Namespace, Labels: job.GetLabels(), Annotations: annotationsIn(request.Object.Raw)}
		v.warnings = append(v.warnings, h.adviser.inJob(ctx, &written, job.desired())...)
	}
	return v
}

// joins reports whether an edit brings a job into a queue.
func (job jobVersion) joins(old jobVersion) bool {
	return job.Managed && (!old.Managed || old.Queue() != job.Queue() || old.Held && !job.Held)
}

func (job jobVersion) arrival() arrival {
	a := arrival{Object: job.Job, workload: job.WorkloadName(), classes: job.classes(), desired: func() workloadsync.Desired {
		spec := kueue.WorkloadSpec{QueueName: job.Queue()}
		if !job.NeedsRuntime() && job.Check() == nil {
			spec = job.Request()
		}
		return workloadsync.DesiredBy(job.Job, spec)
	}}
	if job.Held {
		a.workload = ""
	}
	return a
}

func podArrival(pod *gatedpods.Pod) arrival {
	a := arrival{Object: pod, desired: func() workloadsync.Desired { return pod.Want().Ask }}
	// The pods of a StatefulSet or LeaderWorkerSet were counted when their parent arrived.
	if kind, _, _ := pod.Parent(); kind == nil {
		a.classes = classesOfPod(pod)
		a.workload = cmp.Or(pod.Prebuilt(), pod.Group(), jobkind.WorkloadName(jobkind.PodKind, pod.Name, pod.UID))
	}
	return a
}

func (parent parentVersion) arrival() arrival {
	a := arrival{Object: parent.Parent, classes: parent.classes(), desired: func() workloadsync.Desired {
		return workloadsync.Desired{
			Labels: parent.Labels, PodClass: parent.PriorityClassName,
			Spec: kueue.WorkloadSpec{QueueName: parent.Labels[workload.QueueLabel], PodSets: parent.PodSets},
		}
	}}
	// A Deployment has no Workload. Each of its pods arrives by itself.
	if parent.Kind != gatedpods.Deployment && parent.Replicas > 0 {
		a.workload = parent.Kind.WorkloadName(parent.Parent, 0)
	}
	return a
}
