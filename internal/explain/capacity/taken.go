package capacity

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

type amounts map[corev1.ResourceName]quota.Amount

// table has amounts by the name of a node or a flavor.
type table map[string]amounts

func (t table) add(key string, name corev1.ResourceName, amount quota.Amount) {
	if t[key] == nil {
		t[key] = amounts{}
	}
	t[key][name] = t[key][name].Plus(amount)
}

// taken is what pods and admissions take.
type taken struct {
	// requested is what bound pods request, by node name. booked is the room kept for pods that are not bound yet, by hostname.
	requested, booked table
	held              []api.HeldQuota
}

// podSetPods are the bound pods of one pod set.
type podSetPods struct {
	bound, running int32
	byHost         map[string]int32
}

func (c *cluster) taken() taken {
	t := taken{requested: table{}, booked: table{}}
	hostnames := map[string]string{}
	for _, node := range c.nodes {
		hostnames[node.Name] = node.Hostname()
	}
	podSets := map[placement.Owner]podSetPods{}
	for _, p := range c.pods {
		for name, amount := range p.Requests() {
			t.requested.add(p.NodeName, name, amount)
		}
		pods := podSets[p.owner]
		if pods.byHost == nil {
			pods.byHost = map[string]int32{}
		}
		pods.bound++
		pods.byHost[hostnames[p.NodeName]]++
		if p.running {
			pods.running++
		}
		podSets[p.owner] = pods
	}
	for _, wl := range c.workloads {
		t.addWorkload(wl, podSets)
	}
	slices.SortStableFunc(t.held, func(a, b api.HeldQuota) int {
		return cmp.Or(cmp.Compare(a.Flavor, b.Flavor), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return t
}

func (t *taken) addWorkload(wl *kueue.Workload, podSets map[placement.Owner]podSetPods) {
	held := table{}
	for _, assigned := range wl.Status.Admission.PodSetAssignments {
		admitted, granted := workload.PodCounts(wl, assigned)
		if admitted == 0 {
			continue
		}
		wanted := granted - workload.Reclaimable(wl, assigned.Name)
		pods := podSets[placement.Owner{Namespace: wl.Namespace, Workload: workload.RunName(wl), PodSet: assigned.Name}]
		toCome := pods.toCome(assigned.TopologyAssignment, wanted)
		for name, total := range assigned.ResourceUsage {
			each := quota.AmountOf(name, total) / quota.Amount(admitted)
			if each > 0 && wanted > pods.running {
				held.add(assigned.Flavors[name], name, each.Times(wanted-pods.running))
			}
			for host, count := range toCome {
				t.booked.add(host, name, each.Times(count))
			}
		}
	}
	for _, flavor := range sets.List(sets.KeySet(held)) {
		resources := corev1.ResourceList{}
		for name, amount := range held[flavor] {
			resources[name] = amount.Quantity(name)
		}
		t.held = append(t.held, api.HeldQuota{Object: api.ObjectOf(wl), Flavor: flavor, Resources: resources})
	}
}

// toCome returns how many pods each host still expects. It is empty unless the assignment names hosts.
func (p podSetPods) toCome(assignment *kueue.TopologyAssignment, wanted int32) map[string]int32 {
	if assignment == nil || !workload.ByHost(assignment.Levels) {
		return nil
	}
	hosts, left := map[string]int32{}, wanted-p.bound
	// Ranks fill the domains in order and mostly end in order, so those still to come are looked for from the last.
	for _, domain := range slices.Backward(workload.DecodeTopology(assignment)) {
		host := domain.Values[len(domain.Values)-1]
		if count := min(domain.Count-p.byHost[host], left); count > 0 {
			hosts[host] += count
			left -= count
		}
	}
	return hosts
}
