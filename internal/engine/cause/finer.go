package cause

import (
	"slices"

	"github.com/sluice/sluice/internal/workload"
)

// finerReasons has those of the kinds that a waiting Workload can show. A kind that is missing keeps its reason.
var finerReasons = map[Kind]string{
	Quota:             workload.ReasonWaitingForQuota,
	Budget:            workload.ReasonWaitingForQuota,
	Turn:              workload.ReasonWaitingForQuota,
	Behind:            workload.ReasonWaitingForQuota,
	Nodes:             workload.ReasonPlacementFailed,
	TooLargeForNodes:  workload.ReasonPlacementFailed,
	NodesDown:         workload.ReasonPlacementFailed,
	TooLarge:          workload.ReasonExceedsMaxQuota,
	Victims:           workload.ReasonWaitingForVictims,
	PreemptionGate:    workload.ReasonAdmissionGated,
	OtherPodsNotReady: workload.ReasonWaitingForPodsReady,
	Deactivated:       workload.ReasonDeactivated,
	ReplacementPods:   workload.ReasonPendingEvaluation,
	AdmissionCheck:    workload.ReasonPendingEvaluation,
	Backoff:           workload.ReasonPendingEvaluation,
	Dependency:        workload.ReasonPendingEvaluation,
	NotAccepted:       workload.ReasonMisconfigured,
	Inadmissible:      workload.ReasonMisconfigured,
	BrokenDependency:  workload.ReasonMisconfigured,
	QueueStopped:      workload.ReasonSuspended,
	FlavorOnHold:      workload.ReasonSuspended,
}

// WithFinerReason returns c with the reason that Kueue gives it under the feature gate UnadmittedWorkloadsObservability.
func (c *Cause) WithFinerReason() *Cause {
	if c == nil || finerReasons[c.Kind] == "" {
		return c
	}
	finer := *c
	finer.reason = finerReasons[c.Kind]
	switch fact := c.Fact.(type) {
	case Shortage:
		if c.Is(TooLarge) && !slices.ContainsFunc(fact.Flavors, func(f Flavor) bool { return f.Problem == "" }) {
			finer.reason = workload.ReasonNoMatchingFlavor
		}
	case notCovered:
		finer.reason = workload.ReasonNoMatchingFlavor
	case inactiveQueue:
		finer.reason = workload.ReasonSuspended
	}
	return &finer
}
