package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// end is a job that is to get its record.
type end struct {
	// of is the last version of its Workload.
	of *kueue.Workload
	id string
	at int64
	// final means that its pods have gone, stale that it was over before this leader began, and moved that it has only
	// left for another LocalQueue.
	final, stale, moved bool
}

func hasFinalizer(wl *kueue.Workload) bool { return slices.Contains(wl.Finalizers, workload.Finalizer) }

// over reports whether the job of a Workload, which is nil if it has gone, can use nothing more. A finished Workload keeps our
// finalizer for as long as it has pods.
func over(wl *kueue.Workload) bool {
	switch {
	case wl == nil:
		return true
	case workload.HasQuota(wl):
		return wl.DeletionTimestamp != nil && len(wl.Finalizers) == 0
	case workload.TimedOut(wl) && wl.Status.Admission == nil:
		return true
	}
	return !hasFinalizer(wl) && (wl.DeletionTimestamp != nil || workload.Is(wl, workload.Finished))
}

// getsRecord is false for a slice that its job outlives, and for a worker's copy that was only an offer.
func getsRecord(wl *kueue.Workload) bool {
	return wl.Spec.QueueName != "" && !workload.Superseded(wl) && !workload.IsGrowth(wl) &&
		(!workload.FromManager(wl) || workload.HasRun(wl))
}

// ends reports whether a job is to get its record when its Workload changes so. After is nil for a deletion.
func ends(before, after *kueue.Workload) bool {
	return !over(before) && over(after) && getsRecord(cmp.Or(after, before))
}

// endedAt returns when a job that is over ended, as far as its Workload says.
func endedAt(wl *kueue.Workload, now int64) int64 {
	switch {
	case workload.Is(wl, workload.Finished):
		return min(workload.ChangedAt(wl, workload.Finished), now)
	case workload.TimedOut(wl):
		return max(workload.ChangedAt(wl, workload.Evicted), workload.RunEnd(wl, now))
	}
	return now
}

// recordID is the same for all slices of an elastic job. A job that is activated again after its time has run out gets
// another record, and so another ID.
func recordID(wl *kueue.Workload) string {
	id := string(wl.UID)
	if workload.Elastic(wl) {
		// On a worker, the slices of one attempt differ only in the UID before the number.
		_, attempt, _ := strings.Cut(wl.Annotations[workload.AttemptAnnotation], "/")
		id = fmt.Sprint(workload.RunName(wl), "@", queuedAt(wl), "#", attempt)
	}
	if earlier := earlierTimeouts(wl); earlier > 0 {
		id = fmt.Sprint(id, "/", earlier)
	}
	return id
}

func earlierTimeouts(wl *kueue.Workload) int32 {
	all := workload.Evictions(wl, workload.ReasonDeactivated, workload.CauseOutOfTime)
	if workload.TimedOut(wl) {
		return all - 1
	}
	return all
}

func queuedAt(wl *kueue.Workload) int64 {
	if first := workload.ElasticityOf(wl).QueuedAt; workload.Predecessor(wl) != "" && !first.IsZero() {
		return first.Unix()
	}
	return wl.CreationTimestamp.Unix()
}

// begin returns the start of a job's record. If the job has had runs that this record will not have, it begins where the job was last queued.
func begin(wl *kueue.Workload) *ledger.Unfinished {
	job := &ledger.Unfinished{Record: ledger.Record{QueuedAt: queuedAt(wl)}}
	ranBefore := earlierTimeouts(wl) > 0 || ptr.Deref(wl.Status.AccumulatedPastExecutionTimeSeconds, 0) > 0
	if !ranBefore || workload.Condition(wl, workload.Requeued) == nil {
		return job
	}
	job.QueuedAt, job.EarlierEvictions = workload.ChangedAt(wl, workload.Requeued), evictionsOf(wl)
	if workload.HasQuota(wl) && workload.Is(wl, workload.Evicted) {
		job.EarlierEvictions[strings.TrimPrefix(workload.Condition(wl, workload.Evicted).Reason, workload.DeactivatedDueTo)]--
	}
	return job
}

// evictionsOf returns how often wl was evicted for each cause.
func evictionsOf(wl *kueue.Workload) map[string]int32 {
	counts := map[string]int32{}
	for _, evictions := range ptr.Deref(wl.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
		why := evictions.Reason
		if why == workload.ReasonDeactivated {
			why = cmp.Or(evictions.UnderlyingCause, why)
		}
		counts[why] += evictions.Count
	}
	return counts
}

// describe fills in what a version of its Workload says about a job.
func describe(job *ledger.Unfinished, id string, wl *kueue.Workload) {
	name := api.ObjectOf(wl)
	job.ID, job.APIVersion, job.Kind, job.Name, job.Part = id, name.APIVersion, name.Kind, name.Name, name.Part
	job.Workload, job.User, job.Priority, job.Evictions = wl.Name, workload.User(wl), workload.Priority(wl), evictionsOf(wl)
	for why, earlier := range job.EarlierEvictions {
		job.Evictions[why] -= earlier
	}
	// An eviction for running out of time is left out, because the record has it as its outcome.
	maps.DeleteFunc(job.Evictions, func(why string, count int32) bool { return count <= 0 || why == workload.CauseOutOfTime })
}

// longestMessage bounds the size of a record, in characters.
const longestMessage = 300

// outcome says how the job ended. goesOn reports whether the job of a Workload is still there, and has not ended.
func (e *end) outcome(goesOn func(*kueue.Workload) bool) (outcome ledger.Outcome, message string) {
	wl := e.of
	outcome = ledger.OutcomeOf(wl)
	switch {
	case e.moved:
		outcome, message = ledger.Requeued, "It was moved to another LocalQueue"
	case outcome == ledger.TimedOut:
		message = workload.WhyLeaving(wl)
	case outcome == ledger.Succeeded, outcome == ledger.Failed:
		message = workload.Condition(wl, workload.Finished).Message
	case goesOn(wl):
		outcome, message = ledger.Requeued, "Its Workload was replaced"
	case wl.Status.Admission == nil && workload.Condition(wl, workload.QuotaReserved) != nil:
		outcome, message = ledger.Deleted, "It was deleted while it waited: "+workload.Condition(wl, workload.QuotaReserved).Message
	default:
		outcome = ledger.Deleted
	}
	return outcome, fmt.Sprintf("%.*s", longestMessage, message)
}
