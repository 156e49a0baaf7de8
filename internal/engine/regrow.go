package engine

import (
	"slices"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// A running Workload gives back the quota of pods that are done, which makes them reclaimable. This file decides whether
// it may have that quota again, as when a job restarts or a StatefulSet scales up.

func (w *entry) wantsPodsBack() bool {
	return w.outgrown || workload.Is(w.obj, workload.PodsWanted) || workload.ScalesUp(w.obj)
}

// mayRegrow reports whether there are quota and nodes for the reclaimable pods that w asks to have back.
func (e *Engine) mayRegrow(w *entry) bool {
	// One that scales up never asks for more than was admitted.
	if w.outgrown || !workload.ScalesUp(w.obj) && !w.admittedAll(false) {
		return false
	}
	// The pods may be running and charged already, so its present charges do not tell by how much it grows.
	admission := w.obj.Status.Admission
	return w.couldGrow(chargesOf(w.obj, admission, true), chargesOf(workload.WithWantedPods(w.obj), admission, true)) && e.couldRetakeNodes(w)
}

// tookBackPods reports whether fewer pods are reclaimable than before, other than by a Regrow.
func tookBackPods(old, cur *kueue.Workload) bool {
	return !workload.Is(old, workload.PodsWanted) && slices.ContainsFunc(old.Status.ReclaimablePods, func(pods kueue.ReclaimablePod) bool {
		asked := workload.ScalesUp(old) && workload.Reclaimable(cur, pods.Name) >= workload.Reclaimable(workload.WithWantedPods(old), pods.Name)
		return workload.Reclaimable(cur, pods.Name) < pods.Count && !asked
	})
}

// couldGrow reports whether there is room, now and later, for the charges of w to rise between two sizes.
func (w *entry) couldGrow(from, to charges) bool {
	return w.couldGrowIn(from, to, quota.Reserved, quota.Later)
}

func (w *entry) couldGrowIn(from, to charges, ledgers ...quota.Ledger) bool {
	var grown charges
	for _, c := range w.charges {
		c.amount = to.amountOf(c.key)
		if c.amount > from.amountOf(c.key) {
			grown = append(grown, c)
		}
	}
	view := w.queue.node.tree.whatIf()
	defer view.drop()
	for _, ledger := range ledgers {
		view.change(ledger, w.charges, false)
		if !grown.fit(ledger) {
			return false
		}
	}
	return w.rulesAllowGrowth(from, to)
}

// admittedAll is false if pods that are needed were reclaimable at admission, which then has no room for them.
func (w *entry) admittedAll(lessReclaimable bool) bool {
	for _, assigned := range w.obj.Status.Admission.PodSetAssignments {
		for _, podSet := range w.obj.Spec.PodSets {
			needed := ptr.Deref(podSet.MinCount, podSet.Count)
			if lessReclaimable {
				needed = min(needed, podSet.Count-workload.Reclaimable(w.obj, podSet.Name))
			}
			if podSet.Name == assigned.Name && ptr.Deref(assigned.Count, needed) < needed {
				return false
			}
		}
	}
	return true
}

// postponeScaleUp lets w run on at its present size.
func (e *Engine) postponeScaleUp(w *entry) {
	e.agenda.workloads.Delete(w)
	e.agenda.scalingUp.Insert(w)
	if needsSecondPass(w.obj) {
		e.secondPass(w)
	}
}

// retryScaleUps asks again for those that have room now. There are few, so each pass looks at all.
func (e *Engine) retryScaleUps() {
	for w := range e.agenda.scalingUp {
		switch {
		case w.role != running || w.busy() || !workload.ScalesUp(w.obj):
			// If it still has to scale up, insertWithQuota puts it on the agenda again.
			e.agenda.scalingUp.Delete(w)
		case e.mayRegrow(w):
			e.agenda.scalingUp.Delete(w)
			e.agenda.workloads.Insert(w)
		}
	}
}
