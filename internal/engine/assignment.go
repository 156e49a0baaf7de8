package engine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// assignment has an option picked for each of the first choices of a plan.
type assignment struct {
	plan *plan
	// counts are the numbers of pods, by pod set.
	counts []int32
	// picks are the indexes of the options, by choice.
	picks   []int
	charges charges
	// outset is nil for a question about what is possible at all, which no NodeReservation changes.
	outset *outset
}

// next returns the first choice that a has not made.
func (a assignment) next() *flavorChoice { return &a.plan.choices[len(a.picks)] }

func (a assignment) option(choice int) *option {
	return &a.plan.choices[choice].options[a.picks[choice]]
}

func (a assignment) equals(other assignment) bool {
	return a.plan == other.plan && slices.Equal(a.picks, other.picks) && slices.Equal(a.counts, other.counts)
}

// choose returns a with one more option picked, and the totals of the accounts which that option draws on. The two
// may share their charges.
func (a assignment) choose(pick int) (next assignment, drawn charges) {
	choice := a.next()
	drawn = slices.Clone(choice.options[pick].accounts)
	next = assignment{plan: a.plan, counts: a.counts, picks: append(slices.Clip(a.picks), pick), outset: a.outset}
	for r := range drawn {
		drawn[r].amount = choice.total(r, a.counts)
	}
	if len(a.charges) == 0 {
		next.charges = slices.Clip(drawn)
		return next, drawn
	}
	next.charges = append(make(charges, 0, len(a.charges)+len(drawn)), a.charges...)
	for r := range drawn {
		next.charges = next.charges.with(drawn[r])
		drawn[r].amount = next.charges.amountOf(drawn[r].key)
	}
	return next, drawn
}

// chooseIf is choose, and reports whether the pods can use that option and all of its charges pass.
func (a assignment) chooseIf(pick int, pass func(charge) bool) (assignment, bool) {
	next, drawn := a.choose(pick)
	return next, a.problemWith(pick) == "" && !a.closes(&a.next().options[pick]) && !slices.ContainsFunc(drawn, func(c charge) bool { return !pass(c) })
}

// problemWith says why the next choice cannot have that option, whatever the usage.
func (a assignment) problemWith(pick int) cause.FlavorProblem {
	o := &a.next().options[pick]
	if o.problem != "" {
		return o.problem
	}
	for i := range a.picks {
		if a.plan.choices[i].podSets[0] != a.next().podSets[0] {
			continue
		}
		earlier := a.option(i)
		if key, clash := firstDifference(o.flavor.Spec.NodeLabels, earlier.flavor.Spec.NodeLabels); clash {
			return cause.LabelClash(key, earlier.flavor.Name)
		}
		if o.requests != nil && earlier.requests != nil {
			return cause.SecondTopology(earlier.flavor.Name)
		}
	}
	return ""
}

// greedy gives each choice the first option whose charges all pass, and stops at a choice that has none.
func (p *plan) greedy(counts []int32, pass func(charge) bool) (sofar assignment, short bool) {
	sofar = assignment{plan: p, counts: counts}
choices:
	for _, choice := range p.choices {
		for pick := range choice.options {
			if next, ok := sofar.chooseIf(pick, pass); ok {
				sofar = next
				continue choices
			}
		}
		return sofar, true
	}
	return sofar, false
}

// possible reports whether a plan would fit the quota if nothing else ran.
func (p *plan) possible() bool { return len(p.uncovered) == 0 && p.hasAssignment(charge.possible) }

// hasAssignment reports whether, for the fewest pods, every choice can get an option whose charges pass.
func (p *plan) hasAssignment(pass func(charge) bool) bool {
	return assignment{plan: p, counts: p.least}.canComplete(pass, new(mostBacktracks))
}

func (a assignment) canComplete(pass func(charge) bool, backtracks *int) bool {
	if len(a.picks) == len(a.plan.choices) {
		return true
	}
	for pick := range a.next().options {
		if next, ok := a.chooseIf(pick, pass); ok && *backtracks >= 0 {
			if next.canComplete(pass, backtracks) {
				return true
			}
			*backtracks--
		}
	}
	return false
}

func (a assignment) admission() *kueue.Admission {
	l := a.plan.line
	admission := &kueue.Admission{ClusterQueue: a.plan.queue.name, PodSetAssignments: make([]kueue.PodSetAssignment, len(a.counts))}
	for i, count := range a.counts {
		admission.PodSetAssignments[i] = kueue.PodSetAssignment{
			Name: l.shape.PodSets[i].Name, Count: new(l.shape.Growth.has(i) + count),
			Flavors: map[corev1.ResourceName]string{}, ResourceUsage: corev1.ResourceList{},
		}
	}
	for n, choice := range a.plan.choices {
		for _, i := range choice.podSets {
			if a.option(n).delayed && a.counts[i] > 0 {
				admission.PodSetAssignments[i].DelayedTopologyRequest = kueue.DelayedTopologyPending
			}
			for _, name := range choice.resources {
				if _, named := l.request(i, name); named {
					admission.PodSetAssignments[i].Flavors[name] = a.option(n).flavor.Name
					admission.PodSetAssignments[i].ResourceUsage[name] = l.usage(i, name, a.counts[i]).Quantity(name)
				}
			}
		}
	}
	return admission
}

// asEarmark returns the form in which a preemptor stores a.
func (a assignment) asEarmark() *workload.Earmark {
	earmark := &workload.Earmark{ClusterQueue: a.plan.queue.name, Counts: a.counts}
	for choice := range a.picks {
		earmark.Flavors = append(earmark.Flavors, a.option(choice).flavor.Name)
	}
	return earmark
}

// assignmentOf returns what a stored earmark stands for, or nil if p no longer allows it.
func (p *plan) assignmentOf(earmark *workload.Earmark) *assignment {
	if len(p.uncovered) > 0 || earmark.ClusterQueue != p.queue.name || len(earmark.Counts) != len(p.full) || len(earmark.Flavors) != len(p.choices) {
		return nil
	}
	for i, count := range earmark.Counts {
		if count < 0 || count < p.least[i] && !p.growsInPart() || count > p.full[i] {
			return nil
		}
	}
	a := assignment{plan: p, counts: earmark.Counts, outset: startingNow}
	for _, name := range earmark.Flavors {
		pick := slices.IndexFunc(a.next().options, func(o option) bool { return o.flavor.Name == name })
		if pick < 0 || a.problemWith(pick) != "" {
			return nil
		}
		a, _ = a.choose(pick)
	}
	return &a
}
