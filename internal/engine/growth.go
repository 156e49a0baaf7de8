package engine

import (
	"cmp"
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// A growth waits in a line of its own, whose shape has only the pods that it adds. So flavors, borrowing, preemption, rules
// and causes work for it as for any Workload. This file makes that shape, and turns an offer for it into an admission at the full size.

// growth is the part of a shape that comes from the predecessor.
type growth struct {
	predecessor *entry
	// current is a version of it that has quota. A line may outlive that.
	current *kueue.Workload
	// podSets go with those of the shape.
	podSets []growingPodSet
	// regrows means that the job has lost pods to a preemptor. Those were taken to spare the other jobs of its queue, so it evicts none of these.
	regrows bool
	// key is equal only for equal growths.
	key string
}

type growingPodSet struct {
	// Has is for how many pods the predecessor has quota, and Paid what it is charged for those.
	Has  int32
	Paid requests
	// Flavors are those that the pods must get, by resource. They are nil if any will do.
	Flavors map[corev1.ResourceName]string
	// Step is how many pods come together.
	Step int32
}

// asGrowth turns the shape of w into that of the pods which it adds to its predecessor.
func (e *Engine) asGrowth(s *shape, w, predecessor *entry) {
	current, elasticity := predecessor.obj, workload.ElasticityOf(w.obj)
	larger := e.podCostsOf(predecessor)
	s.LargerPods = string(encoded(larger))
	g := &growth{predecessor: predecessor, current: current, podSets: make([]growingPodSet, len(s.PodSets)), regrows: workload.Is(current, workload.Shrunk)}
	for i := range s.PodSets {
		podSet, grows := &s.PodSets[i], &g.podSets[i]
		declared := elasticity.PodSets[podSet.Name]
		grows.Step, grows.Paid = stepOf(declared, podSet.Topology), requests{}
		for _, assigned := range current.Status.Admission.PodSetAssignments {
			if assigned.Name != podSet.Name {
				continue
			}
			admitted, granted := workload.PodCounts(current, assigned)
			grows.Has = min(granted, podSet.Count)
			// Pods that are still stopping are charged in the flavor of the current slice.
			if _, live := e.pods.of(predecessor).count(podSet.Name); grows.Has > 0 || live > 0 || !declared.AnyFlavor {
				grows.Flavors = assigned.Flavors
			}
			for _, c := range charges(nil).withPodSet(current, assigned, admitted, grows.Has) {
				name := c.key.Value().Resource
				grows.Paid[name] = max(c.amount, quota.AmountOf(name, larger[podSet.Name][name]).Times(grows.Has))
			}
		}
		podSet.Count -= grows.Has
		podSet.MinCount = podSet.Count
	}
	// The new pods go near those that the job has, so a repair of its domains makes another growth.
	g.key = string(encoded([]any{current.UID, current.Status.Admission, g.regrows, g.podSets}))
	s.Growth = g
}

// podCostsOf returns the least that a new pod of a running job costs. If its pods are larger than their templates, so will the new ones be.
func (e *Engine) podCostsOf(w *entry) workload.Amounts {
	if pods := e.pods.of(w); pods != nil && (workload.Is(w.obj, workload.ExcessAllowed) || !workload.EvictableForExcess(w.obj)) {
		return e.catalog.perPodCosts(w, pods)
	}
	// The job may have been admitted at the price that an earlier run showed.
	costs := workload.Amounts{}
	for i, assigned := range w.obj.Status.Admission.PodSetAssignments {
		admitted, _ := workload.PodCounts(w.obj, assigned)
		if admitted == 0 || i >= len(w.obj.Spec.PodSets) || workload.SharesClaim(w.obj.Spec.PodSets[i].Template.Raw) {
			continue
		}
		costs[assigned.Name] = corev1.ResourceList{}
		for name, usage := range assigned.ResourceUsage {
			costs[assigned.Name][name] = (quota.AmountOf(name, usage) / quota.Amount(admitted)).Quantity(name)
		}
	}
	return costs
}

func encoded(value any) []byte {
	text, _ := json.Marshal(value) // It is given only what the API stores.
	return text
}

// stepOf returns how many pods of a pod set come and go together: whole replicas, and whole slices of its topology request.
func stepOf(declared workload.ElasticPodSet, rule *placement.Rule) int32 {
	step := int64(max(declared.Step, 1))
	if rule != nil && len(rule.Slices) > 0 && rule.Slices[0].Size > 0 {
		size := int64(rule.Slices[0].Size)
		step *= size / new(big.Int).GCD(nil, nil, big.NewInt(step), big.NewInt(size)).Int64()
	}
	return int32(min(step, math.MaxInt32))
}

// growth returns nil unless w is a growth without quota.
func (w *entry) growth() *growth {
	if w.line == nil {
		return nil
	}
	return w.line.shape.Growth
}

// has returns how many pods of a pod set are paid for already. The growth may be nil.
func (g *growth) has(podSet int) int32 {
	if g == nil {
		return 0
	}
	return g.podSets[podSet].Has
}

// forbids reports whether a pod set is tied to another flavor for one of these resources. The growth may be nil.
func (g *growth) forbids(podSet int, flavor string, resources []corev1.ResourceName) bool {
	return g != nil && slices.ContainsFunc(resources, func(name corev1.ResourceName) bool {
		return cmp.Or(g.podSets[podSet].Flavors[name], flavor) != flavor
	})
}

// chargeDifference is for a line whose pods have just been priced. Beside its new pods, a growth pays once for whatever
// the pods that the job has have come to cost more.
func (l *line) chargeDifference() {
	g := l.shape.Growth
	if g == nil {
		return
	}
	difference := make([]requests, len(l.perPod))
	for i, podSet := range g.podSets {
		difference[i] = requests{}
		for name := range l.perPod[i] {
			difference[i][name] = l.total(i, name, podSet.Has).Minus(podSet.Paid[name])
		}
	}
	l.sharedClaims, l.shared = l.shared, difference
}

// usage returns what an admission says that a pod set uses. For a growth that includes the pods of its predecessor.
func (l *line) usage(podSet int, name corev1.ResourceName, count int32) quota.Amount {
	if l.shape.Growth == nil {
		return l.total(podSet, name, count)
	}
	perPod, _ := l.request(podSet, name)
	usage := perPod.Times(l.shape.Growth.has(podSet) + count)
	if l.sharedClaims != nil {
		usage = usage.Plus(l.sharedClaims[podSet][name])
	}
	return usage
}

// growsInPart reports whether p is for a growth that takes as much as fits. One for a worker cluster does not, because two
// clusters must agree on its size.
func (p *plan) growsInPart() bool {
	g := p.line.shape.Growth
	return g != nil && !p.queue.topology.remote && !workload.FromManager(g.current)
}

// setLeastGrowth makes the least of p one step of one pod set, the first that could ever fit. If no growth fits, neither
// does that one, so it gives a true cause.
func (p *plan) setLeastGrowth() {
	var first []int32
	for i, count := range p.full {
		if count == 0 {
			continue
		}
		p.least = make([]int32, len(p.full))
		p.least[i] = min(p.line.shape.Growth.podSets[i].Step, count)
		if p.possible() {
			return
		}
		if first == nil {
			first = p.least
		}
		p.least = first
	}
}

// largestGrowth is for a growth that does not fit whole. It gives each pod set in turn as many steps as fit, or returns nil.
func (s *searcher) largestGrowth(w *entry, mayPreempt bool) (best *offer) {
	p := w.line.plan
	counts := make([]int32, len(p.full))
	for i, full := range p.full {
		step := min(p.line.shape.Growth.podSets[i].Step, max(full, 1))
		sort.Search(int(full/step), func(steps int) bool {
			tried := slices.Clone(counts)
			tried[i] = int32(steps+1) * step
			found := s.offerFor(w, tried, mayPreempt)
			best = cmp.Or(found, best)
			return found == nil
		})
		if best != nil {
			counts = best.counts
		}
	}
	return best
}

// awaitsPredecessor reports whether w, which is in a line, is a growth of a slice that may be about to shrink, is still
// shrinking or has lost a node. What it would add to is then not settled.
func (s *searcher) awaitsPredecessor(w *entry) bool {
	g := w.line.shape.Growth
	if g == nil {
		return false
	}
	p := g.predecessor
	if p.busy() || p.role != running || s.chains.marked[p] != nil || needsSecondPass(p.obj) {
		return true
	}
	for podSet, left := range workload.CountsIn(p.obj, workload.Shrunk) {
		if staying, _ := s.pods.of(p).count(podSet); staying > left {
			return true
		}
	}
	return false
}

// keepWithSurvivors confines the requests of g that require a level to where the pods of the predecessor are.
func (g *gang) keepWithSurvivors(predecessor *kueue.Workload) {
	granted := workload.Granted(predecessor)
	for i := range g.requests {
		r := &g.requests[i]
		for _, podSet := range predecessor.Spec.PodSets {
			sameGroup := r.Group != "" && podSet.TopologyRequest != nil && podSet.TopologyRequest.PodSetGroupName == r.Group
			assigned := assignmentFor(predecessor.Status.Admission, podSet.Name)
			if (podSet.Name == r.Owner.PodSet || sameGroup) && granted[podSet.Name] > 0 && isPlaced(assigned) {
				g.nodes.KeepWith(r, assigned.TopologyAssignment.Levels, workload.DecodeTopology(assigned.TopologyAssignment))
			}
		}
	}
}

// withSurvivors returns the admission of a growth, whose placed pod sets have only the domains of their new pods, with
// those of the predecessor's pods before them. A pod set whose placement is put off gets them later.
func (e *Engine) withSurvivors(admission *kueue.Admission, predecessor *entry, has workload.Counts) *kueue.Admission {
	var whole []*placement.Booking
	for _, assigned := range admission.PodSetAssignments {
		b := e.nodes.placed[predecessor].bookingOf(assigned.Name)
		if b == nil || has[assigned.Name] == 0 || assigned.DelayedTopologyRequest == kueue.DelayedTopologyPending {
			continue
		}
		kept := firstSlots(b, slotsInOrder(b, predecessor, e.pods.of(predecessor)), has[assigned.Name])
		kept.Domains = addedUp(append(kept.Domains, workload.DecodeTopology(assigned.TopologyAssignment)...))
		whole = append(whole, kept)
	}
	return withDomains(admission, whole)
}

// addedUp adds each domain to the first that has the same values, and keeps their order, by which ranks are given out.
func addedUp(domains []workload.Domain) (unique []workload.Domain) {
	index := map[string]int{}
	for _, d := range domains {
		name := strings.Join(d.Values, "/")
		if i, seen := index[name]; seen {
			unique[i].Count += d.Count
		} else {
			index[name], unique = len(unique), append(unique, d)
		}
	}
	return unique
}

// without returns the part of b, a booking of a growth, that the room of its predecessor does not have.
func without(b *placement.Booking, room *nodeRoom) *placement.Booking {
	has := map[domainKey]int32{}
	if theirs := room.lastingOf(b.Owner.PodSet); theirs != nil {
		for _, d := range theirs.Domains {
			has[keyOfDomain(theirs, d)] += d.Count
		}
	}
	rest := *b
	rest.Domains = nil
	for _, d := range b.Domains {
		d.Count -= has[keyOfDomain(b, d)]
		if d.Count > 0 {
			rest.Domains = append(rest.Domains, d)
		}
	}
	return &rest
}
