package engine

import (
	"encoding/binary"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// This file follows Workloads from version to version. Every change to an entry goes through update, which takes the
// entry out of all lines and ledgers, changes it, and derives its role afresh. So no step has to know what else it affects.

func (e *Engine) observeWorkload(wl *kueue.Workload) {
	if w := e.entries[wl.UID]; w != nil {
		e.observeVersion(w, wl)
		return
	}
	var start [8]byte
	copy(start[:], wl.UID)
	w := &entry{obj: wl, uidPrefix: binary.BigEndian.Uint64(start[:])}
	e.entries[wl.UID] = w
	e.noteFinishedRun(w)
	e.update(w, func() { e.setVersion(w, wl) })
}

func (e *Engine) observeVersion(w *entry, wl *kueue.Workload) {
	// The reply to a write may overtake the watch. Objects from files have no version, and always count as new.
	if order, err := resourceversion.CompareResourceVersion(wl.ResourceVersion, w.obj.ResourceVersion); err == nil && order <= 0 {
		if order == 0 {
			w.obj = wl // This is the informer's copy, so that only one is kept.
		}
		return
	}
	old := w.obj
	// A slice that has quota is edited for each shrink.
	resized := w.slice && wl.Status.Admission != nil
	edited := old.Generation != wl.Generation && !resized || e.config.priority(old) != e.config.priority(wl)
	if edited || workload.Is(wl, workload.Finished) && !workload.Superseded(wl) {
		delete(e.preemptions.history, jobID(wl))
	}
	e.update(w, func() {
		if w.line != nil && !workload.HasQuota(wl) && (!sameShape(old, wl) || (w.line.local.byPriority || w.line.shape.PreemptionGated) && w.line.shape.Priority != e.config.priority(wl)) {
			e.leaveLine(w)
		}
		e.setVersion(w, wl)
	})
	if workload.HasQuota(old) && w.role == running && !w.finished() && !w.grows && tookBackPods(old, wl) {
		e.refresh()
		if !w.admittedAll(true) || !w.couldGrow(chargesOf(old, old.Status.Admission, true), chargesOf(wl, wl.Status.Admission, true)) {
			e.update(w, func() { w.outgrown = true })
		}
	}
	if !workload.Is(old, workload.Admitted) && workload.Is(wl, workload.Admitted) && w.local != nil {
		e.sampleAdmission(w)
	}
}

func (e *Engine) setVersion(w *entry, wl *kueue.Workload) {
	// The decision in flight named an older version, so its write has either been applied or never will be.
	e.preemptions.history.endFlight(w.inFlight, wl)
	old := w.obj
	w.obj, w.inFlight, w.grace = wl, nil, 0
	e.noteVersion(w, old)
	w.priority, w.queuedAt = e.config.priority(wl), e.config.queuedAt(wl)
	if w.finished() {
		w.priority = leftoverPriority
	}
}

// priority returns the one that orders wl, and decides whom it may preempt.
func (c *Config) priority(wl *kueue.Workload) int32 {
	if c.PriorityBoost {
		return workload.BoostedPriority(wl)
	}
	return workload.Priority(wl)
}

// queuedAt returns the time that orders wl in its queue. Some evictions send a Workload to the back.
func (c *Config) queuedAt(wl *kueue.Workload) int64 {
	if workload.Is(wl, workload.Evicted) {
		evicted := workload.Condition(wl, workload.Evicted)
		if evicted.Reason == workload.ReasonAdmissionCheck || evicted.Reason == workload.ReasonPodsReadyTimeout && !c.KeepPositionAfterTimeout {
			return evicted.LastTransitionTime.Unix()
		}
	}
	// A growth queues by its own creation. Once it has taken over, it has the position of its job.
	if workload.Predecessor(wl) != "" && !workload.IsGrowth(wl) {
		if first := workload.ElasticityOf(wl).QueuedAt; !first.IsZero() {
			return first.Unix()
		}
	}
	return wl.CreationTimestamp.Unix()
}

func (e *Engine) forgetWorkload(uid types.UID) {
	w := e.entries[uid]
	if w == nil {
		return
	}
	delete(e.entries, uid)
	if len(e.chains.of(w)) <= 1 {
		delete(e.preemptions.history, jobID(w.obj))
	}
	e.update(w, func() {
		w.forgotten = true
		e.noteVersion(w, w.obj)
	})
}

// update applies change to w, and wakes whom the difference may help.
func (e *Engine) update(w *entry, change func()) {
	e.updateAlone(w, change)
	e.updateSlices(e.chains.of(w), w)
}

// updateAlone leaves the other slices of w's chain as they are.
func (e *Engine) updateAlone(w *entry, change func()) {
	before := e.effectOf(w)
	e.updateWithoutWaking(w, change)
	e.nodes.noteChange(w, before.onNodes)
	if w.role != preempting {
		e.unmarkVictims(w, e.update)
	}
	if before.local != nil {
		e.forest.dropIfUnused(before.local)
	}
	e.wakeAfterUpdate(w, &before)
}

func (e *Engine) updateWithoutWaking(w *entry, change func()) {
	e.search.version++
	e.outdateReportsOf(w)
	e.remove(w)
	change()
	e.insert(w)
	e.bookNodes(w)
	e.followRun(w)
	e.vacating.note(w)
	e.outdateReportsOf(w)
}

// remove undoes insert.
func (e *Engine) remove(w *entry) {
	if w.pending() {
		w.line.remove(w)
	}
	e.unbook(w)
	if w.role != waiting {
		e.preemptions.earmarked.Delete(w)
		e.agenda.workloads.Delete(w)
		e.pods.exceeding.Delete(w)
		e.pods.extras.set(w, nil)
	}
	e.explanations.remove(w)
	if w.slice {
		e.chains.forget(w)
	}
	w.role, w.earmark, w.grows, w.blockedByChain = absent, nil, false, false
}

// insert derives the role of w from its stored version and the decision in flight, and enters it where that role belongs.
func (e *Engine) insert(w *entry) {
	switch {
	case w.forgotten:
		e.leaveLine(w)
	case w.finished():
		e.leaveLine(w)
		e.insertLeftovers(w)
	case workload.HasQuota(w.obj):
		e.leaveLine(w)
		e.insertWithQuota(w, w.obj.Status.Admission)
	case w.doing(Admit):
		e.insertWithQuota(w, w.inFlight.Admission)
	default:
		w.outgrown = false
		e.insertPending(w)
	}
}

// justNow is the reservation time of what is not stored yet, which makes it the first victim among equals.
const justNow = math.MaxInt64

func (e *Engine) insertWithQuota(w *entry, admission *kueue.Admission) {
	wl := w.obj
	w.role, w.reservedAt = running, justNow
	if workload.HasQuota(wl) {
		w.reservedAt = workload.Condition(wl, workload.QuotaReserved).LastTransitionTime.Unix()
	}
	c := e.chains.of(w)
	predecessor := c.predecessorOf(w)
	if w.slice && predecessor == nil && workload.Is(wl, workload.Grown) {
		w.reservedAt = workload.RunStart(wl).Unix()
	}
	// One that is being admitted again still has the Evicted condition of its last run.
	if workload.HasQuota(wl) && workload.Leaving(wl) || w.doing(Evict) || w.markedForEviction {
		w.role = stopping
	}
	if w.role == running && !w.busy() && (w.wantsPodsBack() || needsSecondPass(wl) || predecessor == nil && w.asksForTime()) {
		e.agenda.workloads.Insert(w)
	}
	if w.slice && !w.busy() && c.successorOf(w) != nil {
		e.agenda.workloads.Insert(w)
	}
	q := e.forest.clusterQueue(admission.ClusterQueue)
	if predecessor != nil && predecessor.obj.Status.Admission.ClusterQueue == q.name {
		e.insertGrowth(w, predecessor, q, w.chargesFor(admission))
		return
	}
	e.book(w, q, e.lessSurplus(w, q, e.withPods(w, q, w.chargesFor(admission))))
}

// insertLeftovers charges a finished Workload for the pods that its job has left, if any. Those that nobody has deleted
// yet can be preempted.
func (e *Engine) insertLeftovers(w *entry) {
	pods := e.pods.of(w)
	if pods == nil {
		return
	}
	w.role, w.reservedAt = running, workload.Condition(w.obj, workload.Finished).LastTransitionTime.Unix()
	if pods.allTerminating() || workload.Is(w.obj, workload.Evicted) || w.doing(Evict) || w.markedForEviction {
		w.role = stopping
	}
	q := e.forest.clusterQueue(w.obj.Status.Admission.ClusterQueue)
	e.book(w, q, e.withPods(w, q, nil))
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

func (e *Engine) insertPending(w *entry) {
	e.joinLine(w)
	e.explanations.add(w)
	l := w.line
	w.blockedByChain = w.slice && e.chains.of(w).blocks(w)
	out, excluded := w.exclusion()
	var earmark *workload.Earmark
	if w.inFlight != nil {
		earmark = w.inFlight.Earmark
	} else {
		earmark = l.earmarkOf(w.obj)
	}
	w.role = setAside
	switch {
	case earmark != nil && !w.refused():
		e.preemptions.earmarked.Insert(w)
		// Without a current plan the earmark cannot be read. The next refresh comes back to it.
		if !excluded && l.plan != nil && !l.queue.stale() && !e.lines.unresolved.Has(l) {
			w.earmark = l.plan.assignmentOf(earmark)
		}
		// The fences of backfill slots are not stored. Without them a review would spare victims, and take the nodes of a slot instead.
		if room := e.nodes.earmarked[w]; room != nil && w.earmark != nil && room.earmark.equals(*w.earmark) {
			w.earmark.outset = room.earmark.outset
		}
		if w.earmark == nil && w.inFlight == nil {
			e.agenda.workloads.Insert(w)
		}
		if w.earmark != nil && !w.markedForEviction {
			w.role, w.reservedAt, w.grows = preempting, justNow, l.shape.Growth != nil
			e.book(w, l.queue, slices.Clone(w.earmark.charges))
		}
	case !excluded && !w.busy():
		w.role = waiting
	}
	w.pendingState = pendingStateOf(w.role, out, excluded)
	l.add(w)
}
