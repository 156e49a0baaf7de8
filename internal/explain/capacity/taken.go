package capacity

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

type amounts = map[corev1.ResourceName]quota.Amount

// table has amounts by the name of a node or a flavor.
type table map[string]amounts

func (t table) add(key string, name corev1.ResourceName, amount quota.Amount) {
	if t[key] == nil {
		t[key] = amounts{}
	}
	t[key][name] = t[key][name].Plus(amount)
}

// taken is what the nodes have, and what pods and admissions take of that.
type taken struct {
	// These are by node. used includes the room kept for pods that are not bound yet, and unusable has devices that no claim can get.
	total, used, unusable table
	// devices has the names of all resources that are counted as devices.
	devices sets.Set[corev1.ResourceName]
	held    []api.HeldQuota
}

func (t *taken) left(node string, name corev1.ResourceName) quota.Amount {
	return t.total[node][name].Minus(t.used[node][name]).Minus(t.unusable[node][name])
}

// podSetPods are the bound pods of one pod set.
type podSetPods struct {
	running int32
	// nodes has the name of each pod's node.
	nodes []string
}

func (c *cluster) taken() *taken {
	t := &taken{total: table{}, used: table{}, unusable: table{}, devices: sets.New[corev1.ResourceName]()}
	podSets := t.addPods(c.foreignPods, c.startedPods)
	for _, node := range c.nodes {
		for name, total := range node.Allocatable() {
			t.total.add(node.Name, name, total)
			if api.IsDevice(name) {
				t.devices.Insert(name)
			}
		}
		for name, count := range c.devices[node.Name] {
			// Where a device plugin advertises the same name, pods get that and no claim.
			if t.total[node.Name][name] == 0 {
				t.devices.Insert(name)
				t.total.add(node.Name, name, count.Total)
				t.unusable.add(node.Name, name, count.Unusable)
				// A pod that requests a class's extended resource has a claim too, and must not count twice.
				delete(t.used[node.Name], name)
				t.used.add(node.Name, name, count.Allocated)
			}
		}
	}
	expected := newBookings(c)
	for _, wl := range slices.SortedFunc(maps.Values(c.workloads), func(a, b *kueue.Workload) int { return cmp.Compare(a.UID, b.UID) }) {
		t.addWorkload(wl, podSets, expected)
	}
	expected.enterIn(t)
	slices.SortStableFunc(t.held, func(a, b api.HeldQuota) int {
		return cmp.Or(cmp.Compare(a.Flavor, b.Flavor), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return t
}

func (t *taken) addPods(foreign []*placement.Pod, started []*live.Pod) map[placement.Owner]podSetPods {
	for _, pod := range foreign {
		for name, amount := range pod.Requests() {
			t.used.add(pod.NodeName, name, amount)
		}
	}
	podSets, decoded := map[placement.Owner]podSetPods{}, map[live.Requests]corev1.ResourceList{}
	for _, pod := range started {
		if pod.NodeName == "" {
			continue
		}
		if decoded[pod.Requests] == nil {
			decoded[pod.Requests] = pod.Requests.List()
		}
		for name, request := range decoded[pod.Requests] {
			t.used.add(pod.NodeName, name, quota.AmountOf(name, request))
		}
		t.used.add(pod.NodeName, corev1.ResourcePods, 1)
		owner := placement.Owner{Namespace: pod.Namespace, Workload: pod.Workload().Name, PodSet: pod.PodSet}
		pods := podSets[owner]
		if pod.Health == live.Healthy || pod.Terminating() {
			pods.running++
		}
		pods.nodes = append(pods.nodes, pod.NodeName)
		podSets[owner] = pods
	}
	return podSets
}

func (t *taken) addWorkload(wl *kueue.Workload, podSets map[placement.Owner]podSetPods, expected *bookings) {
	held := table{}
	for _, assigned := range wl.Status.Admission.PodSetAssignments {
		admitted, wanted := workload.PodCounts(wl, assigned)
		if admitted == 0 {
			continue
		}
		pods := podSets[placement.Owner{Namespace: wl.Namespace, Workload: workload.RunName(wl), PodSet: assigned.Name}]
		charged := amounts{}
		for name, total := range assigned.ResourceUsage {
			charged[name] = quota.AmountOf(name, total) / quota.Amount(admitted)
			if charged[name] > 0 && wanted > pods.running {
				held.add(assigned.Flavors[name], name, charged[name].Times(wanted-pods.running))
			}
		}
		expected.add(wl, assigned, charged, wanted, pods.nodes)
	}
	for _, flavor := range sets.List(sets.KeySet(held)) {
		resources := corev1.ResourceList{}
		for name, amount := range held[flavor] {
			resources[name] = amount.Quantity(name)
		}
		t.held = append(t.held, api.HeldQuota{Object: api.ObjectOf(wl), Flavor: flavor, Resources: resources})
	}
}
