package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/placement"
)

// queueTopology says how a ClusterQueue places pods.
type queueTopology struct {
	// These say whether some and whether all of its flavors have a Topology. If all have, even pods that ask for none are placed.
	some, all bool
	// remote means that its Workloads run on other clusters, which place them.
	remote bool
}

func (cat *catalog) topologyOf(cq *kueue.ClusterQueue) queueTopology {
	t := queueTopology{remote: cat.hasCheck(cq, multiClusterController, "")}
	plain := false
	for _, group := range cq.Spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			has := cat.flavors[quotas.Name] != nil && cat.flavors[quotas.Name].Spec.TopologyName != ""
			t.some, plain = t.some || has, plain || !has
		}
	}
	t.all = t.some && !plain
	return t
}

// planTopology says for each option of p whether and how its pods are placed, and returns what bars the line, or nil.
func (cat *catalog) planTopology(p *plan, nodes *placement.Cluster) *cause.Cause {
	s, topology := &p.line.shape, p.queue.topology
	for i, podSet := range s.PodSets {
		if podSet.Count == 0 || podSet.Topology == nil && !topology.all {
			continue
		}
		if len(s.together(i)) > 2 {
			return cause.GroupTooLarge(podSet.Group)
		}
		if len(p.uncovered) == 0 && !slices.ContainsFunc(p.choices, func(a flavorChoice) bool { return slices.Contains(a.podSets, i) }) {
			return cause.NoFlavorToPlaceIn(podSet.Name, p.queue.name)
		}
	}
	for n := range p.choices {
		a := &p.choices[n]
		wanted := topology.all || slices.ContainsFunc(a.podSets, func(i int) bool { return s.PodSets[i].Topology != nil })
		if !wanted && !topology.some || !slices.ContainsFunc(a.podSets, func(i int) bool { return p.full[i] > 0 }) {
			continue
		}
		for pick := range a.options {
			switch o := &a.options[pick]; {
			case o.problem != "":
			case topology.remote:
				o.delayed = wanted
			case o.flavor.Spec.TopologyName != "" && wanted:
				cat.planOption(p, a, o, nodes)
			case o.flavor.Spec.TopologyName != "":
				o.problem = cause.UnwantedTopology
			case wanted && !cat.onlyCounts(p, a):
				o.problem = cause.MissingTopology
			}
		}
	}
	return nil
}

// onlyCounts reports whether a choice is mere accounting, because another choice is closer to what its pod sets take of a node.
// Its flavor then says nothing about nodes, and needs no Topology.
func (cat *catalog) onlyCounts(p *plan, a *flavorChoice) bool {
	const onlyPods, transformed, requested = 0, 1, 2
	closeness := func(a flavorChoice) int {
		closest := onlyPods
		for r, name := range a.resources {
			if name == corev1.ResourcePods || a.total(r, p.full) == 0 {
				continue
			}
			closest = transformed
			if !cat.config.Cost.Outputs(name) || slices.ContainsFunc(a.podSets, func(i int) bool {
				podSet := p.line.shape.PodSets[i]
				return cost.OnNode(podSet.pod.spec, cat.surroundings(p.line.local.name.Namespace, podSet))[name] > 0
			}) {
				return requested
			}
		}
		return closest
	}
	own := closeness(*a)
	return slices.ContainsFunc(p.choices, func(other flavorChoice) bool { return other.podSets[0] == a.podSets[0] && closeness(other) > own })
}

func (cat *catalog) planOption(p *plan, a *flavorChoice, o *option, nodes *placement.Cluster) {
	topology := cat.topologies[o.flavor.Spec.TopologyName]
	scope := placement.NewScope(topology, o.flavor.Spec.NodeLabels)
	for _, i := range a.podSets {
		podSet := p.line.shape.PodSets[i]
		r := placement.Request{
			Owner: placement.Owner{PodSet: podSet.Name}, Scope: scope, Group: podSet.Group, Rule: ptr.Deref(podSet.Topology, placement.Rule{}),
			Pods: cat.podsFor(p.line.local.name.Namespace, podSet, o.flavor, nil, nil),
		}
		if err := cmp.Or(cat.keepWithSharedClaims(&r, p.line.local.name.Namespace, &p.line.shape, i), r.Check(scope)); err != nil {
			o.problem = cause.UnsuitableTopology(topology.Name, err)
		}
		o.requests = append(o.requests, r)
	}
	// The nodes that a provisioning check asks for do not exist yet.
	o.delayed = cat.hasCheck(p.queue.obj, provisioningController, o.flavor.Name)
	if !o.delayed {
		p.nodes = nodes
	}
}

// podsFor returns what a pod asks of a node of a flavor.
func (cat *catalog) podsFor(namespace string, podSet podSetShape, flavor *kueue.ResourceFlavor, updates []kueue.PodSetUpdate, avoid []string) *placement.Pods {
	spec, around := podSet.pod.spec, cat.surroundings(namespace, podSet)
	onNode := cost.OnNode(spec, around)
	pods := placement.NewPods(onNode, placement.Started(*spec, cat.runtimeClassOf(spec), updates, flavor), avoid)
	pods.AddDevices(cat.demandOf(namespace, spec, onNode))
	return pods
}

// furthest extends an assignment for as long as there are flavors whose charges pass and whose nodes have room.
func (a assignment) furthest(pass func(charge) bool, ledger placement.Ledger, backtracks *int) assignment {
	best := a
	for pick := 0; len(best.picks) < len(a.plan.choices) && pick < len(a.next().options) && *backtracks >= 0; pick++ {
		if next, ok := a.chooseIf(pick, pass); ok && next.gang().hasRoom(ledger) {
			if further := next.furthest(pass, ledger, backtracks); len(further.picks) > len(best.picks) {
				best = further
			}
			if len(best.picks) < len(a.plan.choices) {
				*backtracks--
			}
		}
	}
	return best
}

// crowded reports whether a plan that places pods has no assignment with both quota and room, and returns the longest that has.
// It disregards NodeReservations.
func (p *plan) crowded(pass func(charge) bool, ledger placement.Ledger) (sofar assignment, found bool) {
	return p.crowdedAt(nil, pass, ledger)
}

func (p *plan) crowdedAt(when *outset, pass func(charge) bool, ledger placement.Ledger) (sofar assignment, found bool) {
	if p.nodes == nil {
		return assignment{}, false
	}
	sofar = assignment{plan: p, counts: p.least, outset: when}.furthest(pass, ledger, new(mostBacktracks))
	return sofar, len(sofar.picks) < len(p.choices)
}

// outgrowsNodes reports whether a plan would not fit even if all placed Workloads ended. No quota is kept for
// such a plan, since the foreign pods in its way may be a DaemonSet's, which never end.
func (p *plan) outgrowsNodes() bool {
	pass := charge.possible
	if p.nodes != nil && !p.possible() {
		pass = func(charge) bool { return true } // It may wait for a QuotaOverride.
	}
	_, found := p.crowded(pass, placement.Vacant)
	return found
}
