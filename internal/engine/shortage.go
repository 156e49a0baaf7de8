package engine

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

const waitingItsTurn = "Waiting its turn"

// The words that stillTrue takes a message apart by.
const (
	tooLittle      = "has too little "
	betweenLacks   = " and "
	betweenFlavors = "; "
)

// stillTrue reports whether an earlier message names only shortages that the current one does too. It is
// then kept, or a resource that is short on and off would cost a write for every waiting Workload each time.
func stillTrue(earlier, current string) bool {
	return earlier == current || slices.EqualFunc(strings.Split(earlier, betweenFlavors), strings.Split(current, betweenFlavors), func(then, now string) bool {
		flavorThen, lacksThen, _ := strings.Cut(then, tooLittle)
		flavorNow, lacksNow, _ := strings.Cut(now, tooLittle)
		return flavorThen == flavorNow &&
			sets.New(strings.Split(lacksNow, betweenLacks+tooLittle)...).HasAll(strings.Split(lacksThen, betweenLacks+tooLittle)...)
	})
}

// passing reports whether a cause is one of those that turn into each other as jobs in q start and end.
func passing(q *clusterQueue, reason, message string) bool {
	return q != nil && (reason == workload.ReasonWaiting || strings.HasPrefix(message, q.waitingIn) || strings.HasPrefix(message, waitingForNodes) ||
		q.policy.strict && q.rules.capped() && strings.HasPrefix(message, waitingItsTurn))
}

// shortage says what a plan lacks, and whether that follows from the plan and the answers of free alone.
func (e *Engine) shortage(p *plan, free func(charge) bool) (cause Cause, steady bool) {
	if never, found := p.never(); found {
		return never, true
	}
	if never, found := p.nodeCause(charge.possible, placement.Bare); found {
		return never, false
	}
	if sofar, short := p.greedy(p.least, free); short {
		return pending("%s%s", p.queue.waitingIn, sofar.describeLack(free, tooLittleFree)), true
	}
	if cause, found := p.nodeCause(free, placement.AtOnce); found {
		return cause, false
	}
	if e.blocked() {
		return Cause{Reason: workload.ReasonWaiting, Message: "There is quota, but blockAdmission is on and the pods of another Workload are not ready yet"}, false
	}
	return pending("%sits pod sets do not fit together", p.queue.waitingIn), false
}

// never says why a plan would not fit even if nothing else ran.
func (p *plan) never() (Cause, bool) {
	if len(p.uncovered) > 0 {
		return warning(workload.ReasonPending, "ClusterQueue %q has no quota for %s: add that to its coveredResources, or to resources.excludeResourcePrefixes in the operator's configuration",
			p.queue.name, listed(p.uncovered, ", ")), true
	}
	if p.possible() {
		return Cause{}, false
	}
	sofar, _ := p.greedy(p.least, charge.possible)
	return warning(workload.ReasonPending, "Can never fit ClusterQueue %q as it is: %s", p.queue.name, sofar.describeLack(charge.possible, tooLittleEver)), true
}

func tooLittleFree(c charge) string {
	return fmt.Sprintf(tooLittle+"%s free (%s needed)", c.key.Value().Resource, c.text(c.amount))
}

func tooLittleEver(c charge) string {
	return fmt.Sprintf("can give at most %s %s (%s needed)", c.text(c.account.Ceiling()), c.key.Value().Resource, c.text(c.amount))
}

// possible reports whether a plan would fit if nothing else ran.
func (p *plan) possible() bool {
	return len(p.uncovered) == 0 && p.exists(assignment{plan: p, counts: p.least}, charge.possible, new(mostRetreats))
}

func (c charge) possible() bool { return c.amount < quota.Unlimited && c.amount <= c.account.Ceiling() }

// exists reports whether the remaining asks have options whose charges all pass.
func (p *plan) exists(sofar assignment, pass func(charge) bool, retreats *int) bool {
	if len(sofar.picks) == len(p.asks) {
		return true
	}
	for pick := range p.asks[len(sofar.picks)].options {
		if next, ok := sofar.chooseIf(pick, pass); ok && *retreats >= 0 {
			if p.exists(next, pass, retreats) {
				return true
			}
			*retreats--
		}
	}
	return false
}

// describeLack says, for each flavor, why the next ask cannot have it.
func (a assignment) describeLack(pass func(charge) bool, lack func(charge) string) string {
	return a.describeLacks(pass, lack, nil)
}

// describeLacks has crowded, if set, speak of the flavors whose charges pass.
func (a assignment) describeLacks(pass func(charge) bool, lack func(charge) string, crowded func(assignment) string) string {
	ask := &a.plan.asks[len(a.picks)]
	var clauses []string
	for pick, o := range ask.options {
		reasons := []string{a.whyNot(pick)}
		if reasons[0] == "" {
			reasons = nil
			next, drawn := a.choose(pick)
			for _, c := range slices.DeleteFunc(drawn, pass) {
				reasons = append(reasons, lack(c))
			}
			if reasons == nil && crowded != nil {
				reasons = []string{crowded(next)}
			}
		}
		clauses = append(clauses, fmt.Sprintf("flavor %q %s", o.flavor.Name, listed(reasons, betweenLacks)))
	}
	if podSets := a.plan.line.shape.PodSets; len(podSets) > 1 {
		return fmt.Sprintf("for pod set %q, %s", podSets[ask.podSets[0]].Name, listed(clauses, betweenFlavors))
	}
	return listed(clauses, betweenFlavors)
}

const mebibyte = 1 << 20

func (c charge) text(amount quota.Amount) string {
	if amount == quota.Unlimited {
		return "more than can be counted"
	}
	quantity := amount.Quantity(c.key.Value().Resource)
	// Bytes that are no multiple of a binary unit would be printed as ten digits.
	if quantity.Format == resource.BinarySI && amount > mebibyte && amount%mebibyte != 0 {
		return fmt.Sprintf("about %.1fMi", float64(amount)/mebibyte)
	}
	return quantity.String()
}
