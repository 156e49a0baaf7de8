package cause

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// FlavorProblem says why pods cannot use a flavor, apart from its quota. It is the rest of a sentence about the flavor,
// and is empty if they can.
type FlavorProblem string

// These problems have no particulars.
const (
	AffinityMismatch   FlavorProblem = "does not match the pods' node affinity"
	UnwantedTopology   FlavorProblem = "has a topologyName, and the pods ask for no topology"
	MissingTopology    FlavorProblem = "has no topologyName, and the pods ask for a topology"
	NotTheJobsFlavor   FlavorProblem = "is not the flavor that the job runs in"
	OnHold             FlavorProblem = "is on hold"
	NoRoomForOtherPods FlavorProblem = "leaves no room for the other pod sets"
)

func problem(format string, args ...any) FlavorProblem {
	return FlavorProblem(fmt.Sprintf(format, args...))
}

// UntoleratedTaint is for a flavor whose nodes would keep the pods off.
func UntoleratedTaint(taint corev1.Taint) FlavorProblem {
	return problem("has the taint %s, which the pods do not tolerate", taint.ToString())
}

// SelectorMismatch is for a node label of the flavor to which the pods' nodeSelector gives another value.
func SelectorMismatch(key, value, wanted string) FlavorProblem {
	return problem("has %s=%s where the nodeSelector asks for %q", key, value, wanted)
}

// LabelClash is for two flavors of which no node can be both.
func LabelClash(key, otherFlavor string) FlavorProblem {
	return problem("sets %s differently from flavor %q, which the pods also need", key, otherFlavor)
}

// SecondTopology is for pods that another of their flavors places already.
func SecondTopology(otherFlavor string) FlavorProblem {
	return problem("has a topologyName like flavor %q, which the pods also need", otherFlavor)
}

// UnsuitableTopology is for a Topology that cannot serve the pods' topology request.
func UnsuitableTopology(topology string, err error) FlavorProblem {
	return problem("is in Topology %q, which %v", topology, err)
}

// NoRoom is for a flavor that has the quota, and whose nodes have that lack.
func NoRoom(lack string) FlavorProblem { return problem("has %s", lack) }
