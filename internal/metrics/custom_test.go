package metrics

import (
	"slices"
	"strings"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/config"
)

func newLabelledBench(t *testing.T) *bench {
	opts := everything
	opts.CustomLabels = []config.CustomLabel{
		{Name: "a", SourceKind: config.ClusterQueueSource, SourceLabelKey: "owner"},
		{Name: "b", SourceKind: config.LocalQueueSource, SourceLabelKey: "watch"},
		{Name: "c", SourceKind: config.CohortSource, SourceAnnotationKey: "site"},
		{Name: "d", SourceKind: config.WorkloadSource, SourceLabelKey: "tier", TrackedValues: []string{"gold"}},
	}
	return newBench(t, opts)
}

func TestEachSeriesHasTheCustomLabelsOfItsKind(t *testing.T) {
	b := newLabelledBench(t)
	b.reachEverySeries()
	families, err := b.registry.Gather()
	b.must(err)
	for _, family := range families {
		var got string
		for _, label := range family.GetMetric()[0].GetLabel() {
			if name, custom := strings.CutPrefix(label.GetName(), "custom_"); custom {
				got += name
			}
		}
		name, want := family.GetName(), "a"
		has := func(part string) bool { return strings.Contains(name, part) }
		switch {
		case name == "kueue_admitted_active_workloads":
			want = "ad"
		case slices.ContainsFunc([]string{"local_queue", "creation_latency"}, has):
			want = "b"
		case has("kueue_cohort"):
			want = "c"
		case slices.ContainsFunc([]string{"budget", "admission_attempt"}, has):
			want = ""
		}
		if got != want {
			t.Errorf("%s has the custom labels %q, want %q", name, got, want)
		}
	}
}

func TestTheOldSeriesGoWhenAValueChanges(t *testing.T) {
	b := newLabelledBench(t)
	b.live()
	const some = `^(preempted|admitted_workloads|local_queue_admitted_w|cohort_subtree_admitted_w|workload_creation|reserving)`
	b.want(some, "admitted_workloads_total{cq,,high} 3", "cohort_subtree_admitted_workloads_total{root,,high} 3", "cohort_subtree_admitted_workloads_total{team,,high} 3",
		"local_queue_admitted_workloads_total{yes,lq,ns,high} 3", "preempted_workloads_total{,cq,InClusterQueue} 1", "reserving_active_workloads{cq,} 1",
		"workload_creation_latency_seconds{yes,Job} 1")

	team, err := b.cohorts.Get("team")
	b.must(err)
	cq, lq, cohort := b.cq.DeepCopy(), b.lq.DeepCopy(), team.DeepCopy()
	cq.Labels, lq.Labels["watch"], cohort.Annotations = map[string]string{"owner": "ml"}, "no", map[string]string{"site": "oslo"}
	b.store(cq)
	b.store(lq)
	b.store(cohort)
	// This is counted before the handlers hear of the edits, and must stay.
	change := b.submit("next")
	change(reserve)
	change(admit)
	b.clusterQueueChanged(b.cq, cq)
	b.localQueueChanged(b.lq, lq)
	b.cohortChanged(team, cohort)
	b.want(some, "admitted_workloads_total{cq,ml,high} 1", "cohort_subtree_admitted_workloads_total{root,,high} 4", "cohort_subtree_admitted_workloads_total{team,oslo,high} 1",
		"local_queue_admitted_workloads_total{no,lq,ns,high} 1", "reserving_active_workloads{cq,ml} 2")
}

func TestAdmittedWorkloadsAreSplitByTheirTrackedValues(t *testing.T) {
	b := newLabelledBench(t)
	b.want(`^admitted_active`, "admitted_active_workloads{cq,,} 0")
	for name, tier := range map[string]string{"a": "gold", "b": "tin", "c": ""} {
		change := b.submit(name)
		change(func(wl *kueue.Workload) { wl.Labels = map[string]string{"tier": tier} })
		change(reserve)
		change(admit)
	}
	b.submit("not-admitted")(reserve)
	b.want(`^admitted_active`, "admitted_active_workloads{cq,,gold} 1", "admitted_active_workloads{cq,,"+untracked+"} 2")
}
