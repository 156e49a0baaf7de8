package engine

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

const (
	waitingForNodes = "Waiting for nodes in ClusterQueue "
	neverOnNodes    = "Can never fit the nodes of ClusterQueue "
)

// queueTopology says how a ClusterQueue places pods.
type queueTopology struct {
	// some or all of its flavors have a Topology. If all have, pods need not ask.
	some, all bool
	// remote means that its Workloads run on other clusters, which place them.
	remote bool
}

func (e *Engine) topologyOf(cq *kueue.ClusterQueue) queueTopology {
	t := queueTopology{remote: e.hasCheck(cq, multiClusterController, "")}
	plain := false
	for _, group := range cq.Spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			has := e.flavors[quotas.Name] != nil && e.flavors[quotas.Name].Spec.TopologyName != ""
			t.some, plain = t.some || has, plain || !has
		}
	}
	t.all = t.some && !plain
	return t
}

// hasCheck reports whether that controller has a say about a flavor of cq, or about any if none is named.
func (e *Engine) hasCheck(cq *kueue.ClusterQueue, controller, flavor string) bool {
	strategy := cq.Spec.AdmissionChecksStrategy
	return strategy != nil && slices.ContainsFunc(strategy.AdmissionChecks, func(rule kueue.AdmissionCheckStrategyRule) bool {
		check := e.checks[rule.Name]
		return check != nil && check.Spec.ControllerName == controller && (flavor == "" || len(rule.OnFlavors) == 0 || slices.Contains(rule.OnFlavors, flavor))
	})
}

// planTopology says for each option of p whether and how its pods are placed, and returns what bars the line.
func (e *Engine) planTopology(p *plan) Cause {
	s, topology := &p.line.shape, p.queue.topology
	for i, podSet := range s.PodSets {
		if podSet.Count == 0 || podSet.Topology == nil && !topology.all {
			continue
		}
		if len(s.together(i)) > 2 {
			return warning(workload.ReasonInadmissible, "More than two pod sets are in the group %q, but placement by topology joins only a leader and its workers", podSet.Group)
		}
		if len(p.uncovered) == 0 && !slices.ContainsFunc(p.asks, func(a ask) bool { return slices.Contains(a.podSets, i) }) {
			return warning(workload.ReasonPending, "Pod set %q requests nothing that ClusterQueue %q has quota for, so it has no flavor and no topology to be placed in", podSet.Name, p.queue.name)
		}
	}
	for n := range p.asks {
		a := &p.asks[n]
		wanted := topology.all || slices.ContainsFunc(a.podSets, func(i int) bool { return s.PodSets[i].Topology != nil })
		if !wanted && !topology.some || !slices.ContainsFunc(a.podSets, func(i int) bool { return p.full[i] > 0 }) {
			continue
		}
		for pick := range a.options {
			switch o := &a.options[pick]; {
			case o.ineligible != "":
			case topology.remote:
				o.delayed = wanted
			case o.flavor.Spec.TopologyName != "" && wanted:
				e.planOption(p, a, o)
			case o.flavor.Spec.TopologyName != "":
				o.ineligible = "has a topologyName, and the pods ask for no topology"
			case wanted && !p.incidental(a):
				o.ineligible = "has no topologyName, and the pods ask for a topology"
			}
		}
	}
	return Cause{}
}

// incidental reports whether an ask only counts pods, for pod sets that have another.
func (p *plan) incidental(a *ask) bool {
	requests := func(a ask) bool {
		for r, name := range a.resources {
			if name != corev1.ResourcePods && a.total(r, p.full) > 0 {
				return true
			}
		}
		return false
	}
	return !requests(*a) && slices.ContainsFunc(p.asks, func(other ask) bool { return other.podSets[0] == a.podSets[0] && requests(other) })
}

func (e *Engine) planOption(p *plan, a *ask, o *option) {
	topology := e.topologies[o.flavor.Spec.TopologyName]
	scope := placement.NewScope(topology, o.flavor.Spec.NodeLabels)
	for _, i := range a.podSets {
		podSet := p.line.shape.PodSets[i]
		r := placement.Request{
			Owner: placement.Owner{PodSet: podSet.Name}, Scope: scope, Group: podSet.Group, Rule: ptr.Deref(podSet.Topology, placement.Rule{}),
			Pods: e.podsFor(p.line.local.name.Namespace, podSet, o.flavor, nil, nil),
		}
		if err := r.Check(scope); err != nil {
			o.ineligible = fmt.Sprintf("is in Topology %q, which %v", topology.Name, err)
		}
		o.requests = append(o.requests, r)
	}
	if o.delayed = e.hasCheck(p.queue.obj, provisioningController, o.flavor.Name); !o.delayed {
		p.nodes = e.ground.nodes
	}
}

// podsFor returns what a pod asks of a node of a flavor.
func (e *Engine) podsFor(namespace string, podSet podSetShape, flavor *kueue.ResourceFlavor, updates []kueue.PodSetUpdate, avoid []string) *placement.Pods {
	spec, around := podSet.pod.spec, e.surroundings(namespace, podSet)
	return placement.NewPods(cost.OnNode(spec, around), placement.Started(*spec, e.runtimeClassOf(spec), updates, flavor), avoid)
}

// furthest extends an assignment for as long as there are flavors whose charges pass and whose nodes have room.
func (a assignment) furthest(pass func(charge) bool, ledger placement.Ledger, retreats *int) assignment {
	best := a
	for pick := 0; len(best.picks) < len(a.plan.asks) && pick < len(a.plan.asks[len(a.picks)].options) && *retreats >= 0; pick++ {
		if next, ok := a.chooseIf(pick, pass); ok && next.gang().hasRoom(ledger) {
			if further := next.furthest(pass, ledger, retreats); len(further.picks) > len(best.picks) {
				best = further
			}
			if len(best.picks) < len(a.plan.asks) {
				*retreats--
			}
		}
	}
	return best
}

// crowded returns how far a plan gets, if it is for lack of nodes that it gets no further.
func (p *plan) crowded(pass func(charge) bool, ledger placement.Ledger) (sofar assignment, found bool) {
	if p.nodes == nil {
		return assignment{}, false
	}
	sofar = assignment{plan: p, counts: p.least}.furthest(pass, ledger, new(mostRetreats))
	return sofar, len(sofar.picks) < len(p.asks)
}

// outgrowsNodes reports whether a plan would not fit even if all placed Workloads ended. No quota is kept for
// such a plan, since the foreign pods in its way may be a DaemonSet's, which never end.
func (p *plan) outgrowsNodes() bool {
	_, found := p.crowded(charge.possible, placement.Vacant)
	return found
}

func (a assignment) misfit(ledger placement.Ledger, detailed bool) *placement.Misfit {
	if g := a.gang(); g != nil {
		return g.nodes.Explain(g.requests, ledger, detailed)
	}
	return nil
}

// nodeCause says why the nodes do not take a plan that has quota: never, in Bare, or not now.
func (p *plan) nodeCause(pass func(charge) bool, ledger placement.Ledger) (Cause, bool) {
	sofar, found := p.crowded(pass, ledger)
	if !found {
		return Cause{}, false
	}
	lack := tooLittleFree
	if ledger == placement.Bare {
		lack = tooLittleEver
	}
	text := sofar.describeLacks(pass, lack, func(next assignment) string {
		if misfit := next.misfit(ledger, false); misfit != nil {
			return "has " + misfit.Lack
		}
		return "leaves no room for the other pod sets"
	})
	if ledger == placement.Bare {
		return warning(workload.ReasonPending, neverOnNodes+"%q as they are, even if they were empty: %s", p.queue.name, text), true
	}
	return pending(waitingForNodes+"%q: %s", p.queue.name, text), true
}

// nodeDetail is what a stored cause may not say, because it changes too often.
type nodeDetail struct {
	text string
	// version is that of the nodes, plus one.
	version int
}

// detailed adds to the cause of a plan how many pods fit, and why the other nodes take none.
func (p *plan) detailed(cause Cause) Cause {
	if p == nil || p.nodes == nil {
		return cause
	}
	pass, ledger := charge.fitsUnblocked, placement.AtOnce
	if strings.HasPrefix(cause.Message, neverOnNodes) {
		pass, ledger = charge.possible, placement.Bare
	} else if !strings.HasPrefix(cause.Message, waitingForNodes) {
		return cause
	}
	// It costs a look at every node, which the members of a line share.
	if p.detail.version != p.nodes.Version()+1 {
		p.detail = nodeDetail{text: p.describeNodes(pass, ledger)}
		p.detail.version = p.nodes.Version() + 1
	}
	cause.Message += p.detail.text
	return cause
}

func (p *plan) describeNodes(pass func(charge) bool, ledger placement.Ledger) (text string) {
	sofar, found := p.crowded(pass, ledger)
	if !found {
		return ""
	}
	for pick, o := range p.asks[len(sofar.picks)].options {
		if next, ok := sofar.chooseIf(pick, pass); ok {
			if misfit := next.misfit(ledger, true); misfit != nil {
				text += fmt.Sprintf(". In flavor %q, %s", o.flavor.Name, misfit.Detail)
			}
		}
	}
	return text
}
