package engine

import (
	"cmp"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Unsorted is a copy of what orders some Workloads, so that they can be sorted while the engine goes on.
type Unsorted []sortKey

type sortKey struct {
	obj              *kueue.Workload
	score, userScore float64
	aged             float64
	queuedAt         int64
	priority         int32
}

// PendingIn returns the Workloads that the Tally of a ClusterQueue counts as pending.
func (v View) PendingIn(clusterQueue string) (pending Unsorted) {
	q := v.engine.forest.clusterQueues[clusterQueue]
	if q == nil {
		return nil
	}
	add := func(w *entry) bool {
		key := sortKey{obj: w.obj, aged: q.aged(w), queuedAt: w.queuedAt, priority: w.priority}
		if q.spec.byUsage {
			key.score, key.userScore = w.line.local.usage.score, q.userScore(w.line)
		}
		pending = append(pending, key)
		return true
	}
	for w := range q.withQuota {
		if !workload.HasQuota(w.obj) && !w.finished() {
			add(w)
		}
	}
	for lq := range q.locals {
		if workload.QueueStopped(lq.obj.Spec.StopPolicy) {
			continue
		}
		for _, l := range lq.lines {
			l.waiting.Ascend(add)
			for w := range l.setAside {
				if w.pendingState != notPending {
					add(w)
				}
			}
		}
	}
	return pending
}

// Sorted returns the Workloads in the order in which their queue considers them.
func (u Unsorted) Sorted() []*kueue.Workload {
	slices.SortFunc(u, func(a, b sortKey) int {
		if order := cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.userScore, b.userScore), cmp.Compare(b.aged, a.aged), cmp.Compare(b.priority, a.priority), cmp.Compare(a.queuedAt, b.queuedAt)); order != 0 {
			return order
		}
		return cmp.Compare(a.obj.UID, b.obj.UID)
	})
	sorted := make([]*kueue.Workload, len(u))
	for i, key := range u {
		sorted[i] = key.obj
	}
	return sorted
}

// Charge is an amount of one resource in one flavor.
type Charge struct {
	FlavorResource
	Amount quota.Amount
}

// ChargesOf returns, in a fixed order, what a Workload is charged for its admission, which it must have.
func ChargesOf(wl *kueue.Workload) []Charge {
	return chargesOf(wl, wl.Status.Admission, true).exported()
}

func (cs charges) exported() []Charge {
	list := make([]Charge, 0, len(cs))
	for _, c := range cs {
		if c.amount > 0 {
			list = append(list, Charge{c.key.Value(), c.amount})
		}
	}
	return list
}
