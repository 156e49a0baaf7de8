// Package rules turns a QueuePolicy into what the engine asks of it. Each limit that refuses a Workload is a Rule, in a
// file of its own. The engine consults the rules of a ClusterQueue wherever it admits, preempts for, grows or explains a
// Workload, so a new rule needs no change there, and forecasts and simulations follow it by themselves.
//
// A rule can only refuse what quota would allow. It never makes a victim: a blocked Workload waits until the rule lets it pass.
// Only Budgets also stop Workloads, those without a run time limit, and only they depend on the past, which Spending keeps.
//
// # Adding a rule
//
// The caps for LocalQueues and users, in caps.go, are the example.
//
//  1. Add the field to apis/sluice/v1alpha1/queuepolicy.go, and run make generate. Limits on its value go in
//     hack/tools/codegen/tighten/policy.go.
//  2. Write a type that implements Rule in a new file here, and list its constructor in For.
//  3. Add a Fact with its sentence to internal/engine/cause/facts.go. It may have no number that changes while the Workload waits.
//  4. If the rule needs something of a Workload that Request lacks, set it in both ruleRequest functions of
//     internal/engine/rules.go, and keep it in the engine's booking. Add it to shape, shapeOf, appendKey and sameShape too, so that
//     Workloads which differ in it stand in different lines. If it can change while a Workload runs, add it to effect in wakeups.go.
//  5. Write a scenario in internal/engine/testdata/policy.txt, and teach the limit to judgeRules and putPolicy in
//     internal/engine/policy_test.go. Describe the field in docs/planning.md.
package rules

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Request is what a rule sees of a Workload. The engine judges only the first of the waiting Workloads that share a
// LocalQueue and a shape, so every field must be the same for all of those: a new field must be added to the shape too.
type Request struct {
	LocalQueue types.NamespacedName
	// Submitter may be zero unless a rule reads Submitters.
	workload.Submitter
	// PodClasses are the PriorityClasses that its pod templates name. They are given only to Bars.
	PodClasses []string
	// Amount returns how much of a resource the Workload needs, over all flavors.
	Amount func(corev1.ResourceName) quota.Amount
	// RunTime is the Workload's own limit, or zero. It is given only to Bars, and only if a rule reads RunTimes.
	RunTime time.Duration
	// Grows means that the job runs already, so a cap on the number of Workloads must neither count nor stop it. Amount then has
	// what is needed beyond all that is booked.
	Grows bool
	// Term is given only if a rule reads Terms. Bars also gets its Grace if a rule reads RunTimes.
	Term Term
	// UID is given only to Book and Unbook. It is empty for a Workload that is only supposed to start.
	UID types.UID
	// Now is given only to Blocks and MayBlock.
	Now time.Time
}

// Term says when a Workload is stopped for its run time. If it has no limit, Ends and Lasts are zero.
type Term struct {
	// Ends is in Unix seconds. Lasts is used instead while the run has not begun.
	Ends  int64
	Lasts time.Duration
	// Grace is how much longer its pods may take to stop.
	Grace time.Duration
	// Runs means that it is admitted, or has left pods, so that its usage is being counted.
	Runs bool
}

// Limited reports whether the Workload is ever stopped for its run time.
func (t Term) Limited() bool { return t.Ends != 0 || t.Lasts != 0 }

// Input is something that a rule's answers may depend on, and that costs the engine work to keep track of.
type Input uint8

const (
	// RunTimes makes the engine tell waiting Workloads apart by their run time limits.
	RunTimes Input = 1 << iota
	// Submitters makes it tell them apart by their users and priority classes.
	Submitters
	// Terms makes it work out each Request's Term. A rule that reads it must read RunTimes too.
	Terms
	// State is what the rule has booked, or the time. Only a rule that reads it may block.
	State
)

// Rule is one limit of one ClusterQueue. The engine makes its rules anew when the queue or its policy changes, and books
// all Workloads again, so a rule's state is never stored.
type Rule interface {
	// Reads says what the answers depend on, beside the LocalQueue and the amounts.
	Reads() Input
	// Bars returns why the Workload could never start, whatever else ends, or nil.
	Bars(Request) cause.Fact
	// Blocks returns why the Workload may not start now, or nil. The engine asks again when a Workload is unbooked and, unless
	// it is zero, at the time until, when either answer may change. A blocked Workload is passed over, so it delays nobody.
	Blocks(Request) (fact cause.Fact, until time.Time)
	// MayBlock returns each fact that Blocks could give for the Workload, whatever is booked.
	MayBlock(Request) []cause.Fact
	// Book counts a Workload that has quota, stopping or not, or has quota earmarked. So it does the live pods that a finished or
	// deleted Workload has left. Unbook takes that back.
	Book(Request)
	Unbook(Request)
}

// Policy is the spec of a QueuePolicy, with its defaults. What is zero does not apply.
type Policy struct {
	// Rules are asked in this order, and the first that refuses gives the cause.
	Rules []Rule
	// Budgets is nil, or the last of the Rules.
	Budgets  *Budgets
	Backfill bool
	// UsersTakeTurns counts only under admission fair sharing.
	UsersTakeTurns bool
	// Aging is how much priority a second of waiting is worth in the queue's order.
	Aging float64
	RunTimeLimits
}

// For returns the policy of a ClusterQueue with those resource groups. The QueuePolicy may be nil.
func For(policy *sluice.QueuePolicy, groups kueue.ResourceGroups) Policy {
	if policy == nil {
		return Policy{}
	}
	spec := &policy.Spec
	// A constructor returns nil if the spec does not ask for its rule.
	all := []Rule{
		newRestrictedPriorities(spec), newMaxRunTime(spec), newMaxGracePeriod(spec),
		newCaps(spec.PerLocalQueue, false, groups), newCaps((*sluice.LocalQueueCaps)(spec.PerUser), true, groups),
	}
	budgets := newBudgets(spec.Budgets, groups)
	if budgets != nil {
		all = append(all, budgets)
	}
	return Policy{
		Rules: slices.DeleteFunc(all, func(r Rule) bool { return r == nil }), Budgets: budgets,
		Backfill: spec.Backfill, UsersTakeTurns: spec.UsersTakeTurns, Aging: agingOf(spec.Aging), RunTimeLimits: runTimeLimitsOf(spec),
	}
}

func agingOf(aging *sluice.Aging) float64 {
	if aging == nil || aging.Every.Duration <= 0 {
		return 0
	}
	return float64(max(aging.By, 1)) / aging.Every.Seconds()
}

// Reads reports whether any rule depends on that input.
func (p *Policy) Reads(input Input) bool {
	return slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Reads()&input != 0 })
}

// Covers reports whether a ClusterQueue with those groups has quota for a resource. A limit on any other has no effect.
func Covers(groups kueue.ResourceGroups, name corev1.ResourceName) bool {
	return slices.ContainsFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) })
}
