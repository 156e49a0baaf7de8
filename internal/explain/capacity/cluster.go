// Package capacity counts what the nodes of each flavor have free, used, reserved and unavailable. It counts the objects that an engine is
// shown. The operator has nodes among those only while a Topology exists, so Read can also get them from the API server.
package capacity

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/inventory"
	"github.com/sluice/sluice/internal/workload"
)

// cluster is all that is counted. The nodes, flavors and reservations are sorted by name.
type cluster struct {
	nodes        []*placement.Node
	foreignPods  []*placement.Pod
	startedPods  []*live.Pod
	devices      map[string]map[corev1.ResourceName]inventory.Count
	flavors      []*kueue.ResourceFlavor
	topologies   map[string]*kueue.Topology
	reservations []*sluice.NodeReservation
	// queued has the flavors that some ClusterQueue lists.
	queued sets.Set[string]
	// workloads are those that have quota in this cluster, by the name under which their pods run.
	workloads map[types.NamespacedName]*kueue.Workload
}

func newCluster(objects []metav1.Object, devices inventory.Config) *cluster {
	c := &cluster{
		devices: map[string]map[corev1.ResourceName]inventory.Count{}, topologies: map[string]*kueue.Topology{},
		queued: sets.New[string](), workloads: map[types.NamespacedName]*kueue.Workload{},
	}
	for _, obj := range objects {
		switch obj := obj.(type) {
		case *placement.Node:
			c.nodes = append(c.nodes, obj)
		case *placement.Pod:
			c.foreignPods = append(c.foreignPods, obj)
		case *live.Pod:
			c.startedPods = append(c.startedPods, obj)
		case *device.Node:
			c.devices[obj.Name] = inventory.Census(devices, obj)
		case *kueue.ResourceFlavor:
			c.flavors = append(c.flavors, obj)
		case *kueue.Topology:
			c.topologies[obj.Name] = obj
		case *sluice.NodeReservation:
			c.reservations = append(c.reservations, obj)
		case *kueue.ClusterQueue:
			for _, group := range obj.Spec.ResourceGroups {
				for _, flavor := range group.Flavors {
					c.queued.Insert(flavor.Name)
				}
			}
		case *kueue.Workload:
			// A growth that has quota covers the pods of its predecessor too.
			run := types.NamespacedName{Namespace: obj.Namespace, Name: workload.RunName(obj)}
			if other := c.workloads[run]; hasQuotaHere(obj) && (other == nil || workload.Predecessor(obj) == other.Name) {
				c.workloads[run] = obj
			}
		}
	}
	sortByName(c.nodes)
	sortByName(c.flavors)
	sortByName(c.reservations)
	return c
}

// hasQuotaHere is false for a dispatched job, whose pods are in another cluster.
func hasQuotaHere(wl *kueue.Workload) bool {
	return workload.HasQuota(wl) && !workload.Is(wl, workload.Finished) && workload.Worker(wl) == ""
}

func sortByName[T metav1.Object](objects []T) {
	slices.SortFunc(objects, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}
