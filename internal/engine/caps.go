package engine

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/quota"
)

// resourceCap is the most of a resource that one LocalQueue may hold, over all flavors.
type resourceCap struct {
	name   corev1.ResourceName
	amount quota.Amount
}

func (c resourceCap) text(amount quota.Amount) string {
	return charge{key: keyOf("", c.name)}.text(amount)
}

// holding is what counts against the caps of a LocalQueue: its holders, stopping or not, and its claimants.
type holding struct {
	workloads int32
	// amounts go with the rules' maxResources.
	amounts []quota.Sum
}

func (r *rules) capped() bool { return r.maxRunning > 0 || len(r.maxResources) > 0 }

// countHolding enters a booking, or takes it out.
func (b *booking) countHolding(enters bool) {
	q := b.queue
	if !q.rules.capped() {
		return
	}
	h, change := q.holdingOf(b.local), (*quota.Sum).Add
	if enters {
		h.workloads++
	} else {
		h.workloads, change = h.workloads-1, (*quota.Sum).Remove
	}
	for i, limit := range q.rules.maxResources {
		change(&h.amounts[i], b.charges.total(limit.name))
	}
	if q.holdings[b.local] = h; h.workloads == 0 {
		delete(q.holdings, b.local)
	}
}

func (q *clusterQueue) holdingOf(lq *localQueue) holding {
	if h, found := q.holdings[lq]; found {
		return h
	}
	return holding{amounts: make([]quota.Sum, len(q.rules.maxResources))}
}

// exceeded returns the cap that would not hold if lq had that many more Workloads with those amounts. It
// has no name if it is that on Workloads.
func (q *clusterQueue) exceeded(lq *localQueue, workloads int32, more func(corev1.ResourceName) quota.Amount) (_ resourceCap, found bool) {
	if !q.rules.capped() {
		return resourceCap{}, false
	}
	h := q.holdingOf(lq)
	if most := q.rules.maxRunning; most > 0 && workloads > 0 && h.workloads+workloads > most {
		return resourceCap{amount: quota.Amount(most)}, true
	}
	for i, limit := range q.rules.maxResources {
		if amount := more(limit.name); amount > 0 && h.amounts[i].Amount().Plus(amount) > limit.amount {
			return limit, true
		}
	}
	return resourceCap{}, false
}

// overCap returns the cap that keeps one more Workload of p, with those pod counts, from starting.
func (p *plan) overCap(counts []int32) (_ resourceCap, found bool) {
	return p.queue.exceeded(p.line.local, 1, func(name corev1.ResourceName) quota.Amount { return p.demand(name, counts) })
}

// capped lines are passed over: they hold no place, and in a StrictFIFO queue they hold up nobody.
func (l *line) capped() bool {
	_, over := l.plan.overCap(l.plan.least)
	return over
}

// firstInTurn returns the line whose head is next in a StrictFIFO queue, or nil.
func (q *clusterQueue) firstInTurn() *line {
	if !q.rules.capped() {
		return q.firstLine()
	}
	return q.firstLineThat(func(l *line) bool { return !l.capped() })
}

func (q *clusterQueue) firstLineThat(passes func(*line) bool) *line {
	var first *line
	for _, n := range q.lanes {
		for l := n.root.firstAfter(nil, anything); l != nil && (first == nil || q.lineOrder(l, first) < 0); l = n.root.firstAfter(l.head, anything) {
			if passes(l) {
				first = l
			}
		}
	}
	return first
}

// couldGrowWithinCaps reports whether a holder's charges may rise between two sizes.
func (w *entry) couldGrowWithinCaps(from, to charges) bool {
	w.countHolding(false)
	defer w.countHolding(true)
	_, over := w.queue.exceeded(w.local, 0, func(name corev1.ResourceName) quota.Amount {
		if to.total(name) <= from.total(name) {
			return 0
		}
		return to.total(name)
	})
	return !over
}

func (l *line) capCause() (Cause, bool) {
	limit, over := l.plan.overCap(l.plan.least)
	if !over || !l.plan.possible() {
		return Cause{}, false
	}
	most := fmt.Sprintf("run at most %d Workloads at once", limit.amount)
	if limit.name != "" {
		most = fmt.Sprintf("hold at most %s %s (%s needed)", limit.text(limit.amount), limit.name, limit.text(l.plan.demand(limit.name, l.plan.least)))
	}
	return pending("%sits QueuePolicy lets LocalQueue %q %s, and others must end first", l.queue.waitingIn, l.local.name.Name, most), true
}

// demand returns how much of a resource the pod sets need, over all flavors.
func (p *plan) demand(name corev1.ResourceName, counts []int32) (total quota.Amount) {
	for i, count := range counts {
		perPod, _ := p.line.request(i, name)
		total = total.Plus(perPod.Times(count))
	}
	return total
}

// total returns the charges for a resource, over all flavors.
func (cs charges) total(name corev1.ResourceName) (total quota.Amount) {
	for _, c := range cs {
		if c.key.Value().Resource == name {
			total = total.Plus(c.amount)
		}
	}
	return total
}
