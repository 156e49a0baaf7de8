//go:build browser

package dashboard

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/ledger"
)

func oneQueue(name string) api.Queues {
	return api.Queues{Items: []api.Queue{{Kind: api.ClusterQueue, Name: name}}}
}

// backlog has the jobs from first to last, waiting in that order.
func backlog(first, last int) (jobs api.Jobs) {
	for i := first; i <= last; i++ {
		name, start := fmt.Sprint("sweep-", i), time.Now().Add(time.Duration(i)*time.Minute)
		jobs.Items = append(jobs.Items, api.Job{
			Object:   api.Object{APIVersion: "batch/v1", Kind: "Job", Namespace: "team", Name: name},
			Workload: "job-" + name, UID: types.UID(fmt.Sprintf("%036d", i)), LocalQueue: "main", ClusterQueue: "gpu",
			Requests: corev1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("1536Mi"), "example.com/gpu": resource.MustParse("1")},
			State:    api.Waiting, Position: i - first + 1, Cause: `Waiting for quota in ClusterQueue "gpu": flavor "spot" has too little example.com/gpu free (1 needed)`,
			QueuedAt: new(metav1.Now()), EstimatedStart: api.TimeOrNil(start), EstimatedEnd: api.TimeOrNil(start.Add(time.Minute)),
		})
	}
	return jobs
}

// ledgerOf returns the ledger of the LocalQueue main of a namespace.
func ledgerOf(t *testing.T, namespace string, recent ledger.Recent, entries ...sluice.UsageEntry) sluice.UsageLedger {
	t.Helper()
	data, err := packed.Encode(recent)
	if err != nil {
		t.Fatal(err)
	}
	return sluice.UsageLedger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "main"}, Recent: data, Entries: entries}
}

func rackedNode(rack, name string) corev1.Node {
	room := corev1.ResourceList{"cpu": resource.MustParse("96"), "memory": resource.MustParse("1Ti"), "example.com/gpu": resource.MustParse("8"), "pods": resource.MustParse("110")}
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": rack, corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// setRacks gives the cluster one flavor with a Topology, its queue and its nodes.
func (s *standIn) setRacks(flavor string, nodes ...corev1.Node) {
	levels := []kueue.TopologyLevel{{NodeLabel: "rack"}, {NodeLabel: corev1.LabelHostname}}
	s.set("topologies", kueue.TopologyList{Items: []kueue.Topology{{ObjectMeta: metav1.ObjectMeta{Name: "racks"}, Spec: kueue.TopologySpec{Levels: levels}}}})
	s.set("resourceflavors", kueue.ResourceFlavorList{Items: []kueue.ResourceFlavor{{ObjectMeta: metav1.ObjectMeta{Name: flavor}, Spec: kueue.ResourceFlavorSpec{TopologyName: "racks"}}}})
	groups := []kueue.ResourceGroup{{Flavors: []kueue.FlavorQuotas{{Name: flavor}}}}
	s.set("clusterqueues", kueue.ClusterQueueList{Items: []kueue.ClusterQueue{{Spec: kueue.ClusterQueueSpec{ResourceGroups: groups}}}})
	s.set("nodes", corev1.NodeList{Items: nodes})
}
