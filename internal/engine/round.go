package engine

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
)

// In a round each queue nominates its first Workload that can get quota. The best nominee of all queues gets it, its
// queue nominates the next, and so on until no queue has a nominee.

// nomination is what a ClusterQueue puts forward in a round.
type nomination struct {
	nominee *entry
	// offer is nil once the queue has no nominee.
	offer *offer
	// keepsOnly means that the nominee is the stuck head of a StrictFIFO queue, and the offer only keeps quota from others.
	keepsOnly bool
	// version is the searcher's when the offer was made.
	version int
}

// round runs one for these trees. Admissions only take room, so a line that fails stays failed for the round. What else
// they change, such as who borrows, wakes the tree for another one.
func (e *Engine) round(trees []*tree) {
	var queues []*clusterQueue
	for _, t := range trees {
		queues = e.beginRound(t, queues)
	}
	s := &e.search
	for _, q := range queues {
		s.nominate(q)
	}
	for {
		queues = slices.DeleteFunc(queues, func(q *clusterQueue) bool { return q.nomination.offer == nil })
		if len(queues) == 0 {
			return
		}
		q := s.bestQueue(trees, queues)
		if s.reconfirm(q) {
			e.accept(q)
			continue
		}
		for _, other := range queues {
			s.reconfirm(other)
		}
	}
}

// beginRound reviews the preemptors of t, and appends the queues that have lines to evaluate.
func (e *Engine) beginRound(t *tree, queues []*clusterQueue) []*clusterQueue {
	for _, kept := range t.keptByStrictHeads {
		kept.refund(quota.Now)
		t.change = roomFreed
	}
	t.keptByStrictHeads = nil
	t.onAgenda, t.causesOutdated = false, true
	e.reviewPreemptors(t)
	t.backfill.reset()
	for _, q := range t.queues {
		if q.needsTurn() && q.forgetFailures() {
			q.nomination, q.skips = nomination{}, 0
			queues = append(queues, q)
		}
		q.newHead = false
	}
	t.change = sameUsage
	return queues
}

// accept acts on the nomination of q, and has q nominate the next Workload.
func (e *Engine) accept(q *clusterQueue) {
	n, t := q.nomination, q.node.tree
	q.nomination = nomination{}
	switch {
	case n.keepsOnly:
		n.offer.charges.charge(quota.Now)
		t.keptByStrictHeads = append(t.keptByStrictHeads, n.offer.charges)
		e.search.version++
		return
	case n.offer.effort != fits:
		e.earmark(n.nominee, e.search.withLeastLoss(n.nominee, n.offer))
	case e.admissionBlocked():
		return
	default:
		steered := e.search.steer(n.nominee, n.offer.assignment, placement.AtOnce)
		e.search.keepSlotsThrough(n.nominee, n.offer, func() { e.admit(n.nominee, steered) })
	}
	e.search.nominate(q)
}

// nominate finds the first Workload of q that can get quota.
func (s *searcher) nominate(q *clusterQueue) {
	if q.spec.strict {
		q.nomination = s.nominateStrict(q)
	} else {
		q.nomination = s.nominateBestEffort(q)
	}
	q.nomination.version = s.version
}

func (s *searcher) nominateStrict(q *clusterQueue) nomination {
	// A growth waits its turn, but nobody waits behind it, or a job that asks for too much would stop its queue.
	grown := map[*line]*offer{}
	l := q.firstLine(func(l *line) bool {
		if l.shape.Growth == nil {
			return !l.blocked()
		}
		s.evaluations++
		grown[l] = s.bestOffer(l.head)
		return grown[l] != nil
	})
	if l == nil || q.behindPreemptor(l.head) {
		return nomination{}
	}
	if o := grown[l]; o != nil {
		return nomination{nominee: l.head, offer: o}
	}
	s.evaluations++
	if o := s.bestOffer(l.head); o != nil {
		return nomination{nominee: l.head, offer: o}
	}
	// A head that waits for another queue's backfill slot must not keep that quota from it.
	if o := s.keptByStrictHead(l.head); o != nil && !l.deferred() {
		return nomination{nominee: l.head, offer: o, keepsOnly: true}
	}
	return nomination{}
}

// firstUnblockedLine returns the line whose head is next in a StrictFIFO queue, or nil.
func (q *clusterQueue) firstUnblockedLine() *line {
	return q.firstLine(func(l *line) bool { return l.shape.Growth == nil && !l.blocked() })
}

// waitsItsTurn reports whether another Workload of a StrictFIFO queue must start before the head of l may.
func (l *line) waitsItsTurn() bool {
	first := l.queue.firstUnblockedLine()
	return l.head != nil && (first != nil && l.queue.lineOrder(first, l) < 0 || l.queue.behindPreemptor(l.head))
}

// behindPreemptor reports whether a preemptor of q comes before w in the order of q.
func (q *clusterQueue) behindPreemptor(w *entry) bool {
	return slices.ContainsFunc(q.preemptors, func(preemptor *entry) bool { return q.order(preemptor, w) < 0 })
}

// nominateBestEffort evaluates, in the order of q, the lines that its indexes cannot rule out.
func (s *searcher) nominateBestEffort(q *clusterQueue) nomination {
	s.evaluations++
	q.readFreeQuota()
	// This has the next line of each index, and of each family whose first line has failed.
	next := make([]*line, 0, 16)
	consider := func(l *line) {
		if l != nil {
			next = append(next, l)
		}
	}
	for _, index := range q.indexes {
		consider(s.nextWorthTrying(q, index))
	}
	for _, f := range q.failedFamilies {
		consider(s.nextOfFamily(f))
	}
	for len(next) > 0 {
		l := slices.MinFunc(next, q.lineOrder)
		s.helpfulEnd = 0
		if o := s.bestOffer(l.head); o != nil {
			for _, f := range q.failedFamilies {
				f.skipTo(l)
			}
			return nomination{nominee: l.head, offer: o}
		}
		s.evaluations++
		s.noteFailure(l)
		i := slices.Index(next, l)
		next = slices.Delete(next, i, i+1)
		if !l.behind {
			consider(s.nextWorthTrying(q, l.index))
		}
		if l.family != nil && l.family.rest != nil {
			consider(s.nextOfFamily(l.family))
		}
	}
	return nomination{}
}

// reconfirm evaluates a nominee again if decisions have been made since, and reports whether it is as good as before.
func (s *searcher) reconfirm(q *clusterQueue) bool {
	was := q.nomination
	if was.offer == nil || was.version == s.version {
		return true
	}
	if was.offer.stillBest() {
		q.nomination.version = s.version
		return true
	}
	s.nominate(q)
	now := &q.nomination
	if now.nominee != was.nominee && len(was.offer.victims) > 0 {
		q.skips++
	}
	if slices.ContainsFunc(was.offer.victims, s.taken) {
		q.recomputations.count(was, *now)
	}
	return now.nominee == was.nominee && now.keepsOnly == was.keepsOnly && now.offer.level == was.offer.level &&
		slices.Equal(now.offer.picks, was.offer.picks) && slices.Equal(now.offer.counts, was.offer.counts)
}

// taken reports whether a preemptor has marked v.
func (s *searcher) taken(v victim) bool {
	return v.markedForEviction || s.chains.marked[v.entry] != nil
}

func (r *Recomputations) count(was, now nomination) {
	switch {
	case now.nominee != was.nominee || now.keepsOnly:
		r.Skipped++
	case len(now.offer.victims) > 0:
		r.NewVictims++
	default:
		r.NoVictims++
	}
}

// stillBest reports whether a new search would find o again, because o is for all pods, in the first flavors, and
// still fits as it did.
func (o *offer) stillBest() bool {
	q := o.plan.queue
	return o.effort == fits && o.plan.nodes == nil && o.plan.line.shape.Growth == nil && !q.node.tree.backfill.inUse() && (o.level == 0 || q.spec.stopAtBorrow) &&
		slices.Equal(o.counts, o.plan.full) && !slices.ContainsFunc(o.picks, func(pick int) bool { return pick > 0 }) &&
		o.charges.fitAtOnce() && o.charges.level() == o.level
}

// bestQueue returns the queue whose nominee goes next. Without fair sharing that is the one which borrows least far up
// the tree.
func (s *searcher) bestQueue(trees []*tree, queues []*clusterQueue) *clusterQueue {
	if !s.fair() || len(queues) == 1 {
		return slices.MinFunc(queues, func(a, b *clusterQueue) int {
			if byLevel := cmp.Compare(a.nomination.offer.level, b.nomination.offer.level); byLevel != 0 {
				return byLevel
			}
			return queueOrder(a.nomination.nominee, b.nomination.nominee)
		})
	}
	var roots treeNode
	for _, t := range trees {
		roots.children = append(roots.children, t.root)
	}
	return roots.fairestQueue()
}

// fairestQueue chooses among the nominees below n. At each cohort it takes the child that would have the lowest share
// with its nominee admitted.
func (n *treeNode) fairestQueue() *clusterQueue {
	if n.queue != nil {
		return orNil(n.queue, n.queue.nomination.offer != nil)
	}
	var best contender
	for _, child := range n.children {
		if q := child.fairestQueue(); q != nil {
			if c := contenderOf(child, q); best.queue == nil || c.beats(best) {
				best = c
			}
		}
	}
	return best.queue
}

// contender is a child of a cohort, as it would be if the nominee of a queue below it were admitted.
type contender struct {
	queue   *clusterQueue
	borrows bool
	share   quota.Share
}

func contenderOf(n *treeNode, q *clusterQueue) contender {
	need, view := q.nomination.offer.charges, n.tree.whatIf()
	defer view.drop()
	view.add(need)
	return contender{queue: q, borrows: n.borrowsAny(quota.Later, need), share: n.share(quota.Later)}
}

func (c contender) beats(other contender) bool {
	if c.borrows != other.borrows {
		return other.borrows
	}
	return cmp.Or(c.share.Compare(other.share), queueOrder(c.queue.nomination.nominee, other.queue.nomination.nominee)) < 0
}
