package jobkind_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

func TestAWorkloadHasEachEnvironmentVariableOnce(t *testing.T) {
	doc := jobWith(t, `spec: {template: {spec: {containers: [{name: c, env: [{name: A, value: first}, {name: B}, {name: A, value: last}]}]}}}`)
	template := string(batchKind(t).Read(doc).Request().PodSets[0].Template.Raw)
	if job := string(jsondoc.Encode(doc.Object)); !strings.Contains(template, `"env":[{"name":"B"},{"name":"A","value":"last"}]`) || !strings.Contains(job, "first") {
		t.Errorf("the Workload has %s, and the job is %s", template, job)
	}
}
