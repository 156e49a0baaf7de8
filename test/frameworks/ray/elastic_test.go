package ray

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/frameworks/conformance"
	"github.com/sluice/sluice/test/integration/harness"
)

func autoscaled(kind conformance.Kind) conformance.Kind {
	return kind.Elastic().With("headGroupSpec:", "enableInTreeAutoscaling: true, headGroupSpec:", "minReplicas: 0", "minReplicas: 1")
}

// autoscale makes the request of Ray's autoscaler, which would run in the head pod, under the account that KubeRay has made for it.
func autoscale(e *harness.Env, replicas int, idle ...string) {
	e.T.Helper()
	clusters, err := e.Objects("rayclusters.v1.ray.io").Client.List(e.Ctx, metav1.ListOptions{})
	e.Must(errors.Join(err, harness.Differ(len(clusters.Items), 1)))
	name := clusters.Items[0].GetName()
	strategy, err := json.Marshal(map[string]any{"workersToDelete": append([]string{}, idle...)})
	e.Must(err)
	_, err = e.Cluster.Kubectl(e.Ctx, "patch", "--namespace", e.Namespace, "raycluster", name, "--as=system:serviceaccount:"+e.Namespace+":"+name, "--type=json", "--patch",
		fmt.Sprintf(`[{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": %d}, {"op": "add", "path": "/spec/workerGroupSpecs/0/scaleStrategy", "value": %s}]`, replicas, strategy))
	e.Must(err)
}

// lastReplica returns the pods of the running replica that has the highest index.
func lastReplica(e conformance.Env) (names []string) {
	byIndex := map[string][]string{}
	for _, pod := range e.Pods() {
		if index := pod.Labels["ray.io/worker-group-replica-index"]; index != "" && !harness.AwaitsRoom(&pod) {
			byIndex[index] = append(byIndex[index], pod.Name)
		}
	}
	return byIndex[slices.Max(slices.Collect(maps.Keys(byIndex)))]
}

// The head takes 1.5 CPUs with its autoscaler, and each replica 2.
func TestTheAutoscalerGrowsAndShrinksEachKind(t *testing.T) {
	t.Parallel()
	for _, kind := range []conformance.Kind{rayCluster, rayJob, rayService} {
		t.Run(kind.Resource, func(t *testing.T) {
			e, others := conformance.Begin(t, &fleet, autoscaled(kind)), kind.Pods-3
			e.WatchPods()
			wantUsed := func(replicas int) {
				t.Helper()
				e.WantUsage("main", "default", fmt.Sprintf("cpu=%dm", 1500+500*others+2000*replicas))
			}
			e.Queue("main", "cpu=9 memory=64Gi", conformance.Preempting())
			e.Submit()
			e.WantUp()
			first := e.WantJobSize(3+others, 0)

			// The CPU that is left would do for half a replica.
			autoscale(e.Env, 4)
			grown := e.WantJobSize(7+others, 2)
			e.WantSurvivors(first, grown)
			wantUsed(3)

			e.SmallRival(3)
			shrunk := e.WantJobSize(5+others, 4)
			e.WantSurvivors(grown, shrunk)
			e.WantSurvivors(first, shrunk)
			e.Finish("rival")
			e.WantSurvivors(shrunk, e.WantJobSize(7+others, 2))

			var idle []string
			for _, pod := range e.Pods() {
				if harness.AwaitsRoom(&pod) {
					idle = append(idle, pod.Name)
				}
			}
			autoscale(e.Env, 2, append(idle, lastReplica(e)...)...)
			e.WantSurvivors(first, e.WantJobSize(5+others, 0))
			wantUsed(2)
			e.WantEvictions()
			e.DeleteAndWantNothingLeft()
		})
	}
}

func TestAnAutoscaledJobIsLikeAnyOther(t *testing.T) { conformance.Run(t, &fleet, autoscaled(rayJob)) }

func TestTheAutoscalerWorksOnAWorker(t *testing.T) {
	t.Parallel()
	for _, kind := range []conformance.Kind{rayCluster, rayJob} {
		t.Run(kind.Resource, func(t *testing.T) {
			f, others := fleet.Parallel(t), kind.Pods-3
			manager, worker := conformance.NewEnv(f.Env, autoscaled(kind)), conformance.NewEnv(f.Workers[0].Env, autoscaled(kind))
			manager.Queue("main", conformance.Quota, f.Connect())
			worker.Queue("main", conformance.Quota)
			manager.Submit()
			first := worker.WantJobSize(3+others, 0)
			autoscale(worker.Env, 2)
			worker.WantSurvivors(first, worker.WantJobSize(5+others, 0))
			manager.WantUsage("main", "default", fmt.Sprintf("cpu=%dm", 5500+500*others))
			autoscale(worker.Env, 1, lastReplica(worker)...)
			worker.WantSurvivors(first, worker.WantJobSize(3+others, 0))
			manager.WantUsage("main", "default", fmt.Sprintf("cpu=%dm", 3500+500*others))
			manager.WantEvictions()
		})
	}
}

func TestTheExampleCluster(t *testing.T) {
	e := fleet.ManagerSuite().Parallel(t)
	e.Apply("manifests/examples/elastic/queue.yaml")
	e.Apply("manifests/examples/elastic/ray.yaml")
	first := e.WantSize("", 2, 0)
	autoscale(e, 10)
	e.WantSurvivors(first, e.WantSize("", 8, 3))
}

func TestAGroupThatStartsEmptyGetsAnyFlavorAndLargerPodsAreCharged(t *testing.T) {
	e := conformance.Begin(t, &fleet, autoscaled(rayCluster).With("replicas: 1, numOfHosts: 2, minReplicas: 1", "replicas: 0, minReplicas: 0"))
	for _, flavor := range []string{"small", "large"} {
		e.Flavor(flavor, kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"example.com/size": e.Name(flavor)}})
	}
	e.ClusterQueue("main", e.Quota("small", "cpu=2 memory=9Gi"), e.Quota("large", "cpu=9 memory=9Gi"))
	e.LocalQueue("main", "main")
	e.Submit()
	e.WantJobSize(1, 0)
	autoscale(e.Env, 2)
	e.WantJobSize(3, 0)
	e.WantHosts("ray.io/node-type=worker", "", map[string]string{"large": "2"})
	e.WantUsage("main", "large", "cpu=2")

	_, err := e.Stored.Client.Patch(e.Ctx, "job", types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/workerGroupSpecs/0/template/spec/containers/0/resources/requests/cpu", "value": "3"}]`), metav1.PatchOptions{})
	e.Must(err)
	e.WantUsage("main", "large", "cpu=6")
	e.WantJobSize(3, 0)
}
