package engine

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/quota"
)

// A QuotaOverride changes only the nominal quota of accounts, when their tree is built. So what runs above the quota once it has
// ended is borrowed like anything else.

// datedQuota is one quota of a QuotaOverride.
type datedQuota struct {
	window
	key     accountKey
	nominal quota.Amount
}

// quotaChange is the nominal quota that an account has from some time to come.
type quotaChange struct {
	at      instant
	account *quota.Account
	nominal quota.Amount
}

// listQuotas sorts those of each queue so that, of two which overlap, the one that counts comes last.
func (c *calendar) listQuotas() {
	c.quotas = map[string][]datedQuota{}
	for _, obj := range c.overrides {
		if w := windowOf(obj, obj.Spec.Window); c.enter(w) {
			for _, q := range obj.Spec.Quotas {
				c.quotas[q.ClusterQueue] = append(c.quotas[q.ClusterQueue], datedQuota{w, keyOf(q.Flavor, q.Resource), quota.AmountOf(q.Resource, q.NominalQuota)})
			}
		}
	}
	for _, quotas := range c.quotas {
		slices.SortFunc(quotas, func(a, b datedQuota) int { return a.compare(b.window) })
	}
}

// quotasOf returns the dated quotas of one resource of a queue.
func (c *calendar) quotasOf(q *clusterQueue, key accountKey) []datedQuota {
	return slices.DeleteFunc(slices.Clone(c.quotas[q.name]), func(d datedQuota) bool { return d.key != key })
}

// inForce returns the one of some dated quotas that counts at a time, or nil.
func inForce(quotas []datedQuota, at instant) *datedQuota {
	for i := range slices.Backward(quotas) {
		if quotas[i].includes(at) {
			return &quotas[i]
		}
	}
	return nil
}

// override sets the quotas of a tree whose accounts have just been opened, and lists how they will change.
func (c *calendar) override(t *tree) {
	for _, q := range t.queues {
		for _, r := range q.resources {
			quotas := c.quotasOf(q, r.key)
			if len(quotas) == 0 {
				continue
			}
			own := r.account.Nominal
			nominalAt := func(at instant) quota.Amount {
				if d := inForce(quotas, at); d != nil {
					return d.nominal
				}
				return own
			}
			last := nominalAt(c.now)
			r.account.SetNominal(last)
			for _, at := range c.datesAfter(c.now) {
				if nominal := nominalAt(at); nominal != last {
					t.quotaChanges, last = append(t.quotaChanges, quotaChange{at, r.account, nominal}), nominal
				}
			}
		}
	}
	slices.SortStableFunc(t.quotaChanges, func(a, b quotaChange) int { return int(a.at - b.at) })
}

// possibleFrom returns the first change of quota after which p would fit if nothing else ran, or forever.
func (p *plan) possibleFrom() instant {
	changes, then := p.queue.node.tree.quotaChanges, projection{}
	for i, change := range changes {
		then.of(change.account).SetNominal(change.nominal)
		last := i+1 == len(changes) || changes[i+1].at > change.at
		if last && len(p.uncovered) == 0 && p.hasAssignment(func(c charge) bool { c.account = then.of(c.account); return c.possible() }) {
			return change.at
		}
	}
	return forever
}

// Override is one quota of a QuotaOverride that has not ended.
type Override struct {
	Name string
	FlavorResource
	Nominal     quota.Amount
	From, Until time.Time
	// InForce is false before it begins, and while another replaces it.
	InForce bool
}

// Overrides returns those of the resources that a ClusterQueue lists.
func (v View) Overrides(clusterQueue string) (overrides []Override) {
	c, q := &v.engine.catalog.calendar, v.engine.forest.clusterQueues[clusterQueue]
	if q == nil {
		return nil
	}
	for _, r := range q.resources {
		quotas := c.quotasOf(q, r.key)
		for i, d := range quotas {
			overrides = append(overrides, Override{d.name, r.key.Value(), d.nominal, d.from.time(), d.until.time(), inForce(quotas, c.now) == &quotas[i]})
		}
	}
	return overrides
}
