package engine

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
)

// turn is a ClusterQueue's part in a round.
type turn struct {
	// offer is nil once the queue has no nominee.
	nominee *entry
	offer   *offer
	// blocks means that the offer only keeps quota from others.
	blocks bool
	// commits is the engine's count when the offer was made.
	commits int
}

// round lets the queues of the trees take turns until none has a nominee. Admissions only take room, so a
// line that fails stays failed. What else they change, such as who borrows, wakes the tree for another round.
func (e *Engine) round(trees []*tree) {
	var queues []*clusterQueue
	for _, t := range trees {
		queues = e.open(t, queues)
	}
	for _, q := range queues {
		e.nominate(q)
	}
	for {
		queues = slices.DeleteFunc(queues, func(q *clusterQueue) bool { return q.turn.offer == nil })
		if len(queues) == 0 {
			return
		}
		q := e.first(trees, queues)
		if q.turn.commits != e.commits && !e.reconfirm(q) {
			for _, other := range queues {
				e.reconfirm(other)
			}
			continue
		}
		e.commit(q)
	}
}

// open reviews the claimants of t, and appends the queues that have lines to evaluate.
func (e *Engine) open(t *tree, queues []*clusterQueue) []*clusterQueue {
	for _, block := range t.blocks {
		block.refund(quota.Now)
		t.moved, t.freed = true, true
	}
	t.blocks = nil
	t.dirty, t.suspect = false, true
	e.reviewAll(t)
	t.replan()
	for _, q := range t.queues {
		// New usage can make new victims, and change what the head of a strict queue keeps.
		due := q.awake || t.freed || t.moved && (q.policy.preempts() || q.policy.strict)
		if q.awake = false; due && q.resetLanes() {
			q.turn, q.skips = turn{}, 0
			queues = append(queues, q)
		}
	}
	t.moved, t.freed = false, false
	return queues
}

// resetLanes forgets who failed, and reports whether anybody waits.
func (q *clusterQueue) resetLanes() (waits bool) {
	for _, n := range q.lanes {
		n.failed, waits = nil, waits || n.root != nil
	}
	return waits
}

func (q *clusterQueue) lineOrder(a, b *line) int { return q.order(a.head, b.head) }

// order is negative if a, which like b has no stored reservation, is to be admitted first.
func (q *clusterQueue) order(a, b *entry) int {
	if q.policy.byUsage {
		return cmp.Or(cmp.Compare(a.line.local.usage.score, b.line.local.usage.score), queueOrder(a, b))
	}
	return queueOrder(a, b)
}

// behindClaimant reports whether a preemptor keeps the place in front of w.
func (q *clusterQueue) behindClaimant(w *entry) bool {
	return slices.ContainsFunc(q.claimants, func(claimant *entry) bool { return q.order(claimant, w) < 0 })
}

// nominate finds the first Workload of q that can get quota.
func (e *Engine) nominate(q *clusterQueue) {
	if q.policy.strict {
		q.turn = e.strictTurn(q)
	} else {
		q.turn = e.bestEffortTurn(q)
	}
	q.turn.commits = e.commits
}

func (e *Engine) strictTurn(q *clusterQueue) turn {
	l := q.firstInTurn()
	if l == nil || q.behindClaimant(l.head) {
		return turn{}
	}
	e.evaluations++
	if o := e.bestOffer(l.head); o != nil {
		return turn{nominee: l.head, offer: o}
	}
	// A head that waits for another queue's place must not keep that quota from it.
	if o := e.blockFor(l.head); o != nil && q.node.tree.deferred[l] == nil {
		return turn{nominee: l.head, offer: o, blocks: true}
	}
	return turn{}
}

func (e *Engine) bestEffortTurn(q *clusterQueue) turn {
	e.evaluations++
	q.readGauges()
	hopeful := make([]*line, 0, 8)
	for _, n := range q.lanes {
		if l := e.hopeful(q, n); l != nil {
			hopeful = append(hopeful, l)
		}
	}
	for len(hopeful) > 0 {
		l := slices.MinFunc(hopeful, q.lineOrder)
		if o := e.bestOffer(l.head); o != nil {
			return turn{nominee: l.head, offer: o}
		}
		e.evaluations++
		l.lane.failed = l.head
		i := slices.Index(hopeful, l)
		if hopeful[i] = e.hopeful(q, l.lane); hopeful[i] == nil {
			hopeful = slices.Delete(hopeful, i, i+1)
		}
	}
	return turn{}
}

// reconfirm evaluates an outdated nominee again, and reports whether it is as good as before.
func (e *Engine) reconfirm(q *clusterQueue) bool {
	was := q.turn
	if was.offer == nil || was.commits == e.commits {
		return true
	}
	if was.offer.stillBest() {
		q.turn.commits = e.commits
		return true
	}
	e.nominate(q)
	now := &q.turn
	if now.nominee != was.nominee && len(was.offer.victims) > 0 {
		q.skips++
	}
	return now.nominee == was.nominee && now.blocks == was.blocks && now.offer.level == was.offer.level &&
		slices.Equal(now.offer.picks, was.offer.picks) && slices.Equal(now.offer.counts, was.offer.counts)
}

// stillBest spares the search for an offer that it would find again: one for all pods, in the first flavors,
// that still fits as it did.
func (o *offer) stillBest() bool {
	q := o.plan.queue
	return o.effort == fits && o.plan.nodes == nil && len(q.node.tree.planners) == 0 && (o.level == 0 || q.policy.stopAtBorrow) &&
		slices.Equal(o.counts, o.plan.full) && !slices.ContainsFunc(o.picks, func(pick int) bool { return pick > 0 }) &&
		o.charges.fitAtOnce() && o.charges.level() == o.level
}

func (e *Engine) commit(q *clusterQueue) {
	t := &q.turn
	switch {
	case t.blocks:
		t.offer.charges.charge(quota.Now)
		q.node.tree.blocks = append(q.node.tree.blocks, t.offer.charges)
		e.commits++
		*t = turn{}
		return
	case t.offer.effort != fits:
		e.hold(t.nominee, t.offer)
	case e.blocked():
		*t = turn{}
		return
	default:
		e.admitAroundPlaces(t.nominee, t.offer)
	}
	e.nominate(q)
}

// first returns the queue whose nominee goes next.
func (e *Engine) first(trees []*tree, queues []*clusterQueue) *clusterQueue {
	if !e.fair() || len(queues) == 1 {
		return slices.MinFunc(queues, func(a, b *clusterQueue) int {
			if byLevel := cmp.Compare(a.turn.offer.level, b.turn.offer.level); byLevel != 0 {
				return byLevel
			}
			return queueOrder(a.turn.nominee, b.turn.nominee)
		})
	}
	var roots node
	for _, t := range trees {
		roots.children = append(roots.children, t.root)
	}
	return roots.winner()
}

// winner holds a tournament below n: at each cohort, the child that would be best off with its nominee admitted.
func (n *node) winner() *clusterQueue {
	if n.queue != nil {
		return orNil(n.queue, n.queue.turn.offer != nil)
	}
	var best contender
	for _, child := range n.children {
		if q := child.winner(); q != nil {
			if s := contenderOf(child, q); best.queue == nil || s.beats(best) {
				best = s
			}
		}
	}
	return best.queue
}

type contender struct {
	queue   *clusterQueue
	borrows bool
	share   quota.Share
}

func contenderOf(n *node, q *clusterQueue) contender {
	need := q.turn.offer.charges
	need.charge(quota.Later)
	defer need.refund(quota.Later)
	return contender{queue: q, borrows: n.borrowsAny(quota.Later, need), share: n.share(quota.Later)}
}

func (s contender) beats(other contender) bool {
	if s.borrows != other.borrows {
		return other.borrows
	}
	return cmp.Or(s.share.Compare(other.share), queueOrder(s.queue.turn.nominee, other.queue.turn.nominee)) < 0
}
