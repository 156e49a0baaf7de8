package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// line is the Workloads of one LocalQueue and shape that have no stored reservation.
type line struct {
	// id is unique, and in no order.
	id    uint64
	local *localQueue
	key   string
	shape shape

	members int
	waiting *btree.BTree[*entry]
	head    *entry
	aside   sets.Set[*entry]
	// standings counts the entries in waiting and aside, and counted is what the backlog has of them.
	standings [standings]int32
	counted   portion

	// hold is the last that a member had, and holdText its stored form.
	hold     *workload.Earmark
	holdText string

	// perPod is what one pod of each pod set costs, or nil if that is not known.
	perPod []requests
	// requests caches totals.
	requests []kueue.PodSetRequest
	// A line either has a queue, a plan and a lane, or is barred: no quota could help it.
	queue *clusterQueue
	plan  *plan
	laneNode
	barred Cause
	// cause is why it waits, as last explained. It holds until the line is suspected or a mark is crossed.
	cause   Cause
	marks   []mark
	suspect bool
}

const (
	lineDegree = 32
	// A LocalQueue keeps this many empty lines.
	mostIdle = 8
)

func (e *Engine) joinLine(w *entry) {
	if w.line != nil {
		return
	}
	lq, s := e.localQueue(w.obj.Namespace, w.obj.Spec.QueueName), e.shapes.shapeOf(w.obj)
	s.Run = runLimitIn(lq, w.obj)
	key := s.appendKey(make([]byte, 0, 256))
	l := lq.lines[string(key)]
	if l == nil {
		e.linesMade++
		s.PodSets = slices.Clone(s.PodSets)
		// An odd factor scatters the numbers and keeps them distinct.
		l = &line{id: e.linesMade * 0x9e3779b97f4a7c15, local: lq, key: string(key), shape: s, aside: sets.New[*entry]()}
		l.waiting = btree.New(lineDegree, func(a, b *entry) bool { return queueOrder(a, b) < 0 })
		lq.lines[l.key] = l
		e.unresolved.Insert(l)
	} else if l.members == 0 {
		lq.idle = slices.DeleteFunc(lq.idle, func(idle *line) bool { return idle == l })
	}
	l.members++
	w.line = l
}

// leaveLine is for an entry that has been lifted.
func (e *Engine) leaveLine(w *entry) {
	l := w.line
	if l == nil {
		return
	}
	w.line = nil
	if l.members--; l.members > 0 {
		return
	}
	lq := l.local
	l.cause, lq.idle = Cause{}, append(lq.idle, l)
	if lq.obj != nil {
		e.dropIdle(lq, mostIdle)
		return
	}
	e.dropIdle(lq, 0)
	e.dropIfUnused(lq)
}

// dropIdle forgets the empty lines of lq, but for the newest few.
func (e *Engine) dropIdle(lq *localQueue, keep int) {
	for len(lq.idle) > keep {
		l := lq.idle[0]
		lq.idle = slices.Delete(lq.idle, 0, 1)
		e.withdraw(l)
		lq.backlog.recount(l)
		delete(lq.lines, l.key)
		e.unresolved.Delete(l)
		e.suspectLines.Delete(l)
	}
}

func (l *line) add(w *entry) {
	l.standings[w.standing]++
	l.local.backlog.outdate(l)
	if w.role != waiting {
		l.aside.Insert(w)
		return
	}
	l.waiting.ReplaceOrInsert(w)
	if l.head == nil || queueOrder(w, l.head) < 0 {
		l.setHead(w)
	}
}

func (l *line) remove(w *entry) {
	l.standings[w.standing]--
	l.local.backlog.outdate(l)
	switch {
	case w.role != waiting:
		l.aside.Delete(w)
	case w == l.head:
		l.waiting.DeleteMin()
		next, _ := l.waiting.Min()
		l.setHead(next)
	default:
		l.waiting.Delete(w)
	}
}

// holdOf is workload.EarmarkOf without decoding the same text again and again.
func (l *line) holdOf(wl *kueue.Workload) *workload.Earmark {
	if !workload.Is(wl, workload.QuotaHeld) {
		return nil
	}
	if text := workload.Condition(wl, workload.QuotaHeld).Message; text != l.holdText {
		l.hold, l.holdText = workload.EarmarkOf(wl), text
	}
	return l.hold
}

// wakeLine asks for a turn for the queue of l.
func (e *Engine) wakeLine(l *line) {
	if l.queue != nil {
		l.queue.awake = true
		e.visit(l.queue.node.tree)
	}
}

// withdraw takes l out of its ClusterQueue.
func (e *Engine) withdraw(l *line) {
	q := l.queue
	if l.requests = nil; q == nil {
		return
	}
	q.lines.Delete(l)
	q.restless.Delete(l)
	q.leaveLane(l)
	l.setMarks(nil)
	l.queue, l.plan = nil, nil
	// The line may have had the head, which held up the others.
	if (q.policy.strict || q.rules.backfill) && !e.stale && e.queues[q.name] == q {
		e.wake(q.node.tree, false)
	}
}
