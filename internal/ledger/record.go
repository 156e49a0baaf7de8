package ledger

import (
	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Outcome is how a job ended.
type Outcome string

// The outcomes. A job that is Requeued has gone on in another queue, or with a new Workload, and gets another record.
const (
	Succeeded Outcome = "Succeeded"
	Failed    Outcome = "Failed"
	TimedOut  Outcome = "TimedOut"
	Deleted   Outcome = "Deleted"
	Requeued  Outcome = "Requeued"
)

// Outcomes lists them all.
var Outcomes = []Outcome{Succeeded, Failed, TimedOut, Deleted, Requeued}

// OutcomeOf returns the one that a Workload states, or "". A job that succeeds in the grace period after its time limit has succeeded.
func OutcomeOf(wl *kueue.Workload) Outcome {
	var reason string
	if workload.Is(wl, workload.Finished) {
		reason = workload.Condition(wl, workload.Finished).Reason
	}
	switch {
	case reason == workload.ReasonSucceeded:
		return Succeeded
	case workload.TimedOut(wl):
		return TimedOut
	case reason == workload.ReasonOwnerNotFound:
		return Deleted
	case reason != "":
		return Failed
	}
	return ""
}

// Record is one ended job. Its times are Unix seconds.
type Record struct {
	// ID is unique in a LocalQueue. After a failed write two pages may have the same record, of which a reader takes one.
	ID string `json:"id"`

	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Part       string `json:"part,omitempty"`
	Workload   string `json:"workload"`
	User       string `json:"user,omitempty"`
	Priority   int32  `json:"priority,omitempty"`
	// ClusterQueue is that of its last run, and Flavors are those of all its runs.
	ClusterQueue string   `json:"clusterQueue,omitempty"`
	Flavors      []string `json:"flavors,omitempty"`

	// Start is that of its first run, or 0.
	QueuedAt   int64 `json:"queuedAt"`
	Start      int64 `json:"start,omitempty"`
	End        int64 `json:"end"`
	Runs       int32 `json:"runs,omitempty"`
	RunSeconds int64 `json:"runSeconds,omitempty"`
	// Evictions are counted by their cause.
	Evictions map[string]int32 `json:"evictions,omitempty"`
	Used      Sums             `json:"used,omitempty"`

	Outcome Outcome `json:"outcome,omitempty"`
	Message string  `json:"message,omitempty"`
}

// WaitSeconds is all the time between its submission and its end in which it did not run.
func (r *Record) WaitSeconds() int64 { return max(r.End-r.QueuedAt-r.RunSeconds, 0) }

// Unfinished is the record so far of a job whose Workload no longer shows all that it has used, because it was
// evicted or resized. A job that runs straight through needs none.
type Unfinished struct {
	Record
	// Its admissions are counted up to Until, and what its pods took beyond those up to PodsUntil.
	Until     int64 `json:"until,omitempty"`
	PodsUntil int64 `json:"podsUntil,omitempty"`
	// LastStart is when its latest run began.
	LastStart int64 `json:"lastStart,omitempty"`
	// EarlierEvictions are those that its Workload had before this record began.
	EarlierEvictions map[string]int32 `json:"earlierEvictions,omitempty"`
}

// Recorded notes that a job has its record, for as long as a new leader could come upon its end again.
type Recorded struct {
	Workload string `json:"workload"`
	At       int64  `json:"at"`
	// Final means that its pods had gone by then, so that nothing later counts as its usage.
	Final bool `json:"final,omitempty"`
}
