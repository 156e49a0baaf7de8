package engine

import (
	"cmp"
	"encoding/binary"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// entry is a Workload and where the engine has put it. There may be a million, so it is kept to 128 bytes.
type entry struct {
	obj      *kueue.Workload
	priority int32
	// doubt is its place among the unexplained, from 1.
	doubt int32
	// queuedAt orders it while it waits and reservedAt as a victim, in Unix seconds.
	queuedAt, reservedAt int64
	// tie is the start of the UID, which spares most comparisons a look at the object.
	tie uint64

	// flight is the decision that is being stored.
	flight *Decision
	// refusal is why the last write failed. While it is set, the entry is left alone.
	refusal *string
	// grace is its grace period in seconds, plus one. It is 0 until backfill has asked, since reading it scans the templates.
	grace int32

	// line is set while it has no stored reservation.
	line *line
	booking
	// claim is the assignment that is held for a claimant.
	claim *assignment

	role      role
	standing  standing
	doomed    bool
	forgotten bool
	// choosy is set while it looks for victims other than those whose eviction was refused.
	choosy bool
	// outgrown means that somebody took back reclaimable pods without asking, and there was no room.
	outgrown bool
	// podsGrew means that its pods have come to request more than it was charged, and that has not been judged yet.
	podsGrew bool
	// stuck means that it is leaving, but is counted as if it stayed, because its pods keep coming back.
	stuck bool
}

type role uint8

const (
	// gone is finished and has no live pods, or is not placed at the moment.
	gone role = iota
	// waiting stands in its line, and aside is kept out of it.
	waiting
	aside
	// claiming is aside, with quota held for it until its victims have stopped.
	claiming
	// running and leaving hold quota, or have finished and are charged for their live pods.
	running
	leaving
)

func (w *entry) doing(action Action) bool { return w.flight != nil && w.flight.Action == action }

// busy means that no decision can be made about w just now.
func (w *entry) busy() bool { return w.flight != nil || w.refused() }

func (w *entry) wantsPodsBack() bool {
	return w.outgrown || workload.Is(w.obj, workload.PodsWanted) || workload.ScalesUp(w.obj)
}

func (w *entry) refused() bool { return w.refusal != nil }

// queueOrder is negative if a is to be admitted before b.
func queueOrder(a, b *entry) int {
	if a.priority != b.priority {
		return cmp.Compare(b.priority, a.priority)
	}
	if a.queuedAt != b.queuedAt {
		return cmp.Compare(a.queuedAt, b.queuedAt)
	}
	return uidOrder(a, b)
}

// victimOrder is negative if a is to be evicted before b.
func victimOrder(a, b *entry) int {
	if a.priority != b.priority {
		return cmp.Compare(a.priority, b.priority)
	}
	if a.reservedAt != b.reservedAt {
		return cmp.Compare(b.reservedAt, a.reservedAt)
	}
	return uidOrder(a, b)
}

func uidOrder(a, b *entry) int {
	if a.tie != b.tie {
		return cmp.Compare(a.tie, b.tie)
	}
	return cmp.Compare(a.obj.UID, b.obj.UID)
}

func (e *Engine) queuedAt(wl *kueue.Workload) int64 {
	if workload.Is(wl, workload.Evicted) {
		evicted := workload.Condition(wl, workload.Evicted)
		if evicted.Reason == workload.ReasonAdmissionCheck || evicted.Reason == workload.ReasonPodsReadyTimeout && !e.config.KeepPlaceAfterTimeout {
			return evicted.LastTransitionTime.Unix()
		}
	}
	return wl.CreationTimestamp.Unix()
}

func (e *Engine) observeWorkload(wl *kueue.Workload) {
	w := e.entries[wl.UID]
	if w == nil {
		var start [8]byte
		copy(start[:], wl.UID)
		w = &entry{obj: wl, tie: binary.BigEndian.Uint64(start[:])}
		e.entries[wl.UID] = w
		e.update(w, func() { e.setVersion(w, wl) })
		return
	}
	e.observeVersion(w, wl)
}

func (e *Engine) observeVersion(w *entry, wl *kueue.Workload) {
	// The reply to a write overtakes the watch. Objects from files have no version, and always count as new.
	if order, err := resourceversion.CompareResourceVersion(wl.ResourceVersion, w.obj.ResourceVersion); err == nil && order <= 0 {
		if order == 0 {
			w.obj = wl // The informer's copy, so that only one is kept.
		}
		return
	}
	old := w.obj
	if old.Generation != wl.Generation || workload.Is(wl, workload.Finished) {
		delete(e.history, wl.UID)
	}
	e.update(w, func() {
		if w.line != nil && !workload.HasQuota(wl) && !sameShape(old, wl) {
			e.leaveLine(w)
		}
		e.setVersion(w, wl)
	})
	if workload.HasQuota(old) && w.role == running && !w.finished() && tookBackPods(old, wl) {
		e.refresh()
		if !w.admittedAll(true) || !w.couldGrow(chargesOf(old, old.Status.Admission, true), chargesOf(wl, wl.Status.Admission, true)) {
			e.update(w, func() { w.outgrown = true })
		}
	}
	if !workload.Is(old, workload.Admitted) && workload.Is(wl, workload.Admitted) && w.local != nil {
		e.chargeEntry(w)
	}
}

func (e *Engine) setVersion(w *entry, wl *kueue.Workload) {
	// A write that names an older version has either been applied or never will be.
	e.noteAdmission(w, w.obj, wl)
	w.obj, w.flight, w.grace = wl, nil, 0
	w.priority, w.queuedAt = workload.Priority(wl), e.queuedAt(wl)
	if w.finished() {
		w.priority = leftoverPriority
	}
}

func (e *Engine) forgetWorkload(uid types.UID) {
	w := e.entries[uid]
	if w == nil {
		return
	}
	delete(e.entries, uid)
	delete(e.history, uid)
	e.noteAdmission(w, w.obj, nil)
	e.update(w, func() { w.forgotten = true })
}

// update takes w out of everything, changes it, puts it where it now belongs, and wakes whom that may help.
func (e *Engine) update(w *entry, change func()) {
	was, priority, queuedAt := w.booking, w.priority, w.queuedAt
	role, wasBusy, wasBlocked, wasHead := w.role, w.busy(), e.blocked(), w.line != nil && w.line.head == w
	line, reservedAt, footprint, stuck := w.line, w.reservedAt, e.ground.footprintOf(w), w.stuck
	e.move(w, change)
	e.ground.noteChange(w, footprint)
	if w.role != claiming {
		e.pardon(w, e.update)
	}
	if was.local != nil {
		e.dropIfUnused(was.local)
	}
	if e.stale {
		return
	}
	if wasHead && line.head != w {
		e.wakeLine(line)
	}
	if w.role == waiting && w.line.head == w {
		e.wakeLine(w.line)
	}
	unchanged := role == w.role && stuck == w.stuck && was.queue == w.queue && was.charges.covers(w.charges) &&
		slices.EqualFunc(was.charges, w.charges, func(a, b charge) bool { return a.terminating == b.terminating })
	switch {
	case was.queue != nil && (!unchanged || !w.charges.covers(was.charges)):
		e.wake(was.queue.node.tree, true)
	case was.queue != nil && (priority != w.priority || queuedAt != w.queuedAt || reservedAt != w.reservedAt || role == claiming && wasBusy):
		// A search that failed can succeed with the victims in another order.
		e.wake(was.queue.node.tree, false)
	case was.queue != nil && (len(e.preemptors) > 0 || len(was.queue.node.tree.deferred) > 0):
		// A claimant may have been waiting for this write before it evicts, and a new end time moves places.
		e.visit(was.queue.node.tree)
	}
	if w.queue != nil && w.queue != was.queue {
		e.wake(w.queue.node.tree, w.role == leaving)
	}
	if wasBlocked && !e.blocked() {
		for _, t := range e.trees {
			e.wake(t, true)
		}
	}
}

// move is update without the waking.
func (e *Engine) move(w *entry, change func()) {
	e.commits++
	e.lift(w)
	change()
	e.put(w)
	e.resite(w)
}

// lift undoes put.
func (e *Engine) lift(w *entry) {
	if w.role == waiting || w.role == aside || w.role == claiming {
		w.line.remove(w)
		e.suspect(w.line)
		e.touch(w.line.local, w.line.local.queue)
	}
	e.vacate(w)
	if w.role != waiting {
		e.preemptors.Delete(w)
		e.unanswered.Delete(w)
		e.pods.exceeding.Delete(w)
		e.pods.extras.set(w, nil)
	}
	e.unexplained.remove(w)
	w.role, w.claim = gone, nil
}

// put derives the place of w from its stored version and the decision in flight.
func (e *Engine) put(w *entry) {
	wl := w.obj
	switch {
	case w.forgotten:
		e.leaveLine(w)
	case w.finished():
		e.leaveLine(w)
		e.putLeftovers(w)
	case workload.HasQuota(wl):
		e.leaveLine(w)
		e.putHolder(w, wl.Status.Admission)
	case w.doing(Admit):
		e.putHolder(w, w.flight.Admission)
	default:
		w.outgrown = false
		e.putPending(w)
	}
}

func (e *Engine) putHolder(w *entry, admission *kueue.Admission) {
	wl := w.obj
	w.role, w.reservedAt = running, justNow
	if workload.HasQuota(wl) {
		w.reservedAt = workload.Condition(wl, workload.QuotaReserved).LastTransitionTime.Unix()
	}
	if workload.Leaving(wl) || w.doing(Evict) || w.doomed {
		w.role = leaving
	}
	if w.role == running && !w.busy() && (w.wantsPodsBack() || needsSecondPass(wl)) {
		e.unanswered.Insert(w)
	}
	q := e.clusterQueue(admission.ClusterQueue)
	e.occupy(w, q, e.withPods(w, q, w.chargesFor(admission)))
}

// putLeftovers charges a finished Workload for the pods that its job has left, if any. Those that nobody has deleted
// yet can be preempted.
func (e *Engine) putLeftovers(w *entry) {
	g := e.podsOf(w)
	if g == nil {
		return
	}
	w.role, w.reservedAt = running, workload.Condition(w.obj, workload.Finished).LastTransitionTime.Unix()
	if g.allTerminating() || workload.Is(w.obj, workload.Evicted) || w.doing(Evict) || w.doomed {
		w.role = leaving
	}
	q := e.clusterQueue(w.obj.Status.Admission.ClusterQueue)
	e.occupy(w, q, e.withPods(w, q, nil))
}

func (w *entry) chargesFor(admission *kueue.Admission) charges {
	if w.line != nil && w.line.plan != nil && w.line.plan.last.admission == admission {
		return slices.Clone(w.line.plan.last.charges)
	}
	if w.doing(Regrow) {
		return chargesOf(workload.WithWantedPods(w.obj), admission, true)
	}
	return chargesOf(w.obj, admission, true)
}

func (e *Engine) putPending(w *entry) {
	e.joinLine(w)
	e.touch(w.line.local, w.line.local.queue)
	e.unexplained.add(w)
	e.suspect(w.line)
	out, keptOut := keptOut(w.obj)
	var hold *workload.Earmark
	if w.flight != nil {
		hold = w.flight.Hold
	} else {
		hold = w.line.holdOf(w.obj)
	}
	w.role = aside
	switch {
	case hold != nil && !w.refused():
		e.preemptors.Insert(w)
		if !keptOut && !e.stale && !e.unresolved.Has(w.line) {
			w.claim = w.line.plan.recall(hold)
		}
		if w.claim == nil && w.flight == nil {
			e.unanswered.Insert(w)
		}
		if w.claim != nil && !w.doomed {
			w.role, w.reservedAt = claiming, justNow
			e.occupy(w, w.line.queue, slices.Clone(w.claim.charges))
		}
	case !keptOut && !w.busy():
		w.role = waiting
	}
	w.standing = standingOf(w.role, out, keptOut)
	w.line.add(w)
}
