package engine

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/workload"
)

// This file builds every rules.Request: that of a line in plan.ruleRequest, and that of a booking in entry.ruleRequest.

func (p *plan) ruleRequest(counts []int32) rules.Request {
	s := &p.line.shape
	return rules.Request{LocalQueue: p.line.local.name, Submitter: s.Submitter, RunTime: s.Run.Whole, Term: p.term(), Grows: s.Growth != nil, Amount: func(name corev1.ResourceName) (total quota.Amount) {
		for i, count := range counts {
			total = total.Plus(p.line.total(i, name, count))
		}
		return total
	}}
}

// barredByRule returns why the Workloads of p could never start, even at their smallest size, or nil.
func (p *plan) barredByRule() *cause.Cause {
	r := p.ruleRequest(p.least)
	for _, podSet := range p.line.shape.PodSets {
		if podSet.pod.class != "" {
			r.PodClasses = append(r.PodClasses, podSet.pod.class)
		}
	}
	for _, rule := range p.queue.rules.Rules {
		if fact := rule.Bars(r); fact != nil {
			return cause.New(cause.TooLarge, p.queue.name, fact)
		}
	}
	return nil
}

// blockedByRule returns what keeps one more Workload of p, with those pod counts, from starting now, or nil.
func (p *plan) blockedByRule(counts []int32) cause.Fact {
	if len(p.queue.rules.Rules) == 0 {
		return nil
	}
	return p.queue.firstBlock(p.ruleRequest(counts))
}

// blocked lines are passed over: they get no backfill slot, and in a StrictFIFO queue nobody waits behind them.
func (l *line) blocked() bool { return l.plan.blockedByRule(l.plan.least) != nil }

func (q *clusterQueue) firstBlock(r rules.Request) cause.Fact {
	t := q.node.tree
	r.Now = t.time.now.time()
	for _, rule := range q.rules.Rules {
		fact, until := rule.Blocks(r)
		t.time.wakeBy(t, until)
		if fact != nil {
			return fact
		}
	}
	return nil
}

// ruleRequest must agree with that of the line in which the Workload has waited.
func (w *entry) ruleRequest() rules.Request {
	r := rules.Request{UID: w.obj.UID, LocalQueue: w.local.name, Submitter: workload.SubmitterOf(w.obj), Grows: w.grows, Amount: w.charges.total}
	if w.queue.rules.Reads(rules.Terms) {
		r.Term = w.termIn(w.queue)
		r.Term.Grace, r.Term.Runs = w.gracePeriod(), w.counted()
	}
	return r
}

func (w *entry) bookRules() {
	for _, rule := range w.queue.rules.Rules {
		rule.Book(w.ruleRequest())
	}
}

func (w *entry) unbookRules() {
	for _, rule := range w.queue.rules.Rules {
		rule.Unbook(w.ruleRequest())
	}
}

// rulesAllowGrowth reports whether the charges of w, which has quota, may rise between two sizes.
func (w *entry) rulesAllowGrowth(from, to charges) bool {
	w.unbookRules()
	defer w.bookRules()
	r := w.ruleRequest()
	r.Grows, r.Amount = true, func(name corev1.ResourceName) quota.Amount {
		if to.total(name) <= from.total(name) {
			return 0
		}
		return to.total(name)
	}
	return w.queue.firstBlock(r) == nil
}

// earmarkBlocked reports whether a rule or a NodeReservation would not let the preemptor w start. The rules allowed its earmark when that was
// made, but they may have changed, and they do not count an earmark while a write to its Workload is refused.
func (w *entry) earmarkBlocked() bool {
	w.unbookRules()
	defer w.bookRules()
	return w.earmark.closed() || w.earmark.plan.blockedByRule(w.earmark.counts) != nil
}

// wouldBlock reports whether a rule would block the Workloads of l if another one of their ClusterQueue took that offer.
func (o *offer) wouldBlock(l *line) bool {
	taken := o.plan.ruleRequest(nil)
	taken.Amount = o.charges.total
	for _, rule := range l.queue.rules.Rules {
		rule.Book(taken)
		defer rule.Unbook(taken)
	}
	return l.blocked()
}
