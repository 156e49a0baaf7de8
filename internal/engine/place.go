package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/quota"
)

// place is the first time at which a waiting Workload is sure to fit, and the usage at that time. It
// follows from the stored objects, so it is not stored itself.
type place struct {
	plan *plan
	// at is 0 if nothing that runs is in the way, and forever if something without a limit is.
	at     instant
	future future
	// gone hold quota now, and will not then.
	gone sets.Set[*entry]
	// reclaims means that it counts on preempting borrowers, and so must stay within its queue's own quota.
	reclaims bool
	borrows  bool
}

// future has copies of accounts, each made when it is first needed. Only their Later ledger is used.
type future map[*quota.Account]*quota.Account

func (f future) of(account *quota.Account) *quota.Account {
	copied := f[account]
	if copied == nil && account != nil {
		copied = new(*account)
		copied.Parent = f.of(account.Parent)
		f[account] = copied
	}
	return copied
}

func (f future) charge(cs charges) {
	for _, c := range cs {
		f.of(c.account).Charge(quota.Later, c.amountIn(quota.Later))
	}
}

func (f future) refund(cs charges) {
	for _, c := range cs {
		f.of(c.account).Refund(quota.Later, c.amountIn(quota.Later))
	}
}

// fits reports whether any choice of flavors has room at the time of p.
func (p *place) fits() bool { return p.fitsWithin(p.reclaims) }

func (p *place) fitsWithin(ownQuota bool) bool {
	return p.plan.exists(assignment{plan: p.plan, counts: p.plan.least}, func(c charge) bool {
		account := p.future.of(c.account)
		return account.Fits(quota.Later, c.amount) && (!ownQuota || account.Level(quota.Later, c.amount) == 0)
	}, new(mostRetreats))
}

// exit is a time from which the quota of a holder or claimant can be had.
type exit struct {
	*entry
	at instant
	// preempted means that it has to be evicted for that.
	preempted bool
}

// placeFor returns nil if w would not fit even with everybody gone.
func (e *Engine) placeFor(w *entry) *place {
	p := e.forecast(w, false)
	if q := w.line.queue; q.policy.reclaim != "" && q.node.parent != nil && (p == nil || p.at > 0) {
		if sooner := e.forecast(w, true); sooner != nil && (p == nil || sooner.at < p.at) {
			p = sooner
		}
	}
	if p != nil {
		p.borrows = !p.fitsWithin(true)
	}
	return p
}

// forecast lets the holders go in the order of time until w fits.
func (e *Engine) forecast(w *entry, reclaims bool) *place {
	p := &place{plan: w.line.plan, future: future{}, gone: sets.New[*entry](), reclaims: reclaims}
	if p.fits() {
		return p
	}
	var unsure []*entry
	exits := e.exits(w, reclaims)
	for i, x := range exits {
		if !p.gone.Has(x.entry) && (!x.preempted || x.queue == p.plan.queue || p.isBorrowed(x.charges)) {
			p.future.refund(x.charges)
			if p.gone.Insert(x.entry); x.preempted || x.at == forever {
				unsure = append(unsure, x.entry)
			}
		}
		if p.at = x.at; (i+1 == len(exits) || exits[i+1].at > x.at) && p.fits() {
			e.keepNeedless(p, unsure)
			return p
		}
	}
	return nil
}

// keepNeedless puts back those who need not go, of the victims and of the Workloads without a limit.
// Otherwise their quota would look spare, and a stream of later Workloads could take it for ever.
func (e *Engine) keepNeedless(p *place, unsure []*entry) {
	for _, v := range slices.Backward(unsure) {
		if p.outlasts(e.endIn(v.queue, v)) {
			continue
		}
		if p.future.charge(v.charges); p.fits() {
			p.gone.Delete(v)
		} else {
			p.future.refund(v.charges)
		}
	}
}

// outlasts reports whether what ends at that time is out of the way of p.
func (p *place) outlasts(end instant) bool { return end <= p.at && end != forever }

func (p *place) isBorrowed(cs charges) bool {
	return slices.ContainsFunc(cs, func(c charge) bool {
		return p.plan.drawsOn(charges{c}) && p.future.of(c.account).Borrowed(quota.Later) > 0
	})
}

// exits returns, in order, those of everybody whose quota w could use.
func (e *Engine) exits(w *entry, reclaims bool) []exit {
	var exits []exit
	own := w.line.queue
	h := hunt{engine: e, preemptor: w, queue: own}
	for _, q := range own.node.tree.queues {
		mayPreempt := (q == own || reclaims) && q.active() && !w.line.shape.PreemptionGated
		for _, v := range q.prey {
			if !w.line.plan.drawsOn(v.charges) {
				continue
			}
			exits = append(exits, exit{entry: v, at: e.endIn(q, v)})
			if mayPreempt && h.outranks(v) {
				exits = append(exits, exit{entry: v, at: e.protectedUntil(v, own), preempted: true})
			}
		}
	}
	slices.SortFunc(exits, func(a, b exit) int {
		switch {
		case a.at != b.at:
			return cmp.Compare(a.at, b.at)
		case a.preempted && b.preempted:
			return victimOrder(a.entry, b.entry)
		case a.preempted:
			return 1
		case b.preempted:
			return -1
		}
		return cmp.Or(cmp.Compare(a.reservedAt, b.reservedAt), cmp.Compare(a.obj.UID, b.obj.UID))
	})
	return exits
}

// drawsOn reports whether p has an option that uses any of the same quota as the charges.
func (p *plan) drawsOn(cs charges) bool {
	for i := range p.asks {
		for _, o := range p.asks[i].options {
			if o.ineligible == "" && slices.ContainsFunc(o.accounts, func(c charge) bool { return cs.amountOf(c.key) > 0 }) {
				return true
			}
		}
	}
	return false
}

// survives reports whether p is still good with an offer taken for longer than until then.
func (p *place) survives(o *offer) bool {
	p.future.charge(o.charges)
	defer p.future.refund(o.charges)
	for _, v := range o.victims {
		if !p.gone.Has(v.entry) {
			p.future.refund(v.charges)
			defer p.future.charge(v.charges)
		}
	}
	return p.fits()
}
