package capacity

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// bookings has the pods for which a topology assignment keeps room, and that are not bound yet.
type bookings struct {
	nodes   []*placement.Node
	byName  map[string]*placement.Node
	flavors map[string]*kueue.ResourceFlavor
	// domains has the nodes by some levels, and then by their values at those. It is filled as it is needed.
	domains map[string]map[string][]*placement.Node
	all     []booking
}

// booking is some pods of one size that are to run on some nodes.
type booking struct {
	nodes []*placement.Node
	each  amounts
	count int32
}

func newBookings(c *cluster) *bookings {
	b := &bookings{nodes: c.nodes, byName: map[string]*placement.Node{}, flavors: map[string]*kueue.ResourceFlavor{}, domains: map[string]map[string][]*placement.Node{}}
	for _, node := range c.nodes {
		b.byName[node.Name] = node
	}
	for _, flavor := range c.flavors {
		b.flavors[flavor.Name] = flavor
	}
	return b
}

func domainOf(node *placement.Node, levels []string) string {
	values := make([]string, len(levels))
	for i, level := range levels {
		values[i] = node.Labels[level]
	}
	return strings.Join(values, "/")
}

func (b *bookings) nodesIn(levels []string, domain string) []*placement.Node {
	key := strings.Join(levels, " ")
	if b.domains[key] == nil {
		b.domains[key] = map[string][]*placement.Node{}
		for _, node := range b.nodes {
			b.domains[key][domainOf(node, levels)] = append(b.domains[key][domainOf(node, levels)], node)
		}
	}
	return b.domains[key][domain]
}

// add books those of the wanted pods of a pod set that are not bound. boundTo has the node of each of the others.
func (b *bookings) add(wl *kueue.Workload, assigned kueue.PodSetAssignment, charged amounts, wanted int32, boundTo []string) {
	toCome := wanted - int32(len(boundTo))
	if assigned.TopologyAssignment == nil || toCome <= 0 {
		return
	}
	levels, first := assigned.TopologyAssignment.Levels, 0
	byHost := workload.ByHost(levels)
	if byHost {
		first = len(levels) - 1
	}
	bound := map[string]int32{}
	for _, name := range boundTo {
		if node := b.byName[name]; node != nil {
			bound[domainOf(node, levels[first:])]++
		}
	}
	each := sizeOf(wl, assigned.Name, charged)
	// Ranks fill the domains in order and mostly end in order, so those still to come are looked for from the last.
	for _, d := range slices.Backward(workload.DecodeTopology(assigned.TopologyAssignment)) {
		domain := strings.Join(d.Values[first:], "/")
		if count := min(d.Count-bound[domain], toCome); count > 0 {
			nodes := b.nodesIn(levels[first:], domain)
			if !byHost {
				nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *placement.Node) bool { return !b.mayUse(assigned, node) })
			}
			b.all, toCome = append(b.all, booking{nodes, each, count}), toCome-count
		}
	}
}

func (b *bookings) mayUse(assigned kueue.PodSetAssignment, node *placement.Node) bool {
	for _, name := range assigned.Flavors {
		if flavor := b.flavors[name]; flavor != nil &&
			(!labels.ValidatedSetSelector(flavor.Spec.NodeLabels).Matches(labels.Set(node.Labels)) || foreignTaint(node, flavor) != "") {
			return false
		}
	}
	return node.Unusable() == ""
}

// sizeOf returns what one pod takes of its node. Its charge lacks the resources that are excluded or transformed, and its template
// lacks claims and defaults, so this has the larger amount of the two.
func sizeOf(wl *kueue.Workload, podSet string, charged amounts) amounts {
	size := maps.Clone(charged)
	if i := slices.IndexFunc(wl.Spec.PodSets, func(p kueue.PodSet) bool { return p.Name == podSet }); i >= 0 {
		pod, _ := workload.ReadPod(wl.Spec.PodSets[i].Template.Raw) // A template that cannot be read gets no quota.
		if spec, err := pod.Spec(); err == nil {
			for name, amount := range cost.OnNode(spec, cost.Surroundings{Lenient: true}) {
				size[name] = max(size[name], amount)
			}
		}
	}
	size[corev1.ResourcePods] = 1
	return size
}

// enterIn assumes, as the engine does, that the pods in a domain of several nodes fill those in order.
func (b *bookings) enterIn(t *taken) {
	slices.SortStableFunc(b.all, func(x, y booking) int { return len(x.nodes) - len(y.nodes) })
	for _, pods := range b.all {
		// A name that is only charged, such as a transformation's output, is on no node.
		each := maps.Clone(pods.each)
		maps.DeleteFunc(each, func(name corev1.ResourceName, amount quota.Amount) bool {
			return amount == 0 || !slices.ContainsFunc(pods.nodes, func(node *placement.Node) bool { return t.total[node.Name][name] > 0 })
		})
		for _, node := range pods.nodes {
			fit := quota.Amount(pods.count)
			for name, amount := range each {
				fit = min(fit, t.left(node.Name, name)/amount)
			}
			for name, amount := range each {
				t.used.add(node.Name, name, amount*fit)
			}
			pods.count -= int32(fit)
		}
		// The pods that fit nowhere as a whole still keep what there is.
		for name, amount := range each {
			rest := amount.Times(pods.count)
			for _, node := range pods.nodes {
				part := min(rest, t.left(node.Name, name))
				t.used.add(node.Name, name, part)
				rest -= part
			}
		}
	}
}
