package lifecycle

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// evict marks the Workload as evicted, which tells its job to stop. An earlier eviction keeps its reason.
func (p *plan) evict(reason, cause, message string) {
	if workload.Is(p.Want, workload.Evicted) {
		return
	}
	workload.Evict(p.edit(), reason, cause, message, p.Now)
	if workload.HasQuota(p.Want) {
		evicted := workload.Condition(p.Want, workload.Evicted)
		p.inform("EvictedDueTo"+evicted.Reason, evicted.Message)
	}
}

// applyStopPolicies evicts an admitted Workload if its queue is drained. A Workload that has quota but is not yet
// admitted loses that quota if its queue is stopped in any way, or gone.
func (p *plan) applyStopPolicies() {
	if !workload.HasQuota(p.Want) {
		return
	}
	local, cluster := "LocalQueue "+p.Want.Spec.QueueName, "ClusterQueue "+p.Want.Status.Admission.ClusterQueue
	if workload.Is(p.Want, workload.Admitted) {
		switch {
		case p.LocalQueue != nil && p.LocalQueue.Spec.StopPolicy == kueue.HoldAndDrain:
			p.evict(workload.ReasonLocalQueueStopped, "", local+" is stopped and drained")
		case p.ClusterQueue != nil && p.ClusterQueue.Spec.StopPolicy == kueue.HoldAndDrain:
			p.evict(workload.ReasonClusterQueueStopped, "", cluster+" is stopped and drained")
		}
		return
	}
	var why string
	switch {
	case p.LocalQueue == nil:
		why = local + " does not exist"
	case p.LocalQueue.DeletionTimestamp != nil:
		why = local + " is being deleted"
	case workload.QueueStopped(p.LocalQueue.Spec.StopPolicy):
		why = local + " is stopped"
	case p.ClusterQueue == nil:
		why = cluster + " does not exist"
	case p.ClusterQueue.DeletionTimestamp != nil:
		why = cluster + " is being deleted"
	case workload.QueueStopped(p.ClusterQueue.Spec.StopPolicy):
		why = cluster + " is stopped"
	default:
		return
	}
	workload.Release(p.edit(), workload.ReasonInadmissible, why, p.Now)
}

// delayRequeue keeps the Workload out of its queue at least until a moment.
func (p *plan) delayRequeue(until time.Time) {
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
// does not count as stopped: the Workload is requeued, and admission then reports the missing queue.
func (p *plan) requeue() {
	if state := p.Want.Status.RequeueState; state != nil && state.RequeueAt != nil {
		// The time stays in the status until the job's controller has set Requeued=False, as others may be looking for it.
		stopping := workload.HasQuota(p.Want) && workload.Is(p.Want, workload.Evicted) && notRequeuedReason(p.Want) == ""
		if !p.reached(state.RequeueAt.Time) || stopping {
			return
		}
		status := &p.edit().Status
		status.RequeueState.RequeueAt = nil
		if state.Count == nil {
			status.RequeueState = nil
		}
	}
	switch notRequeuedReason(p.Want) {
	case workload.ReasonPodsReadyTimeout, workload.ReasonAdmissionCheck:
		workload.SetCondition(p.edit(), workload.Requeued, true, "BackoffFinished", "The Workload may try again", p.Now)
	case workload.ReasonLocalQueueStopped:
		if p.LocalQueue == nil || !workload.QueueStopped(p.LocalQueue.Spec.StopPolicy) {
			workload.SetCondition(p.edit(), workload.Requeued, true, "LocalQueueRestarted", "The Workload is no longer in a stopped LocalQueue", p.Now)
		}
	case workload.ReasonClusterQueueStopped:
		if p.ClusterQueue == nil || !workload.QueueStopped(p.ClusterQueue.Spec.StopPolicy) {
			workload.SetCondition(p.edit(), workload.Requeued, true, "ClusterQueueRestarted", "The Workload is no longer in a stopped ClusterQueue", p.Now)
		}
	}
}

// notRequeuedReason returns the reason of Requeued=False, or "".
func notRequeuedReason(wl *kueue.Workload) string {
	if requeued := workload.Condition(wl, workload.Requeued); requeued != nil && requeued.Status == metav1.ConditionFalse {
		return requeued.Reason
	}
	return ""
}
