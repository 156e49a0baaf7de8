package topology_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestARunningJobKeepsItsNodesWhenTheLevelsAndTheFlavorChange(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1 r2/n3=1")
	e.Job("gang", "main", gang(2), harness.Required(harness.Rack))
	wantGang(e, "gang", "n1 n2")
	before := uidsOn(e, "n1")
	harness.Update(e, e.Kueue.Topologies(), e.Name("racks"), func(topology *kueue.Topology) { topology.Spec.Levels = topology.Spec.Levels[1:] })
	harness.Update(e, e.Kueue.ResourceFlavors(), e.Name("racks"), func(flavor *kueue.ResourceFlavor) {
		flavor.Spec.Tolerations = append(flavor.Spec.Tolerations, corev1.Toleration{Key: "example.com/new", Operator: corev1.TolerationOpExists})
	})
	e.Settle()

	e.Job("fits", "main", gang(1))
	wantGang(e, "fits", "n3")
	e.Job("waits", "main", gang(1))
	e.WantWaiting("waits", "")
	e.Must(harness.Differ(uidsOn(e, "n1"), before))
	wantFinish(e, "gang")
	wantGang(e, "waits", "n1")
}

func TestAGroupWhoseNewPodSelectsOtherNodesStartsAgain(t *testing.T) {
	e := racks(suite.Parallel(t), "")
	setTier := func(tier string) {
		harness.Update(e, e.Kueue.ResourceFlavors(), e.Name("racks"), func(flavor *kueue.ResourceFlavor) { flavor.Spec.NodeLabels["tier"] = tier })
		e.Settle()
	}
	for _, tier := range []string{"old", "new"} {
		e.Node("racks", "r1/"+tier, "cpu=2", func(node *corev1.Node) { node.Labels["tier"] = tier })
	}
	setTier("old")
	group(e, 2)
	wantGroup(e, "old old")
	setTier("new")
	wantGroup(e, "old old")

	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, podsOn(e, "old")[0].Name, 1))
	member(e, 2, 0)
	e.WantCondition("g", harness.Condition{Type: "Evicted", Reason: "NodeFailures", Text: "selects tier=new"})
	e.WantPods(0, 0)
	group(e, 2)
	wantGroup(e, "new new")
}
