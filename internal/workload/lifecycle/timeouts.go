package lifecycle

import (
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// PodsReady says when a Workload whose pods are not ready is evicted, and when it may try again.
type PodsReady struct {
	// Timeout runs from admission until the pods are first ready.
	Timeout time.Duration
	// RecoveryTimeout runs while pods that were ready are not. Zero means no limit.
	RecoveryTimeout time.Duration
	// BackoffBase is the first wait. Each later one is twice as long, up to BackoffMax.
	BackoffBase, BackoffMax time.Duration
	// BackoffLimit is how often a Workload may try again before it is deactivated. If nil, always.
	BackoffLimit *int32
}

// limitTime ends a run that is too long, or whose pods are not ready in time.
func (p *plan) limitTime() {
	runs := workload.MayRun(p.Want)
	if limit, _ := workload.Limit(p.Want); p.Want.Spec.MaximumExecutionTimeSeconds != nil {
		// The time can also run out while an evicted job stops.
		left := limit - workload.ExecutionTime(p.Want, p.Now)
		if runs && p.reached(p.Now.Add(left)) || left <= 0 && !workload.HasQuota(p.Want) {
			p.timeOut("The Workload ran for its maximum execution time of " + limit.String())
			return
		}
	} else if end, ends := workload.EndsAt(p.Want); runs && ends && p.reached(end) {
		p.timeOut(fmt.Sprintf("The Workload ran for %s, the default run time of its queue; the label %s sets another", limit, workload.MaxExecTimeLabel))
		return
	}
	policy := p.policy.PodsReady
	if !runs || policy == nil || workload.Is(p.Want, workload.PodsReady) {
		return
	}
	if !workload.AwaitsRecovery(p.Want) {
		if p.reached(workload.UnreadySince(p.Want).Add(policy.Timeout)) {
			p.backOff(workload.ReasonWaitForStart, "The pods were not ready within "+policy.Timeout.String())
		}
	} else if policy.RecoveryTimeout > 0 && p.reached(workload.UnreadySince(p.Want).Add(policy.RecoveryTimeout)) {
		p.backOff(workload.ReasonWaitForRecovery, "The pods were not ready again within "+policy.RecoveryTimeout.String())
	}
}

// timeOut has the Workload deactivated. If somebody activates it again, it begins with its whole first limit.
func (p *plan) timeOut(message string) {
	p.edit().Status.AccumulatedPastExecutionTimeSeconds = nil
	workload.ForgetMoreTime(p.edit(), p.Now)
	p.markForDeactivation(workload.CauseOutOfTime, workload.CauseOutOfTime, message)
}

// A job is warned when a tenth of its limit is left, or the longest notice if that is less. Below the shortest, nobody could act on it.
const shortestNotice, longestNotice = 2 * time.Second, 30 * time.Minute

// warnOfLimit tells a running job, once, that its limit is near.
func (p *plan) warnOfLimit() {
	end, ends := workload.EndsAt(p.Want)
	if !ends || p.Action == WriteSpec || !workload.MayRun(p.Want) || workload.Is(p.Want, workload.LimitNear) || workload.Is(p.Want, workload.DeactivationTarget) {
		return
	}
	limit, _ := workload.Limit(p.Want)
	if notice := min(limit/10, longestNotice); notice >= shortestNotice && p.reached(end.Add(-notice)) {
		const reason = "TimeLimitNear"
		message := fmt.Sprintf("The job is stopped at %s, when it reaches its time limit of %s", end.UTC().Format(time.RFC3339), limit)
		workload.SetCondition(p.edit(), workload.LimitNear, true, reason, message, p.Now)
		p.Events = append(p.Events, Event{Warning: true, Reason: reason, Message: message + ". kubectl sluice extend asks for more"})
	}
}

// backOff evicts a Workload whose pods are not ready. It stays out of its queue for longer each time, and is
// deactivated once it has used up its retries.
func (p *plan) backOff(cause, message string) {
	policy := p.policy.PodsReady
	count := ptr.Deref(ptr.Deref(p.Want.Status.RequeueState, kueue.RequeueState{}).Count, 0)
	if limit := policy.BackoffLimit; limit != nil && count >= *limit {
		p.markForDeactivation(causeRequeuingLimit, causeRequeuingLimit, fmt.Sprintf("%s, and the limit of %d retries is reached", message, *limit))
		return
	}
	wait := policy.BackoffBase
	for i := int32(0); i < count && wait > 0 && wait < policy.BackoffMax; i++ {
		wait *= 2
	}
	p.delayRequeue(p.Now.Add(min(wait, policy.BackoffMax)))
	p.edit().Status.RequeueState.Count = new(count + 1)
	p.evict(workload.ReasonPodsReadyTimeout, cause, message)
}
