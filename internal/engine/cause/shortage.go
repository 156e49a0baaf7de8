package cause

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine/quota"
)

// This file makes a Shortage more telling for somebody who asks. None of it is stored, so that a stored cause stays short, and stays
// true when a quota changes.

// TopologyCures are the ways to let plain pods use the flavors that have a Topology, in a queue where another flavor has none.
const TopologyCures = "give every flavor a topologyName, or annotate the pods with kueue.x-k8s.io/podset-unconstrained-topology=true. " +
	"Either way, all that a pod requests, such as CPUs and GPUs, must be in one resource group"

func (c *Cause) shortage() (s Shortage, is bool) {
	if c != nil {
		s, is = c.Fact.(Shortage)
	}
	return s, is
}

// WithCures returns c, if a Topology that the pods do not ask for keeps them from ever starting, followed by what would help.
func (c *Cause) WithCures() *Cause {
	if s, _ := c.shortage(); c.Is(TooLarge) && slices.ContainsFunc(s.Flavors, func(f Flavor) bool { return f.Problem == UnwantedTopology }) {
		return c.withNote(". To use a flavor with a Topology, " + TopologyCures)
	}
	return c
}

// WithCeilings returns c with the flavors that could not give enough even if nothing else ran called too small, and listed last.
func (c *Cause) WithCeilings(ceiling func(flavor string, name corev1.ResourceName) quota.Amount) *Cause {
	s, _ := c.shortage()
	if s.Ever || len(s.Flavors) < 2 {
		return c
	}
	var others, tooSmall []Flavor
	for _, f := range s.Flavors {
		var limits []string
		for _, a := range f.Short {
			a.Limit = ceiling(f.Name, a.Resource)
			if a.Needed > a.Limit {
				limits = append(limits, a.limitAndNeed())
			}
		}
		if limits == nil {
			others = append(others, f)
		} else {
			tooSmall = append(tooSmall, Flavor{Name: f.Name, Problem: problem("is too small, with at most %s", List(limits, " and "))})
		}
	}
	if tooSmall == nil {
		return c
	}
	s.Flavors = append(others, tooSmall...)
	return c.withFact(s)
}

// WithUnusableLast returns c with the flavors that the pods could use before those that they could not.
func (c *Cause) WithUnusableLast(unusable map[string]FlavorProblem) *Cause {
	s, is := c.shortage()
	if !is || len(unusable) == 0 {
		return c
	}
	var first, last []Flavor
	for _, f := range s.Flavors {
		if unusable[f.Name] == "" {
			first = append(first, f)
		} else {
			last = append(last, f)
		}
	}
	s.Flavors = append(first, last...)
	return c.withFact(s)
}
