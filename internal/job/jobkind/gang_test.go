package jobkind_test

import (
	"strings"
	"testing"

	"k8s.io/utils/ptr"
)

func TestAGangLimitsHowFewPodsAJobGets(t *testing.T) {
	const (
		partial = `metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: "2"}}`
		elastic = `metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true", sluice.dev/min-pods: "2"}}`
		named   = `spec: {template: {spec: {schedulingGroup: {podGroupName: group}}}}`
	)
	gang := func(fields string) string { return `spec: {scheduling: {schedulingPolicy: {gang: {` + fields + `}}}}` }
	// The job has four pods. A minimum of 0 stands for all of them.
	for _, test := range []struct {
		name, mode, edit string
		least            int32
		warning          string
	}{
		{"partial, no gang", partial, `spec: {scheduling: {schedulingPolicy: {basic: {}}}}`, 2, ""},
		{"partial, a smaller gang", partial, gang("minCount: 1"), 2, ""},
		{"partial, a larger gang", partial, gang("minCount: 3"), 3, "minCount of its gang, which is 3"},
		{"partial, a gang of the full size", partial, gang("minCount: 4"), 0, "minCount of its gang, which is 4"},
		{"partial, a gang that follows the size", partial, gang(""), 2, ""},
		{"partial, a PodGroup of the user's", partial, named, 0, "PodGroup group"},
		{"elastic, a smaller gang", elastic, gang("minCount: 1"), 2, "backoffLimit"},
		{"elastic, a larger gang", elastic, gang("minCount: 3"), 3, "minCount of its gang, which is 3"},
		{"elastic, a gang that follows the size", elastic, gang(""), 0, "give the gang a minCount"},
		{"elastic, disrupted together", elastic, `spec: {scheduling: {schedulingPolicy: {gang: {minCount: 1}}, disruptionMode: {all: {}}}}`, 0, "disruptionMode"},
		{"elastic, a PodGroup of the user's", elastic, named, 0, "PodGroup group"},
		{"elastic without a minimum", `metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true"}}`, gang("minCount: 1"), 0, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			job := batchKind(t).Read(jobWith(t, test.mode, test.edit))
			if err := job.Check(); err != nil {
				t.Fatal(err)
			}
			least := job.Request().PodSets[0].MinCount
			if job.Elastic() {
				least = job.Elasticity()["main"].Min
			}
			if got := ptr.Deref(least, 0); got != test.least || len(job.GroupedPodSets()) != 1 {
				t.Errorf("the minimum is %d, want %d, and the pod sets in a PodGroup are %q", got, test.least, job.GroupedPodSets())
			}
			if !strings.Contains(job.Warning, test.warning) || test.warning == "" && job.Warning != "" {
				t.Errorf("the warning is %q, want %q", job.Warning, test.warning)
			}
		})
	}
}
