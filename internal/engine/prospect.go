package engine

import (
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
)

// prospect bounds what a Workload, and so any behind it in its lane, could get. It may promise more than an
// evaluation finds, but never less.
type prospect struct {
	hunt
	// rivals has an item for the queue and each cohort above it but the root. It is nil until surveyed.
	rivals []rivals
}

// rivals describes the siblings of a node that have a victim to offer.
type rivals struct {
	exist bool
	// share is the highest among them.
	share quota.Share
}

// readGauges prepares q for prospects.
func (q *clusterQueue) readGauges() {
	for i := range q.gauges {
		if g := &q.gauges[i]; q.policy.preempts() {
			g.free = g.account.Free(quota.Later)
		} else {
			g.free = freeAtOnce(g.account)
		}
	}
}

// hopeful returns the first line of a lane that is worth an evaluation, or nil.
func (e *Engine) hopeful(q *clusterQueue, n *lane) *line {
	next := n.next()
	if next == nil {
		return nil
	}
	p := prospect{hunt: hunt{engine: e, preemptor: next.head, queue: q}}
	// A survey costs about as much as a search for victims, so it waits until one has failed.
	if n.failed != nil && q.policy.reclaim != "" {
		p.survey()
	}
	return n.root.firstAfter(n.failed, p.allows)
}

// allows reports whether each resource group has a flavor in which all of floor may be had.
func (p *prospect) allows(floor []quota.Amount) bool {
	start := 0
	for _, group := range p.queue.node.groups {
		found := len(group.Flavors) == 0
		for range group.Flavors {
			i, end := start, start+len(group.CoveredResources)
			for !found && i < end && p.mayGet(&p.queue.gauges[i], floor[i]) {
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

func (p *prospect) mayGet(g *gauge, amount quota.Amount) bool {
	policy := &p.queue.policy
	switch {
	case amount <= g.free:
		return true
	case !policy.preempts() || amount > g.account.Ceiling():
		return false
	case p.mayReclaim(g.account, amount):
		return true
	}
	rest := amount
	for _, v := range slices.Backward(p.queue.prey) {
		if p.outranks(v) {
			if rest = rest.Minus(v.charges.amountOf(g.key)); rest <= g.free {
				return true
			}
		} else if v.priority != p.preemptor.priority || policy.own != kueue.PreemptLowerOrNewerEqualPriority {
			break
		}
	}
	return rest < amount && p.mayReclaim(g.account, rest)
}

// mayReclaim reports whether a queue that is to use that much more may have a victim in another.
func (p *prospect) mayReclaim(account *quota.Account, amount quota.Amount) bool {
	policy, n := &p.queue.policy, p.queue.node
	if policy.reclaim == "" {
		return false
	}
	level, fair := account.Level(quota.Later, amount), p.engine.fair()
	switch {
	case !fair && !policy.borrowAndPreempt && level == n.tree.root.height:
		return false
	case p.rivals == nil:
		return true
	}
	account.Charge(quota.Later, amount)
	defer account.Refund(quota.Later, amount)
	above := account
	for _, r := range p.rivals {
		if r.exist && (!fair || level == 0 || n.shareIn(above).Compare(r.share) <= 0) {
			return true
		}
		n, above = n.parent, above.Parent
	}
	return false
}

func (p *prospect) survey() {
	p.rivals = []rivals{}
	for n := p.queue.node; n.parent != nil; n = n.parent {
		var r rivals
		for _, sibling := range n.parent.children {
			if sibling != n && p.hasVictim(sibling) {
				if share := sibling.share(quota.Later); !r.exist || share.Compare(r.share) > 0 {
					r = rivals{exist: true, share: share}
				}
			}
		}
		p.rivals = append(p.rivals, r)
	}
}

// hasVictim reports whether a queue at or below n borrows, and has a Workload that is outranked.
func (p *prospect) hasVictim(n *node) bool {
	q := n.queue
	if q == nil {
		return slices.ContainsFunc(n.children, p.hasVictim)
	}
	if len(q.prey) > 0 && (p.queue.policy.reclaim != kueue.PreemptLowerPriority || p.outranks(q.prey[len(q.prey)-1])) {
		for _, account := range n.accounts {
			if account.Borrowed(quota.Later) > 0 {
				return true
			}
		}
	}
	return false
}

// shareIn returns the share that one of its accounts gives n, which its whole share cannot be below.
func (n *node) shareIn(account *quota.Account) quota.Share {
	for _, r := range n.resources {
		if slices.Contains(r.accounts, account) {
			return quota.Share{Borrowed: account.Borrowed(quota.Later), Lendable: r.lendable, Weight: n.weight}
		}
	}
	return quota.Share{}
}
