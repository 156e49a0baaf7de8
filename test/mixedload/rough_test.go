package mixedload

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/explain/forecast"
)

func play(t *testing.T, load Load, hurry func() bool) []forecast.Estimate {
	t.Helper()
	objects := load.Start().Objects
	for _, wl := range load.Workloads() {
		objects = append(objects, wl)
	}
	played, err := forecast.Play(t.Context(), forecast.Input{Config: load.Config(), Now: Now, Objects: objects, Hurry: hurry})
	if err != nil {
		t.Fatal(err)
	}
	return played.Estimates
}

func afterSteps(steps int) func() bool {
	return func() bool {
		steps--
		return steps < 0
	}
}

func TestAForecastInAHurryKeepsTheNearestStartsAndComesCloseToTheRest(t *testing.T) {
	load := New(1, 300, All)
	exact, hurried := play(t, load, nil), play(t, load, afterSteps(100))
	var factors []float64
	for i, e := range hurried {
		want := exact[i].Start
		if e.Start.IsZero() || !e.Rough && !e.Start.Equal(want) {
			t.Errorf("%s starts at %v, and is rough: %v. In full it starts at %v", e.Workload.Name, e.Start, e.Rough, want)
		}
		if e.Rough {
			factor := e.Start.Sub(Now).Seconds() / want.Sub(Now).Seconds()
			factors = append(factors, max(factor, 1/factor))
		}
	}
	if len(factors) < 100 || len(factors) > 250 {
		t.Fatalf("%d of the starts are rough", len(factors))
	}
	slices.Sort(factors)
	median, worstTenth := factors[len(factors)/2], factors[len(factors)*9/10]
	t.Logf("A rough wait is off by a factor of %.2f in the median, and of %.2f at the 90th percentile", median, worstTenth)
	if median > 1.5 {
		t.Errorf("a rough wait is off by a factor of %.2f in the median", median)
	}
}

func TestAHurryChangesNothingWithoutPreemptionAndBackfill(t *testing.T) {
	load := New(1, 200, Features{FairSharing: true, Topology: true, Budgets: true})
	exact := play(t, load, nil)
	for i, e := range play(t, load, afterSteps(0)) {
		if e.Rough || !e.Start.Equal(exact[i].Start) {
			t.Errorf("%s starts at %v, and is rough: %v. In full it starts at %v", e.Workload.Name, e.Start, e.Rough, exact[i].Start)
		}
	}
}
