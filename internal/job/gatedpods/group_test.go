package gatedpods

import (
	"testing"

	"github.com/sluice/sluice/internal/workload"
)

// No webhook sees a pod without a queue label, whatever else its author puts on it.
func TestAGroupOfUncheckedPodsIsNotQueued(t *testing.T) {
	var pods []*Pod
	for _, annotations := range []string{"null", "{K/admission-gated-by: example.com/approver}"} {
		pods = append(pods, ReadPod(decoded(t, `{kind: Pod, spec: {schedulingGates: [{name: K/admission}]},
			metadata: {name: p, labels: {K/managed: "true", K/pod-group-name: g}, annotations: `+annotations+`}}`)))
	}
	want := GroupWant("g", pods, nil)
	if want.Obstacle == nil || want.Ask.Spec.PodSets != nil || len(workload.Gates(want.Ask.Annotations)) != 1 {
		t.Errorf("got %+v", want)
	}
}
