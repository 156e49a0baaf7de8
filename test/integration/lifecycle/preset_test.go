package lifecycle

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestANewObjectCanBeUpdatedWithTheReply(t *testing.T) {
	e := suite.Parallel(t)
	e.AwaitAddedWebhooks()
	meta := metav1.ObjectMeta{Name: e.Name("new")}
	flavor := harness.Create(e, e.Kueue.ResourceFlavors(), &kueue.ResourceFlavor{ObjectMeta: meta})
	class := harness.Create(e, e.Kueue.WorkloadPriorityClasses(), &kueue.WorkloadPriorityClass{ObjectMeta: meta, Value: 1})
	queue := harness.Create(e, e.Kueue.ClusterQueues(), &kueue.ClusterQueue{ObjectMeta: meta})
	check := harness.Create(e, e.Kueue.AdmissionChecks(), &kueue.AdmissionCheck{ObjectMeta: meta, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/other"}})
	for _, obj := range []metav1.Object{flavor, queue, check} {
		e.Must(harness.Differ(obj.GetFinalizers(), []string{"kueue.x-k8s.io/resource-in-use"}))
	}

	// Whatever the operator would write is stored by now.
	e.Settle()
	flavor.Spec.NodeLabels = map[string]string{"pool": "a"}
	_, err := e.Kueue.ResourceFlavors().Update(e.Ctx, flavor, metav1.UpdateOptions{})
	e.Must(err)
	for range 2 {
		class.Value++
		class, err = e.Kueue.WorkloadPriorityClasses().Update(e.Ctx, class, metav1.UpdateOptions{})
		e.Must(err)
		e.Settle()
	}
	// A ClusterQueue gets its status, and nothing else.
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Resource: "clusterqueues"})), 0))
}
