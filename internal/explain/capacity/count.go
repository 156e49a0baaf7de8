package capacity

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/inventory"
	"github.com/sluice/sluice/internal/workload"
)

// Count counts the objects that an engine is shown, Workloads included. It changes none of them.
func Count(objects []metav1.Object, devices inventory.Config, now time.Time) *api.Nodes {
	c := newCluster(objects, devices)
	taken := c.taken()
	answer := &api.Nodes{Basis: api.Basis{Time: metav1.NewTime(now)}, Flavors: []api.NodeGroup{}, Held: taken.held}
	inFlavor := map[string]bool{}
	add := func(flavor string, rows []api.NodeGroup) {
		slices.SortFunc(rows, func(a, b api.NodeGroup) int { return cmp.Or(cmp.Compare(a.Rack, b.Rack), cmp.Compare(a.Node, b.Node)) })
		whole := api.NodeGroup{Flavor: flavor}
		for i, row := range rows {
			inFlavor[row.Node] = true
			addTo(&whole, row)
			if i == 0 || rows[i-1].Rack != row.Rack {
				answer.Racks = append(answer.Racks, api.NodeGroup{Flavor: flavor, Rack: row.Rack})
			}
			addTo(&answer.Racks[len(answer.Racks)-1], row)
		}
		answer.Flavors, answer.Items = append(answer.Flavors, whole), append(answer.Items, rows...)
	}
	for _, flavor := range c.flavors {
		add(flavor.Name, c.nodesOf(flavor, taken, now))
	}
	var others []api.NodeGroup
	for _, node := range c.nodes {
		if !inFlavor[node.Name] {
			row := api.NodeGroup{Node: node.Name, Nodes: 1, Unavailable: "in no flavor"}
			row.Resources = taken.roomOn(row)
			others = append(others, row)
		}
	}
	if len(others) > 0 {
		add("", others)
	}
	return answer
}

func (c *cluster) nodesOf(flavor *kueue.ResourceFlavor, taken *taken, now time.Time) (rows []api.NodeGroup) {
	labelled := placement.NewScope(new(kueue.Topology), flavor.Spec.NodeLabels)
	scope, topology := labelled, c.topologies[flavor.Spec.TopologyName]
	if topology != nil {
		scope = placement.NewScope(topology, flavor.Spec.NodeLabels)
	}
	reserved := c.reservedNodes(flavor, scope, now)
	for _, node := range c.nodes {
		if _, has := labelled.PathOf(node); !has {
			continue
		}
		path, placeable := scope.PathOf(node)
		if placeable && workload.ByHost(scope.Levels) {
			path = path[:len(path)-1]
		}
		row := api.NodeGroup{Flavor: flavor.Name, Rack: strings.Join(path, "/"), Node: node.Name, Nodes: 1, Reservation: reserved[node.Name]}
		switch {
		case node.Unusable() != "":
			row.Unavailable = node.Unusable()
		case workload.QueueStopped(workload.StopPolicyOf(flavor)):
			row.Unavailable = "flavor on hold"
		case topology == nil && flavor.Spec.TopologyName != "":
			row.Unavailable = "Topology missing"
		case !placeable:
			row.Unavailable = "lacks a Topology label"
		case !c.queued.Has(flavor.Name):
			row.Unavailable = "flavor in no queue"
		default:
			row.Unavailable = cmp.Or(foreignTaint(node, flavor), taken.exhausted(node.Name))
		}
		row.Resources = taken.roomOn(row)
		rows = append(rows, row)
	}
	return rows
}

// foreignTaint names a taint that the flavor neither tolerates nor declares. One that is named after a resource of the node is meant
// for the pods that ask for that resource, so it does not count.
func foreignTaint(node *placement.Node, flavor *kueue.ResourceFlavor) string {
	for _, taint := range node.Taints {
		expected := placement.Tolerates(flavor.Spec.Tolerations, &taint) ||
			slices.ContainsFunc(flavor.Spec.NodeTaints, func(declared corev1.Taint) bool { return declared.MatchTaint(&taint) })
		for name := range node.Allocatable() {
			expected = expected || string(name) == taint.Key
		}
		if !expected {
			return "taint " + taint.Key
		}
	}
	return ""
}

// reservedNodes returns the open NodeReservation of each node from which the engine keeps the jobs of a flavor.
func (c *cluster) reservedNodes(flavor *kueue.ResourceFlavor, scope *placement.Scope, now time.Time) map[string]string {
	// A fence closes a whole domain of the narrowest level. Without a Topology that is the flavor.
	domains, nodes := map[string]string{}, map[string]string{}
	for _, r := range c.reservations {
		selector, err := metav1.LabelSelectorAsSelector(&r.Spec.NodeSelector)
		if err != nil || !engine.IsOpen(r, now) || !engine.Affects(selector, flavor) {
			continue
		}
		for _, node := range c.nodes {
			if path, inScope := scope.PathOf(node); inScope && selector.Matches(labels.Set(node.Labels)) {
				domains[strings.Join(path, "/")] = r.Name
			}
		}
	}
	if len(domains) == 0 {
		return nil
	}
	for _, node := range c.nodes {
		if path, inScope := scope.PathOf(node); inScope {
			nodes[node.Name] = domains[strings.Join(path, "/")]
		}
	}
	return nodes
}

// exhausted says which lack keeps jobs from what else a node has left, or returns "".
func (t *taken) exhausted(node string) string {
	if t.left(node, corev1.ResourcePods) == 0 {
		return "no room for a pod"
	}
	devicesLeft := false
	for name := range t.total[node] {
		devicesLeft = devicesLeft || t.devices.Has(name) && t.left(node, name) > 0
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if devicesLeft && t.total[node][name] > 0 && t.left(node, name) == 0 {
			return "no " + string(name) + " left"
		}
	}
	return ""
}

func (t *taken) roomOn(node api.NodeGroup) (rooms []api.Room) {
	for name, total := range t.total[node.Node] {
		if !t.devices.Has(name) && name != corev1.ResourceCPU && name != corev1.ResourceMemory {
			continue
		}
		used, free, reserved := min(t.used[node.Node][name], total), t.left(node.Node, name), quota.Amount(0)
		if node.Unavailable != "" {
			free = 0
		} else if node.Reservation != "" {
			free, reserved = 0, free
		}
		rooms = append(rooms, api.Room{
			Resource: name, Device: t.devices.Has(name), Total: total.Quantity(name), Free: free.Quantity(name),
			Used: used.Quantity(name), Reserved: reserved.Quantity(name), Unavailable: (total - used - free - reserved).Quantity(name),
		})
	}
	slices.SortFunc(rooms, func(a, b api.Room) int { return cmp.Compare(a.Resource, b.Resource) })
	return rooms
}

func addTo(group *api.NodeGroup, node api.NodeGroup) {
	group.Nodes++
	for _, room := range node.Resources {
		i, found := slices.BinarySearchFunc(group.Resources, room, func(a, b api.Room) int { return cmp.Compare(a.Resource, b.Resource) })
		if !found {
			group.Resources = slices.Insert(group.Resources, i, api.Room{Resource: room.Resource, Device: room.Device})
		}
		sum := &group.Resources[i]
		sum.Total.Add(room.Total)
		sum.Free.Add(room.Free)
		sum.Used.Add(room.Used)
		sum.Reserved.Add(room.Reserved)
		sum.Unavailable.Add(room.Unavailable)
	}
}
