package harness

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestThePlacementChecksCanFail(t *testing.T) {
	flavor := names().Name("f")
	base := slices.Concat(queue("q", "9", "0"), stored(
		&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: flavor}, Spec: kueue.ResourceFlavorSpec{TopologyName: "hosts"}},
		&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{poolKey: flavor, Host: "n"}},
			Status:     corev1.NodeStatus{Allocatable: Resources("cpu=2 pods=9"), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}))
	placed := func(name string, count int32) []change {
		return waiting(name, "q", count, func(workload *kueue.Workload) {
			workload.UID, workload.Status.Conditions = types.UID(name), conditions(quotaReserved)
			workload.Status.Admission = &kueue.Admission{ClusterQueue: "q", PodSetAssignments: []kueue.PodSetAssignment{{
				Name: "main", Count: &count, Flavors: map[corev1.ResourceName]string{"cpu": flavor},
				TopologyAssignment: &kueue.TopologyAssignment{Levels: []string{Host}, Slices: []kueue.TopologySlice{{
					DomainCount: 1, ValuesPerLevel: []kueue.TopologyLevelValues{{Universal: new("n")}}, PodCounts: kueue.TopologyPodCounts{Universal: &count},
				}}},
			}}}
		})
	}
	sent := func(name string) []change {
		meta := metav1.ObjectMeta{UID: types.UID(name), Labels: map[string]string{podSetLabel: "main"}, Annotations: map[string]string{workloadAnnotation: "a"}}
		return stored(
			&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/topology"}}}},
			&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeSelector: map[string]string{Host: "n"}}})
	}
	for want, changes := range map[string][]change{
		"":             slices.Concat(placed("a", 1), sent("first"), waiting("b", "q", 2)),
		"overbooked":   slices.Concat(placed("a", 1), placed("b", 2)),
		"overfilled":   slices.Concat(placed("a", 1), sent("first"), sent("second")),
		"left waiting": slices.Concat(placed("a", 1), waiting("b", "q", 1)),
	} {
		err := checkPlacement(slices.Concat(base, changes), everything, flavor, []string{Host})
		if (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
