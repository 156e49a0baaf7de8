package queues

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/rules"
)

// policyStep sets the Active condition of a QueuePolicy. Its ClusterQueue is nil if that does not exist, and applied is
// the version of the policy that the engine uses for the queue.
func policyStep(policy *sluice.QueuePolicy, cq *kueue.ClusterQueue, applied *sluice.QueuePolicy, now time.Time) step {
	active := metav1.Condition{
		Type: sluice.QueuePolicyActive, Status: metav1.ConditionFalse, ObservedGeneration: policy.Generation, Reason: sluice.ReasonClusterQueueNotFound,
		Message: fmt.Sprintf("ClusterQueue %q does not exist: a QueuePolicy applies to the ClusterQueue of the same name", policy.Name),
	}
	if cq != nil {
		// People wait for this condition before they submit a job, so it must not be True before the policy is in force.
		if applied == nil || !sameSpec(applied, policy) {
			return step{engineBehind: true}
		}
		active.Status, active.Reason, active.Message = metav1.ConditionTrue, sluice.ReasonReady, describePolicy(&policy.Spec, cq)
	}
	want := policy.Status
	want.Conditions = withCondition(want.Conditions, active, now)
	return statusStep(policy.Status, want)
}

// describePolicy returns the message of Active=True, which also names the settings that override the queue or have no effect.
func describePolicy(spec *sluice.QueuePolicySpec, cq *kueue.ClusterQueue) string {
	message := fmt.Sprintf("Applies to ClusterQueue %q", cq.Name)
	if spec.Backfill && cq.Spec.QueueingStrategy == kueue.StrictFIFO {
		message += "; backfill replaces its StrictFIFO"
	}
	if scope := cq.Spec.AdmissionScope; spec.UsersTakeTurns && (scope == nil || scope.AdmissionMode != kueue.UsageBasedAdmissionFairSharing) {
		message += "; usersTakeTurns has no effect without admission fair sharing"
	}
	capped := sets.KeySet(ptr.Deref(spec.PerLocalQueue, sluice.LocalQueueCaps{}).MaxResources).Union(sets.KeySet(ptr.Deref(spec.PerUser, sluice.UserCaps{}).MaxResources))
	budgeted := sets.New[corev1.ResourceName]()
	for _, budget := range spec.Budgets {
		budgeted.Insert(budget.Resource)
	}
	noteUncovered := func(what string, names sets.Set[corev1.ResourceName]) {
		for _, name := range sets.List(names) {
			if !rules.Covers(cq.Spec.ResourceGroups, name) {
				message += fmt.Sprintf("; the %s on %.100q has no effect, as that is not among its coveredResources", what, name)
			}
		}
	}
	noteUncovered("cap", capped)
	noteUncovered("budget", budgeted)
	return message
}
