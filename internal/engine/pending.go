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
	obj      *kueue.Workload
	score    float64
	queuedAt int64
	priority int32
}

// PendingIn returns the Workloads that the Tally of a ClusterQueue counts as pending.
func (v View) PendingIn(clusterQueue string) (pending Unsorted) {
	q := v.engine.queues[clusterQueue]
	if q == nil {
		return nil
	}
	add := func(w *entry) bool {
		key := sortKey{obj: w.obj, queuedAt: w.queuedAt, priority: w.priority}
		if q.policy.byUsage {
			key.score = w.line.local.usage.score
		}
		pending = append(pending, key)
		return true
	}
	for w := range q.holders {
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
			for w := range l.aside {
				if w.standing != dormant {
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
		if order := cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(b.priority, a.priority), cmp.Compare(a.queuedAt, b.queuedAt)); order != 0 {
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

// Holding is an amount of one resource in one flavor.
type Holding struct {
	FlavorResource
	Amount quota.Amount
}

// Holdings returns, in a fixed order, what a Workload is charged for its admission, which it must have.
func Holdings(wl *kueue.Workload) []Holding {
	return chargesOf(wl, wl.Status.Admission, true).holdings()
}

func (cs charges) holdings() []Holding {
	holdings := make([]Holding, 0, len(cs))
	for _, c := range cs {
		if c.amount > 0 {
			holdings = append(holdings, Holding{c.key.Value(), c.amount})
		}
	}
	return holdings
}
