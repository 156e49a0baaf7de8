package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// The slices of an elastic job form a chain, as package workload describes. The engine keeps one entry for each slice, and
// this file relates them: a growth is charged only what it adds to its predecessor, and the job's pods are charged to one
// slice. So a chain always costs what its larger slice does. growth.go says how a growth gets quota, and surplus.go how a
// preemptor shrinks a job.

// chains has the slices of all elastic jobs.
type chains struct {
	byName map[types.NamespacedName]chain
	surpluses
}

// chain is the slices that have one RunName, finished ones too, in no order.
type chain []*entry

func newChains() chains {
	return chains{byName: map[types.NamespacedName]chain{}, surpluses: newSurpluses()}
}

// of returns nil unless w is a slice.
func (cs *chains) of(w *entry) chain {
	if !w.slice {
		return nil
	}
	return cs.byName[nameOf(w.obj)]
}

func (c chain) find(passes func(*entry) bool) *entry {
	if i := slices.IndexFunc(c, passes); i >= 0 {
		return c[i]
	}
	return nil
}

// replacedBy returns the slice that w was made to replace, whatever has become of it, or nil.
func (c chain) replacedBy(w *entry) *entry {
	return c.find(func(other *entry) bool { return workload.Replaces(w.obj, other.obj) })
}

// predecessorOf returns the current slice if w is its growth, or else nil. A growth of a growth has none, so that slices which
// name each other cannot all go uncharged.
func (c chain) predecessorOf(w *entry) *entry {
	p := c.replacedBy(w)
	if p == nil || w.finished() || !workload.HasQuota(p.obj) {
		return nil
	}
	earlier := c.replacedBy(p)
	return orNil(p, earlier == nil || !workload.HasQuota(earlier.obj))
}

// growthOf returns the growth of w that is charged, or nil.
func (c chain) growthOf(w *entry) *entry {
	return c.find(func(other *entry) bool { return other.grows && other.role != preempting && c.predecessorOf(other) == w })
}

// successorOf returns the growth of w that is admitted, and to which w is therefore to hand the job, or nil.
func (c chain) successorOf(w *entry) *entry {
	if !workload.MayRun(w.obj) || w.doing(Evict) {
		return nil
	}
	return c.find(func(other *entry) bool {
		return workload.HasQuota(other.obj) && workload.Is(other.obj, workload.Admitted) && c.predecessorOf(other) == w
	})
}

// handsOver reports whether w is one of two slices between which the job is passing. For that moment neither is a victim,
// since it is not known whose eviction would stop the job.
func (c chain) handsOver(w *entry) bool {
	if p := c.predecessorOf(w); p != nil {
		return c.successorOf(p) == w
	}
	return c.successorOf(w) != nil
}

// blocks reports whether w, which has no quota, must not get any because of another slice. Its job's controller is about to finish one of them.
func (c chain) blocks(w *entry) bool {
	p := c.predecessorOf(w)
	if p != nil && (!workload.MayRun(p.obj) || p.doing(Evict)) {
		return true
	}
	if earlier := c.replacedBy(w); p == nil && earlier != nil && !workload.Superseded(earlier.obj) {
		return true
	}
	return slices.ContainsFunc(c, func(other *entry) bool {
		return other != w && other != p && (workload.HasQuota(other.obj) || other.doing(Admit))
	})
}

// payer returns the slice that is charged for the job's pods, or nil.
func (c chain) payer() *entry {
	payers := slices.DeleteFunc(slices.Clone(c), func(w *entry) bool {
		return !paysForPods(w.obj) || workload.Superseded(w.obj) || c.predecessorOf(w) != nil
	})
	if len(payers) == 0 {
		return nil
	}
	slices.SortFunc(payers, uidOrder)
	return cmp.Or(payers.find(func(w *entry) bool { return workload.HasQuota(w.obj) }), payers[0])
}

// noteVersion keeps track of the chain and the pods of w, whose version was old and is now w.obj. It is in the middle of an update.
func (e *Engine) noteVersion(w *entry, old *kueue.Workload) {
	wasSlice, name := w.slice, nameOf(w.obj)
	w.slice = !w.forgotten && workload.Elastic(w.obj)
	moved := wasSlice != w.slice || wasSlice && nameOf(old) != name
	switch {
	case moved && wasSlice:
		left := nameOf(old)
		e.chains.byName[left] = slices.DeleteFunc(e.chains.byName[left], func(other *entry) bool { return other == w })
		e.choosePayer(left, w, old)
		e.updateSlices(e.chains.byName[left], nil)
		if len(e.chains.byName[left]) == 0 {
			delete(e.chains.byName, left)
		}
	case moved:
		e.pods.noteAdmission(w, old, nil)
	}
	if !w.slice {
		e.pods.noteAdmission(w, old, orNil(w.obj, !w.forgotten))
		return
	}
	if moved {
		e.chains.byName[name] = append(e.chains.byName[name], w)
		// A growth that no preemptor has caused is an edit of the job.
		if p := e.chains.byName[name].predecessorOf(w); p != nil && !workload.Is(p.obj, workload.Shrunk) {
			delete(e.preemptions.history, jobID(w.obj))
		}
	}
	e.choosePayer(name, w, old)
}

// choosePayer is for a chain in which w, whose version was old, has changed.
func (e *Engine) choosePayer(name types.NamespacedName, w *entry, old *kueue.Workload) {
	payer := e.chains.byName[name].payer()
	if was := e.pods.admitted[name]; was == w && payer != w {
		e.pods.noteAdmission(w, old, nil)
	} else if was != nil && was != payer {
		e.pods.noteAdmission(was, was.obj, nil)
	}
	if payer != nil {
		e.pods.noteAdmission(payer, payer.obj, payer.obj)
	}
}

// updateSlices derives the role and charges of the slices of a chain afresh, apart from one that has just been updated.
func (e *Engine) updateSlices(c chain, except *entry) {
	// A growth is charged by what its predecessor is, so that comes first.
	for _, growths := range []bool{false, true} {
		for _, w := range c {
			if w != except && (c.predecessorOf(w) != nil) == growths && (w.role != absent || e.pods.admitted[nameOf(w.obj)] == w) {
				e.updateAlone(w, func() {})
			}
		}
	}
}

// insertGrowth charges w, which has quota or is about to, the difference to its predecessor.
func (e *Engine) insertGrowth(w, predecessor *entry, q *clusterQueue, whole charges) {
	if workload.Leaving(predecessor.obj) || predecessor.doing(Evict) {
		w.role = stopping
		e.agenda.workloads.Delete(w)
	}
	// The pods that the predecessor has marked as victims are not the growth's to pay for.
	paid := chargesOf(predecessor.obj, predecessor.obj.Status.Admission, true).atLeast(predecessor.charges.lessTerminating())
	w.grows = true
	e.book(w, q, whole.beyond(paid))
}
