package lifecycle

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/sluice/sluice/internal/workload"
)

const causeRequeuingLimit = "RequeuingLimitExceeded"

// markForDeactivation records why the Workload is to be deactivated. Spec and status cannot change in one write, so
// the next step clears spec.active, and the one after it evicts.
func (p *plan) markForDeactivation(cause, eventReason, message string) {
	workload.SetCondition(p.edit(), workload.DeactivationTarget, true, cause, message, p.Now)
	p.Events = append(p.Events, Event{Warning: true, Reason: eventReason, Message: workload.Condition(p.Want, workload.DeactivationTarget).Message})
}

// deactivate evicts an inactive Workload, and marks it as out of its queue once it has no quota.
func (p *plan) deactivate() {
	p.completeRelease()
	wl := p.edit()
	cause, message := "", "The Workload is deactivated"
	if workload.Is(wl, workload.DeactivationTarget) {
		target := workload.Condition(wl, workload.DeactivationTarget)
		cause, message = target.Reason, target.Message
	}
	// The reason of Evicted decides whether the job is later deleted: it may be if the operator deactivated it, but
	// never if a person did. So the operator's reason replaces that of an earlier eviction, and is itself replaced
	// if a person has reactivated and deactivated the Workload since.
	evicted := workload.Condition(wl, workload.Evicted)
	reactivatedSince := evicted != nil && strings.HasPrefix(evicted.Reason, workload.DeactivatedDueTo) &&
		workload.Is(wl, workload.Requeued) && !workload.HasQuota(wl)
	if cause != "" || reactivatedSince {
		meta.RemoveStatusCondition(&wl.Status.Conditions, workload.Evicted)
	}
	p.evict(workload.ReasonDeactivated, cause, message)
	meta.RemoveStatusCondition(&wl.Status.Conditions, workload.DeactivationTarget)
	workload.ClearEarmark(wl)
	wl.Status.RequeueState = nil
	p.releaseOwnerless(message)
	if !workload.HasQuota(wl) && (cause != "" || !isDeactivation(notRequeuedReason(wl))) {
		reason := workload.ReasonDeactivated
		if cause != "" {
			reason = workload.DeactivatedDueTo + cause
		}
		workload.SetCondition(wl, workload.Requeued, false, reason, message, p.Now)
	}
}

// reactivate gives a Workload that is active again a fresh start, whatever deactivated it.
func (p *plan) reactivate() {
	if isDeactivation(notRequeuedReason(p.Want)) {
		workload.ResetChecks(p.edit(), p.Now)
		workload.SetCondition(p.edit(), workload.Requeued, true, "Reactivated", "The Workload is active again", p.Now)
	}
}

// dropHoldNote is for a Workload that was activated by hand. The note would make its next deactivation look like that old hold.
func (p *plan) dropHoldNote() {
	annotations := maps.Clone(p.read.Annotations)
	delete(annotations, workload.HeldByAnnotation)
	delete(annotations, workload.HoldReasonAnnotation)
	p.editSpec().Annotations = annotations
}

func isDeactivation(reason string) bool {
	return strings.HasPrefix(reason, workload.ReasonDeactivated)
}
