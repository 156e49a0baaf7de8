package engine

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// Causes are worked out apart from admission, and for a line rather than for each Workload. This file keeps track of which
// may have changed, and decides when a stored one is worth a write. What the cause of a line is, is in causes.go.

// explanations has what Unexplained must look at next.
type explanations struct {
	// lines may have a new cause, and families a new first line.
	lines    sets.Set[*line]
	families sets.Set[*family]
	// entries may store a cause other than their line's. Each knows its position, so that removing one is quick.
	entries []*entry
}

func (x *explanations) recheck(l *line) {
	if !l.causeOutdated {
		l.causeOutdated = true
		x.lines.Insert(l)
		if l.family != nil {
			x.families.Insert(l.family)
		}
	}
}

func (x *explanations) add(w *entry) {
	if w.explainIndex == 0 {
		x.entries = append(x.entries, w)
		w.explainIndex = int32(len(x.entries))
	}
}

func (x *explanations) addAll(l *line) {
	l.waiting.Ascend(func(w *entry) bool { x.add(w); return true })
	for w := range l.setAside {
		x.add(w)
	}
}

func (x *explanations) remove(w *entry) {
	if w.explainIndex == 0 {
		return
	}
	end := len(x.entries) - 1
	last := x.entries[end]
	x.entries[w.explainIndex-1], last.explainIndex = last, w.explainIndex
	x.entries, w.explainIndex = slices.Delete(x.entries, end, end+1), 0
}

func (x *explanations) take() []types.UID {
	uids := make([]types.UID, len(x.entries))
	for i, w := range x.entries {
		uids[i], w.explainIndex = w.obj.UID, 0
	}
	x.entries, x.lines, x.families = nil, sets.New[*line](), sets.New[*family]()
	return uids
}

// Unexplained returns the Workloads whose cause may have changed since the last call. It costs one evaluation
// for each line whose members or shortage changed. Call it now and then, right after Decide.
func (e *Engine) Unexplained() []types.UID {
	e.refresh()
	x := &e.explanations
	for _, t := range e.forest.trees {
		if !t.causesOutdated {
			continue
		}
		t.causesOutdated = false
		for _, l := range t.backfill.deferred {
			x.recheck(l)
		}
		for _, q := range t.queues {
			for i := range q.resources {
				q.resources[i].forEachCrossed(x.recheck)
			}
			for l := range q.unsteady {
				x.recheck(l)
			}
			e.explainFirst(q)
		}
	}
	for f := range x.families {
		e.explainFamily(f)
	}
	for l := range x.lines {
		l.causeOutdated = false
		switch {
		case l.members == 0:
		case l.terse():
			e.explainTerseLine(l)
		default:
			e.explainLine(l)
		}
	}
	return x.take()
}

// When a shortage merely moves from one resource to another, only this many Workloads at the front of a line are
// rewritten. The others catch up as they get there, or each job that ends could rewrite the whole backlog.
const frontLength = 5

func (l *line) front() []*entry {
	front := make([]*entry, 0, frontLength)
	l.waiting.Ascend(func(w *entry) bool {
		front = append(front, w)
		return len(front) < frontLength
	})
	return front
}

// transient reports whether c is one of the causes that turn into each other as jobs in q, which may be nil, start and end.
func (q *clusterQueue) transient(c *cause.Cause) bool {
	return q != nil && (c.Is(cause.OtherPodsNotReady) || c.Is(cause.Nodes) || (c.Is(cause.Quota) || c.Is(cause.Budget)) && c.ClusterQueue == q.name ||
		c.Is(cause.Turn) && q.spec.strict && q.rules.Reads(rules.State))
}

func (e *Engine) updateCause(l *line) {
	if l.plan != nil {
		*l.plan.nodeDetails = cachedDetails{}
	}
	why, steady := e.lineCause(l)
	l.cause = why
	if !steady {
		l.queue.unsteady.Insert(l)
	} else if l.queue != nil {
		l.queue.unsteady.Delete(l)
	}
}

func (e *Engine) explainLine(l *line) {
	old := l.cause
	e.updateCause(l)
	why := l.cause
	switch changed := !why.Equal(old); {
	case changed && (!l.queue.transient(old) || !l.queue.transient(why)):
		e.explanations.addAll(l)
	// A budget's cause changes when the budget is renewed.
	case l.replanned && l.queue.transient(why), changed && old.Is(cause.Budget) && why.Is(cause.Budget):
		e.explainOutdated(l)
	}
	l.replanned = false
	shown := e.config.asStored(why)
	for _, w := range l.front() {
		if !shown.Covers(workload.Condition(w.obj, workload.QuotaReserved)) {
			e.explanations.add(w)
		}
	}
}

// explainOutdated lists for a new cause the Workloads of l whose stored one names something that has been changed or removed.
func (e *Engine) explainOutdated(l *line) {
	// Most have the same message as the one before them.
	var message string
	var lags bool
	l.waiting.Ascend(func(w *entry) bool {
		stored := workload.Condition(w.obj, workload.QuotaReserved)
		if stored != nil && stored.Message != message {
			message, lags = stored.Message, e.mayLag(l, stored)
		}
		if stored != nil && !lags {
			e.explanations.add(w)
		}
		return true
	})
}

// mayLag reports whether a stored cause is one that l, which has a plan, may come back to as jobs start and end.
func (e *Engine) mayLag(l *line, condition *metav1.Condition) bool {
	stored, q, p := cause.Read(condition), l.queue, l.plan
	if !q.transient(stored) {
		return false
	}
	// It may have been stored by an operator with the other setting.
	if isFiner := condition.Reason != workload.CoarseReason(condition.Reason); isFiner != e.config.FinerReasons {
		return false
	}
	t := q.node.tree
	grounds := cause.Grounds{Backfill: t.backfill.inUse(), MinRunTime: t.hasMinRunTime, BlockAdmission: e.config.BlockAdmission}
	for _, choice := range p.choices {
		for _, o := range choice.options {
			grounds.Flavors = append(grounds.Flavors, o.flavor.Name)
		}
	}
	for _, r := range p.reservations {
		grounds.Reservations = append(grounds.Reservations, r.fact())
	}
	for _, rule := range q.rules.Rules {
		request := p.ruleRequest(p.least)
		request.Now = t.time.now.time()
		grounds.Rules = append(grounds.Rules, rule.MayBlock(request)...)
	}
	return grounds.Support(stored)
}

// asStored returns a cause of waiting with the reason that its Workloads are to show.
func (c *Config) asStored(why *cause.Cause) *cause.Cause {
	if c.FinerReasons {
		return why.WithFinerReason()
	}
	return why
}

// explainFirst finds the one Workload of a StrictFIFO queue that does not wait for its turn, or the one that has a backfill
// slot. Its cause differs from that of its line.
func (e *Engine) explainFirst(q *clusterQueue) {
	var first *line
	if q.spec.strict {
		first = q.firstUnblockedLine()
	} else if q.rules.Backfill {
		first = q.slotLine()
	}
	var uid types.UID
	var why *cause.Cause
	if first != nil && (q.rules.Backfill || !q.behindPreemptor(first.head)) {
		uid, why = first.head.obj.UID, e.firstCause(first)
	}
	if uid != q.first || !why.Equal(q.firstCause) {
		for _, changed := range []types.UID{uid, q.first} {
			if w := e.entries[changed]; w != nil {
				e.explanations.add(w)
			}
		}
		q.first, q.firstCause = uid, why
	}
}

// Explain returns the cause that a Workload should show, as of the last call to Unexplained, or nil if it
// should be left as it is.
func (e *Engine) Explain(uid types.UID) *Decision {
	w := e.entries[uid]
	if w == nil || w.line == nil || w.inFlight != nil {
		return nil
	}
	why := e.config.asStored(w.cause())
	if why == nil {
		return nil
	}
	l, stored := w.line, workload.Condition(w.obj, workload.QuotaReserved)
	// Most have no stored cause yet, and are spared the look at the front of their line.
	if stored != nil && sameRequests(l.totals(), w.obj.Status.ResourceRequests) &&
		(why.Covers(stored) || e.staysTerse(w, why, stored) || l.queue.transient(why) && !slices.Contains(l.front(), w) && e.mayLag(l, stored)) {
		return nil
	}
	return &Decision{Action: Explain, Workload: w.obj, Cause: why, Requests: l.totals(), finerReasons: e.config.FinerReasons}
}
