package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// This file says what the claims in a pod template cost and need of a node. podclaims.go does that for live pods.

// setClaim stores a ResourceClaim or template, or forgets it if it is nil.
func (e *Engine) setClaim(key device.Key, claim *device.Claim) {
	cat := &e.catalog
	old := cat.claims[key]
	cat.claims[key] = claim
	if claim == nil {
		delete(cat.claims, key)
	}
	for _, pod := range inNameOrder(e.pods.byClaim[key]) {
		e.recountPod(pod)
	}
	// Most claims are one pod's, and no template may name those.
	if (old == nil || old.OfPod) && (claim == nil || claim.OfPod) {
		return
	}
	for _, lq := range e.forest.localQueues[key.Namespace] {
		for _, l := range lq.lines {
			if l.shape.names(key) {
				e.lines.outdatePlan(l)
			}
		}
	}
	if old != nil && claim != nil && old.Ask.Digest == claim.Ask.Digest {
		return
	}
	for _, w := range slices.Collect(maps.Keys(e.nodes.placed)) {
		if w.obj.Namespace != key.Namespace {
			continue
		}
		if s := cat.shapes.shapeOf(w.obj); s.names(key) {
			e.update(w, func() { e.nodes.drop(e.nodes.placed, w) })
		}
	}
}

// setBacked is for a change of the extended resources that stand for devices, which can change what any pod costs.
func (e *Engine) setBacked(extended *device.Extended) {
	e.catalog.config.Cost.Backed = ptr.Deref(extended, device.Extended{}).Resources
	e.forest.markAllStaleIf(true)
	for _, g := range e.pods.byWorkload {
		for _, class := range g.classes {
			e.catalog.priceClass(class)
		}
	}
}

// claim returns what a template names, or nil. A claim that was made for one pod does not count, since it goes with that pod.
func (cat *catalog) claim(key device.Key) *device.Claim {
	claim := cat.claims[key]
	return orNil(claim, claim != nil && !claim.OfPod)
}

func (p podSetShape) names(key device.Key) bool {
	return slices.ContainsFunc(p.pod.spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return device.KeyOf(key.Namespace, c) == key })
}

func (s *shape) names(key device.Key) bool {
	return slices.ContainsFunc(s.PodSets, func(p podSetShape) bool { return p.names(key) })
}

// priceClaims adds the claims to what the pods of l cost, and returns what is wrong with the first that cannot be used, or nil.
// A shared claim is charged once, to the first pod set that names it.
func (cat *catalog) priceClaims(l *line, elsewhere bool) (barred *cause.Cause) {
	seen := sets.New[device.Key]()
	for i, podSet := range l.shape.PodSets {
		for _, named := range podSet.pod.spec.ResourceClaims {
			key := device.KeyOf(l.local.name.Namespace, named)
			claim := cat.claim(key)
			if claim == nil {
				barred = cmp.Or(barred, cause.NoClaim(podSet.Name, key))
				continue
			}
			if problem := cmp.Or(claim.Problem, claim.Lack); claim.Problem != "" || problem != "" && !elsewhere {
				barred = cmp.Or(barred, cause.UnusableClaim(podSet.Name, key, problem))
			}
			first := podSet.Count+l.shape.Growth.has(i) > 0 && !seen.Has(key)
			if first {
				seen.Insert(key)
				for _, sentence := range claim.SetBy {
					l.priceSetBy = append(l.priceSetBy, fmt.Sprintf("In %s %q, %s", key.Kind(), key.Name, sentence))
				}
			}
			switch {
			case key.Template:
				addTo(l.perPod[i], claim.Amounts)
			case first:
				l.addShared(i, claim.Amounts)
			}
		}
	}
	return barred
}

func (l *line) addShared(podSet int, amounts device.Amounts) {
	for len(l.shared) < len(l.perPod) {
		l.shared = append(l.shared, requests{})
	}
	addTo(l.shared[podSet], amounts)
	// A pod set gets a flavor for the resources that perPod names.
	for name := range amounts {
		l.perPod[podSet][name] += 0
	}
}

func addTo(sum, more requests) {
	for name, amount := range more {
		sum[name] = sum[name].Plus(amount)
	}
}

// meteredResource returns the cause of a line that requests an extended resource which has no price, or nil.
func (cat *catalog) meteredResource(l *line) *cause.Cause {
	backed := cat.config.Cost.Backed
	if !slices.ContainsFunc(slices.Collect(maps.Values(backed)), func(b device.Backing) bool { return b.Metered }) {
		return nil
	}
	for _, podSet := range l.shape.PodSets {
		onNode := cost.OnNode(podSet.pod.spec, cat.surroundings(l.local.name.Namespace, podSet))
		for _, name := range slices.Sorted(maps.Keys(onNode)) {
			if backed[name].Metered && onNode[name] > 0 {
				return cause.MeteredResource(podSet.Name, name, backed[name].Class)
			}
		}
	}
	return nil
}

// demandOf returns the devices that a pod with these requests needs, and where those of its shared claims are.
func (cat *catalog) demandOf(namespace string, spec *corev1.PodSpec, onNode requests) (_ *device.Demand, reach []*corev1.NodeSelector) {
	var asks []device.Ask
	for name, amount := range onNode {
		asks = cat.appendAskFor(asks, name, amount)
	}
	for _, named := range spec.ResourceClaims {
		if claim := cat.claim(device.KeyOf(namespace, named)); claim != nil {
			ask := claim.Ask
			if !claim.Template {
				ask.Shared, ask.Unsettled = claim.Namespace+"/"+claim.Name, claim.NodeLocal && !claim.Allocated
			}
			asks = append(asks, ask)
			if claim.Reach != nil {
				reach = append(reach, claim.Reach)
			}
		}
	}
	return device.NewDemand(asks), reach
}

// appendAskFor appends the claim that kube-scheduler would make for a request, if that is for an extended resource which stands for devices.
func (cat *catalog) appendAskFor(asks []device.Ask, name corev1.ResourceName, amount quota.Amount) []device.Ask {
	backing, backed := cat.config.Cost.Backed[name]
	if !backed || amount == 0 {
		return asks
	}
	ask := device.AskForCount(backing.Class, int64(amount))
	ask.InsteadOf = name
	return append(asks, ask)
}

// keepWithSharedClaims requires one node for pods that share a claim, since its devices will be on the node of whichever is bound first. The
// error continues a sentence about the Topology.
func (cat *catalog) keepWithSharedClaims(r *placement.Request, namespace string, s *shape, podSet int) error {
	for _, named := range s.PodSets[podSet].pod.spec.ResourceClaims {
		key := device.KeyOf(namespace, named)
		if claim := cat.claim(key); key.Template || claim == nil || claim.Allocated || !claim.NodeLocal {
			continue
		}
		for i, other := range s.PodSets {
			if i != podSet && other.Count > 0 && other.names(key) {
				return fmt.Errorf("cannot keep two pod sets on the one node that will have the devices of ResourceClaim %q", key.Name)
			}
		}
		if s.PodSets[podSet].Count <= 1 {
			continue
		}
		if !workload.ByHost(r.Scope.Levels) {
			return fmt.Errorf("has no level %s, by which to keep the pods that share ResourceClaim %q on one node", corev1.LabelHostname, key.Name)
		}
		r.Level, r.Required, r.Slices = corev1.LabelHostname, true, nil
	}
	return nil
}
