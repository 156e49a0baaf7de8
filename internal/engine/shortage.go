package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
)

// shortage says what a plan lacks, and whether that follows from the plan and the answers of free alone.
func (e *Engine) shortage(p *plan, free func(charge) bool) (why *cause.Cause, steady bool) {
	q := p.queue.name
	if why := p.neverFits(); why != nil {
		return why, true
	}
	if why := p.neverFitsNodes(); why != nil {
		return why, false
	}
	if sofar, short := p.greedy(p.least, free); short {
		return cause.New(cause.Quota, q, sofar.shortage(free, placement.AtOnce)), true
	}
	if sofar, crowded := p.crowded(free, placement.AtOnce); crowded {
		return cause.New(cause.Nodes, q, sofar.shortage(free, placement.AtOnce)), false
	}
	if why := p.reservationCause(free); why != nil {
		return why, false
	}
	if sofar, _ := p.greedy(p.least, free); p.line.head != nil && e.search.couldTakeBackNodes(p.line.head, sofar) {
		return cause.New(cause.Nodes, q, cause.KeptForPreemptor{}), false
	}
	if e.admissionBlocked() {
		return cause.AdmissionBlocked, false
	}
	return cause.New(cause.Quota, q, cause.PodSetsDoNotFitTogether{}), false
}

// neverFits says why a plan would not fit the quota even if nothing else ran, or returns nil.
func (p *plan) neverFits() *cause.Cause {
	if len(p.uncovered) > 0 {
		return cause.NotCovered(p.queue.name, p.uncovered)
	}
	if p.possible() {
		return nil
	}
	if from := p.possibleFrom(); from != forever {
		return cause.New(cause.Quota, p.queue.name, cause.AwaitsOverride{From: from.time()})
	}
	kind := cause.TooLarge
	if p.hasFlavorOnHold() {
		kind = cause.FlavorOnHold
	}
	sofar, _ := p.greedy(p.least, charge.possible)
	return cause.New(kind, p.queue.name, sofar.shortage(charge.possible, placement.Bare))
}

// neverFitsNodes says why a plan that could fit the quota would not fit the nodes even if they were empty, or returns nil.
func (p *plan) neverFitsNodes() *cause.Cause {
	sofar, crowded := p.crowded(charge.possible, placement.Bare)
	if !crowded {
		return nil
	}
	kind := cause.NodesDown
	if _, stillCrowded := p.crowded(charge.possible, placement.AllUp); stillCrowded {
		kind = cause.TooLargeForNodes
	}
	return cause.New(kind, p.queue.name, sofar.shortage(charge.possible, placement.Bare))
}

// shortage says, for each flavor, why the next choice cannot have it: which charges do not pass, or else what the nodes
// lack in that ledger. The ledger Bare stands for a cluster in which nothing else runs.
func (a assignment) shortage(pass func(charge) bool, ledger placement.Ledger) cause.Shortage {
	s := cause.Shortage{Ever: ledger == placement.Bare}
	if podSets := a.plan.line.shape.PodSets; len(podSets) > 1 {
		s.PodSet = podSets[a.next().podSets[0]].Name
	}
	for pick, o := range a.next().options {
		flavor := cause.Flavor{Name: o.flavor.Name, Problem: a.problemWith(pick)}
		if flavor.Problem == "" {
			next, drawn := a.choose(pick)
			for _, c := range slices.DeleteFunc(drawn, pass) {
				amounts := cause.Amounts{Resource: c.key.Value().Resource, Needed: c.amount}
				if s.Ever {
					amounts.Limit = c.account.Ceiling()
				}
				flavor.Short = append(flavor.Short, amounts)
			}
			if flavor.Short == nil {
				flavor.Problem = next.nodeProblem(ledger)
			}
		}
		s.Flavors = append(s.Flavors, flavor)
	}
	return s
}

func (a assignment) nodeProblem(ledger placement.Ledger) cause.FlavorProblem {
	if misfit := a.misfit(ledger, false); misfit != nil {
		return cause.NoRoom(misfit.Lack)
	}
	return cause.NoRoomForOtherPods
}

func (a assignment) misfit(ledger placement.Ledger, detailed bool) *placement.Misfit {
	if g := a.gang(); g != nil {
		return g.nodes.Explain(g.requests, ledger, detailed)
	}
	return nil
}

// withCeilings tells, in a shortage, the flavors that are too small from those that are in use. The plan may be nil.
func (p *plan) withCeilings(why *cause.Cause) *cause.Cause {
	if p == nil {
		return why
	}
	return why.WithCeilings(func(flavor string, name corev1.ResourceName) quota.Amount {
		if account := p.queue.node.accounts[keyOf(flavor, name)]; account != nil {
			return account.Ceiling()
		}
		return 0
	})
}

// cachedDetails cost a look at every node, which the members of a line share.
type cachedDetails struct {
	details []cause.NodeDetail
	// version is that of the nodes, plus one.
	version int
	// neverFits is what neverFitsNodes returned at neverFitsVersion, which is counted in the same way.
	neverFits        *cause.Cause
	neverFitsVersion int
}

// unlessNodesAreTooSmall returns why, unless that is a turn or a rule after which the nodes could not take the pods anyway. Stored
// causes leave that open, since it would cost a look at the nodes for each line. The plan may be nil.
func (p *plan) unlessNodesAreTooSmall(why *cause.Cause) *cause.Cause {
	if p == nil || p.nodes == nil || !why.Is(cause.Turn) && !why.Is(cause.Quota) && !why.Is(cause.Budget) {
		return why
	}
	if _, isShortage := why.Fact.(cause.Shortage); isShortage || !p.possible() {
		return why
	}
	if cached := p.nodeDetails; cached.neverFitsVersion != p.nodes.Version()+1 {
		cached.neverFits, cached.neverFitsVersion = p.neverFitsNodes(), p.nodes.Version()+1
	}
	return cmp.Or(p.nodeDetails.neverFits, why)
}

// withNodeDetails adds, to a cause that is about nodes, how many pods fit and why the other nodes take none. The plan may be nil.
func (p *plan) withNodeDetails(why *cause.Cause) *cause.Cause {
	evenIfEmpty := why.Is(cause.TooLargeForNodes) || why.Is(cause.NodesDown)
	if p == nil || p.nodes == nil || !why.Is(cause.Nodes) && !evenIfEmpty {
		return why
	}
	if p.nodeDetails.version != p.nodes.Version()+1 {
		pass, ledger := charge.fitsIgnoringStrictHeads, placement.AtOnce
		if evenIfEmpty {
			pass, ledger = charge.possible, placement.Bare
		}
		p.nodeDetails.details, p.nodeDetails.version = p.describeNodes(pass, ledger), p.nodes.Version()+1
	}
	return why.WithNodeDetails(p.nodeDetails.details...)
}

func (p *plan) describeNodes(pass func(charge) bool, ledger placement.Ledger) (details []cause.NodeDetail) {
	sofar, crowded := p.crowdedAt(orNil(startingNow, ledger != placement.Bare), pass, ledger)
	if !crowded {
		return nil
	}
	for pick, o := range sofar.next().options {
		if next, ok := sofar.chooseIf(pick, pass); ok {
			if misfit := next.misfit(ledger, true); misfit != nil {
				details = append(details, cause.NodeDetail{Flavor: o.flavor.Name, Detail: misfit.Detail})
			}
		}
	}
	return details
}
