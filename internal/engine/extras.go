package engine

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Extra is what live pods are charged beyond what their stored Workload says, which is what ChargesOf returns.
type Extra struct {
	// Workload is not stored if Stray is set; see Standing.
	Workload *kueue.Workload
	Stray    bool
	// Charges are empty once the extra charge has ended.
	Charges []Charge
	// Since is how far back the stored objects show the charge. Only the first call of TakeExtras sets it: later ones
	// tell of what has just changed.
	Since time.Time
}

// extras has the part of each entry's charges that is due to its pods alone.
type extras struct {
	current map[*entry]charges
	// changed is nil until somebody asks, as nobody does on a replica that does not lead.
	changed sets.Set[*entry]
}

func (x *extras) set(w *entry, more charges) {
	if more == nil && x.current[w] == nil {
		return
	}
	delete(x.current, w)
	if more != nil {
		x.current[w] = more
	}
	if x.changed != nil {
		x.changed.Insert(w)
	}
}

// TakeExtras returns the extra charges that may have changed since the last call, and all of them at the first.
func (e *Engine) TakeExtras() (taken []Extra) {
	e.refresh()
	x := &e.pods.extras
	first := x.changed == nil
	if first {
		x.changed = sets.KeySet(x.current)
	}
	for w := range x.changed {
		extra := Extra{Workload: w.obj, Stray: strings.HasPrefix(string(w.obj.UID), strayPrefix), Charges: x.current[w].exported()}
		if first {
			extra.Since = e.pods.extraSince(w)
		}
		taken = append(taken, extra)
	}
	clear(x.changed)
	// A stray entry that replaces another has its UID, so the ends must come first.
	slices.SortFunc(taken, func(a, b Extra) int { return len(a.Charges) - len(b.Charges) })
	return taken
}

// extraSince returns when the last of the pods of w came, or when w finished if that was later.
func (p *livePods) extraSince(w *entry) (since time.Time) {
	if w.finished() {
		since = workload.Condition(w.obj, workload.Finished).LastTransitionTime.Time
	}
	if g := p.of(w); g != nil && g.newest.After(since) {
		since = g.newest
	}
	return since
}
