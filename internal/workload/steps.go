package workload

import (
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// The schema allows far more, but a longer message costs every watcher bandwidth and memory.
const longestMessage = 4096

// EditStatus returns a copy of wl whose status may be changed. The rest is shared with wl.
func EditStatus(wl *kueue.Workload) *kueue.Workload {
	edited := *wl
	edited.Status = *wl.Status.DeepCopy()
	return &edited
}

// SetCondition sets a condition, and leaves it alone if it already says the same.
func SetCondition(wl *kueue.Workload, conditionType string, isTrue bool, reason, message string, now time.Time) {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	if len(message) > longestMessage {
		message = strings.ToValidUTF8(message[:longestMessage-len("...")], "") + "..."
	}
	if old := Condition(wl, conditionType); old != nil && old.Status == status && old.Reason == reason && old.Message == message {
		return
	}
	meta.SetStatusCondition(&wl.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: message,
		ObservedGeneration: wl.Generation, LastTransitionTime: storedTime(now),
	})
}

// removeCondition checks for the condition first, since the library copies all conditions even if it finds none to remove.
func removeCondition(wl *kueue.Workload, conditionType string) (removed bool) {
	return Condition(wl, conditionType) != nil && meta.RemoveStatusCondition(&wl.Status.Conditions, conditionType)
}

// storedTime returns now as the API server will store it, in whole seconds.
func storedTime(now time.Time) metav1.Time {
	return metav1.NewTime(now.Truncate(time.Second))
}

// Reserve gives wl its quota and the admission checks that go with it, and admits it if those allow.
func Reserve(wl *kueue.Workload, admission *kueue.Admission, checks []string, now time.Time) {
	// Another controller may have cleared the last admission, and left the conditions of that run.
	endRun(wl, now)
	wl.Status.Admission = admission
	wl.Status.ResourceRequests = nil
	ClearEarmark(wl)
	unblock(wl, QuotaReserved, now)
	// A verdict that is not met is about dependencies which have been removed since.
	if !Is(wl, DependenciesMet) {
		removeCondition(wl, DependenciesMet)
	}
	SetCondition(wl, QuotaReserved, true, QuotaReserved, "Quota is reserved in ClusterQueue "+admission.ClusterQueue, now)
	for _, past := range []string{Evicted, Preempted} {
		if Is(wl, past) {
			SetCondition(wl, past, false, QuotaReserved, "Earlier: "+Condition(wl, past).Message, now)
		}
	}
	SyncChecks(wl, checks, now)
	AdmitIfReady(wl, now)
}

// AdmitIfReady admits a Workload that has quota and whose checks are all Ready, once its pods are placed.
func AdmitIfReady(wl *kueue.Workload, now time.Time) {
	if HasQuota(wl) && !Leaving(wl) && !Is(wl, Admitted) && ChecksReady(wl) && !AwaitsTopology(wl) {
		SetCondition(wl, Admitted, true, Admitted, admittedMessage, now)
	}
}

// Evict tells the job of wl to stop. The quota stays reserved until Release. The cause refines the reason
// in the statistics and may be empty. A Workload that is already evicted keeps its first reason.
func Evict(wl *kueue.Workload, reason, cause, message string, now time.Time) {
	if Is(wl, Evicted) {
		return
	}
	if reason == ReasonDeactivated && cause != "" {
		SetCondition(wl, Evicted, true, DeactivatedDueTo+cause, message, now)
	} else {
		SetCondition(wl, Evicted, true, reason, message, now)
	}
	ResetChecks(wl, now)
	unblock(wl, reason, now)
	closePreemptionGates(wl, now)
	wl.Status.ClusterName, wl.Status.NominatedClusterNames, wl.Status.UnhealthyNodes = "", nil, nil
	// Evicting a job that has ended only clears away its pods, and its record must not say that it was cut short.
	if !Is(wl, Finished) {
		countEvictions(wl, reason, cause, 1)
	}
}

func countEvictions(wl *kueue.Workload, reason, cause string, count int32) {
	if wl.Status.SchedulingStats == nil {
		wl.Status.SchedulingStats = &kueue.SchedulingStats{}
	}
	stats := wl.Status.SchedulingStats
	i := slices.IndexFunc(stats.Evictions, func(e kueue.EvictionCount) bool { return e.Reason == reason && e.UnderlyingCause == cause })
	if i < 0 {
		stats.Evictions = append(stats.Evictions, kueue.EvictionCount{Reason: reason, UnderlyingCause: cause, Count: count})
	} else {
		stats.Evictions[i].Count += count
	}
}

// Preempt evicts wl to make room for another Workload; how is a reason of the Preempted condition.
func Preempt(wl *kueue.Workload, how, message string, now time.Time) {
	Evict(wl, ReasonPreempted, "", message, now)
	SetCondition(wl, Preempted, true, how, message, now)
}

// Release gives back the quota of wl, whose job must have no pods left. The reason and message become
// those of QuotaReserved=False. A job on a worker cluster may have pods that do not show here, so its Workload is
// evicted instead, and can be released once LeavingWorker is false.
func Release(wl *kueue.Workload, reason, message string, now time.Time) {
	if HasQuota(wl) && Worker(wl) != "" {
		Evict(wl, ReasonAdmissionCheck, "", message, now)
		return
	}
	if HasQuota(wl) && Is(wl, Evicted) {
		// Requeued may still be True from the last eviction, and its time must be the beginning of this wait.
		removeCondition(wl, Requeued)
	}
	endRun(wl, now)
	wl.Status.Admission, wl.Status.ClusterName, wl.Status.NominatedClusterNames = nil, "", nil
	SetCondition(wl, QuotaReserved, false, reason, message, now)
	SetDefaultRunTime(wl, 0, now)
	// The checks approved only this reservation, so the next one must pass them again.
	ResetChecks(wl, now)
	if removeCondition(wl, PodsWanted) {
		wl.Status.ReclaimablePods = nil
	}
	if Is(wl, Evicted) {
		evicted := Condition(wl, Evicted)
		atOnce := slices.Contains([]string{
			ReasonPreempted, ReasonNodeFailures, ReasonPodsWanted, ReasonPodsExceedAdmission, ReasonBudgetSpent, ReasonNodesReserved, ReasonFlavorDrained,
		}, evicted.Reason)
		SetCondition(wl, Requeued, atOnce, evicted.Reason, evicted.Message, now)
	}
}

// ReasonHoldLifted is that of Requeued=True after LiftHold.
const ReasonHoldLifted = "HoldLifted"

// LiftHold lets wl, which its job's controller has kept out, back into its queue.
func LiftHold(wl *kueue.Workload, now time.Time) {
	const message = "Queued again after the job was edited"
	ForgetLargerPods(wl)
	SetCondition(wl, QuotaReserved, false, ReasonPending, message, now)
	// The time of Requeued is the beginning of this wait, which would otherwise include the earlier run. If it is False, something else
	// still keeps the Workload out, and sets it later.
	if HasRun(wl) && Active(wl) && (Is(wl, Requeued) || Condition(wl, Requeued) == nil) {
		removeCondition(wl, Requeued)
		SetCondition(wl, Requeued, true, ReasonHoldLifted, message, now)
	}
}

const reasonNoReservation, noReservationMessage = "NoReservation", "The Workload has no quota"

// endRun resets the conditions that describe a run, and adds its length to the accumulated execution time.
func endRun(wl *kueue.Workload, now time.Time) {
	removeCondition(wl, PreemptionAllowed)
	if Is(wl, Admitted) {
		// A run that was ended for its length must not count against a reactivated Workload.
		if _, limited := RunTime(wl); !limited || !ranOutOfTime(wl) {
			wl.Status.AccumulatedPastExecutionTimeSeconds = new(int32(min(ExecutionTime(wl, now)/time.Second, math.MaxInt32)))
		}
		why := reasonNoReservation
		if !ChecksReady(wl) {
			why = "NoReservationUnsatisfiedChecks"
		}
		SetCondition(wl, Admitted, false, why, noReservationMessage, now)
	} else if admitted := Condition(wl, Admitted); admitted != nil && !strings.HasPrefix(admitted.Reason, reasonNoReservation) {
		SetCondition(wl, Admitted, false, reasonNoReservation, noReservationMessage, now)
	}
	if Condition(wl, PodsReady) != nil {
		SetCondition(wl, PodsReady, false, ReasonWaitForStart, "The Workload is not admitted", now)
	}
	for _, ofRun := range []string{ExcessAllowed, Grown, Shrunk, LimitNear} {
		removeCondition(wl, ofRun)
	}
	// A queue's default limit is for one run, and so is what was added to it.
	if wl.Spec.MaximumExecutionTimeSeconds == nil {
		ForgetMoreTime(wl, now)
	}
}

// CauseOutOfTime is the cause of a deactivation for exceeding a limit on run time.
const CauseOutOfTime = "MaximumExecutionTimeExceeded"

func ranOutOfTime(wl *kueue.Workload) bool {
	return Is(wl, Evicted) && Condition(wl, Evicted).Reason == DeactivatedDueTo+CauseOutOfTime ||
		Is(wl, DeactivationTarget) && Condition(wl, DeactivationTarget).Reason == CauseOutOfTime
}

// ExecutionTime returns for how long wl has been admitted, over all its runs.
func ExecutionTime(wl *kueue.Workload, now time.Time) time.Duration {
	total := time.Duration(ptr.Deref(wl.Status.AccumulatedPastExecutionTimeSeconds, 0)) * time.Second
	if Is(wl, Admitted) {
		total += max(now.Sub(RunStart(wl)), 0)
	}
	return total
}

// Finish ends wl for good, which frees all its quota but that of its live pods.
func Finish(wl *kueue.Workload, reason, message string, now time.Time) {
	ClearEarmark(wl)
	SetCondition(wl, Finished, true, reason, message, now)
}
