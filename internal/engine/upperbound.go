package engine

import (
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
)

// upperBound limits what a Workload, and so any behind it in its index, could get from free quota and by preemption. It lets
// a round skip lines without evaluating them. It may promise more than an evaluation finds, which costs only that evaluation,
// but never less. So a feature that admits more must widen mayGet. A rule only refuses, and needs no change here.
type upperBound struct {
	preemptor *entry
	queue     *clusterQueue
	fair      bool
	// siblings has an item for the queue and for each cohort above it but the root. It is nil until surveySiblings has run.
	siblings []siblingVictims
}

// siblingVictims describes those siblings of a node that have a possible victim.
type siblingVictims struct {
	exist bool
	// share is the highest among them.
	share quota.Share
}

// readFreeQuota prepares q for upper bounds.
func (q *clusterQueue) readFreeQuota() {
	for i := range q.resources {
		if r := &q.resources[i]; q.spec.preempts() {
			r.free = r.account.Free(quota.Later)
		} else {
			r.free = freeAtOnce(r.account)
		}
	}
}

// nextWorthTrying returns the first line of an index that has not failed in this round and may fit, or nil.
func (s *searcher) nextWorthTrying(q *clusterQueue, index *lineIndex) *line {
	next := index.root.next(index.failed)
	if next == nil {
		return nil
	}
	b := upperBound{preemptor: next.head, queue: q, fair: s.fair()}
	// A survey costs about as much as a search for victims, so it waits until one has failed.
	if index.failed != nil && q.spec.reclaim != "" {
		b.surveySiblings()
	}
	return index.root.firstAfter(index.failed, b.allows)
}

// allows reports whether each resource group has a flavor in which all of floor may be had.
func (b *upperBound) allows(floor []quota.Amount) bool {
	start := 0
	for _, group := range b.queue.node.groups {
		found := len(group.Flavors) == 0
		for range group.Flavors {
			i, end := start, start+len(group.CoveredResources)
			for !found && i < end && b.mayGet(&b.queue.resources[i], floor[i]) {
				i++
			}
			found, start = found || i == end, end
		}
		if !found {
			return false
		}
	}
	return true
}

func (b *upperBound) mayGet(r *queueResource, amount quota.Amount) bool {
	q := b.queue
	switch {
	case amount <= r.free:
		return true
	case !q.spec.preempts() || amount > r.account.Ceiling():
		return false
	case b.mayReclaim(r.account, amount):
		return true
	}
	rest := amount
	for _, v := range slices.Backward(q.evictable) {
		if q.outranks(b.preemptor, v) {
			rest = rest.Minus(v.charges.amountOf(r.key))
			if rest <= r.free {
				return true
			}
		} else if !q.mayOutrankLater(b.preemptor, v) {
			break
		}
	}
	return rest < amount && b.mayReclaim(r.account, rest)
}

// mayReclaim reports whether a queue that is to use that much more may have a victim in another.
func (b *upperBound) mayReclaim(account *quota.Account, amount quota.Amount) bool {
	policy, n := &b.queue.spec, b.queue.node
	if policy.reclaim == "" {
		return false
	}
	level := account.Level(quota.Later, amount)
	switch {
	case !b.fair && !policy.borrowAndPreempt && level == n.tree.root.height:
		return false
	case b.siblings == nil:
		return true
	}
	view := n.tree.whatIf()
	defer view.drop()
	view.add(charges{{account: account, amount: amount}})
	for _, victims := range b.siblings {
		if victims.exist && (!b.fair || level <= n.height || n.shareIn(account).Compare(victims.share) <= 0) {
			return true
		}
		n, account = n.parent, account.Parent
	}
	return false
}

func (b *upperBound) surveySiblings() {
	b.siblings = []siblingVictims{}
	for n := b.queue.node; n.parent != nil; n = n.parent {
		var victims siblingVictims
		for _, sibling := range n.parent.children {
			if sibling != n && b.hasVictim(sibling) {
				if share := sibling.share(quota.Later); !victims.exist || share.Compare(victims.share) > 0 {
					victims = siblingVictims{exist: true, share: share}
				}
			}
		}
		b.siblings = append(b.siblings, victims)
	}
}

// hasVictim reports whether a queue at or below n borrows, and has a Workload or an earmark that may be taken.
func (b *upperBound) hasVictim(n *treeNode) bool {
	q := n.queue
	if q == nil {
		return slices.ContainsFunc(n.children, b.hasVictim)
	}
	if b.fair && len(q.preemptors) > 0 ||
		len(q.evictable) > 0 && (b.queue.spec.reclaim != kueue.PreemptLowerPriority || b.queue.outranks(b.preemptor, q.evictable[len(q.evictable)-1])) {
		for _, account := range n.accounts {
			if account.Borrowed(quota.Later) > 0 {
				return true
			}
		}
	}
	return false
}

// shareIn returns the share that one of its accounts gives n, which its whole share cannot be below.
func (n *treeNode) shareIn(account *quota.Account) quota.Share {
	for _, r := range n.resources {
		if slices.Contains(r.accounts, account) {
			return quota.Share{Borrowed: account.Borrowed(quota.Later), Lendable: r.lendable, Weight: n.weight}
		}
	}
	return quota.Share{}
}
