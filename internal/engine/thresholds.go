package engine

import (
	"slices"

	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/sluice/sluice/internal/engine/quota"
)

// queueResource is one resource of one flavor of a ClusterQueue. Comparing what is free of it with what lines need tells
// which of them are worth an evaluation, and which may have a new cause.
type queueResource struct {
	key     accountKey
	account *quota.Account
	// free is what a Workload could get without a new victim, as of the last nomination.
	free quota.Amount
	// explained is what was free when causes were last worked out, and thresholds are the amounts that they rest on.
	explained  quota.Amount
	thresholds *btree.BTree[threshold]
}

// listResources gives q its resources, by group, flavor and sorted resource.
func (q *clusterQueue) listResources() {
	for l := range q.lines {
		l.thresholds = nil
	}
	q.resources = nil
	for _, group := range q.node.groups {
		names := slices.Sorted(slices.Values(group.CoveredResources))
		for _, flavor := range group.Flavors {
			for _, name := range names {
				key := keyOf(flavor.Name, name)
				q.resources = append(q.resources, queueResource{key: key, account: q.node.account(key)})
			}
		}
	}
}

// resourceIndex returns the index of the resource that a charge of a plan goes to.
func (q *clusterQueue) resourceIndex(c charge) int {
	return slices.IndexFunc(q.resources, func(r queueResource) bool { return r.account == c.account })
}

// floor returns, for each resource of its queue, an amount that p needs if it takes that flavor.
func (p *plan) floor() []quota.Amount {
	floor := make([]quota.Amount, len(p.queue.resources))
	if len(p.uncovered) > 0 {
		return slices.Repeat([]quota.Amount{quota.Unlimited}, len(floor))
	}
	// Any one of its pod sets may grow alone.
	if p.growsInPart() {
		return floor
	}
	for n := range p.choices {
		choice := &p.choices[n]
		// Pod sets may spread over the flavors of a group, so only one choice can be counted on each.
		if len(choice.options) > 1 && choice != p.largestIn(choice.group) {
			continue
		}
		for _, o := range choice.options {
			for k, c := range o.accounts {
				i := p.queue.resourceIndex(c)
				floor[i] = floor[i].Plus(choice.total(k, p.least))
				if o.problem != "" {
					floor[i] = quota.Unlimited
				}
			}
		}
	}
	return floor
}

// largestIn returns the choice of a resource group that has most pods.
func (p *plan) largestIn(group int) (largest *flavorChoice) {
	for n := range p.choices {
		if choice := &p.choices[n]; choice.group == group && (largest == nil || p.least[choice.podSets[0]] > p.least[largest.podSets[0]]) {
			largest = choice
		}
	}
	return largest
}

// threshold says that the cause of a line is outdated once an amount of a resource comes to fit, or stops fitting.
type threshold struct {
	resource int
	amount   quota.Amount
	line     *line
}

func thresholdOrder(a, b threshold) bool {
	return a.amount < b.amount || a.amount == b.amount && b.line != nil && (a.line == nil || a.line.id < b.line.id)
}

// setThresholds replaces the thresholds of a line that is in a queue.
func (l *line) setThresholds(thresholds []threshold) {
	if slices.Equal(thresholds, l.thresholds) {
		return
	}
	for _, t := range l.thresholds {
		l.queue.resources[t.resource].thresholds.Delete(t)
	}
	for _, t := range thresholds {
		r := &l.queue.resources[t.resource]
		if r.thresholds == nil {
			r.thresholds = btree.New(lineDegree, thresholdOrder)
		}
		r.thresholds.ReplaceOrInsert(t)
	}
	l.thresholds = thresholds
}

// forEachCrossed visits the lines whose thresholds the free quota has passed since the last call.
func (r *queueResource) forEachCrossed(visit func(*line)) {
	then, now := r.explained, freeAtOnce(r.account)
	r.explained = now
	if r.thresholds == nil || then == now {
		return
	}
	r.thresholds.AscendGreaterOrEqual(threshold{amount: min(then, now) + 1}, func(t threshold) bool {
		if t.amount <= max(then, now) {
			visit(t.line)
		}
		return t.amount <= max(then, now)
	})
}
