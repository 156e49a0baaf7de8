// Package cause says why a Workload waits or is evicted. A cause is a value: its Kind is the short reason, and its Fact
// is what decides, with the amounts. Code reads those two. The text that people see is written in this package alone.
//
// A cause has no number or name that changes while it lasts, because every change costs a write for every Workload that
// has the cause.
package cause

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/workload"
)

// Kind is the short reason of a cause.
type Kind string

// These kinds end by themselves, as other Workloads start and finish.
const (
	Quota             Kind = "Quota"
	Nodes             Kind = "Nodes"
	Budget            Kind = "Budget"
	Turn              Kind = "Turn"
	Behind            Kind = "Behind"
	Victims           Kind = "Victims"
	PreemptionGate    Kind = "PreemptionGate"
	OtherPodsNotReady Kind = "OtherPodsNotReady"
)

// These kinds keep a Workload out of its queue for the time being.
const (
	Deactivated     Kind = "Deactivated"
	Gated           Kind = "Gated"
	ReplacementPods Kind = "ReplacementPods"
	AdmissionCheck  Kind = "AdmissionCheck"
	Backoff         Kind = "Backoff"
	Dependency      Kind = "Dependency"
	// The controller of a job states these two. Held is its owner's pause, and KeptOut is anything else about the job itself.
	Held    Kind = "Held"
	KeptOut Kind = "KeptOut"
)

// These kinds last until somebody changes something.
const (
	TooLarge         Kind = "TooLarge"
	TooLargeForNodes Kind = "TooLargeForNodes"
	NodesDown        Kind = "NodesDown"
	NotAccepted      Kind = "NotAccepted"
	Inadmissible     Kind = "Inadmissible"
	QueueStopped     Kind = "QueueStopped"
	WriteRefused     Kind = "WriteRefused"
	FlavorOnHold     Kind = "FlavorOnHold"
	BrokenDependency Kind = "BrokenDependency"
)

// These kinds are about a Workload that has quota.
const (
	NotPlaced      Kind = "NotPlaced"
	VictimsOnNodes Kind = "VictimsOnNodes"
	GateOnNodes    Kind = "GateOnNodes"
	NodeFailure    Kind = "NodeFailure"
	ExcessPods     Kind = "ExcessPods"
	BudgetSpent    Kind = "BudgetSpent"
	NodesReserved  Kind = "NodesReserved"
	FlavorDrained  Kind = "FlavorDrained"
	NotExtended    Kind = "NotExtended"
)

// Other is the kind of a stored cause of which only the text is known.
const Other Kind = "Other"

// These are how the messages of some kinds begin. Read recognises a stored cause by them.
const (
	quotaOpening  = "Waiting for quota in ClusterQueue "
	nodesOpening  = "Waiting for nodes in ClusterQueue "
	budgetOpening = "Waiting for budget in ClusterQueue "
	turnOpening   = "Waiting its turn"
)

// These are parts of some facts. Grounds.Support recognises a stored fact by them.
const (
	capOpening      = "its QueuePolicy lets "
	reservedOpening = "the free nodes are kept by "
	backfillMark    = " (backfill), "
	overrideClosing = ", when a QuotaOverride begins or ends"
	slotNote        = "it is next, and later jobs may not delay it (backfill)"
)

// kinds has the traits of each kind. An opening is a format for the name of the ClusterQueue, and the fact follows it.
var kinds = map[Kind]struct {
	reason, opening string
	warning         bool
}{
	Quota:             {reason: workload.ReasonPending, opening: quotaOpening + "%q: "},
	Nodes:             {reason: workload.ReasonPending, opening: nodesOpening + "%q: "},
	Budget:            {reason: workload.ReasonPending, opening: budgetOpening + "%q: "},
	Turn:              {reason: workload.ReasonPending},
	Behind:            {reason: workload.ReasonPending},
	Victims:           {reason: workload.ReasonPending},
	PreemptionGate:    {reason: workload.ReasonPending},
	OtherPodsNotReady: {reason: workload.ReasonWaiting},
	Deactivated:       {reason: workload.ReasonPending},
	Gated:             {reason: workload.ReasonAdmissionGated},
	ReplacementPods:   {reason: workload.ReasonPending},
	AdmissionCheck:    {reason: workload.ReasonPending},
	Backoff:           {reason: workload.ReasonPending},
	Dependency:        {reason: workload.ReasonPending},
	TooLarge:          {reason: workload.ReasonPending, warning: true, opening: "Can never fit ClusterQueue %q as it is: "},
	TooLargeForNodes:  {reason: workload.ReasonPending, warning: true, opening: "Can never fit the nodes of ClusterQueue %q as they are, even if they were empty: "},
	NodesDown:         {reason: workload.ReasonPending, warning: true, opening: "Waiting for cordoned or unready nodes of ClusterQueue %q: "},
	NotAccepted:       {reason: workload.ReasonPending, warning: true},
	Inadmissible:      {reason: workload.ReasonInadmissible, warning: true},
	QueueStopped:      {reason: workload.ReasonInadmissible, warning: true},
	WriteRefused:      {reason: workload.ReasonRefused, warning: true},
	FlavorOnHold:      {reason: workload.ReasonInadmissible, warning: true, opening: "Waiting for a flavor of ClusterQueue %q to be released: "},
	BrokenDependency:  {reason: workload.ReasonInadmissible, warning: true},
	NotPlaced:         {reason: workload.ReasonAwaitsNodes, warning: true},
	VictimsOnNodes:    {reason: workload.ReasonAwaitsNodes},
	GateOnNodes:       {reason: workload.ReasonAwaitsNodes},
	NodeFailure:       {reason: workload.ReasonNodeFailures},
	ExcessPods:        {reason: workload.ReasonPodsExceedAdmission},
	BudgetSpent:       {reason: workload.ReasonBudgetSpent, opening: "Stopped in ClusterQueue %q: "},
	NodesReserved:     {reason: workload.ReasonNodesReserved},
	FlavorDrained:     {reason: workload.ReasonFlavorDrained},
	NotExtended:       {reason: workload.ReasonExtensionRefused, warning: true},
}

// Cause is shared by many Workloads and goroutines, so it is never changed once it is made. A nil one means that there
// is no cause, and the methods that only read it accept that.
type Cause struct {
	Kind Kind
	// ClusterQueue is set for the kinds whose message begins by naming it.
	ClusterQueue string
	// Fact is nil for a cause that was read from a stored condition.
	Fact Fact

	reason           string
	warning, hasSlot bool
	// message is rendered once, since thousands of Workloads may show it. It ends with note.
	message, note string
}

// New returns a cause of that kind for which fact decides.
func New(kind Kind, clusterQueue string, fact Fact) *Cause {
	traits := kinds[kind]
	c := &Cause{Kind: kind, ClusterQueue: clusterQueue, Fact: fact, reason: traits.reason, warning: traits.warning, message: fact.text()}
	if traits.opening != "" {
		c.message = fmt.Sprintf(traits.opening, clusterQueue) + c.message
	}
	return c
}

// OfRule returns the cause of a Workload that a rule of its ClusterQueue blocks for now.
func OfRule(clusterQueue string, fact Fact) *Cause {
	if _, isBudget := fact.(BudgetShort); isBudget {
		return New(Budget, clusterQueue, fact)
	}
	return New(Quota, clusterQueue, fact)
}

// Is reports whether c is of that kind.
func (c *Cause) Is(kind Kind) bool { return c != nil && c.Kind == kind }

// Reason returns the reason of the condition that states c.
func (c *Cause) Reason() string {
	if c == nil {
		return ""
	}
	return c.reason
}

// Message returns the text for people.
func (c *Cause) Message() string {
	if c == nil {
		return ""
	}
	return c.message
}

// Warning reports whether waiting alone will not help.
func (c *Cause) Warning() bool { return c != nil && c.warning }

// Never reports whether the Workload does not fit its queue as that is set up. What is on hold is expected to be released,
// and nodes that are down to return.
func (c *Cause) Never() bool {
	return c.Warning() && c.Kind != QueueStopped && c.Kind != FlavorOnHold && c.Kind != BrokenDependency && c.Kind != NodesDown
}

// Equal reports whether both would be stored as the same condition.
func (c *Cause) Equal(other *Cause) bool {
	return c.Reason() == other.Reason() && c.Message() == other.Message()
}

// WithSlot returns c for the Workload that has the backfill slot of its queue.
func (c *Cause) WithSlot() *Cause {
	noted := c.withNote(betweenFlavors + slotNote)
	noted.hasSlot = true
	return noted
}

// HasSlot reports whether c was made by WithSlot.
func (c *Cause) HasSlot() bool { return c != nil && c.hasSlot }

// NodeDetail says how many pods fit on the nodes, and why the other nodes take none. That changes too often to be
// stored, so it is only given to somebody who asks.
type NodeDetail struct {
	// Flavor is empty if the Workload has its flavors already.
	Flavor, Detail string
}

// WithNodeDetails returns c followed by those details.
func (c *Cause) WithNodeDetails(details ...NodeDetail) *Cause {
	note := ""
	for _, d := range details {
		if d.Flavor == "" {
			note += ". " + d.Detail
		} else {
			note += fmt.Sprintf(". In flavor %q, %s", d.Flavor, d.Detail)
		}
	}
	return c.withNote(note)
}

// WithPrices returns c, if it is about quota, followed by sentences that say which devices set a price. Those change as nodes come and go, so
// they are only given to somebody who asks.
func (c *Cause) WithPrices(setBy []string) *Cause {
	if len(setBy) == 0 || !c.Is(Quota) && !c.Is(TooLarge) {
		return c
	}
	return c.withNote(". " + strings.Join(setBy, ". "))
}

// withFact returns c with another fact, and the same notes.
func (c *Cause) withFact(fact Fact) *Cause {
	changed := *c
	changed.Fact, changed.message = fact, New(c.Kind, c.ClusterQueue, fact).message+c.note
	return &changed
}

func (c *Cause) withNote(note string) *Cause {
	noted := *c
	noted.message, noted.note = c.message+note, c.note+note
	return &noted
}
