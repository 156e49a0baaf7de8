package engine

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// This file stops the Workloads that are on reserved nodes while the window is open, or in a flavor that is drained.

// vacating has the Workloads that must be checked for that.
type vacating struct {
	// needed means that a window is open or a flavor is drained. Otherwise nobody is checked.
	needed bool
	// everybody is set by a change that may concern any Workload.
	everybody bool
	updated   sets.Set[*entry]
}

// reset is for a rebuild.
func (v *vacating) reset(cat *catalog) {
	v.needed = slices.ContainsFunc(cat.calendar.reserved, func(r *reservation) bool { return r.includes(cat.calendar.now) })
	for _, flavor := range cat.flavors {
		v.needed = v.needed || workload.StopPolicyOf(flavor) == kueue.HoldAndDrain
	}
	v.everybody, v.updated = true, sets.New[*entry]()
}

// note is called after each update. An engine that has never decided will check everybody, and so collects none.
func (v *vacating) note(w *entry) {
	if v.needed && !v.everybody && w.role == running {
		v.updated.Insert(w)
	}
}

func (e *Engine) vacate() {
	v := &e.vacating
	if !v.needed {
		return
	}
	suspects := v.updated
	if v.everybody || e.nodes.reshaped {
		for _, q := range e.forest.clusterQueues {
			maps.Copy(suspects, q.withQuota)
		}
	}
	v.everybody, v.updated = false, sets.New[*entry]()
	for _, w := range slices.SortedFunc(maps.Keys(suspects), victimOrder) {
		// One that is busy is updated again when its write ends, and a growth goes with its predecessor.
		if w.role == running && !w.busy() && !w.grows {
			if why := e.whyVacate(w); why != nil {
				e.issue(w, Decision{Action: Evict, Cause: why})
			}
		}
	}
}

func (e *Engine) whyVacate(w *entry) *cause.Cause {
	// One that has reached its limit is being stopped for that, and must not be queued again.
	if e.time.stopOf(w, w.queue) <= e.time.now {
		return nil
	}
	for _, c := range w.charges {
		if flavor := e.catalog.flavors[c.key.Value().Flavor]; c.amount > 0 && flavor != nil && workload.StopPolicyOf(flavor) == kueue.HoldAndDrain {
			return cause.StoppedForDrain(flavor.Name)
		}
	}
	for _, r := range e.time.against(w, e.time.now) {
		if e.isOn(w, r) {
			return cause.StoppedForReservation(r.fact())
		}
	}
	return nil
}
