package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

func (h *Hooks) reviewPod(ctx context.Context, request *admissionv1.AdmissionRequest, mutating bool) (verdict, error) {
	doc, stored, err := decodeBoth(request)
	if err != nil {
		return verdict{}, err
	}
	pod := gatedpods.ReadPod(doc)
	if request.Operation == admissionv1.Update {
		old := gatedpods.ReadPod(stored)
		if pod.Joins(old) && gatedpods.ParentKindOf(pod) == nil {
			return h.reviewJoin(ctx, request, pod, mutating)
		}
		if mutating {
			ops, refusal := pod.Reapply(old)
			return h.recordUserOfPod(ctx, request, verdict{ops: ops, refusal: refusal}, old, pod)
		}
		v, err := h.checkPodEdit(ctx, old, pod)
		if err == nil && old.Managed() && old.Labels[workload.QueueLabel] != pod.Labels[workload.QueueLabel] {
			v = h.checkArrival(ctx, request, v, podArrival(pod))
		} else if err == nil && old.Managed() {
			v = h.checkClassEdit(ctx, request, v, pod.Labels, classesOfPod(old), classesOfPod(pod))
		}
		return v, err
	}
	ownership, err := h.ownershipOfPod(ctx, pod)
	switch {
	case err != nil:
		return verdict{}, err
	case mutating:
		queue, err := h.defaultQueueFor(ctx, pod, ownership)
		if inherited := h.inheritedQueue(pod); inherited != "" && ownership.Selected {
			queue = inherited
		}
		if err != nil || !ownership.Managed && queue == "" {
			return verdict{}, err
		}
		if pod.NodeName != "" {
			// Kubernetes would refuse the gate, with a message that names neither us nor a remedy.
			return verdict{refusal: gatedpods.ErrNodeName}, nil
		}
		ops, err := pod.GateOnCreate(queue)
		if err != nil {
			return verdict{}, err
		}
		if gatedpods.ParentKindOf(pod) == nil {
			return h.recordNewcomer(ctx, request, verdict{ops: ops}, submissionOf(pod), newcomer{Object: pod, queue: cmp.Or(queue, pod.Labels[workload.QueueLabel])})
		}
		return h.recordUserOfPod(ctx, request, verdict{ops: ops}, nil, pod)
	case !ownership.Managed:
		return warnIfUnselected(pod, ownership), nil
	case !pod.Gated || !pod.Managed():
		return verdict{refusal: fmt.Errorf("the pod would run without being queued: a webhook that runs after %s added the label %s or removed the scheduling gate %s",
			entries.MutatingName, workload.QueueLabel, gatedpods.Gate)}, nil
	}
	// Such a pod is admitted by its parent's template, whatever it requests, so only the StatefulSet controller may make it.
	// That controller makes the pods of a LeaderWorkerSet too.
	if kind, name, _ := pod.Parent(); kind != nil {
		reason := fmt.Sprintf("the annotation %s makes this a pod of %s %s", gatedpods.ParentAnnotation, kind.GVK.Kind, name)
		if v, err := h.requireController(ctx, request, gatedpods.StatefulSet.GVR.GroupResource(), reason); v.refusal != nil || err != nil {
			return v, err
		}
	}
	return h.checkArrival(ctx, request, verdict{refusal: pod.Check()}, podArrival(pod)), nil
}

// reviewJoin treats a pod as new whose creator has kept it behind our gate until it was given a queue.
func (h *Hooks) reviewJoin(ctx context.Context, request *admissionv1.AdmissionRequest, pod *gatedpods.Pod, mutating bool) (verdict, error) {
	ownership, err := h.ownershipOfPod(ctx, pod)
	switch {
	case err != nil || !ownership.Managed:
		return verdict{}, err
	case mutating:
		ops, err := pod.MarkOnJoin()
		if err != nil {
			return verdict{}, err
		}
		return h.recordNewcomer(ctx, request, verdict{ops: ops}, submissionOf(pod), newcomer{Object: pod, queue: pod.Labels[workload.QueueLabel]})
	case !pod.Gated || !pod.Managed():
		return verdict{refusal: fmt.Errorf("the pod must keep the scheduling gate %s when it is given a queue", gatedpods.Gate)}, nil
	}
	return h.checkArrival(ctx, request, verdict{refusal: errors.Join(pod.Check(), pod.CheckJoin())}, podArrival(pod)), nil
}

// recordUserOfPod is recordUser for a pod that is queued by itself. The stored version, old, is nil for a new one.
func (h *Hooks) recordUserOfPod(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, old, pod *gatedpods.Pod) (verdict, error) {
	// The Workload of a StatefulSet or LeaderWorkerSet has the user of that parent.
	if kind, _, _ := pod.Parent(); kind != nil || old != nil && !old.Managed() {
		return v, nil
	}
	s := submissionOf(pod)
	if old != nil {
		s.oldClasses, s.recorded = classesOfPod(old), true
	}
	return h.recordUser(ctx, request, v, s)
}

func submissionOf(pod *gatedpods.Pod) submission {
	return submission{owner: metav1.GetControllerOfNoCopy(pod), classes: classesOfPod(pod)}
}

// ownershipOfPod decides whether a new pod is to be gated. A pod of a queued parent is, wherever jobs are queued at all.
func (h *Hooks) ownershipOfPod(ctx context.Context, pod *gatedpods.Pod) (registry.Ownership, error) {
	if gatedpods.ParentKindOf(pod) != nil {
		selected, err := h.kinds.Selects(ctx, pod.Namespace)
		return registry.Ownership{Selected: selected, Managed: selected}, err
	}
	if !h.kinds.Queues(jobkind.PodKind) {
		return registry.Ownership{}, nil
	}
	ownership, err := h.kinds.OwnershipOf(ctx, pod)
	// A pod with a queue label is queued by itself, whoever owns it, if its annotation names some other kind of parent
	// or if it was made by a pod.
	if (pod.Annotations[gatedpods.ParentAnnotation] != "" || owningPod(pod) != nil) && pod.Labels[workload.QueueLabel] != "" {
		ownership.Managed = ownership.Selected
	}
	return ownership, err
}

func (h *Hooks) checkPodEdit(ctx context.Context, old, pod *gatedpods.Pod) (verdict, error) {
	if old.Managed() {
		problem := pod.CheckEdit(old)
		// A pod that was already stored with such a fault must stay editable.
		if old.Check() == nil {
			problem = errors.Join(problem, pod.Check())
		}
		return verdict{refusal: problem}, nil
	}
	if old.Labels[workload.QueueLabel] != "" || pod.Labels[workload.QueueLabel] == "" {
		return verdict{}, nil
	}
	ownership, err := h.ownershipOfPod(ctx, pod)
	if err != nil || !ownership.Managed {
		return verdict{}, err
	}
	return verdict{refusal: fmt.Errorf("the label %s cannot be added to a pod that exists without the scheduling gate %s: only a new pod can be gated", workload.QueueLabel, gatedpods.Gate)}, nil
}

// owningPod returns the controller of a pod if that is another pod, as a Spark driver is for its executors. No template
// describes such a pod, so no admission pays for it and it is queued by itself. The result is nil for one that is
// labelled with a pod set, like the executors of a SparkApplication, which their job's Workload pays for.
func owningPod(pod *gatedpods.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.APIVersion != "v1" || owner.Kind != "Pod" || live.Labelled(pod) {
		return nil
	}
	return owner
}

// inheritedQueue returns the LocalQueue of the started pod that made this one, or "".
func (h *Hooks) inheritedQueue(pod *gatedpods.Pod) string {
	ref := owningPod(pod)
	if ref == nil || pod.Labels[workload.QueueLabel] != "" {
		return ""
	}
	owner := loop.Cached[live.Pod](h.startedPods, cache.NewObjectName(pod.Namespace, ref.Name))
	if owner == nil || owner.UID != ref.UID || owner.Workload().Name == "" {
		return ""
	}
	return owner.LocalQueue
}
