package engine

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// foremost is what a queue with backfill keeps from later Workloads. It is worked out when an offer has to be
// held against it, and lasts until the round ends or makes a decision that it cannot follow.
type foremost struct {
	// holder is the first waiting Workload that could ever fit and is within its caps. It may be nil.
	holder *entry
	place  *place
	// commits is the engine's count while the rest is true.
	commits int
}

func (e *Engine) foremostIn(q *clusterQueue) *foremost {
	if q.foremost == nil || q.foremost.commits != e.commits {
		q.foremost = &foremost{commits: e.commits}
		if l := q.placeLine(); l != nil {
			q.foremost.holder = l.head
		}
	}
	return q.foremost
}

// placeLine returns the line of the Workload that holds the place, or nil.
func (q *clusterQueue) placeLine() *line {
	return q.firstLineThat(func(l *line) bool { return !l.capped() && l.plan.possible() && !l.plan.outgrowsNodes() })
}

// keepsPlaces reports whether w can take an offer without delaying a Workload that holds a place. If not,
// its line is evaluated again in the tree's next round, since any change may move the place.
func (e *Engine) keepsPlaces(w *entry, o *offer) bool {
	own := o.plan.queue
	t := own.node.tree
	if len(t.planners) == 0 || e.supposing {
		return true
	}
	for _, q := range t.planners {
		// Nobody is kept from a queue's own quota for the sake of another queue.
		if (q == own || o.level > 0) && e.delays(w, o, q) {
			if w.role == waiting {
				t.deferred[w.line] = q
				e.suspect(w.line)
			}
			return false
		}
	}
	delete(t.deferred, w.line)
	return true
}

// delays reports whether an offer for w is in the way of the place in q.
func (e *Engine) delays(w *entry, o *offer, q *clusterQueue) bool {
	own, f := o.plan.queue, e.foremostIn(q)
	switch {
	case f.holder == nil || f.holder == w || q == own && q.order(w, f.holder) < 0:
		return false
	case w.role == claiming:
		// It is off the ledger while it looks at other flavors, so no place can be worked out. It has its hold.
		return true
	case f.holder.line.local == w.line.local && takesCapOf(f.holder, o):
		return true
	case !f.holder.line.plan.drawsOn(o.charges):
		return false
	}
	if f.place == nil {
		f.place = e.placeFor(f.holder)
	}
	if f.place == nil || q != own && f.place.borrows && e.borrowsFirst(w, f.holder) {
		return false
	}
	return !f.place.outlasts(e.endIn(own, w)) && !f.place.survives(o)
}

// takesCapOf reports whether an offer would put w, of the same LocalQueue, over a cap and so out of its place.
func takesCapOf(w *entry, o *offer) bool {
	p := w.line.plan
	_, over := p.queue.exceeded(w.line.local, 2, func(name corev1.ResourceName) quota.Amount {
		return p.demand(name, p.least).Plus(o.charges.total(name))
	})
	return over
}

// borrowsFirst orders two Workloads that both need what their queues do not own. So backfill gives a queue no
// better right to the cohort's quota, and two places never wait for each other.
func (e *Engine) borrowsFirst(a, b *entry) bool {
	byShare := 0
	if e.fair() {
		byShare = a.line.queue.node.share(quota.Later).Compare(b.line.queue.node.share(quota.Later))
	}
	return cmp.Or(byShare, queueOrder(a, b)) < 0
}

// admitAroundPlaces admits w and brings the tree's places up to date, which is cheaper than new ones.
func (e *Engine) admitAroundPlaces(w *entry, o *offer) {
	var kept []*foremost
	for _, q := range o.plan.queue.node.tree.planners {
		f := q.foremost
		if f == nil || f.commits != e.commits || f.place == nil || f.holder == w || q.policy.byUsage {
			continue
		}
		// Even for no change, the accounts have to be copied before the admission is charged to them.
		if f.place.future.charge(o.charges); f.place.outlasts(e.endIn(o.plan.queue, w)) {
			f.place.future.refund(o.charges)
			f.place.gone.Insert(w)
		}
		if f.place.fits() {
			f.place.borrows = !f.place.fitsWithin(true)
			kept = append(kept, f)
		}
	}
	e.admit(w, o.assignment)
	for _, f := range kept {
		f.commits = e.commits
	}
}

// replan forgets the places of t, and wakes the lines that they held back.
func (t *tree) replan() {
	for _, q := range t.planners {
		q.foremost = nil
	}
	for l := range t.deferred {
		if l.queue != nil {
			l.queue.awake = true
		}
	}
	clear(t.deferred)
}

func (l *line) placeCause() (Cause, bool) {
	q, keeper := l.queue, l.queue.node.tree.deferred[l]
	if keeper == nil {
		return Cause{}, false
	}
	kept := "the free quota is kept for an earlier Workload"
	if keeper != q {
		kept = fmt.Sprintf("what it could borrow is kept for a Workload in ClusterQueue %q", keeper.name)
	}
	length := fmt.Sprintf("has no run time limit (label %s)", workload.MaxExecTimeLabel)
	if limit := cmp.Or(l.shape.Run.Left, q.rules.defaultRun); limit > 0 {
		length = fmt.Sprint("may run for ", limit)
		if grace := l.shape.Run.Grace; grace > 0 {
			length += fmt.Sprintf(", and take %s to stop", grace)
		}
	}
	return pending("%s%s (backfill), which this one could delay: it %s", q.waitingIn, kept, length), true
}
