package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// classes are the priority classes that one version of a job names. The first is the one that its Workload gets.
type classes []string

func classesIn(labels map[string]string, podClasses ...string) classes {
	return slices.DeleteFunc(append(classes{labels[workload.PriorityClassLabel]}, podClasses...), func(class string) bool { return class == "" })
}

func (c classes) effective() string { return cmp.Or(c...) }

func (job jobVersion) classes() classes {
	named := []string{job.PodPriorityClass()}
	for _, podSet := range job.PodSets {
		named = append(named, podSet.PriorityClass)
	}
	return classesIn(job.Labels, named...)
}

func (parent parentVersion) classes() classes {
	var named []string
	for _, podSet := range parent.PodSets {
		named = append(named, workload.PodClassOf(podSet.Template.Raw))
	}
	return classesIn(parent.Labels, named...)
}

func classesOfPod(pod *gatedpods.Pod) classes { return classesIn(pod.Labels, pod.PriorityClassName) }

// checkPriority adds to a verdict a refusal if a queue keeps for others a class that the job names now, and did not before. A job that gets
// past this, such as one that is older than its queue, is kept waiting by the engine's rule.
func (h *Hooks) checkPriority(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, queue string, before, now classes) verdict {
	added := slices.DeleteFunc(slices.Clone(now), func(class string) bool { return slices.Contains(before, class) })
	if v.refusal != nil || len(added) == 0 || !fromAPIServer(ctx) {
		return v
	}
	policy := policyOf(h.queues, h.policies, types.NamespacedName{Namespace: request.Namespace, Name: queue})
	if policy == nil {
		return v
	}
	choice := workload.SubmitterIn(annotationsIn(request.Object.Raw), now.effective()).Choice()
	if class := rules.FirstForbidden(policy.Spec.RestrictedPriorities, choice, added); class != "" {
		v.refusal = fmt.Errorf("QueuePolicy %q keeps the priority class %q for certain users and groups (restrictedPriorities), and %q is not among them",
			policy.Name, class, choice.User)
	}
	return v
}

// checkClassEdit is checkPriority for an edit of a job, with a warning if its label now names a class that does not exist.
func (h *Hooks) checkClassEdit(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, labels map[string]string, before, now classes) verdict {
	v = h.checkPriority(ctx, request, v, labels[workload.QueueLabel], before, now)
	if v.refusal == nil && before.effective() != now.effective() && fromAPIServer(ctx) {
		found := h.adviser.cluster(ctx, request.Namespace).InPriority(workloadsync.Desired{Labels: labels, PodClass: now.effective()})
		v.warnings = append(v.warnings, messages(found)...)
	}
	return v
}

// policyOf returns the QueuePolicy behind a LocalQueue, or nil.
func policyOf(queues kueuelisters.LocalQueueLister, policies sluicelisters.QueuePolicyLister, queue types.NamespacedName) *sluice.QueuePolicy {
	// A lister fails only for an object that does not exist, and then returns nil.
	local, _ := queues.LocalQueues(queue.Namespace).Get(queue.Name)
	if local == nil {
		return nil
	}
	policy, _ := policies.Get(local.Spec.ClusterQueue)
	return policy
}
