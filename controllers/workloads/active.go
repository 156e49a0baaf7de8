package workloads

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/sluice/sluice/internal/workload"
)

const causeRequeuingLimit = "RequeuingLimitExceeded"

// target records why the Workload is to be deactivated. Spec and status cannot change in one write, so
// the next step clears spec.active, and the one after it evicts.
func (p *plan) target(cause, eventReason, message string) {
	workload.SetCondition(p.edit(), workload.DeactivationTarget, true, cause, message, p.now)
	p.warn(eventReason, workload.Condition(p.want, workload.DeactivationTarget).Message)
}

// deactivate evicts an inactive Workload, and marks it as out of its queue once it holds no quota.
func (p *plan) deactivate() {
	p.completeRelease()
	wl := p.edit()
	cause, message := "", "The Workload is deactivated"
	if workload.Is(wl, workload.DeactivationTarget) {
		target := workload.Condition(wl, workload.DeactivationTarget)
		cause, message = target.Reason, target.Message
	}
	// A job is deleted some time after the operator deactivated it, but never after a person did. So that
	// reason replaces an earlier eviction's, and does not outlast a reactivation.
	evicted := workload.Condition(wl, workload.Evicted)
	outlasted := evicted != nil && strings.HasPrefix(evicted.Reason, workload.DeactivatedDueTo) &&
		workload.Is(wl, workload.Requeued) && !workload.HasQuota(wl)
	if cause != "" || outlasted {
		meta.RemoveStatusCondition(&wl.Status.Conditions, workload.Evicted)
	}
	p.evict(workload.ReasonDeactivated, cause, message)
	meta.RemoveStatusCondition(&wl.Status.Conditions, workload.DeactivationTarget)
	workload.ClearEarmark(wl)
	wl.Status.RequeueState = nil
	p.releaseOwnerless(message)
	if !workload.HasQuota(wl) && (cause != "" || !isDeactivation(keptOutBy(wl))) {
		reason := workload.ReasonDeactivated
		if cause != "" {
			reason = workload.DeactivatedDueTo + cause
		}
		workload.SetCondition(wl, workload.Requeued, false, reason, message, p.now)
	}
}

// reactivate gives a Workload that is active again a fresh start, whatever deactivated it.
func (p *plan) reactivate() {
	if isDeactivation(keptOutBy(p.want)) {
		workload.ResetChecks(p.edit(), p.now)
		workload.SetCondition(p.edit(), workload.Requeued, true, "Reactivated", "The Workload is active again", p.now)
	}
}

func isDeactivation(reason string) bool {
	return strings.HasPrefix(reason, workload.ReasonDeactivated)
}
