package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// line is the Workloads of one LocalQueue and shape that have no stored reservation. They differ only in their order, so
// whatever its head cannot get, none of the others can.
type line struct {
	// id is unique and looks random, which keeps the line's index balanced.
	id    uint64
	local *localQueue
	key   string
	shape shape
	// family is nil unless its Workloads have a run time limit of their own, and that matters.
	family *family

	// members also counts those whose admission is in flight, which are in neither waiting nor setAside.
	members int
	waiting *btree.BTree[*entry]
	// head is the first of waiting, or nil.
	head *entry
	// setAside has the preemptors too.
	setAside sets.Set[*entry]
	// states counts the entries in waiting and setAside, and counted is what the backlog has of them.
	states  [pendingStates]int32
	counted backlogShare

	// earmark is the last that a member had, and earmarkText its stored form.
	earmark     *workload.Earmark
	earmarkText string

	// perPod is what one pod of each pod set costs, or nil if that is not known.
	perPod []requests
	// shared is what each pod set costs once, for the claims that its pods share. It is nil if none does.
	shared []requests
	// sharedClaims replaces it for a growth, whose shared is what it pays once for the pods that it has.
	sharedClaims []requests
	// priceSetBy says which devices decide the price of its claims.
	priceSetBy []string
	// requests caches totals.
	requests []kueue.PodSetRequest
	// A line either has a queue, a plan and an index, or is barred: no quota could help it.
	queue *clusterQueue
	plan  *plan
	indexNode
	barred *cause.Cause
	// deferral is set if backfill has refused it an offer in this round.
	deferral deferral
	// cause is why it waits, as last explained. It is true until causeOutdated is set or one of the thresholds is crossed.
	cause         *cause.Cause
	thresholds    []threshold
	causeOutdated bool
	// replanned means that its queue may have been set up differently since its cause was last explained.
	replanned bool
}

// lines is what the engine keeps about all lines. Each line itself belongs to its LocalQueue.
type lines struct {
	made uint64
	// unresolved are those whose plan the next refresh must work out again.
	unresolved sets.Set[*line]
	// mustRegroup means that some traits have begun or ceased to tell the lines of some LocalQueue apart.
	mustRegroup bool
}

const (
	lineDegree = 32
	// A LocalQueue keeps this many empty lines.
	mostEmptyLines = 8
)

func (e *Engine) joinLine(w *entry) {
	// The shape of a slice also depends on its predecessor.
	if w.line != nil && !w.slice && w.line.shape.Growth == nil {
		return
	}
	lq, s := e.forest.localQueue(w.obj.Namespace, w.obj.Spec.QueueName), e.catalog.shapes.shapeOf(w.obj)
	s.traits = e.config.traitsIn(lq, w.obj)
	if predecessor := e.chains.of(w).predecessorOf(w); predecessor != nil {
		e.asGrowth(&s, w, predecessor)
	}
	key := s.appendKey(make([]byte, 0, 256))
	if w.line != nil && w.line.key == string(key) {
		return
	} else if w.line != nil {
		e.leaveLine(w)
		e.joinLine(w)
		return
	}
	l := lq.lines[string(key)]
	if l == nil {
		e.lines.made++
		s.PodSets = slices.Clone(s.PodSets)
		// An odd factor scatters the numbers and keeps them distinct.
		l = &line{id: e.lines.made * 0x9e3779b97f4a7c15, local: lq, key: string(key), shape: s, setAside: sets.New[*entry]()}
		l.waiting = btree.New(lineDegree, func(a, b *entry) bool { return queueOrder(a, b) < 0 })
		lq.lines[l.key] = l
		l.joinFamily()
		e.lines.unresolved.Insert(l)
	} else if l.members == 0 {
		lq.emptyLines = slices.DeleteFunc(lq.emptyLines, func(empty *line) bool { return empty == l })
	}
	l.members++
	w.line = l
}

// traitsIn leaves out those that do not matter to admission in lq, since each one that differs makes another line.
func (c *Config) traitsIn(lq *localQueue, wl *kueue.Workload) (t traits) {
	if lq.byRunTime {
		t.Run = runLimitOf(wl)
		t.Run.Grace = workload.Grace(wl)
	}
	if lq.bySubmitter {
		t.Submitter = workload.SubmitterOf(wl)
	}
	if lq.byPriority || preemptionGated(wl) {
		t.Priority = c.priority(wl)
	}
	return t
}

// noteGrouping is for a LocalQueue that has just been attached to its ClusterQueue, or has lost it.
func (ls *lines) noteGrouping(lq *localQueue) {
	var by grouping
	switch q := lq.queue; {
	case q == nil:
	case q.stale():
		return
	default:
		by = grouping{
			byRunTime:   q.rules.Reads(rules.RunTimes) || q.node.tree.backfill.inUse() || len(q.reservations) > 0,
			bySubmitter: q.rules.Reads(rules.Submitters) || q.spec.byUser, byPriority: q.rules.Aging > 0,
		}
	}
	if lq.grouping != by {
		lq.grouping = by
		ls.mustRegroup = ls.mustRegroup || len(lq.lines) > 0
	}
}

// regroup moves Workloads to other lines where traits have begun or ceased to matter.
func (e *Engine) regroup() {
	e.lines.mustRegroup = false
	for _, w := range e.entries {
		if l := w.line; l != nil && (l.shape.traits != e.config.traitsIn(l.local, w.obj)) {
			e.update(w, func() { e.leaveLine(w) })
		}
	}
}

// leaveLine is for an entry in the middle of an update.
func (e *Engine) leaveLine(w *entry) {
	l := w.line
	if l == nil {
		return
	}
	w.line = nil
	l.members--
	if l.members > 0 {
		return
	}
	lq := l.local
	l.cause, lq.emptyLines = nil, append(lq.emptyLines, l)
	if lq.obj != nil {
		e.dropEmptyLines(lq, mostEmptyLines)
		return
	}
	e.dropEmptyLines(lq, 0)
	e.forest.dropIfUnused(lq)
}

// dropEmptyLines forgets the empty lines of lq, but for the newest few.
func (e *Engine) dropEmptyLines(lq *localQueue, keep int) {
	for len(lq.emptyLines) > keep {
		l := lq.emptyLines[0]
		lq.emptyLines = slices.Delete(lq.emptyLines, 0, 1)
		e.withdraw(l)
		lq.backlog.recount(l)
		delete(lq.lines, l.key)
		l.leaveFamily()
		e.lines.unresolved.Delete(l)
		e.explanations.lines.Delete(l)
	}
}

func (l *line) add(w *entry) {
	l.states[w.pendingState]++
	l.local.backlog.outdate(l)
	if w.role != waiting {
		l.setAside.Insert(w)
		return
	}
	l.waiting.ReplaceOrInsert(w)
	if l.head == nil || queueOrder(w, l.head) < 0 {
		l.setHead(w)
	}
}

func (l *line) remove(w *entry) {
	l.states[w.pendingState]--
	l.local.backlog.outdate(l)
	switch {
	case w.role != waiting:
		l.setAside.Delete(w)
	case w == l.head:
		l.waiting.DeleteMin()
		next, _ := l.waiting.Min()
		l.setHead(next)
	default:
		l.waiting.Delete(w)
	}
}

// earmarkOf is workload.EarmarkOf without decoding the same text again and again.
func (l *line) earmarkOf(wl *kueue.Workload) *workload.Earmark {
	if !workload.Is(wl, workload.QuotaHeld) {
		return nil
	}
	if text := workload.Condition(wl, workload.QuotaHeld).Message; text != l.earmarkText {
		l.earmark, l.earmarkText = workload.EarmarkOf(wl), text
	}
	return l.earmark
}
