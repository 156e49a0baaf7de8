package simulate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/forecast"
)

// baseline returns the input of a forecast of the cluster alone, from a moment. It must be called before the files are loaded.
func (w *world) baseline(ctx context.Context, now time.Time) (forecast.Input, error) {
	alone := *w
	alone.opts.Now, alone.documents, alone.byKey, alone.report = now, slices.Clone(w.documents), maps.Clone(w.byKey), Report{}
	if err := alone.load(ctx, nil); err != nil {
		return forecast.Input{}, err
	}
	input, _, err := alone.wholeInput(ctx, nil)
	return input, err
}

// playForward replaces the cluster's Workloads with what they will be when the files are applied.
func (w *world) playForward(ctx context.Context) error {
	input, err := w.baseline(ctx, w.opts.Present)
	if err != nil {
		return err
	}
	then, err := forecast.Advance(ctx, input, w.opts.Now)
	if err != nil {
		return err
	}
	w.stopped = sets.New[types.NamespacedName]()
	for _, doc := range w.documents {
		wl, isWorkload := doc.typed.(*kueue.Workload)
		later, played := then[doc.GetUID()]
		if !isWorkload || !played {
			continue
		}
		if later == nil || later.Status.Admission != wl.Status.Admission {
			w.stopped.Insert(types.NamespacedName{Namespace: wl.Namespace, Name: wl.Name})
		}
		doc.typed = later
		if later == nil {
			delete(w.byKey, keyOf(doc))
		}
	}
	w.documents = slices.DeleteFunc(w.documents, func(doc *document) bool { return w.byKey[keyOf(doc)] != doc })
	w.report.Assumptions = append(w.report.Assumptions, "The queue is played forward to that time. Jobs that end before it are not listed, and budgets lack their further hours")
	return nil
}

// Difference says what the files do to a job.
type Difference string

// The differences. A job that gets a known start time, or can start at all, counts as Earlier, and the reverse as Later.
const (
	New     Difference = "New"
	Evicted Difference = "Evicted"
	Earlier Difference = "Earlier"
	Later   Difference = "Later"
)

// Change is the future of a job for which the files make a difference.
type Change struct {
	Job
	Difference Difference `json:"difference"`
	// Before is its future without the files, and is absent for a new job.
	Before *Job `json:"before,omitempty"`
}

// reportChanges lists the jobs of the files that are new, then the evicted jobs, and then those whose start moves, of all namespaces.
func (w *world) reportChanges(without, with *forecast.Forecast) {
	before, names := map[types.UID]forecast.Estimate{}, jobNames{}
	for _, e := range without.Estimates {
		before[e.Workload.UID] = e
	}
	changes := map[Difference][]Change{}
	for _, job := range w.report.Jobs {
		if job.Source != nil && job.Workload == "" {
			changes[New] = append(changes[New], Change{Job: job, Difference: New})
		}
	}
	for _, e := range with.Estimates {
		if old, known := before[e.Workload.UID]; known {
			if difference := differenceOf(old, e); difference != "" {
				changes[difference] = append(changes[difference], Change{Job: names.describe(e), Difference: difference, Before: new(names.describe(old))})
			}
		}
	}
	w.report.Changes = slices.Concat(changes[New], changes[Evicted], changes[Earlier], changes[Later])
}

func differenceOf(old, cur forecast.Estimate) Difference {
	// The jobs without a known start come last, in this order.
	lateness := func(e forecast.Estimate) int {
		return slices.Index([]forecast.Outcome{forecast.Unknown, forecast.Blocked, forecast.Never}, e.Outcome)
	}
	was, is := firstEviction(old), firstEviction(cur)
	switch order := cmp.Or(cmp.Compare(lateness(cur), lateness(old)), cur.Start.Compare(old.Start)); {
	case !is.IsZero() && (was.IsZero() || is.Before(was)):
		return Evicted
	case order < 0:
		return Earlier
	case order > 0:
		return Later
	}
	return ""
}

func firstEviction(e forecast.Estimate) time.Time {
	for _, run := range e.Runs {
		if run.Eviction != nil {
			return run.End
		}
	}
	return time.Time{}
}
