package engine

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// plan is the choices that a line has in its queue, whatever the usage.
type plan struct {
	line  *line
	queue *clusterQueue
	asks  []ask
	// uncovered are requested, but have no quota in the queue. A plan with any never fits.
	uncovered []string
	// full and least are the pod counts of the pod sets. They differ in at most one, at index partial.
	full, least []int32
	partial     int
	// nodes is nil unless an option places pods.
	nodes  *placement.Cluster
	detail nodeDetail
	// last is the latest admission, which the next is mostly equal to.
	last struct {
		assignment
		admission *kueue.Admission
	}
}

// ask is one choice of flavor: for one resource group, and one pod set or group of pod sets.
type ask struct {
	group     int
	podSets   []int
	resources []corev1.ResourceName
	// perPod is what one pod needs, by resource and then in the order of podSets.
	perPod  []quota.Amount
	options []option
}

// total returns how much of its r-th resource the ask needs for these numbers of pods.
func (a *ask) total(r int, counts []int32) (total quota.Amount) {
	for n, i := range a.podSets {
		total = total.Plus(a.perPod[r*len(a.podSets)+n].Times(counts[i]))
	}
	return total
}

type option struct {
	flavor *kueue.ResourceFlavor
	// accounts has the key and account of each of the ask's resources.
	accounts charges
	// ineligible says why the pods cannot use the flavor.
	ineligible string
	// requests go with the ask's pod sets, if the flavor has a Topology. If delayed, they are placed after the
	// admission checks have passed, or by another cluster.
	requests []placement.Request
	delayed  bool
}

func (e *Engine) planFor(l *line) *plan {
	p := &plan{line: l, queue: l.queue}
	groups := l.queue.obj.Spec.ResourceGroups
	for i, podSet := range l.shape.PodSets {
		p.full, p.least = append(p.full, podSet.Count), append(p.least, podSet.MinCount)
		if podSet.MinCount < podSet.Count {
			p.partial = i
		}
		for name, amount := range l.perPod[i] {
			covered := slices.ContainsFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) })
			if !covered && amount.Times(podSet.Count) > 0 && !e.config.IgnoreUndeclared {
				p.uncovered = append(p.uncovered, string(name))
			}
		}
		if together := l.shape.together(i); together[0] == i {
			for n, group := range groups {
				if a := e.askFor(l, together, group); len(a.resources) > 0 {
					a.group = n
					p.asks = append(p.asks, a)
				}
			}
		}
	}
	slices.Sort(p.uncovered)
	p.uncovered = slices.Compact(p.uncovered)
	return p
}

// together returns the pod sets that get the same flavors as the one at index i, itself included.
func (s *shape) together(i int) []int {
	var indexes []int
	for j, other := range s.PodSets {
		if j == i || other.Group != "" && other.Group == s.PodSets[i].Group {
			indexes = append(indexes, j)
		}
	}
	return indexes
}

// request returns what one pod of a pod set needs, and whether it names the resource at all.
func (l *line) request(podSet int, name corev1.ResourceName) (quota.Amount, bool) {
	if name == corev1.ResourcePods {
		// It is more than one for a Workload that has had more pods than it asked for.
		return max(l.perPod[podSet][name], 1), true
	}
	amount, named := l.perPod[podSet][name]
	return amount, named
}

func (e *Engine) askFor(l *line, podSets []int, group kueue.ResourceGroup) ask {
	a := ask{podSets: podSets}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(group.CoveredResources))) {
		if slices.ContainsFunc(podSets, func(i int) bool { _, named := l.request(i, name); return named }) {
			a.resources = append(a.resources, name)
			for _, i := range podSets {
				amount, _ := l.request(i, name)
				a.perPod = append(a.perPod, amount)
			}
		}
	}
	if len(a.resources) == 0 {
		return a
	}
	for _, quotas := range group.Flavors {
		o := option{flavor: e.flavors[quotas.Name]}
		for _, i := range podSets {
			if o.ineligible == "" {
				o.ineligible = whyIneligible(l.shape.PodSets[i].pod.spec, o.flavor)
			}
		}
		for _, name := range a.resources {
			key := keyOf(quotas.Name, name)
			o.accounts = append(o.accounts, charge{key: key, account: l.queue.node.account(key)})
		}
		a.options = append(a.options, o)
	}
	return a
}

// assignment is a choice for each of the first asks of a plan.
type assignment struct {
	plan    *plan
	counts  []int32
	picks   []int
	charges charges
}

// choose returns a with one more choice, and the totals of the accounts which that choice draws on. The two
// may share their charges.
func (a assignment) choose(pick int) (next assignment, drawn charges) {
	ask := &a.plan.asks[len(a.picks)]
	drawn = slices.Clone(ask.options[pick].accounts)
	next = assignment{plan: a.plan, counts: a.counts, picks: append(slices.Clip(a.picks), pick)}
	for r := range drawn {
		drawn[r].amount = ask.total(r, a.counts)
	}
	if len(a.charges) == 0 {
		next.charges = slices.Clip(drawn)
		return next, drawn
	}
	next.charges = append(make(charges, 0, len(a.charges)+len(drawn)), a.charges...)
	for r := range drawn {
		next.charges = next.charges.with(drawn[r])
		drawn[r].amount = next.charges.amountOf(drawn[r].key)
	}
	return next, drawn
}

// whyNot says why the next ask cannot have that option, whatever the usage.
func (a assignment) whyNot(pick int) string {
	ask := &a.plan.asks[len(a.picks)]
	o := &ask.options[pick]
	if o.ineligible != "" {
		return o.ineligible
	}
	for i, earlier := range a.picks {
		if other := &a.plan.asks[i]; other.podSets[0] == ask.podSets[0] {
			if clash := labelClash(o.flavor, other.options[earlier].flavor); clash != "" {
				return clash
			}
			if chosen := &other.options[earlier]; o.requests != nil && chosen.requests != nil {
				return fmt.Sprintf("has a topologyName like flavor %q, which the pods also need", chosen.flavor.Name)
			}
		}
	}
	return ""
}

func (a assignment) flavor(ask int) string { return a.plan.asks[ask].options[a.picks[ask]].flavor.Name }

func (a assignment) admission() *kueue.Admission {
	l := a.plan.line
	admission := &kueue.Admission{ClusterQueue: a.plan.queue.name, PodSetAssignments: make([]kueue.PodSetAssignment, len(a.counts))}
	for i, count := range a.counts {
		admission.PodSetAssignments[i] = kueue.PodSetAssignment{
			Name: l.shape.PodSets[i].Name, Count: &count,
			Flavors: map[corev1.ResourceName]string{}, ResourceUsage: corev1.ResourceList{},
		}
	}
	for n, ask := range a.plan.asks {
		for _, i := range ask.podSets {
			if ask.options[a.picks[n]].delayed && a.counts[i] > 0 {
				admission.PodSetAssignments[i].DelayedTopologyRequest = kueue.DelayedTopologyPending
			}
			for _, name := range ask.resources {
				if perPod, named := l.request(i, name); named {
					admission.PodSetAssignments[i].Flavors[name] = a.flavor(n)
					admission.PodSetAssignments[i].ResourceUsage[name] = perPod.Times(a.counts[i]).Quantity(name)
				}
			}
		}
	}
	return admission
}

func (a assignment) hold() *workload.Earmark {
	hold := &workload.Earmark{ClusterQueue: a.plan.queue.name, Counts: a.counts}
	for ask := range a.picks {
		hold.Flavors = append(hold.Flavors, a.flavor(ask))
	}
	return hold
}

// recall returns the assignment that a hold stands for, or nil if p, which may be nil, no longer allows it.
func (p *plan) recall(hold *workload.Earmark) *assignment {
	if p == nil || len(p.uncovered) > 0 || hold.ClusterQueue != p.queue.name || len(hold.Counts) != len(p.full) || len(hold.Flavors) != len(p.asks) {
		return nil
	}
	for i, count := range hold.Counts {
		if count < p.least[i] || count > p.full[i] {
			return nil
		}
	}
	a := assignment{plan: p, counts: hold.Counts}
	for i, name := range hold.Flavors {
		pick := slices.IndexFunc(p.asks[i].options, func(o option) bool { return o.flavor.Name == name })
		if pick < 0 || a.whyNot(pick) != "" {
			return nil
		}
		a, _ = a.choose(pick)
	}
	return &a
}

// totals returns what each pod set of l requests in all.
func (l *line) totals() []kueue.PodSetRequest {
	if l.requests != nil {
		return l.requests
	}
	var totals []kueue.PodSetRequest
	for i, perPod := range l.perPod {
		total := kueue.PodSetRequest{Name: l.shape.PodSets[i].Name, Resources: corev1.ResourceList{}}
		for name, amount := range perPod {
			total.Resources[name] = amount.Times(l.shape.PodSets[i].Count).Quantity(name)
		}
		totals = append(totals, total)
	}
	l.requests = totals
	return totals
}

func sameRequests(a, b []kueue.PodSetRequest) bool {
	return slices.EqualFunc(a, b, func(a, b kueue.PodSetRequest) bool {
		return a.Name == b.Name && maps.EqualFunc(a.Resources, b.Resources, resource.Quantity.Equal)
	})
}
