package engine

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Decide makes every decision that the present state allows, at most one for each Workload. They are
// independent: they may be stored in any order, or at once.
func (e *Engine) Decide(now time.Time) []*Decision {
	e.refresh()
	e.setTime(now)
	e.sampleUsage(now)
	e.recallNodes()
	e.judgeExcess()
	e.retryScaleUps()
	for e.stir(); len(e.dirty) > 0 || len(e.unanswered) > 0; e.stir() {
		unanswered := e.unanswered.UnsortedList()
		slices.SortFunc(unanswered, queueOrder)
		for _, w := range unanswered {
			// An earlier one may have evicted it.
			if e.unanswered.Has(w) {
				e.answer(w)
			}
		}
		trees := e.dirty
		e.dirty = nil
		slices.SortFunc(trees, treeOrder)
		if e.config.BlockAdmission {
			// Only one Workload can start, so the trees compete.
			e.round(trees)
			continue
		}
		var sharing []*tree
		for i, t := range trees {
			if t.places {
				sharing = append(sharing, t)
			} else {
				e.round(trees[i : i+1])
			}
		}
		// These compete for nodes.
		e.round(sharing)
	}
	decisions := e.decisions
	e.decisions = nil
	return decisions
}

func treeOrder(a, b *tree) int { return cmp.Compare(a.queues[0].name, b.queues[0].name) }

// answer decides what needs no turn in a round.
func (e *Engine) answer(w *entry) {
	switch {
	case w.role != running:
		e.issue(w, Decision{Action: DropHold})
	case !w.wantsPodsBack():
		e.secondPass(w)
	case e.mayRegrow(w):
		e.issue(w, Decision{Action: Regrow})
	case !w.outgrown && workload.ScalesUp(w.obj):
		e.postponeScaleUp(w)
	default:
		e.issue(w, Decision{Action: Evict})
	}
}

// couldRegrow reports whether there is quota for the reclaimable pods of w. They may be running and charged already,
// so its present charges do not tell by how much it grows.
func (w *entry) couldRegrow() bool {
	admission := w.obj.Status.Admission
	return w.couldGrow(chargesOf(w.obj, admission, true), chargesOf(workload.WithWantedPods(w.obj), admission, true))
}

// tookBackPods reports whether fewer pods are reclaimable than before, other than by a Regrow.
func tookBackPods(old, cur *kueue.Workload) bool {
	return !workload.Is(old, workload.PodsWanted) && slices.ContainsFunc(old.Status.ReclaimablePods, func(pods kueue.ReclaimablePod) bool {
		asked := workload.ScalesUp(old) && workload.Reclaimable(cur, pods.Name) >= workload.Reclaimable(workload.WithWantedPods(old), pods.Name)
		return workload.Reclaimable(cur, pods.Name) < pods.Count && !asked
	})
}

// couldGrow reports whether there is room for a holder's charges to rise between two sizes.
func (w *entry) couldGrow(from, to charges) bool {
	return w.couldGrowIn(from, to, quota.Reserved, quota.Later)
}

func (w *entry) couldGrowIn(from, to charges, ledgers ...quota.Ledger) bool {
	var grown charges
	for _, c := range w.charges {
		if c.amount = to.amountOf(c.key); c.amount > from.amountOf(c.key) {
			grown = append(grown, c)
		}
	}
	room := w.couldGrowWithinCaps(from, to)
	for _, ledger := range ledgers {
		w.charges.refund(ledger)
		room = room && grown.fit(ledger)
		w.charges.charge(ledger)
	}
	return room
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
