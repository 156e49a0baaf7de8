package webhook

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

func (h *Hooks) reviewPod(ctx context.Context, request *admissionv1.AdmissionRequest, mutating bool) (verdict, error) {
	doc, err := decode(request, request.Object.Raw)
	if err != nil {
		return verdict{}, err
	}
	pod := gatedpods.ReadPod(doc)
	if request.Operation == admissionv1.Update {
		if doc, err = decode(request, request.OldObject.Raw); err != nil {
			return verdict{}, err
		}
		old := gatedpods.ReadPod(doc)
		if mutating {
			ops, refusal := pod.Reapply(old)
			return verdict{ops: ops, refusal: refusal}, nil
		}
		v, err := h.checkPodEdit(ctx, old, pod)
		if err == nil && old.Managed() && old.Labels[workload.QueueLabel] != pod.Labels[workload.QueueLabel] {
			v = h.receive(ctx, request, v, podArrival(pod))
		}
		return v, err
	}
	claim, err := h.claimPod(ctx, pod)
	switch {
	case err != nil:
		return verdict{}, err
	case mutating:
		queue, err := h.queueToAdd(ctx, pod, claim)
		if inherited := h.inheritedQueue(pod); inherited != "" && claim.Selected {
			queue = inherited
		}
		if err != nil || !claim.Managed && queue == "" {
			return verdict{}, err
		}
		if pod.NodeName != "" {
			// Kubernetes would refuse the gate, with a message that names neither us nor a remedy.
			return verdict{refusal: gatedpods.ErrNodeName}, nil
		}
		ops, err := pod.GateOnCreate(queue)
		return verdict{ops: ops}, err
	case !claim.Managed:
		return warnIfUnselected(pod, claim), nil
	case !pod.Gated || !pod.Managed():
		return verdict{refusal: fmt.Errorf("the pod would run without being queued: a webhook that runs after %s added the label %s or removed the scheduling gate %s",
			entries.MutatingName, workload.QueueLabel, gatedpods.Gate)}, nil
	}
	// Such a pod is charged by its parent's template, whatever it requests. StatefulSets make those of a LeaderWorkerSet too.
	if kind, name, _ := pod.Parent(); kind != nil {
		reason := fmt.Sprintf("the annotation %s makes this a pod of %s %s", gatedpods.ParentAnnotation, kind.GVK.Kind, name)
		if v, err := h.needController(ctx, request, gatedpods.StatefulSet.GVR.GroupResource(), reason); v.refusal != nil || err != nil {
			return v, err
		}
	}
	return h.receive(ctx, request, verdict{refusal: pod.Check()}, podArrival(pod)), nil
}

// claimPod decides whether a new pod is to be gated. For one of a queued parent, that was decided there.
func (h *Hooks) claimPod(ctx context.Context, pod *gatedpods.Pod) (registry.Ownership, error) {
	if gatedpods.ParentKindOf(pod) != nil {
		selected, err := h.kinds.Selects(ctx, pod.Namespace)
		return registry.Ownership{Selected: selected, Managed: selected}, err
	}
	if !h.kinds.Queues(jobkind.PodKind) {
		return registry.Ownership{}, nil
	}
	claim, err := h.kinds.OwnershipOf(ctx, pod)
	// With any other parent in the annotation, a pod asks for itself whoever owns it. So does the pod of a pod.
	if (pod.Annotations[gatedpods.ParentAnnotation] != "" || owningPod(pod) != nil) && pod.Labels[workload.QueueLabel] != "" {
		claim.Managed = claim.Selected
	}
	return claim, err
}

// queueToAdd returns the default queue if a new object names none and is due it.
func (h *Hooks) queueToAdd(ctx context.Context, obj metav1.Object, claim registry.Ownership) (string, error) {
	if obj.GetLabels()[workload.QueueLabel] != "" || obj.GetAnnotations()[gatedpods.ParentAnnotation] != "" || claim.Ancestor != nil {
		return "", nil
	}
	if due, err := h.getsDefaultQueue(ctx, obj, claim); !due {
		return "", err
	}
	return entries.DefaultQueue, nil
}

func (h *Hooks) checkPodEdit(ctx context.Context, old, pod *gatedpods.Pod) (verdict, error) {
	if old.Managed() {
		problem := pod.CheckEdit(old)
		// A fault that got in earlier must not block every later edit.
		if old.Check() == nil {
			problem = errors.Join(problem, pod.Check())
		}
		return verdict{refusal: problem}, nil
	}
	if old.Labels[workload.QueueLabel] != "" || pod.Labels[workload.QueueLabel] == "" {
		return verdict{}, nil
	}
	claim, err := h.claimPod(ctx, pod)
	if err != nil || !claim.Managed {
		return verdict{}, err
	}
	return verdict{refusal: fmt.Errorf("the label %s cannot be added to a pod that exists: only a new pod can be gated", workload.QueueLabel)}, nil
}
