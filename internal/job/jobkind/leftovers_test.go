package jobkind_test

import (
	"testing"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

func TestACopyOfAPodThatWaitsForAGrowthLosesItsGate(t *testing.T) {
	for name, strip := range map[string]func(map[string]any){"pod": jobkind.StripPod, "template": func(doc map[string]any) { jobkind.StripTemplate(doc, nil) }} {
		pod := jsondoc.Decode([]byte(`{
			"metadata": {"labels": {"kueue.x-k8s.io/podset": "main"}, "annotations": {"kueue.x-k8s.io/workload": "job-a", "kueue.x-k8s.io/workload-slice-name": "job-a"}},
			"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/elastic-job"}, {"name": "example.com/own"}]}}`))
		strip(pod)
		if jobkind.HasGate(pod, workload.ElasticGate) || !jobkind.HasGate(pod, "example.com/own") {
			t.Errorf("the copied %s is %s", name, jsondoc.Encode(pod))
		}
	}
}
