package pods

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/plans"
)

func TestOnlyTheFirstPodsArePlacedAsTheyStartAndTheirWritesAreSettledFirst(t *testing.T) {
	const twoGates = "spec: {schedulingGates: [{name: " + gatedpods.Gate + "}, {name: " + workload.TopologyGate + "}]}"
	wl := scene{kind: member, wl: plans.Edits{plans.Admitted}}.workload(t)
	wl.Status.Admission.PodSetAssignments[0].TopologyAssignment = workload.EncodeTopology([]string{"host"}, []workload.Domain{{Values: []string{"n1"}, Count: 2}})
	start := func(inDoubt startPods, pods ...string) startPods {
		f := scene{kind: member, pods: pods}.facts(t, wl.Name)
		f.inDoubt = inDoubt.onlyFor(f.pods)
		f.placeFirst = func(_ *kueue.Workload, pods []*live.Pod) map[types.UID][]write.Op {
			domains := map[types.UID][]write.Op{}
			for _, pod := range pods {
				if pod.PodSet != "main" || pod.TopologyGate != 0 {
					t.Errorf("the pod to place is not as its start leaves it: %+v", pod)
				}
				domains[pod.UID] = []write.Op{{}}
			}
			return domains
		}
		steps := f.set().membersOf(wl).start().Steps()
		return steps[len(steps)-1].(startPods)
	}
	want := func(what string, got startPods, placed bool, names ...string) {
		t.Helper()
		if !slices.EqualFunc(got.pods, names, func(pod *gatedpods.Pod, name string) bool {
			return pod.Name == name && (got.domains[pod.UID] != nil) == placed
		}) {
			t.Errorf("%s: got %d pods with the domains %v, want %v", what, len(got.pods), got.domains, names)
		}
	}
	first := start(startPods{}, twoGates, twoGates)
	want("a new gang", first, true, "train-0", "train-1")
	want("beside a pod that runs", start(startPods{}, running, twoGates), false, "train-1")
	first.pods = first.pods[1:]
	want("one write is in doubt", start(first, twoGates, twoGates), true, "train-1")
	want("it has been stored", start(first, twoGates, running+", metadata: {resourceVersion: '2'}"), false, "train-0")
}
