package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
)

// These choose which pods of a class count.
func (c *podClass) all() int32             { return c.staying + c.terminating }
func (c *podClass) onlyStaying() int32     { return c.staying }
func (c *podClass) onlyTerminating() int32 { return c.terminating }

// chargesOfPods returns what some pods of a group cost under the admission of wl. Their accounts are not set yet.
func (cat *catalog) chargesOfPods(g *workloadPods, q *clusterQueue, wl *kueue.Workload, counted func(*podClass) int32) (cs charges) {
	admission := wl.Status.Admission
	for _, class := range g.classes {
		count := counted(class)
		if count == 0 {
			continue
		}
		assigned := assignmentFor(admission, class.podSet)
		for name, amount := range class.perPod {
			if flavor := cat.flavorFor(q, assigned.Flavors, name, class.example); flavor != "" && amount > 0 {
				cs = cs.with(charge{key: keyOf(flavor, name), amount: amount.Times(count)})
			}
		}
	}
	for claim, class := range g.sharedClaims(counted) {
		for name, amount := range claim.charge {
			flavor := cmp.Or(cat.flavorOfShared(wl, claim.source, name), cat.flavorFor(q, assignmentFor(admission, class.podSet).Flavors, name, class.example))
			if flavor != "" && amount > 0 {
				cs = cs.with(charge{key: keyOf(flavor, name), amount: amount})
			}
		}
	}
	return cs.sorted()
}

// assignmentFor returns that of a pod set. A pod with an unknown label must not run for free, and gets the first.
func assignmentFor(admission *kueue.Admission, podSet string) kueue.PodSetAssignment {
	if len(admission.PodSetAssignments) == 0 {
		return kueue.PodSetAssignment{}
	}
	i := slices.IndexFunc(admission.PodSetAssignments, func(a kueue.PodSetAssignment) bool { return a.Name == podSet })
	return admission.PodSetAssignments[max(i, 0)]
}

// flavorFor returns the flavor in which a pod is charged for a resource, or nothing if q has no quota for that.
// The admission names none for a resource that only a webhook's container requests.
func (cat *catalog) flavorFor(q *clusterQueue, assigned map[corev1.ResourceName]string, name corev1.ResourceName, pod *live.Pod) string {
	if flavor := assigned[name]; flavor != "" || q.obj == nil {
		return flavor
	}
	for _, group := range q.obj.Spec.ResourceGroups {
		if !slices.Contains(group.CoveredResources, name) {
			continue
		}
		for _, sibling := range group.CoveredResources {
			if flavor := assigned[sibling]; flavor != "" {
				return flavor
			}
		}
		return cat.selectedFlavor(group, pod)
	}
	return ""
}

// selectedFlavor returns the flavor of a group of whose node labels a pod selects all, and the most. If there is
// none it returns the first.
func (cat *catalog) selectedFlavor(group kueue.ResourceGroup, pod *live.Pod) (best string) {
	most := -2
	for _, quotas := range group.Flavors {
		matched := -1
		if flavor := cat.flavors[quotas.Name]; flavor != nil && selectsAll(pod, flavor.Spec.NodeLabels) {
			matched = len(flavor.Spec.NodeLabels)
		}
		if matched > most {
			best, most = quotas.Name, matched
		}
	}
	return best
}

func selectsAll(pod *live.Pod, labels map[string]string) bool {
	for key, want := range labels {
		if value, set := pod.Selects(key); !set || value != want {
			return false
		}
	}
	return true
}

// withPods returns what w is charged in q: for each resource the larger of what it has reserved and its live pods.
func (e *Engine) withPods(w *entry, q *clusterQueue, reserved charges) charges {
	g := e.pods.of(w)
	var pods, staying charges
	if g != nil {
		counted := (*podClass).all
		if g.stray == w && !e.chargesStaying(g) {
			counted = (*podClass).onlyTerminating
		}
		pods = e.catalog.chargesOfPods(g, q, w.obj, counted)
	}
	kept := e.pods.keptForReplacements(w, g)
	if reserved.covers(pods) && reserved.covers(kept) {
		w.podsGrew = false
		delete(e.pods.allowed, w)
		return reserved
	}
	whole := reserved.atLeast(pods).atLeast(kept)
	e.pods.extras.set(w, whole.beyond(reserved))
	if w.role != running {
		return whole
	}
	if g != nil {
		staying = e.stayingCharges(w, q, g)
		if !w.busy() && e.catalog.exceeds(w, q, g, staying) {
			e.pods.exceeding.Insert(w)
		}
	}
	lasting := reserved.atLeast(staying).atLeast(kept)
	e.pods.rememberAllowed(w, lasting)
	for i, c := range whole {
		whole[i].terminating = c.amount.Minus(lasting.amountOf(c.key))
	}
	return whole
}

// stayingCharges returns what those pods of w cost that are neither terminating nor taken by a preemptor.
func (e *Engine) stayingCharges(w *entry, q *clusterQueue, g *workloadPods) charges {
	return e.catalog.chargesOfPods(g, q, w.obj, g.stayingWithin(e.chains.limits(w)))
}

// atLeast returns, for each resource, the larger of two charges.
func (cs charges) atLeast(other charges) charges {
	larger := slices.Clone(cs)
	for _, c := range other.beyond(cs) {
		larger = larger.with(c)
	}
	return larger.sorted()
}

// beyond returns by how much cs passes other, for each resource in which it does.
func (cs charges) beyond(other charges) (more charges) {
	for _, c := range cs {
		c.amount = c.amount.Minus(other.amountOf(c.key))
		if c.amount > 0 {
			more = append(more, c)
		}
	}
	return more
}
