package webhook

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// newcomer is a new job, pod or parent of pods that is queued by itself.
type newcomer struct {
	metav1.Object
	// queue is the one that it names, or has just been given.
	queue string
	// template is where a Deployment has the template of its pods, each of which is queued with the labels there.
	template jsondoc.Pointer
}

// recordNewcomer is recordUser for a newcomer, which it first gives the default priority class if it should get that.
func (h *Hooks) recordNewcomer(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, s submission, n newcomer) (verdict, error) {
	due, err := h.getsDefaultClass(ctx, request, s, n)
	if err != nil {
		return v, err
	}
	if due {
		s.classes = withDefaultClass(s.classes)
		// A Deployment's own label would outrank a class that its template is given later. The template has labels, since it was marked before.
		if n.template == nil {
			v.ops = withMap(v.ops, "labels", len(n.GetLabels()) > 0)
		}
		v.ops = append(v.ops, write.Op{Op: "add", Path: classLabelIn(n.template).String(), Value: workload.DefaultClass})
	}
	return h.recordUser(ctx, request, v, s)
}

// getsDefaultClass is false if the queue keeps that class for others. Nobody is refused for a class that they have not asked for.
func (h *Hooks) getsDefaultClass(ctx context.Context, request *admissionv1.AdmissionRequest, s submission, n newcomer) (bool, error) {
	if !h.gateEnabled(config.WorkloadPriorityClassDefaulting) || !workloadsync.TakesDefaultClass(n.GetLabels(), n.GetAnnotations()) ||
		n.template != nil && jsondoc.Peek[string](request.Object.Raw, classLabelIn(n.template)...) != "" {
		return false, nil
	}
	if class, err := lookUp(ctx, workload.DefaultClass, h.classes.Get, h.client.KueueV1beta2().WorkloadPriorityClasses().Get); class == nil {
		return false, err
	}
	policy := policyOf(h.queues, h.policies, types.NamespacedName{Namespace: request.Namespace, Name: n.queue})
	if policy == nil || len(policy.Spec.RestrictedPriorities) == 0 {
		return true, nil
	}
	s.classes = withDefaultClass(s.classes)
	r, err := h.recordFor(ctx, request, s, recordIn(annotationsIn(request.Object.Raw)))
	return rules.AllowDefaultClass(policy.Spec.RestrictedPriorities, map[string]string{workload.UserAnnotation: r.user, workload.PriorityByAnnotation: r.priorityBy}), err
}

func withDefaultClass(named classes) classes { return append(classes{workload.DefaultClass}, named...) }

func classLabelIn(object jsondoc.Pointer) jsondoc.Pointer {
	return slices.Concat(object, jsondoc.Pointer{"metadata", "labels", workload.PriorityClassLabel})
}
