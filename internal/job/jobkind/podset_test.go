package jobkind_test

import (
	"testing"

	"github.com/sluice/sluice/test/jobtest"
)

func TestAPathBesideThePodTemplateChargesNoJobForNothing(t *testing.T) {
	doc := docOf(t, "{job: {spec: {template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}}}}")
	for path, want := range map[string]string{
		"/spec/job":                    "spec.job is not a pod template: it has no spec.containers",
		"/spec/job/spec":               "spec.job.spec is not a pod template",
		"/spec/job/spec/template":      "",
		"/spec/job/spec/template/spec": "spec.job.spec.template.spec is not a pod template",
	} {
		s := describedBy(t, "{suspend: /spec/paused, active: 'false', podSets: [{name: main, template: "+path+"}]}")
		jobtest.WantError(t, path, s.Read(doc).Check(), want)
	}
}
