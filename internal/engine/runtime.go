package engine

import (
	"cmp"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// This file applies run time limits: when a Workload will have ended, and until when it is safe from preemption.

// runLimit is a Workload's own limit, and what its earlier runs have left of it. Grace is how much longer its
// pods may take to stop.
type runLimit struct{ Whole, Left, Grace time.Duration }

func runLimitOf(wl *kueue.Workload) runLimit {
	whole := wl.Spec.MaximumExecutionTimeSeconds
	if whole == nil {
		return runLimit{}
	}
	left, _ := workload.RunTime(wl)
	return runLimit{Whole: time.Duration(*whole) * time.Second, Left: left}
}

// endOf returns when w, which has or wants quota in q, has given that back at the latest: a grace period after it
// is stopped for its run time.
func (tl *timeline) endOf(w *entry, q *clusterQueue) instant {
	term := w.termIn(q)
	if term.Limited() {
		term.Grace = w.gracePeriod()
	}
	return endOfTerm(term, tl.now)
}

// endOfTerm returns when a run has ended, grace period included, if it begins at that time or has begun already.
func endOfTerm(term rules.Term, start instant) instant {
	switch {
	case term.Ends != 0:
		return instant(term.Ends).after(term.Grace)
	case term.Limited() && start != forever:
		return start.after(term.Lasts + term.Grace)
	}
	return forever
}

// term is that of a Workload of p that starts.
func (p *plan) term() rules.Term {
	s := &p.line.shape
	term := rules.Term{Lasts: cmp.Or(s.Run.Left, p.queue.rules.DefaultRunTime)}
	if s.Growth != nil {
		term = s.Growth.predecessor.termIn(p.queue)
	}
	term.Grace = s.Run.Grace
	return term
}

func (l *line) length() cause.Length {
	return cause.Length{RunTime: cmp.Or(l.shape.Run.Left, l.queue.rules.DefaultRunTime), Grace: l.shape.Run.Grace}
}

func (w *entry) gracePeriod() time.Duration {
	if w.grace == 0 {
		w.grace = int32(workload.Grace(w.obj)/time.Second) + 1
	}
	return time.Duration(w.grace-1) * time.Second
}

// stopOf returns when w reaches its run time limit. If it has not been admitted yet, it is taken to start now.
func (tl *timeline) stopOf(w *entry, q *clusterQueue) instant {
	return endOfTerm(w.termIn(q), tl.now)
}

// termIn returns the Ends or Lasts of w, which has or wants quota in q.
func (w *entry) termIn(q *clusterQueue) rules.Term {
	// Nothing stops the pods that a job has left.
	if w.finished() {
		return rules.Term{}
	}
	if g := w.growth(); g != nil {
		return g.predecessor.termIn(q)
	}
	if end, ends := workload.EndsAt(w.obj); ends {
		if w.doing(Extend) {
			end = end.Add(w.inFlight.MoreTime)
		}
		return rules.Term{Ends: end.Unix()}
	}
	if length, limited := workload.RunTime(w.obj); limited {
		// One whose time is used up has a limit all the same.
		return rules.Term{Lasts: max(length, time.Nanosecond)}
	}
	if !workload.HasQuota(w.obj) {
		return rules.Term{Lasts: q.rules.DefaultRunTime}
	}
	return rules.Term{}
}

// protectedUntil returns when minRunTime first lets a Workload of q preempt v. It is 0 if v was never protected.
func (tl *timeline) protectedUntil(v *entry, q *clusterQueue) instant {
	least := v.queue.rules.MinRunTimeBeforeReclaim
	if v.queue == q {
		least = v.queue.rules.MinRunTime
	}
	switch {
	case least == 0 || v.finished():
	case workload.Is(v.obj, workload.Admitted):
		return instant(workload.RunStart(v.obj).Unix()).after(least)
	case v.doing(Admit) && !v.grows && len(v.inFlight.Checks) == 0:
		return tl.now.after(least)
	}
	return 0
}

// mustSpare reports whether v is still within its minRunTime, and then has the tree woken when that ends.
func (s *victimSearch) mustSpare(v *entry) bool {
	until := s.time.protectedUntil(v, s.queue)
	if until <= s.time.now || s.ignoresTime {
		return false
	}
	s.time.wakeAt(s.queue.node.tree, until)
	return true
}

// awaitsMinRunTime reports whether the head of l could preempt, were it not for minRunTime.
func (s *searcher) awaitsMinRunTime(l *line) bool {
	// A search that has spared anybody has set a timer.
	t := l.queue.node.tree
	if _, set := s.time.timers[t]; !set || !t.hasMinRunTime || l.head == nil || !l.queue.spec.preempts() {
		return false
	}
	o := s.ignoringTime().bestOffer(l.head)
	return o != nil && len(o.victims) > 0
}
