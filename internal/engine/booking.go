package engine

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// justNow is the reservation time of what is not stored yet.
const justNow = math.MaxInt64

// booking is what a holder or a claimant uses, and where.
type booking struct {
	queue   *clusterQueue
	local   *localQueue
	charges charges
}

func (w *entry) ledgers() []quota.Ledger {
	switch {
	case w.role == claiming:
		return []quota.Ledger{quota.Later}
	case w.role == leaving && !w.stuck:
		return []quota.Ledger{quota.Reserved, quota.Now}
	}
	return []quota.Ledger{quota.Reserved, quota.Now, quota.Later}
}

// occupy enters w, whose role is set, in a queue's books.
func (e *Engine) occupy(w *entry, q *clusterQueue, cs charges) {
	w.booking, w.stuck = booking{queue: q, charges: cs}, e.keepsMakingPods(w)
	if w.line != nil {
		w.local = w.line.local
	} else {
		w.local = e.localQueue(w.obj.Namespace, w.obj.Spec.QueueName)
	}
	if w.role == claiming {
		q.claimants = append(q.claimants, w)
	} else {
		q.holders.Insert(w)
		w.local.holders.Insert(w)
		e.countHolder(w, true)
	}
	if w.role != leaving {
		i, _ := q.findPrey(w)
		q.prey = slices.Insert(q.prey, i, w)
	}
	e.stale = e.stale || slices.ContainsFunc(cs, func(c charge) bool { return q.node.accounts[c.key] == nil })
	if !e.stale {
		e.book(w)
	}
	e.touch(w.local, q)
}

// book charges w to the current trees.
func (e *Engine) book(w *entry) {
	for i, c := range w.charges {
		w.charges[i].account = w.queue.node.accounts[c.key]
	}
	for _, ledger := range w.ledgers() {
		w.charges.charge(ledger)
	}
	w.countHolding(true)
	if w.role == leaving {
		w.queue.node.tree.leaving.Insert(w)
	}
}

// vacate undoes occupy.
func (e *Engine) vacate(w *entry) {
	q := w.queue
	if q == nil {
		return
	}
	e.touch(w.local, q)
	if !e.stale {
		for _, ledger := range w.ledgers() {
			w.charges.refund(ledger)
		}
		w.countHolding(false)
	}
	if w.role != leaving {
		i, _ := q.findPrey(w)
		q.prey = slices.Delete(q.prey, i, i+1)
	} else if !e.stale {
		q.node.tree.leaving.Delete(w)
	}
	if w.role == claiming {
		q.claimants = slices.DeleteFunc(q.claimants, func(other *entry) bool { return other == w })
	} else {
		q.holders.Delete(w)
		w.local.holders.Delete(w)
		e.countHolder(w, false)
	}
	w.booking, w.stuck = booking{}, false
}

func (q *clusterQueue) findPrey(w *entry) (int, bool) {
	return slices.BinarySearchFunc(q.prey, w, func(a, b *entry) int { return victimOrder(b, a) })
}

func (e *Engine) countHolder(w *entry, enters bool) {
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
		e.countEntering(w, enters)
	}
}
