package client

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/ledger"
)

func TestUsageIsSelectedAndGrouped(t *testing.T) {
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
	// An earlier release has counted all before the last day of January.
	days := map[types.NamespacedName][]ledger.Day{{Namespace: "team", Name: "main"}: {
		{DayKey: ledger.DayKey{Day: "2026-01-31", ClusterQueue: "a", Cohort: "lab", Flavor: "spot", User: "alice"}, Used: ledger.Sums{"cpu": 900e3}},
		{DayKey: ledger.DayKey{Day: "2026-02-01", ClusterQueue: "a", Cohort: "lab", Flavor: "spot", User: "alice"}, Used: ledger.Sums{"cpu": 7200e3}},
		{DayKey: ledger.DayKey{Day: "2026-02-15", ClusterQueue: "b", Flavor: "spot", User: "bob"}, Used: ledger.Sums{"cpu": 28800e3}},
	}}
	cpu := []string{"cpu"}
	for _, test := range []struct {
		query UsageQuery
		want  string
	}{
		{UsageQuery{}, "team main fast map[memory:2]; team main spot map[cpu:11.5]; map[cpu:11.5 memory:2] []"},
		{UsageQuery{From: "2026-01", To: "2026-01", By: []string{"flavor"}}, "fast map[memory:2]; spot map[cpu:0.5]; map[cpu:0.5 memory:2] []"},
		{UsageQuery{To: "2026-01", ByMonth: true, By: []string{"namespace"}}, "team 2025-12 map[cpu:1]; team 2026-01 map[cpu:0.5 memory:2]; map[cpu:1.5 memory:2] []"},
		{UsageQuery{From: "2027-01"}, "map[] []"},
		{UsageQuery{By: []string{"user"}, Resources: cpu}, "map[cpu:1.25]; alice map[cpu:2.25]; bob map[cpu:8]; map[cpu:11.5] []"},
		{UsageQuery{By: []string{"cohort", "clusterqueue"}, From: "2026-02"}, "b map[cpu:8]; lab a map[cpu:2]; map[cpu:10] []"},
		{UsageQuery{By: []string{"user"}, From: "2026-02-01", To: "2026-02-14"}, "alice map[cpu:2]; map[cpu:2] []"},
		{UsageQuery{By: []string{"user"}, ByDay: true, From: "2026-01-31", To: "2026-02-01"}, "alice 2026-01 2026-01-31 map[cpu:0.25]; alice 2026-02 2026-02-01 map[cpu:2]; map[cpu:2.25] [2026-01]"},
	} {
		report, got := test.query.sum(ledgers, days), ""
		for _, item := range report.Items {
			got += strings.Join(strings.Fields(strings.Trim(fmt.Sprint(item.UsageKey), "{}")+" "+fmt.Sprint(item.ResourceHours)), " ") + "; "
		}
		got += fmt.Sprint(report.Totals, report.Incomplete)
		if got != test.want {
			t.Errorf("%+v:\n got %s\nwant %s", test.query, got, test.want)
		}
	}
}

func TestBadQueriesAreRefused(t *testing.T) {
	for want, query := range map[string]UsageQuery{
		`"2026-1" is not a month`: {From: "2026-1"}, `"2026-02-30" is not a month`: {To: "2026-02-30"}, "before the start": {From: "2026-02-01", To: "2026-01"},
		"only by user": {By: []string{"team"}},
	} {
		if _, err := ReadUsage(t.Context(), nil, query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", query, err, want)
		}
	}
}
