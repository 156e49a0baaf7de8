package provisioning

import (
	"cmp"
	"fmt"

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

// trueCondition returns the condition of that type if it is True, and otherwise nil.
func (r *request) trueCondition(conditionType string) *metav1.Condition {
	if meta.IsStatusConditionTrue(r.Status.Conditions, conditionType) {
		return meta.FindStatusCondition(r.Status.Conditions, conditionType)
	}
	return nil
}

func (r *request) describe(did string, c *metav1.Condition) string {
	return fmt.Sprintf("%s %s %s: %s", requestKind, r.Name, did, cmp.Or(c.Message, c.Reason))
}

func (p *plan) answer(check *kueue.AdmissionCheckState, state kueue.CheckState, message string) {
	workload.SetCheckState(check, state, message, p.now)
	if state == kueue.CheckPending {
		check.PodSetUpdates = nil
	}
}

// answerLoss reports whether the nodes will not come or are gone, and then sets check.
func (p *plan) answerLoss(check *kueue.AdmissionCheckState, r *request, config *kueue.ProvisioningRequestConfigSpec, admitted bool) bool {
	switch failed, revoked, expired := r.trueCondition("Failed"), r.trueCondition("CapacityRevoked"), r.trueCondition("BookingExpired"); {
	case failed != nil:
		p.retry(check, config, r.describe("has failed", failed))
	case revoked != nil:
		// The autoscaler would never add nodes for the replacements of these pods.
		p.answer(check, kueue.CheckRejected, r.describe("has lost its nodes", revoked))
	case expired != nil && !admitted:
		p.retry(check, config, r.describe("has expired", expired))
	default:
		return false
	}
	return true
}

// retry asks for another try after a backoff, or rejects the Workload if no try is left. If config is nil or has no
// strategy, the defaults of the schema apply.
func (p *plan) retry(check *kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfigSpec, cause string) {
	var strategy kueue.ProvisioningRetryStrategy
	if config != nil && config.RetryStrategy != nil {
		strategy = *config.RetryStrategy
	}
	attempt, limit := attemptOf(check), int64(ptr.Deref(strategy.BackoffLimitCount, 3))
	if attempt > limit {
		p.answer(check, kueue.CheckRejected, fmt.Sprintf("%s (no retry is left of %d)", cause, limit))
		return
	}
	doubled := int64(ptr.Deref(strategy.BackoffBaseSeconds, 60)) << min(attempt-1, 31)
	check.RequeueAfterSeconds = new(int32(min(doubled, int64(ptr.Deref(strategy.BackoffMaxSeconds, 1800)))))
	p.answer(check, kueue.CheckRetry, fmt.Sprintf("%s (retry %d of %d)", cause, attempt, limit))
}

// answerFromRequest sets the check of a Workload that has not been admitted, from the request that it wants.
func (p *plan) answerFromRequest(check *kueue.AdmissionCheckState, r *request, d *desiredRequest, config *kueue.ProvisioningRequestConfigSpec) {
	switch progress := meta.FindStatusCondition(r.Status.Conditions, "Provisioned"); {
	case p.answerLoss(check, r, config, false):
	case r.trueCondition("Provisioned") != nil:
		if check.State != kueue.CheckReady {
			p.ready(check, r, d, config)
		}
	case r.trueCondition("Accepted") == nil:
		p.answer(check, kueue.CheckPending, "Waiting for the autoscaler to accept "+requestKind+" "+r.Name)
	case progress == nil:
		p.answer(check, kueue.CheckPending, "The autoscaler has accepted "+requestKind+" "+r.Name)
	default:
		p.answer(check, kueue.CheckPending, r.describe("waits for nodes", progress))
	}
}

func (p *plan) ready(check *kueue.AdmissionCheckState, r *request, d *desiredRequest, config *kueue.ProvisioningRequestConfigSpec) {
	message, selector := r.describe("is fulfilled", r.trueCondition("Provisioned")), map[string]string{}
	for _, entry := range ptr.Deref(config.PodSetUpdates, kueue.ProvisioningPodSetUpdates{}).NodeSelector {
		if value, found := r.Status.Details[entry.ValueFromProvisioningClassDetail]; found && len(validation.IsValidLabelValue(value)) == 0 {
			selector[entry.Key] = value
		} else {
			message += fmt.Sprintf("; the pods get no selector %s, as the detail %.100q is missing or no label value", entry.Key, entry.ValueFromProvisioningClassDetail)
		}
	}
	p.answer(check, kueue.CheckReady, message)
	check.PodSetUpdates = nil
	for _, name := range d.podSets {
		check.PodSetUpdates = append(check.PodSetUpdates, kueue.PodSetUpdate{
			Name: name, NodeSelector: selector, Annotations: map[string]string{consumeAnnotation: r.Name, classAnnotation: r.Spec.Class},
		})
	}
}

// consumed returns the name of the request that the pods are annotated with, or "".
func consumed(check *kueue.AdmissionCheckState) string {
	if len(check.PodSetUpdates) == 0 {
		return ""
	}
	return check.PodSetUpdates[0].Annotations[consumeAnnotation]
}
