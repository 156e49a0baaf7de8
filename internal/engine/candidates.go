package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// candidates walks the Workloads of one queue that a hunt may take, in victim order.
type candidates struct {
	hunt *hunt
	// rest ends with the current candidate.
	rest []*entry
	// sorted means that priorities only rise, so the first that is too high ends the walk.
	sorted bool
}

func (h *hunt) candidatesIn(q *clusterQueue) candidates {
	c := candidates{hunt: h, rest: q.prey, sorted: !q.policy.byUsage}
	if !q.active() {
		c.rest = nil
	}
	if !c.sorted {
		c.rest = slices.Clone(c.rest)
		slices.SortStableFunc(c.rest, func(a, b *entry) int { return cmp.Compare(a.local.usage.score, b.local.usage.score) })
	}
	c.seek()
	return c
}

// current returns nil at the end.
func (c *candidates) current() *entry {
	if len(c.rest) == 0 {
		return nil
	}
	return c.rest[len(c.rest)-1]
}

func (c *candidates) advance() {
	c.rest = c.rest[:len(c.rest)-1]
	c.seek()
}

func (c *candidates) seek() {
	h := c.hunt
	for v := c.current(); v != nil; v = c.current() {
		outranked := h.outranks(v)
		// A hold whose own victims are not decided yet will be in a moment, and can be taken then.
		undecided := v.role == claiming && (v.busy() || len(h.engine.planned[v]) > 0)
		immune := h.preemptor.choosy && v.refused()
		if outranked && !undecided && !immune && (v.charges.overlaps(h.contested) || h.sharesNodes(v)) && !h.engine.history.wouldRepeatCycle(h.preemptor.obj.UID, v.obj.UID) && !h.mustSpare(v) {
			return
		}
		c.rest = c.rest[:len(c.rest)-1]
		if !outranked && c.sorted && (v.priority != h.preemptor.priority || h.queue.policy.own != kueue.PreemptLowerOrNewerEqualPriority) {
			c.rest = nil
		}
	}
}

// history says whom each Workload has preempted since its spec or the quota last changed. With several
// resources, priorities and policies, each step of a cycle of preemptions can be justified. Endless
// preemption would have to go round such a cycle twice, so the second round is refused.
type history map[types.UID]sets.Set[types.UID]

func (h history) record(preemptor, victim types.UID) {
	if h[preemptor] == nil {
		h[preemptor] = sets.New[types.UID]()
	}
	h[preemptor].Insert(victim)
}

func (h history) wouldRepeatCycle(preemptor, victim types.UID) bool {
	if !h[preemptor].Has(victim) {
		return false
	}
	seen := sets.New(victim)
	for frontier := []types.UID{victim}; len(frontier) > 0; frontier = frontier[1:] {
		for next := range h[frontier[0]] {
			if !seen.Has(next) {
				seen.Insert(next)
				frontier = append(frontier, next)
			}
		}
	}
	return seen.Has(preemptor)
}
