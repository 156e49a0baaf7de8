package engine

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Pods beyond an admission are charged as soon as they are seen. This file decides whether they may go on: they may if
// there is quota for them, and otherwise their Workload is evicted. Terminating pods never count against a Workload,
// since a job's controller rightly replaces a pod that is still using its grace period.

// podsGrew is for w before it is charged for a change of its pods. An engine that does not lead yet may have been shown
// only some of the pods that were there all along.
func (e *Engine) podsGrew(w *entry) bool {
	g := e.pods.of(w)
	if g == nil || !e.leading {
		return false
	}
	staying := e.stayingCharges(w, e.forest.clusterQueue(w.obj.Status.Admission.ClusterQueue), g)
	// The quota of terminating pods may have been promised to others already.
	if w.finished() && w.role == stopping {
		return len(staying) > 0
	}
	return w.podsGrew || !w.charges.lessTerminating().covers(staying)
}

// exceeds reports whether the pods of w that are not terminating need a decision.
func (cat *catalog) exceeds(w *entry, q *clusterQueue, g *workloadPods, staying charges) bool {
	if !workload.EvictableForExcess(w.obj) {
		return false
	}
	// This spares decoding the templates.
	if !w.podsGrew && chargesOf(w.obj, w.obj.Status.Admission, false).covers(staying) {
		return false
	}
	return !cat.allowance(w, q, g, w.podsGrew).covers(staying)
}

// allowance returns what the pods of w may request without a decision: its whole admission, or an excess that it was
// allowed. So may pods that are as their templates say, if those have come to cost more through no act of the job's, as
// when an administrator changes a LimitRange or a transformation. Claims are left out of that, since their user can change them.
//
// Pods that have just grown have no right to an earlier excess, to the share of pods that were given back, or to the
// admission of a job that has finished. That quota was free while they were smaller, and may be another Workload's now.
func (cat *catalog) allowance(w *entry, q *clusterQueue, g *workloadPods, grew bool) charges {
	wl, admission := w.obj, w.obj.Status.Admission
	if grew && w.finished() {
		return nil
	}
	var byTemplates, allowed charges
	for _, podSet := range cat.shapes.shapeOf(wl).PodSets {
		assigned := assignmentFor(admission, podSet.Name)
		_, count := podCounts(wl, assigned, grew)
		perPod, _ := cat.config.Cost.PerPod(podSet.pod.spec, cat.surroundings(wl.Namespace, podSet))
		perPod[corev1.ResourcePods] = 1
		for name, amount := range perPod {
			if flavor := cat.flavorFor(q, assigned.Flavors, name, g.exampleOf(podSet.Name)); flavor != "" {
				byTemplates = byTemplates.with(charge{key: keyOf(flavor, name), amount: amount.Times(count)})
			}
		}
	}
	for flavor, list := range workload.AmountsIn(wl, workload.ExcessAllowed) {
		for name, quantity := range list {
			if !grew {
				allowed = append(allowed, charge{key: keyOf(flavor, name), amount: quota.AmountOf(name, quantity)})
			}
		}
	}
	return chargesOf(wl, admission, grew).atLeast(byTemplates).atLeast(allowed)
}

// rememberAllowed notes what the pods of w take, if they may go on doing so beyond its admission.
func (p *livePods) rememberAllowed(w *entry, lasting charges) {
	if !w.podsGrew && (workload.Is(w.obj, workload.ExcessAllowed) || !workload.EvictableForExcess(w.obj)) {
		p.allowed[w] = lasting
	}
}

// keptForReplacements returns the excess that w keeps while one of its pods is missing. A waiting Workload could
// otherwise take that quota between two pods, and w would be evicted for a replacement that is like the pod before it.
func (p *livePods) keptForReplacements(w *entry, g *workloadPods) charges {
	allowed := p.allowed[w]
	if allowed == nil || w.role != running || !workload.HasQuota(w.obj) {
		return nil
	}
	for _, assigned := range w.obj.Status.Admission.PodSetAssignments {
		_, needed := podCounts(w.obj, assigned, true)
		if staying, _ := g.count(assigned.Name); staying < needed {
			return allowed
		}
	}
	return nil
}

// judgeExcess decides about each Workload that exceeds its admission. The first victim comes first, because each
// eviction may leave room for the rest.
func (e *Engine) judgeExcess() {
	if len(e.pods.exceeding) == 0 {
		return
	}
	for _, w := range slices.SortedFunc(maps.Keys(e.pods.exceeding), victimOrder) {
		g := e.pods.of(w)
		allowed, stored := e.catalog.allowance(w, w.queue, g, w.podsGrew), e.catalog.allowance(w, w.queue, g, false)
		staying := e.stayingCharges(w, w.queue, g)
		// Room that Workloads are about to give back is as good as free, since a stop would take as long.
		if w.couldGrowIn(allowed, staying, quota.Later) {
			e.update(w, func() { w.podsGrew = false })
			if !stored.covers(staying) {
				e.issue(w, Decision{Action: AllowExcess, Amounts: amountsByFlavor(stored.atLeast(staying))})
			}
			continue
		}
		d, excess := Decision{Action: Evict}, excessOf(w.queue, allowed, staying)
		// A new run often starts as its templates say. If that has not helped, the Workload would be admitted and
		// evicted for ever, and has to ask for what its pods really take.
		if !w.finished() && workload.Evictions(w.obj, workload.ReasonPodsExceedAdmission, "") > 0 {
			d.Amounts, excess.Repeated = e.catalog.perPodCosts(w, g), true
		}
		d.Cause = cause.New(cause.ExcessPods, "", excess)
		e.issue(w, d)
	}
}

func excessOf(q *clusterQueue, allowed, staying charges) cause.Excess {
	excess := cause.Excess{ClusterQueue: q.name}
	for _, c := range staying.beyond(allowed) {
		excess.Amounts = append(excess.Amounts, cause.Amounts{Resource: c.key.Value().Resource, Needed: staying.amountOf(c.key), Limit: allowed.amountOf(c.key)})
	}
	return excess
}

func amountsByFlavor(cs charges) workload.Amounts {
	amounts := workload.Amounts{}
	for _, c := range cs {
		of := c.key.Value()
		if amounts[of.Flavor] == nil {
			amounts[of.Flavor] = corev1.ResourceList{}
		}
		amounts[of.Flavor][of.Resource] = c.amount.Quantity(of.Resource)
	}
	return amounts
}

// perPodCosts spreads what the pods of each pod set request over the number that was admitted. If fewer exist, the
// others are taken to be like them.
func (cat *catalog) perPodCosts(w *entry, g *workloadPods) workload.Amounts {
	admission := w.obj.Status.Admission
	totals, present := map[string]requests{}, map[string]int32{}
	for _, class := range g.classes {
		podSet := assignmentFor(admission, class.podSet).Name
		if totals[podSet] == nil {
			totals[podSet] = requests{}
		}
		present[podSet] += class.staying
		for name, amount := range class.perPod {
			totals[podSet][name] = totals[podSet][name].Plus(amount.Times(class.staying))
		}
	}
	for claim, class := range g.sharedClaims((*podClass).onlyStaying) {
		// Those that the templates name are charged apart from the pods.
		if s := cat.shapes.shapeOf(w.obj); !s.names(claim.source) {
			addTo(totals[assignmentFor(admission, class.podSet).Name], claim.charge)
		}
	}
	costs := workload.Amounts{}
	for podSet, total := range totals {
		maps.DeleteFunc(total, func(name corev1.ResourceName, _ quota.Amount) bool {
			return !slices.ContainsFunc(w.charges, func(c charge) bool { return c.key.Value().Resource == name })
		})
		admitted, _ := podCounts(w.obj, assignmentFor(admission, podSet), false)
		count := quota.Amount(max(min(admitted, present[podSet]), 1))
		costs[podSet] = corev1.ResourceList{}
		for name, amount := range total {
			costs[podSet][name] = (amount.Plus(count-1) / count).Quantity(name)
		}
	}
	return costs
}

// raiseToLargerPods makes the pods of l cost at least what those of an earlier run did.
func (l *line) raiseToLargerPods() {
	if l.shape.LargerPods == "" {
		return
	}
	larger := workload.ParseAmounts(l.shape.LargerPods)
	for i, perPod := range l.perPod {
		for name, quantity := range larger[l.shape.PodSets[i].Name] {
			if name != corev1.ResourcePods || quantity.Value() > 1 {
				perPod[name] = max(perPod[name], quota.AmountOf(name, quantity))
			}
		}
	}
}
