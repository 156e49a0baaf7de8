package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// booking is what a Workload is charged, and in which queues. It is zero unless the Workload has quota, has quota
// earmarked, or has left live pods.
type booking struct {
	queue   *clusterQueue
	local   *localQueue
	charges charges
}

// ledgers returns those that count w. A preemptor has its quota only later, and a stopping Workload only until then.
func (w *entry) ledgers() []quota.Ledger {
	switch {
	case w.role == preempting:
		return []quota.Ledger{quota.Later}
	case w.role == stopping && !w.podsReturn:
		return []quota.Ledger{quota.Reserved, quota.Now}
	}
	return []quota.Ledger{quota.Reserved, quota.Now, quota.Later}
}

// book enters w, whose role is set, in a queue with those charges.
func (e *Engine) book(w *entry, q *clusterQueue, cs charges) {
	w.booking, w.podsReturn = booking{queue: q, charges: cs}, e.pods.keepComing(w)
	if w.line != nil {
		w.local = w.line.local
	} else {
		w.local = e.forest.localQueue(w.obj.Namespace, w.obj.Spec.QueueName)
	}
	if w.slice {
		q.slices++
	}
	if w.role == preempting {
		q.preemptors = append(q.preemptors, w)
	} else {
		q.withQuota.Insert(w)
		w.local.withQuota.Insert(w)
		e.countStarting(w, true)
	}
	if w.role != stopping {
		q.evictable = slices.Insert(q.evictable, q.evictableIndex(w), w)
	}
	// Accounts are opened by a rebuild, which then charges all bookings of the tree.
	if q.stale() || slices.ContainsFunc(cs, func(c charge) bool { return q.node.accounts[c.key] == nil }) {
		e.forest.markStale(q)
	} else {
		w.chargeTree()
	}
}

// unbook undoes book.
func (e *Engine) unbook(w *entry) {
	q := w.queue
	if q == nil {
		return
	}
	if !q.stale() {
		w.refundTree()
	}
	if w.role != stopping {
		i := q.evictableIndex(w)
		q.evictable = slices.Delete(q.evictable, i, i+1)
	}
	if w.slice {
		q.slices--
	}
	if w.role == preempting {
		q.preemptors = slices.DeleteFunc(q.preemptors, func(other *entry) bool { return other == w })
	} else {
		q.withQuota.Delete(w)
		w.local.withQuota.Delete(w)
		e.countStarting(w, false)
	}
	w.booking, w.podsReturn = booking{}, false
}

// chargeTree enters the booking of w in the accounts and rules of its queue, which must not be stale.
func (w *entry) chargeTree() {
	for i, c := range w.charges {
		w.charges[i].account = w.queue.node.accounts[c.key]
	}
	for _, ledger := range w.ledgers() {
		w.charges.charge(ledger)
	}
	w.bookRules()
	if w.role == stopping {
		w.queue.node.tree.stopping.Insert(w)
	}
}

func (w *entry) refundTree() {
	for _, ledger := range w.ledgers() {
		w.charges.refund(ledger)
	}
	w.unbookRules()
	if w.role == stopping {
		w.queue.node.tree.stopping.Delete(w)
	}
}

func (q *clusterQueue) evictableIndex(w *entry) int {
	i, _ := slices.BinarySearchFunc(q.evictable, w, func(a, b *entry) int { return victimOrder(b, a) })
	return i
}

// countStarting keeps the counts of Workloads that have quota but are not admitted or ready yet.
func (e *Engine) countStarting(w *entry, enters bool) {
	if w.finished() {
		return
	}
	if !workload.Is(w.obj, workload.PodsReady) {
		if enters {
			e.unready++
		} else {
			e.unready--
		}
	}
	if e.config.UsageSharing != nil && !workload.Is(w.obj, workload.Admitted) {
		e.config.UsageSharing.countEntering(w, enters)
	}
}
