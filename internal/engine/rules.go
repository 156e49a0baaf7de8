package engine

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// instant is a time in Unix seconds, which is as exact as times are stored.
type instant int64

const forever instant = math.MaxInt64

func (t instant) after(d time.Duration) instant { return t + instant(d/time.Second) }

// rules are a QueuePolicy's spec with its defaults. What is zero does not apply.
type rules struct {
	backfill                   bool
	defaultRun, maxRun         time.Duration
	minRun, minRunIfReclaimed  time.Duration
	maxPreemptions, maxRunning int32
	// maxResources are sorted, and all covered by the queue.
	maxResources []resourceCap
}

func rulesOf(policy *sluice.QueuePolicy, groups kueue.ResourceGroups) rules {
	if policy == nil {
		return rules{}
	}
	spec, caps := &policy.Spec, ptr.Deref(policy.Spec.PerLocalQueue, sluice.LocalQueueCaps{})
	r := rules{
		backfill:   spec.Backfill,
		defaultRun: wholeSeconds(cmp.Or(spec.DefaultRunTime, spec.MaxRunTime)), maxRun: wholeSeconds(spec.MaxRunTime),
		minRun: wholeSeconds(spec.MinRunTime), minRunIfReclaimed: wholeSeconds(cmp.Or(spec.MinRunTimeBeforeReclaim, spec.MinRunTime)),
		maxPreemptions: ptr.Deref(spec.MaxPreemptions, 0), maxRunning: ptr.Deref(caps.MaxRunning, 0),
	}
	for _, name := range slices.Sorted(maps.Keys(caps.MaxResources)) {
		if slices.ContainsFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) }) {
			r.maxResources = append(r.maxResources, resourceCap{name, quota.AmountOf(name, caps.MaxResources[name])})
		}
	}
	return r
}

func wholeSeconds(d *metav1.Duration) time.Duration {
	return (ptr.Deref(d, metav1.Duration{}).Duration + time.Second - 1).Truncate(time.Second)
}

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

// runLimitIn is zero where run times do not matter to admission, since each one that differs makes a line.
func runLimitIn(lq *localQueue, wl *kueue.Workload) runLimit {
	if !lq.timed {
		return runLimit{}
	}
	limit := runLimitOf(wl)
	limit.Grace = workload.Grace(wl)
	return limit
}

// noteTimed is for a LocalQueue that has just been attached.
func (e *Engine) noteTimed(lq *localQueue) {
	if q := lq.queue; q != nil && !e.stale && lq.timed != (q.rules.maxRun > 0 || len(q.node.tree.planners) > 0) {
		lq.timed = !lq.timed
		e.mistimed = e.mistimed || len(lq.lines) > 0
	}
}

// retime moves Workloads to other lines where run times have begun or ceased to matter.
func (e *Engine) retime() {
	e.mistimed = false
	for _, w := range e.entries {
		if w.line != nil && w.line.shape.Run != runLimitIn(w.line.local, w.obj) {
			e.update(w, func() { e.leaveLine(w) })
		}
	}
}

// defaultRunFor returns the limit that a reservation in q gives to wl, or 0.
func (q *clusterQueue) defaultRunFor(wl *kueue.Workload) time.Duration {
	if wl.Spec.MaximumExecutionTimeSeconds != nil {
		return 0
	}
	return q.rules.defaultRun
}

// endIn returns when w, which has or wants quota in q, has given that back at the latest: a grace period after it
// is stopped for its run time.
func (e *Engine) endIn(q *clusterQueue, w *entry) instant {
	stop := e.stopIn(q, w)
	if stop == forever {
		return forever
	}
	if w.grace == 0 {
		w.grace = int32(workload.Grace(w.obj)/time.Second) + 1
	}
	return stop + instant(w.grace-1)
}

// stopIn returns when w reaches its run time limit. If it has not been admitted yet, it is taken to start now.
func (e *Engine) stopIn(q *clusterQueue, w *entry) instant {
	// Nothing stops the pods that a job has left.
	if w.finished() {
		return forever
	}
	if end, ends := workload.EndsAt(w.obj); ends {
		return instant(end.Unix())
	}
	if length, limited := workload.RunTime(w.obj); limited {
		return e.now.after(length)
	}
	if q.rules.defaultRun > 0 && !workload.HasQuota(w.obj) {
		return e.now.after(q.rules.defaultRun)
	}
	return forever
}

// ruleBar returns what in the policy of q keeps the Workloads of l out for good.
func (q *clusterQueue) ruleBar(l *line) Cause {
	if limit := l.shape.Run.Whole; q.rules.maxRun > 0 && limit > q.rules.maxRun {
		return warning(workload.ReasonPending, "Can never fit ClusterQueue %q as it is: its run time limit of %s is above the maxRunTime of %s; lower the label %s, or use another queue",
			q.name, limit, q.rules.maxRun, workload.MaxExecTimeLabel)
	}
	for _, limit := range q.rules.maxResources {
		if need := l.plan.demand(limit.name, l.plan.least); need > limit.amount {
			return warning(workload.ReasonPending, "Can never fit ClusterQueue %q as it is: its QueuePolicy caps each LocalQueue at %s %s (%s needed)",
				q.name, limit.text(limit.amount), limit.name, limit.text(need))
		}
	}
	return Cause{}
}

// ruleCause says what in the policies, if anything, keeps the head of l from quota that it could otherwise get.
func (e *Engine) ruleCause(l *line) (Cause, bool) {
	cause, found := l.capCause()
	if !found {
		cause, found = l.placeCause()
	}
	if !found && e.awaitsMinRunTime(l) {
		cause, found = pending("%sthe Workloads that could be preempted to make room have not run for their minRunTime yet", l.plan.waitingFor()), true
	}
	return cause, found
}

// waitingFor starts a cause with what p lacks: nodes if it has the quota, and else quota.
func (p *plan) waitingFor() string {
	if _, crowded := p.crowded(charge.fitsUnblocked, placement.AtOnce); crowded {
		if _, short := p.greedy(p.least, charge.fitsUnblocked); !short {
			return fmt.Sprintf(waitingForNodes+"%q: ", p.queue.name)
		}
	}
	return p.queue.waitingIn
}

// restive reports whether a policy can change a cause in q while the free quota stays the same.
func (q *clusterQueue) restive() bool {
	return q.rules.capped() || q.node.tree.protects && q.policy.preempts()
}
