package workloads

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// evict tells the job to stop, unless it has been told.
func (p *plan) evict(reason, cause, message string) {
	if workload.Is(p.want, workload.Evicted) {
		return
	}
	workload.Evict(p.edit(), reason, cause, message, p.now)
	if workload.HasQuota(p.want) {
		evicted := workload.Condition(p.want, workload.Evicted)
		p.tell("EvictedDueTo"+evicted.Reason, evicted.Message)
	}
}

// obeyQueues takes a reservation back from a Workload that has not started if its queue admits no more,
// and evicts one that has if its queue is drained.
func (p *plan) obeyQueues() {
	if !workload.HasQuota(p.want) {
		return
	}
	local, cluster := "LocalQueue "+p.want.Spec.QueueName, "ClusterQueue "+p.want.Status.Admission.ClusterQueue
	if workload.Is(p.want, workload.Admitted) {
		switch {
		case p.localQueue != nil && p.localQueue.Spec.StopPolicy == kueue.HoldAndDrain:
			p.evict(workload.ReasonLocalQueueStopped, "", local+" is stopped and drained")
		case p.clusterQueue != nil && p.clusterQueue.Spec.StopPolicy == kueue.HoldAndDrain:
			p.evict(workload.ReasonClusterQueueStopped, "", cluster+" is stopped and drained")
		}
		return
	}
	var why string
	switch {
	case p.localQueue == nil:
		why = local + " does not exist"
	case p.localQueue.DeletionTimestamp != nil:
		why = local + " is being deleted"
	case workload.QueueStopped(p.localQueue.Spec.StopPolicy):
		why = local + " is stopped"
	case p.clusterQueue == nil:
		why = cluster + " does not exist"
	case p.clusterQueue.DeletionTimestamp != nil:
		why = cluster + " is being deleted"
	case workload.QueueStopped(p.clusterQueue.Spec.StopPolicy):
		why = cluster + " is stopped"
	default:
		return
	}
	workload.Release(p.edit(), workload.ReasonInadmissible, why, p.now)
}

// limitTime ends a run that is too long, or whose pods are not ready in time.
func (p *plan) limitTime() {
	runs := workload.MayRun(p.want)
	if limit := p.want.Spec.MaximumExecutionTimeSeconds; limit != nil {
		// The time can also run out while an evicted job stops.
		left := seconds(*limit) - workload.ExecutionTime(p.want, p.now)
		if runs && p.reached(p.now.Add(left)) || left <= 0 && !workload.HasQuota(p.want) {
			p.edit().Status.AccumulatedPastExecutionTimeSeconds = nil
			p.target(workload.CauseOutOfTime, workload.CauseOutOfTime, "The Workload ran for its maximum execution time of "+seconds(*limit).String())
			return
		}
	} else if end, ends := workload.EndsAt(p.want); runs && ends && p.reached(end) {
		limit, _ := workload.RunTime(p.want)
		p.edit().Status.AccumulatedPastExecutionTimeSeconds = nil
		p.target(workload.CauseOutOfTime, workload.CauseOutOfTime,
			fmt.Sprintf("The Workload ran for %s, the default run time of its queue; the label %s sets another", limit, workload.MaxExecTimeLabel))
		return
	}
	policy := p.opts.PodsReady
	if !runs || policy == nil || workload.Is(p.want, workload.PodsReady) {
		return
	}
	if !workload.AwaitsRecovery(p.want) {
		if p.reached(workload.UnreadySince(p.want).Add(policy.Timeout)) {
			p.backOff(workload.ReasonWaitForStart, "The pods were not ready within "+policy.Timeout.String())
		}
	} else if policy.RecoveryTimeout > 0 && p.reached(workload.UnreadySince(p.want).Add(policy.RecoveryTimeout)) {
		p.backOff(workload.ReasonWaitForRecovery, "The pods were not ready again within "+policy.RecoveryTimeout.String())
	}
}

// backOff answers pods that are not ready: it evicts for longer each time, and in the end deactivates.
func (p *plan) backOff(cause, message string) {
	policy := p.opts.PodsReady
	count := ptr.Deref(ptr.Deref(p.want.Status.RequeueState, kueue.RequeueState{}).Count, 0)
	if limit := policy.BackoffLimit; limit != nil && count >= *limit {
		p.target(causeRequeuingLimit, causeRequeuingLimit, fmt.Sprintf("%s, and the limit of %d retries is reached", message, *limit))
		return
	}
	wait := policy.BackoffBase
	for i := int32(0); i < count && wait > 0 && wait < policy.BackoffMax; i++ {
		wait *= 2
	}
	p.delay(p.now.Add(min(wait, policy.BackoffMax)))
	p.edit().Status.RequeueState.Count = new(count + 1)
	p.evict(workload.ReasonPodsReadyTimeout, cause, message)
}

// delay keeps the Workload out of its queue at least until a moment.
func (p *plan) delay(until time.Time) {
	status := &p.edit().Status
	if status.RequeueState == nil {
		status.RequeueState = &kueue.RequeueState{}
	}
	until = until.Truncate(time.Second)
	if at := status.RequeueState.RequeueAt; at == nil || at.Time.Before(until) {
		status.RequeueState.RequeueAt = new(metav1.NewTime(until))
	}
}

// requeue returns an evicted Workload to its queue once the cause is gone. A queue that does not exist
// is not stopped, and the Workload is then told that it waits for one.
func (p *plan) requeue() {
	if state := p.want.Status.RequeueState; state != nil && state.RequeueAt != nil {
		if !p.reached(state.RequeueAt.Time) {
			return
		}
		status := &p.edit().Status
		status.RequeueState.RequeueAt = nil
		if state.Count == nil {
			status.RequeueState = nil
		}
	}
	switch keptOutBy(p.want) {
	case workload.ReasonPodsReadyTimeout, workload.ReasonAdmissionCheck:
		workload.SetCondition(p.edit(), workload.Requeued, true, "BackoffFinished", "The Workload may try again", p.now)
	case workload.ReasonLocalQueueStopped:
		if p.localQueue == nil || !workload.QueueStopped(p.localQueue.Spec.StopPolicy) {
			workload.SetCondition(p.edit(), workload.Requeued, true, "LocalQueueRestarted", "The Workload is no longer in a stopped LocalQueue", p.now)
		}
	case workload.ReasonClusterQueueStopped:
		if p.clusterQueue == nil || !workload.QueueStopped(p.clusterQueue.Spec.StopPolicy) {
			workload.SetCondition(p.edit(), workload.Requeued, true, "ClusterQueueRestarted", "The Workload is no longer in a stopped ClusterQueue", p.now)
		}
	}
}

// keptOutBy returns the reason of Requeued=False, or "".
func keptOutBy(wl *kueue.Workload) string {
	if requeued := workload.Condition(wl, workload.Requeued); requeued != nil && requeued.Status == metav1.ConditionFalse {
		return requeued.Reason
	}
	return ""
}
