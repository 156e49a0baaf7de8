package engine

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
)

type requests = map[corev1.ResourceName]quota.Amount

// replan is for a LocalQueue of whose lines the next refresh must work out the plans again.
func (e *Engine) replan(lq *localQueue) {
	e.dropEmptyLines(lq, 0)
	for _, l := range lq.lines {
		e.lines.outdatePlan(l)
	}
}

// outdatePlan has the next refresh work out the plan of l again.
func (ls *lines) outdatePlan(l *line) {
	ls.unresolved.Insert(l)
	if l.family != nil {
		l.family.model = nil
	}
}

// resolve works out all that does not depend on usage: what the pods of l cost, and either its plan or what bars it.
func (e *Engine) resolve(l *line) {
	e.withdraw(l)
	l.replanned = true
	e.explanations.recheck(l)
	l.local.backlog.outdate(l)
	e.changes.add(l.local, l.local.queue)
	var p *plan
	p, l.barred = e.planOf(l)
	if l.barred == nil {
		l.barred = p.barredByRule()
	}
	if l.barred != nil {
		return
	}
	q := p.queue
	l.queue, l.plan = q, p
	q.lines.Insert(l)
	q.addToIndex(l)
	e.agenda.headChanged(l)
}

// planOf prices l, and returns either its plan or what bars it. Nothing in that depends on a run time limit, so a family does it once.
func (e *Engine) planOf(l *line) (_ *plan, barred *cause.Cause) {
	if f := l.family; f != nil && f.model != nil {
		priced, p := f.model.line, *f.model
		l.perPod, l.shared, l.sharedClaims, l.priceSetBy, l.requests = priced.perPod, priced.shared, priced.sharedClaims, priced.priceSetBy, priced.totals()
		p.line = l
		// Which nodes a reservation takes away does depend on the limit.
		if len(p.reservations) > 0 {
			p.nodeDetails = new(cachedDetails)
		}
		return &p, nil
	}
	unusable := e.catalog.price(l)
	barred = cmp.Or(e.catalog.queueBar(l.local), unusable)
	if barred != nil {
		return nil, barred
	}
	q := l.local.queue
	if g := l.shape.Growth; g != nil && g.current.Status.Admission.ClusterQueue != q.name {
		return nil, cause.RunsElsewhere(g.current.Status.Admission.ClusterQueue)
	}
	p := e.catalog.planFor(l, q)
	barred = e.catalog.planTopology(p, e.nodes.cluster)
	if barred != nil {
		return nil, barred
	}
	p.planReservations()
	if l.family != nil {
		l.family.model = p
	}
	return p, nil
}

// withdraw takes l out of its ClusterQueue.
func (e *Engine) withdraw(l *line) {
	l.requests = nil
	q := l.queue
	if q == nil {
		return
	}
	q.lines.Delete(l)
	q.unsteady.Delete(l)
	q.removeFromIndex(l)
	l.setThresholds(nil)
	l.queue, l.plan, l.deferral = nil, nil, deferral{}
	if l.head != nil {
		e.agenda.lineLeft(q)
	}
}

// price sets what the pods of l cost, and returns what keeps them from running in any queue, or nil.
func (cat *catalog) price(l *line) (barred *cause.Cause) {
	l.perPod, l.shared, l.priceSetBy = nil, nil, nil
	if l.shape.Problem != "" {
		return cause.Unreadable(l.shape.Problem)
	}
	// Other clusters create the pods of a queue that dispatches, and have their own RuntimeClasses.
	q := l.local.queue
	dispatches := q != nil && q.obj != nil && cat.hasCheck(q.obj, multiClusterController, "")
	for _, podSet := range l.shape.PodSets {
		spec := podSet.pod.spec
		around := cat.surroundings(l.local.name.Namespace, podSet)
		around.Lenient = around.Lenient || dispatches
		perPod, err := cat.config.Cost.PerPod(spec, around)
		l.perPod = append(l.perPod, perPod)
		if barred == nil && err != nil {
			barred = cause.InvalidPods(podSet.Name, err)
		}
	}
	// The devices need not exist here and now if another cluster has them, or the autoscaler brings them.
	elsewhere := dispatches || q != nil && q.obj != nil && cat.hasCheck(q.obj, provisioningController, "")
	barred = cmp.Or(barred, cat.meteredResource(l), cat.priceClaims(l, elsewhere))
	l.raiseToLargerPods()
	l.chargeDifference()
	return barred
}

// queueBar returns what keeps every Workload of lq from being admitted, or nil.
func (cat *catalog) queueBar(lq *localQueue) *cause.Cause {
	switch {
	case lq.name.Name == "":
		return cause.NoQueueNamed(lq.name.Namespace)
	case lq.obj == nil:
		return cause.NoLocalQueue(lq.name)
	case lq.obj.DeletionTimestamp != nil:
		return cause.LocalQueueDeleted(lq.name.Name)
	}
	switch state, q := lq.activity(), lq.queue; {
	case state.Reason == ReasonStopped || q != nil && q.inactive.Reason == ReasonStopped:
		return cause.InactiveQueue(cause.QueueStopped, state.Message)
	case q == nil:
		return cause.NoClusterQueue(state.Message)
	case q.inactive.Reason == reasonCohortCycle:
		return cause.InactiveQueue(cause.NotAccepted, state.Message)
	case !state.Active:
		return cause.InactiveQueue(cause.Inadmissible, state.Message)
	case !cat.accepts(q.obj, lq.name.Namespace):
		return cause.NamespaceNotSelected(q.name, lq.name.Namespace, q.obj.Spec.NamespaceSelector)
	}
	return nil
}
