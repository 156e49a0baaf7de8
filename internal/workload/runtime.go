package workload

import (
	"errors"
	"math"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// RunTimeLimited marks a reservation that took its queue's default run time. Its message is that duration,
// and is a stored format. It is part of the reservation, so an edit of the default does not affect a job that runs.
const RunTimeLimited = "sluice.dev/RunTimeLimited"

// CausePreemptionLimit is the cause of a deactivation for a QueuePolicy's maxPreemptions.
const CausePreemptionLimit = "PreemptionLimitReached"

// SetDefaultRunTime records the limit that a reservation takes from its queue, or with 0 that it takes none.
func SetDefaultRunTime(wl *kueue.Workload, limit time.Duration, now time.Time) {
	if limit > 0 {
		SetCondition(wl, RunTimeLimited, true, "QueuePolicy", limit.String(), now)
	} else {
		removeCondition(wl, RunTimeLimited)
	}
}

// Limit returns the time limit of wl with all that it was extended by, if it has one of its own or its reservation has one.
func Limit(wl *kueue.Workload) (_ time.Duration, limited bool) {
	if own := wl.Spec.MaximumExecutionTimeSeconds; own != nil {
		return time.Duration(*own)*time.Second + ExtensionOf(wl).Added(), true
	}
	if limit := defaultRunTime(wl); limit > 0 && HasQuota(wl) {
		return limit + ExtensionOf(wl).Added(), true
	}
	return 0, false
}

// defaultRunTime returns what SetDefaultRunTime has recorded.
func defaultRunTime(wl *kueue.Workload) (limit time.Duration) {
	if Is(wl, RunTimeLimited) {
		limit, _ = time.ParseDuration(Condition(wl, RunTimeLimited).Message) // One that is damaged is no limit.
	}
	return limit
}

// RunTime returns how long the present or next run of wl may last. A limit of its own is for all its runs together.
func RunTime(wl *kueue.Workload) (_ time.Duration, limited bool) {
	limit, limited := Limit(wl)
	if wl.Spec.MaximumExecutionTimeSeconds != nil {
		limit -= time.Duration(ptr.Deref(wl.Status.AccumulatedPastExecutionTimeSeconds, 0)) * time.Second
	}
	return limit, limited
}

// ParseSeconds reads a length of time as users write it: a whole number of seconds, or a duration such as 4h or 1h30m.
func ParseSeconds(text string) (int32, error) {
	length, err := time.ParseDuration(text)
	if _, notANumber := strconv.Atoi(text); notANumber == nil {
		length, err = time.ParseDuration(text + "s")
	}
	if err != nil || length < time.Second || length > math.MaxInt32*time.Second || length%time.Second != 0 {
		return 0, errors.New("must be a whole number of seconds from 1 to 2147483647, or a duration such as 4h or 1h30m; write a day as 24h")
	}
	return int32(length / time.Second), nil
}

// EndsAt returns when an admitted Workload, or a growth that has quota, is stopped for its run time, if it ever is.
func EndsAt(wl *kueue.Workload) (_ time.Time, ends bool) {
	length, limited := RunTime(wl)
	if !limited || !Is(wl, Admitted) && !Is(wl, Grown) {
		return time.Time{}, false
	}
	return RunStart(wl).Add(length), true
}

// Evictions returns how often wl was evicted for that reason and cause.
func Evictions(wl *kueue.Workload, reason, cause string) int32 {
	for _, evictions := range ptr.Deref(wl.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
		if evictions.Reason == reason && evictions.UnderlyingCause == cause {
			return evictions.Count
		}
	}
	return 0
}

// ChangedAt returns when a condition that wl has was last changed, in Unix seconds.
func ChangedAt(wl *kueue.Workload, conditionType string) int64 {
	return max(Condition(wl, conditionType).LastTransitionTime.Unix(), wl.CreationTimestamp.Unix())
}

// HasRun reports whether wl is or has been admitted. Admitted=False alone does not say so, since it may be stored while a Workload first waits.
func HasRun(wl *kueue.Workload) bool {
	// The time of earlier runs is forgotten only when it has run out.
	return Is(wl, Admitted) || Condition(wl, Admitted) != nil &&
		(wl.Status.AccumulatedPastExecutionTimeSeconds != nil || ranOutOfTime(wl) || Evictions(wl, ReasonDeactivated, CauseOutOfTime) > 0)
}

// RunEnd returns when a run ended, given the first version of its Workload that no longer runs, or nil if that was deleted. If
// nothing stored says when, it is now. Both are Unix seconds.
func RunEnd(wl *kueue.Workload, now int64) int64 {
	switch {
	case wl == nil:
	case Condition(wl, Admitted) != nil && !Is(wl, Admitted):
		return min(ChangedAt(wl, Admitted), now)
	case Is(wl, Finished):
		return min(ChangedAt(wl, Finished), now)
	}
	return now
}

// QueuedAgainAt returns when wl last lost its quota or was queued again, or the zero time.
func QueuedAgainAt(wl *kueue.Workload) (latest time.Time) {
	if requeued := Condition(wl, Requeued); requeued != nil {
		latest = requeued.LastTransitionTime.Time
	}
	// A run can end without an eviction, as when the job's owner holds it, and that leaves Requeued as it was.
	if admitted := Condition(wl, Admitted); HasRun(wl) && !Is(wl, Admitted) && admitted.LastTransitionTime.After(latest) {
		latest = admitted.LastTransitionTime.Time
	}
	return latest
}

// TimedOut reports whether wl was deactivated for reaching its run time limit, and still is.
func TimedOut(wl *kueue.Workload) bool {
	return !Active(wl) && Is(wl, Evicted) && Condition(wl, Evicted).Reason == DeactivatedDueTo+CauseOutOfTime
}
