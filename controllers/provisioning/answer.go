package provisioning

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// The autoscaler adds no further nodes for a pod that has these.
const (
	consumeAnnotation = "autoscaling.x-k8s.io/consume-provisioning-request"
	classAnnotation   = "autoscaling.x-k8s.io/provisioning-class-name"
)

// says returns the condition of that type if it is True, and otherwise nil.
func (r *request) says(conditionType string) *metav1.Condition {
	if meta.IsStatusConditionTrue(r.Status.Conditions, conditionType) {
		return meta.FindStatusCondition(r.Status.Conditions, conditionType)
	}
	return nil
}

func (r *request) quote(did string, c *metav1.Condition) string {
	return fmt.Sprintf("%s %s %s: %s", requestKind, r.Name, did, cmp.Or(c.Message, c.Reason))
}

func answer(check *kueue.AdmissionCheckState, state kueue.CheckState, message string) {
	workload.SetCheckState(check, state, message, time.Now())
	if state == kueue.CheckPending {
		check.PodSetUpdates = nil
	}
}

// answerLoss reports whether the nodes will not come or are gone, and then sets check.
func answerLoss(check *kueue.AdmissionCheckState, r *request, config *kueue.ProvisioningRequestConfigSpec, admitted bool) bool {
	switch failed, revoked, expired := r.says("Failed"), r.says("CapacityRevoked"), r.says("BookingExpired"); {
	case failed != nil:
		retry(check, config, r.quote("has failed", failed))
	case revoked != nil:
		// The autoscaler would never add nodes for the replacements of these pods.
		answer(check, kueue.CheckRejected, r.quote("has lost its nodes", revoked))
	case expired != nil && !admitted:
		retry(check, config, r.quote("has expired", expired))
	default:
		return false
	}
	return true
}

// retry takes the defaults of the schema if config, which may be nil, has no strategy.
func retry(check *kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfigSpec, cause string) {
	var strategy kueue.ProvisioningRetryStrategy
	if config != nil && config.RetryStrategy != nil {
		strategy = *config.RetryStrategy
	}
	attempt, limit := attemptOf(check), int64(ptr.Deref(strategy.BackoffLimitCount, 3))
	if attempt > limit {
		answer(check, kueue.CheckRejected, fmt.Sprintf("%s (no retry is left of %d)", cause, limit))
		return
	}
	doubled := int64(ptr.Deref(strategy.BackoffBaseSeconds, 60)) << min(attempt-1, 31)
	check.RequeueAfterSeconds = new(int32(min(doubled, int64(ptr.Deref(strategy.BackoffMaxSeconds, 1800)))))
	answer(check, kueue.CheckRetry, fmt.Sprintf("%s (retry %d of %d)", cause, attempt, limit))
}

// answerOrder sets the check of a Workload that has not been admitted, from the request that meets its order.
func answerOrder(check *kueue.AdmissionCheckState, r *request, o *order, config *kueue.ProvisioningRequestConfigSpec) {
	switch progress := meta.FindStatusCondition(r.Status.Conditions, "Provisioned"); {
	case answerLoss(check, r, config, false):
	case r.says("Provisioned") != nil:
		if check.State != kueue.CheckReady {
			ready(check, r, o, config)
		}
	case r.says("Accepted") == nil:
		answer(check, kueue.CheckPending, "Waiting for the autoscaler to accept "+requestKind+" "+r.Name)
	case progress == nil:
		answer(check, kueue.CheckPending, "The autoscaler has accepted "+requestKind+" "+r.Name)
	default:
		answer(check, kueue.CheckPending, r.quote("waits for nodes", progress))
	}
}

func ready(check *kueue.AdmissionCheckState, r *request, o *order, config *kueue.ProvisioningRequestConfigSpec) {
	message, selector := r.quote("is fulfilled", r.says("Provisioned")), map[string]string{}
	for _, entry := range ptr.Deref(config.PodSetUpdates, kueue.ProvisioningPodSetUpdates{}).NodeSelector {
		if value, found := r.Status.Details[entry.ValueFromProvisioningClassDetail]; found && len(validation.IsValidLabelValue(value)) == 0 {
			selector[entry.Key] = value
		} else {
			message += fmt.Sprintf("; the pods get no selector %s, as the detail %.100q is missing or no label value", entry.Key, entry.ValueFromProvisioningClassDetail)
		}
	}
	answer(check, kueue.CheckReady, message)
	check.PodSetUpdates = nil
	for _, name := range o.podSets {
		check.PodSetUpdates = append(check.PodSetUpdates, kueue.PodSetUpdate{
			Name: name, NodeSelector: selector, Annotations: map[string]string{consumeAnnotation: r.Name, classAnnotation: r.Spec.Class},
		})
	}
}

// consumed returns the request that the pods are told of, or "".
func consumed(check *kueue.AdmissionCheckState) string {
	if len(check.PodSetUpdates) == 0 {
		return ""
	}
	return check.PodSetUpdates[0].Annotations[consumeAnnotation]
}
