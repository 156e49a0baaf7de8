package webhook

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// checkPriority adds to a verdict a refusal if the job's queue keeps its priority class, or that of its pods, for others. A job that gets
// past this, such as one that is older than its queue, is kept waiting by the engine's rule.
func (h *Hooks) checkPriority(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, job metav1.Object, podClass string) verdict {
	class := classOf(job.GetLabels(), podClass)
	if v.refusal != nil || class == "" || !fromAPIServer(ctx) {
		return v
	}
	policy := policyOf(h.queues, h.policies, types.NamespacedName{Namespace: request.Namespace, Name: job.GetLabels()[workload.QueueLabel]})
	if policy == nil {
		return v
	}
	choice := workload.SubmitterIn(job.GetAnnotations(), class).Choice()
	for _, choice.Class = range []string{class, podClass} {
		if !rules.MayUse(policy.Spec.RestrictedPriorities, choice) {
			v.refusal = fmt.Errorf("QueuePolicy %q keeps the priority class %q for certain users and groups (restrictedPriorities), and %q is not among them",
				policy.Name, choice.Class, choice.User)
		}
	}
	return v
}

// relabelled reports whether an edit gives a job another priority class.
func relabelled(old, cur metav1.Object) bool {
	return old.GetLabels()[workload.PriorityClassLabel] != cur.GetLabels()[workload.PriorityClassLabel]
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
