package jobkind_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/test/jobtest"
)

func TestAPartialSchemaFits(t *testing.T) {
	crd := jobtest.FromYAML[jobkind.CRD](t, `
spec:
  scope: Namespaced
  versions:
  - served: true
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              paused: {type: boolean}
              roles: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}`)
	_, notes, err := jobkind.CompileFor(&crd, &v1alpha1.JobKind{Spec: jobtest.FromYAML[v1alpha1.JobKindSpec](t, `
suspend: /spec/paused
podSets: [{each: /spec/roles, nameFrom: /name, template: /pod, count: item.size}]
active: job.?status.?running.orValue(0) > 0`)})
	if diff := cmp.Diff([]string{`spec.active never finds job.status: the CRD's schema has no field "status" there`}, notes); diff != "" || err != nil {
		t.Errorf("error %v, notes %s", err, diff)
	}
}

func TestACRDWithoutASchemaFits(t *testing.T) {
	crd := jobtest.FromYAML[jobkind.CRD](t, "spec: {scope: Namespaced, names: {kind: Widget}, versions: [{name: v1, served: true}]}")
	spec := jobtest.FromYAML[v1alpha1.JobKindSpec](t, "{version: v1, kind: Widget, suspend: /spec/paused, podSets: [{name: main, template: /spec/pod}]}")
	if _, notes, err := jobkind.CompileFor(&crd, &v1alpha1.JobKind{Spec: spec}); notes != nil || err != nil {
		t.Errorf("error %v, notes %q", err, notes)
	}
}
