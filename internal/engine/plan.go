package engine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// plan is the ways in which a line can get quota in its queue, whatever the usage.
type plan struct {
	line    *line
	queue   *clusterQueue
	choices []flavorChoice
	// uncovered are requested, but have no quota in the queue. A plan with any never fits.
	uncovered []string
	// full and least are the pod counts of the pod sets. They differ in at most one, at index partial, unless the plan growsInPart.
	full, least []int32
	partial     int
	// nodes is nil unless an option places pods.
	nodes       *placement.Cluster
	nodeDetails *cachedDetails
	// reservations are those that close or fence any option, the first to begin first.
	reservations []*reservation
	// last is the latest admission. The next is mostly equal to it, and then shares it.
	last *lastAdmission
}

type lastAdmission struct {
	assignment
	admission *kueue.Admission
}

// flavorChoice is one choice of a flavor: for one resource group, and one pod set or group of pod sets.
type flavorChoice struct {
	group     int
	podSets   []int
	resources []corev1.ResourceName
	// perPod is what one pod needs, by resource and then in the order of podSets.
	perPod []quota.Amount
	// shared is what the pod sets need once, by resource.
	shared []quota.Amount
	// options has the flavors of the group, in order.
	options []option
}

// total returns how much of its r-th resource the choice needs for these numbers of pods.
func (a *flavorChoice) total(r int, counts []int32) (total quota.Amount) {
	total = a.shared[r]
	for n, i := range a.podSets {
		total = total.Plus(a.perPod[r*len(a.podSets)+n].Times(counts[i]))
	}
	return total
}

type option struct {
	flavor *kueue.ResourceFlavor
	// accounts has the key and account of each of the choice's resources.
	accounts charges
	problem  cause.FlavorProblem
	// requests go with the choice's pod sets, if the flavor has a Topology. If delayed, they are placed after the
	// admission checks have passed, or by another cluster.
	requests []placement.Request
	delayed  bool
	// closedBy are the NodeReservations of all the flavor's nodes, and fencedBy those of some. The Workloads may use none of them.
	closedBy, fencedBy []*reservation
}

func (cat *catalog) planFor(l *line, q *clusterQueue) *plan {
	p := &plan{line: l, queue: q, nodeDetails: new(cachedDetails), last: new(lastAdmission)}
	groups := q.obj.Spec.ResourceGroups
	for i, podSet := range l.shape.PodSets {
		p.full, p.least = append(p.full, podSet.Count), append(p.least, podSet.MinCount)
		if podSet.MinCount < podSet.Count {
			p.partial = i
		}
		for name := range l.perPod[i] {
			covered := slices.ContainsFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) })
			if !covered && l.total(i, name, podSet.Count) > 0 && !cat.config.IgnoreUndeclared {
				p.uncovered = append(p.uncovered, string(name))
			}
		}
		if together := l.shape.together(i); together[0] == i {
			for n, group := range groups {
				if a := cat.choiceFor(l, q, together, group); len(a.resources) > 0 {
					a.group = n
					p.choices = append(p.choices, a)
				}
			}
		}
	}
	slices.Sort(p.uncovered)
	p.uncovered = slices.Compact(p.uncovered)
	if p.growsInPart() {
		p.setLeastGrowth()
	}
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

// total returns what that many pods of a pod set need together.
func (l *line) total(podSet int, name corev1.ResourceName, count int32) quota.Amount {
	perPod, _ := l.request(podSet, name)
	if l.shared == nil {
		return perPod.Times(count)
	}
	return perPod.Times(count).Plus(l.shared[podSet][name])
}

func (cat *catalog) choiceFor(l *line, q *clusterQueue, podSets []int, group kueue.ResourceGroup) flavorChoice {
	a := flavorChoice{podSets: podSets}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(group.CoveredResources))) {
		if slices.ContainsFunc(podSets, func(i int) bool { _, named := l.request(i, name); return named }) {
			a.resources = append(a.resources, name)
			var shared quota.Amount
			for _, i := range podSets {
				amount, _ := l.request(i, name)
				a.perPod, shared = append(a.perPod, amount), shared.Plus(l.total(i, name, 0))
			}
			a.shared = append(a.shared, shared)
		}
	}
	if len(a.resources) == 0 {
		return a
	}
	for _, quotas := range group.Flavors {
		o := option{flavor: cat.flavors[quotas.Name]}
		for _, i := range podSets {
			if o.problem == "" {
				o.problem = flavorProblem(l.shape.PodSets[i].pod.spec, o.flavor)
			}
			if l.shape.Growth.forbids(i, quotas.Name, a.resources) {
				o.problem = cause.NotTheJobsFlavor
			}
		}
		if o.problem == "" && workload.QueueStopped(workload.StopPolicyOf(o.flavor)) {
			o.problem = cause.OnHold
		}
		for _, name := range a.resources {
			key := keyOf(quotas.Name, name)
			o.accounts = append(o.accounts, charge{key: key, account: q.node.account(key)})
		}
		a.options = append(a.options, o)
	}
	return a
}

// totals returns what each pod set of l requests in all.
func (l *line) totals() []kueue.PodSetRequest {
	if l.requests != nil {
		return l.requests
	}
	var totals []kueue.PodSetRequest
	for i, perPod := range l.perPod {
		total := kueue.PodSetRequest{Name: l.shape.PodSets[i].Name, Resources: corev1.ResourceList{}}
		for name := range perPod {
			total.Resources[name] = l.total(i, name, l.shape.PodSets[i].Count).Quantity(name)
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

// drawsOn reports whether p has an option that uses any of the same quota as the charges.
func (p *plan) drawsOn(cs charges) bool {
	for i := range p.choices {
		for _, o := range p.choices[i].options {
			if o.problem == "" && slices.ContainsFunc(o.accounts, func(c charge) bool { return cs.amountOf(c.key) > 0 }) {
				return true
			}
		}
	}
	return false
}

// hasFlavorOnHold reports whether the pods could use a flavor, were it not on hold.
func (p *plan) hasFlavorOnHold() bool {
	return slices.ContainsFunc(p.choices, func(choice flavorChoice) bool {
		return slices.ContainsFunc(choice.options, func(o option) bool { return o.problem == cause.OnHold })
	})
}
