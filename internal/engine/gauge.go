package engine

import (
	"slices"

	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/sluice/sluice/internal/engine/quota"
)

// gauge is one resource of one flavor of a ClusterQueue. Comparing its room with what lines need tells which
// of them are worth an evaluation, and which may have a new cause.
type gauge struct {
	key     accountKey
	account *quota.Account
	// free is what a Workload could get without a new victim, as of the last nomination.
	free quota.Amount
	// explained is what was free when causes were last worked out, and marks the amounts that they rest on.
	explained quota.Amount
	marks     *btree.BTree[mark]
}

// setGauges gives q its gauges, by group, flavor and sorted resource.
func (q *clusterQueue) setGauges() {
	for l := range q.lines {
		l.marks = nil
	}
	q.gauges = nil
	for _, group := range q.node.groups {
		names := slices.Sorted(slices.Values(group.CoveredResources))
		for _, flavor := range group.Flavors {
			for _, name := range names {
				key := keyOf(flavor.Name, name)
				q.gauges = append(q.gauges, gauge{key: key, account: q.node.account(key)})
			}
		}
	}
}

// gaugeOf returns the index of the gauge that a charge of a plan goes to.
func (q *clusterQueue) gaugeOf(c charge) int {
	return slices.IndexFunc(q.gauges, func(g gauge) bool { return g.account == c.account })
}

// floor returns, for each gauge, an amount that p needs if it takes that flavor.
func (p *plan) floor() []quota.Amount {
	floor := make([]quota.Amount, len(p.queue.gauges))
	if len(p.uncovered) > 0 {
		return slices.Repeat([]quota.Amount{quota.Unlimited}, len(floor))
	}
	for n := range p.asks {
		ask := &p.asks[n]
		// Pod sets may spread over the flavors of a group, so only one ask can be counted on each.
		if len(ask.options) > 1 && ask != p.largestIn(ask.group) {
			continue
		}
		for _, o := range ask.options {
			for r, c := range o.accounts {
				i := p.queue.gaugeOf(c)
				if floor[i] = floor[i].Plus(ask.total(r, p.least)); o.ineligible != "" {
					floor[i] = quota.Unlimited
				}
			}
		}
	}
	return floor
}

// largestIn returns the ask of a resource group that has most pods.
func (p *plan) largestIn(group int) (largest *ask) {
	for n := range p.asks {
		if ask := &p.asks[n]; ask.group == group && (largest == nil || p.least[ask.podSets[0]] > p.least[largest.podSets[0]]) {
			largest = ask
		}
	}
	return largest
}

// mark says that the cause of a line is outdated once an amount of a gauge comes to fit, or stops fitting.
type mark struct {
	gauge  int
	amount quota.Amount
	line   *line
}

func markOrder(a, b mark) bool {
	return a.amount < b.amount || a.amount == b.amount && b.line != nil && (a.line == nil || a.line.id < b.line.id)
}

// setMarks replaces the marks of a line that is in a queue.
func (l *line) setMarks(marks []mark) {
	if slices.Equal(marks, l.marks) {
		return
	}
	for _, m := range l.marks {
		l.queue.gauges[m.gauge].marks.Delete(m)
	}
	for _, m := range marks {
		g := &l.queue.gauges[m.gauge]
		if g.marks == nil {
			g.marks = btree.New(lineDegree, markOrder)
		}
		g.marks.ReplaceOrInsert(m)
	}
	l.marks = marks
}

// suspectCrossed suspects the lines whose marks the free quota has passed since the last call.
func (e *Engine) suspectCrossed(g *gauge) {
	then, now := g.explained, freeAtOnce(g.account)
	if g.explained = now; g.marks == nil || then == now {
		return
	}
	g.marks.AscendGreaterOrEqual(mark{amount: min(then, now) + 1}, func(m mark) bool {
		if m.amount <= max(then, now) {
			e.suspect(m.line)
		}
		return m.amount <= max(then, now)
	})
}
