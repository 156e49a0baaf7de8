package engine

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// history says whom each Workload has preempted since its spec or the quota of its tree last changed. With several
// resources, priorities and policies, each step of a cycle of preemptions can be justified. Endless
// preemption would have to go round such a cycle twice, so the second round is refused.
type history map[types.UID]sets.Set[types.UID]

// jobID is the key of a Workload in the history. The slices of a chain have the same, since a job that grows back is the same job.
func jobID(wl *kueue.Workload) types.UID {
	if workload.Elastic(wl) {
		return types.UID(nameOf(wl).String())
	}
	return wl.UID
}

func (h history) record(preemptor, victim types.UID) {
	if h[preemptor] == nil {
		h[preemptor] = sets.New[types.UID]()
	}
	h[preemptor].Insert(victim)
}

// endFlight is for a decision that is no longer in flight, with the stored version of its Workload. If that does not show
// the preemption which d recorded, the record is taken back, or the next try could pass for the second round of a cycle.
func (h history) endFlight(d *Decision, stored *kueue.Workload) {
	if d == nil || d.recordedFor == "" {
		return
	}
	evicted := workload.Evictions(stored, workload.ReasonPreempted, "") > workload.Evictions(d.Workload, workload.ReasonPreempted, "")
	if d.Action == Evict && !evicted || d.Action == DropEarmark && workload.Is(stored, workload.QuotaHeld) ||
		d.Action == Shrink && workload.PodsTaken(d.Workload, stored) == 0 {
		h[d.recordedFor].Delete(jobID(stored))
	}
}

// wouldRepeatCycle reports whether the preemptor has evicted that victim before, and a chain of preemptions leads from the
// victim back to the preemptor.
func (h history) wouldRepeatCycle(preemptor, victim types.UID) bool {
	if !h[preemptor].Has(victim) {
		return false
	}
	seen := sets.New(victim)
	for frontier := []types.UID{victim}; len(frontier) > 0; frontier = frontier[1:] {
		for next := range h[frontier[0]] {
			if !seen.Has(next) {
				seen.Insert(next)
				frontier = append(frontier, next)
			}
		}
	}
	return seen.Has(preemptor)
}

func (h history) clone() history {
	cloned := make(history, len(h))
	for preemptor, victims := range h {
		cloned[preemptor] = victims.Clone()
	}
	return cloned
}

// Memory is what an engine knows that no object says: who has preempted whom, what users have consumed, and the runs that no
// ledger has yet. It never changes.
type Memory struct {
	history history
	users   map[types.NamespacedName]consumedByUsers
	runs    rules.Runs
}

// Memory returns a copy of it, with which another engine decides as this one would.
func (e *Engine) Memory() Memory {
	return Memory{e.preemptions.history.clone(), e.forest.usersUsage(), e.spending.Runs()}
}

// Recall takes over another engine's memory. Call it after showing the objects, since new quota wipes the memory.
func (e *Engine) Recall(m Memory) {
	e.refresh()
	e.preemptions.history = m.history.clone()
	e.recallUsers(m.users)
	e.spending.Recall(m.runs)
}
