package webhook

import (
	"cmp"
	"context"
	"encoding/json"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// arrival is an object of ours that joins a queue: it is new, or has moved or been released.
type arrival struct {
	metav1.Object
	// workload names the Workload that will wait for it. It is empty if none will.
	workload string
	// ask is called only if somebody will read the warnings.
	ask func() workloadsync.Desired
}

// receive adds to a verdict the cap on waiting jobs, and the warnings about what the job asks for.
func (h *Hooks) receive(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, job arrival) verdict {
	if v.refusal == nil && job.workload != "" {
		queue := types.NamespacedName{Namespace: request.Namespace, Name: job.GetLabels()[workload.QueueLabel]}
		v.refusal = h.backlogs.join(queue, job.workload, ptr.Deref(request.DryRun, false))
	}
	if v.refusal == nil && len(job.GetOwnerReferences()) == 0 {
		// Our view of a job has only the annotations that mean something.
		written := metav1.ObjectMeta{Namespace: request.Namespace, Labels: job.GetLabels(), Annotations: jsondoc.Peek[map[string]string](request.Object.Raw, "metadata", "annotations")}
		v.warnings = append(v.warnings, h.adviser.inJob(ctx, &written, job.ask())...)
	}
	return v
}

// joins reports whether an edit brings a job into a queue.
func (job claimed) joins(old claimed) bool {
	return job.Managed && (!old.Managed || old.Queue() != job.Queue() || old.Held && !job.Held)
}

func (job claimed) arrival() arrival {
	a := arrival{Object: job.Job, workload: job.WorkloadName(), ask: func() workloadsync.Desired {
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
	a := arrival{Object: pod, ask: func() workloadsync.Desired { return pod.Want().Ask }}
	// The pods of a StatefulSet or LeaderWorkerSet came with it.
	if kind, _, _ := pod.Parent(); kind == nil {
		a.workload = cmp.Or(pod.Prebuilt(), pod.Group(), jobkind.WorkloadName(jobkind.PodKind, pod.Name, pod.UID))
	}
	return a
}

func (parent claimedParent) arrival() arrival {
	a := arrival{Object: parent.Parent, ask: func() workloadsync.Desired {
		return workloadsync.Desired{
			Labels: parent.Labels, PodClass: parent.PriorityClassName,
			Spec: kueue.WorkloadSpec{QueueName: parent.Labels[workload.QueueLabel], PodSets: parent.PodSets},
		}
	}}
	// The pods of a Deployment come one by one.
	if parent.Kind != gatedpods.Deployment && parent.Replicas > 0 {
		a.workload = parent.Kind.WorkloadName(parent.Parent, 0)
	}
	return a
}

// reviewWorkload is for those that others than the operator write.
func (h *Hooks) reviewWorkload(request *admissionv1.AdmissionRequest) verdict {
	var wl kueue.Workload
	refusal := checkWorkload(request)
	if refusal == nil && request.Operation == admissionv1.Create && json.Unmarshal(request.Object.Raw, &wl) == nil && workload.Active(&wl) {
		refusal = h.backlogs.join(types.NamespacedName{Namespace: request.Namespace, Name: wl.Spec.QueueName}, wl.Name, ptr.Deref(request.DryRun, false))
	}
	return verdict{refusal: refusal}
}
