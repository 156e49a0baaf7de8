package builtin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/jobtest"
)

// repeated joins count items with commas, each with its number in the place of #.
func repeated(item string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func TestEachLimitTakesItsLargestInputAndNamesItselfForMore(t *testing.T) {
	const pod = "/spec/headGroupSpec/template/spec"
	for _, limit := range []struct {
		kind, edit, item string
		most             int
		want             string
	}{
		{"RayCluster", "/metadata/annotations: {kueue.x-k8s.io/admission-gated-by: '%s'}", "example.com/g#", 64, "65 gates, but may have at most 64"},
		{"RayCluster", pod + ": {containers: [{name: main}], initContainers: [%s]}", "{name: c#}", 255, "257 containers and init containers, but may have at most 256"},
		{"RayCluster", pod + ": {containers: [%s]}", "{resources: {requests: {a.io/r#: 1}, limits: {b.io/r#: 1}}}", 128, "258 resources, but may name at most 256"},
		{"RayCluster", pod + ": {containers: [{name: main}], tolerations: [%s]}", "{key: " + strings.Repeat("k", 1013) + "}", 255, "may have at most 262144"},
		{"TrainJob", "/spec/runtimePatches/0/trainingRuntimeSpec/template/spec/replicatedJobs/0/template/spec/template: {spec: {volumes: [%s]}}", "{name: " + strings.Repeat("v", 1010) + "#}", 63, "may have at most 65536"},
	} {
		s := jobtest.SpecimenOf(t, limit.kind)
		for count, want := range map[int]string{limit.most: "", limit.most + 1: limit.want} {
			job := s.Read(jobtest.Edited(t, s.New(), fmt.Sprintf(limit.edit, repeated(limit.item, count))))
			jobtest.WantError(t, fmt.Sprint(count, " in ", limit.edit), job.Check(), want)
		}
	}
}

// Parsing this amount would take minutes, in the goroutine that watches every job of the kind.
func TestARayHeadsAmountIsCheckedBeforeItIsCompared(t *testing.T) {
	s := jobtest.SpecimenOf(t, "RayCluster")
	job := s.Read(jobtest.Edited(t, s.New(), "/spec/gcsFaultToleranceOptions: {}", "/spec/headGroupSpec/template/spec/containers/0/resources/requests/cpu: '1e-999999999'"))
	jobtest.WantError(t, "a long exponent", job.Check(), "an exponent below 100")
}
