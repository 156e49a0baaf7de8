package client

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

func TestMonthsAreSelectedAndSummed(t *testing.T) {
	var ledgers []sluice.UsageLedger
	if err := yaml.UnmarshalStrict([]byte(`
- metadata: {namespace: team, name: main}
  entries:
  - {month: 2025-12, flavor: spot, resourceSeconds: {cpu: "3600"}}
  - {month: 2026-01, flavor: fast, resourceSeconds: {memory: 7200Gi}}
  - {month: 2026-01, flavor: spot, resourceSeconds: {cpu: "1800"}}
  - {month: 2026-02, flavor: spot, resourceSeconds: {cpu: 36e3}}`), &ledgers); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[UsageQuery][]string{
		{}:                               {" fast map[memory:2]", " spot map[cpu:11.5]"},
		{From: "2026-01", To: "2026-01"}: {" fast map[memory:2]", " spot map[cpu:0.5]"},
		{To: "2026-01", ByMonth: true}:   {"2025-12 spot map[cpu:1]", "2026-01 fast map[memory:2]", "2026-01 spot map[cpu:0.5]"},
		{From: "2027-01"}:                nil,
	} {
		var got []string
		for _, item := range query.sum(ledgers).Items {
			got = append(got, fmt.Sprint(item.Month, " ", item.Flavor, " ", item.ResourceHours))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", query, diff)
		}
	}
}

func TestBadMonthsAreRefused(t *testing.T) {
	for query, want := range map[UsageQuery]string{{From: "2026-1"}: "not a month", {To: "2026-01-15"}: "not a month", {From: "2026-02", To: "2026-01"}: "before the first"} {
		if _, err := ReadUsage(t.Context(), nil, query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", query, err, want)
		}
	}
}
