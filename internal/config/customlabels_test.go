package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCustomLabelsNeedTheirGate(t *testing.T) {
	const file = header + `
integrations: {labelKeysToCopy: [project]}
metrics:
  customLabels:
  - name: team
  - {name: tier, sourceKind: Workload, trackedValues: [a]}
  - {name: cost_centre, sourceKind: Workload, sourceAnnotationKey: example.com/cost, trackedValues: [a]}`
	wantCopied := func(s *Settings, want string) {
		t.Helper()
		if got := fmt.Sprint(s.KeysToCopy()); got != want {
			t.Errorf("Workloads get %s, want %s", got, want)
		}
	}
	off := load(t, file)
	expectNotices(t, off, "metrics.customLabels")
	wantCopied(off, "[project] []")

	on := load(t, file, "--feature-gates=CustomMetricLabels=true")
	expectNotices(t, on)
	wantCopied(on, "[project tier] [example.com/cost]")
	if diff := cmp.Diff(CustomLabel{Name: "team", SourceLabelKey: "team", SourceKind: ClusterQueueSource}, on.Metrics.CustomLabels[0]); diff != "" {
		t.Errorf("the defaults (-want +got):\n%s", diff)
	}
}

func TestACustomLabelCopiesNoAnnotationThatGivesAWorkloadRights(t *testing.T) {
	s := load(t, header+`
metrics:
  customLabels:
  - {name: boost, sourceKind: Workload, sourceAnnotationKey: kueue.x-k8s.io/priority-boost, trackedValues: ["1"]}
  - {name: added, sourceKind: Workload, sourceAnnotationKey: sluice.dev/add-time, trackedValues: [1h]}`, "--feature-gates=CustomMetricLabels=true")
	if _, annotations := s.KeysToCopy(); len(annotations) > 0 {
		t.Errorf("Workloads get %s from their jobs", annotations)
	}
}

func TestABadCustomLabelIsNamed(t *testing.T) {
	many := func(count int, format string) string {
		var items []string
		for i := range count {
			items = append(items, fmt.Sprintf(format, i))
		}
		return strings.Join(items, ", ")
	}
	const ofWorkloads = "{name: w%d, sourceKind: Workload, trackedValues: [a]}"
	load(t, header+"metrics: {customLabels: ["+many(6, "{name: q%d}")+", "+many(2, ofWorkloads)+", {name: c, sourceKind: Cohort, trackedValues: ["+many(16, "v%d")+"]}]}")
	for _, tc := range [][2]string{
		{"{name: cost-centre}", "[0].name"},
		{"{sourceLabelKey: a}", "[0].name"},
		{"{name: a}, {name: a, sourceKind: Cohort}", "[1].name: Duplicate"},
		{"{name: a_}", "[0].sourceLabelKey"},
		{"{name: a, sourceAnnotationKey: 'b c'}", "[0].sourceAnnotationKey"},
		{"{name: a, sourceLabelKey: b, sourceAnnotationKey: c}", "cannot be combined"},
		{"{name: a, sourceKind: Job}", "[0].sourceKind: Unsupported"},
		{"{name: a, sourceKind: Workload}", "[0].trackedValues"},
		{"{name: a, trackedValues: [b, b]}", "[0].trackedValues[1]: Duplicate"},
		{"{name: a, trackedValues: [" + many(17, "v%d") + "]}", "at most 16 values"},
		{"{name: a, sourceKind: Workload, trackedValues: [" + many(13, "v%d") + "]}", "at most 12 values"},
		{many(7, "{name: q%d}"), "at most 6 labels"},
		{many(3, ofWorkloads), "at most 2 labels"},
	} {
		if _, err := tryLoad(t, header+"metrics: {customLabels: ["+tc[0]+"]}"); err == nil || !strings.Contains(err.Error(), tc[1]) {
			t.Errorf("%s: got %v, want an error that says %q", tc[0], err, tc[1])
		}
	}
}
