package workload

// These are the finer reasons of QuotaReserved=False, which the feature gate UnadmittedWorkloadsObservability asks for.
const (
	ReasonWaitingForQuota     = "WaitingForQuota"
	ReasonExceedsMaxQuota     = "ExceedsMaxQuota"
	ReasonNoMatchingFlavor    = "NoMatchingFlavor"
	ReasonPlacementFailed     = "TopologyPlacementFailed"
	ReasonWaitingForVictims   = "WaitingForPreemptedWorkloads"
	ReasonPendingEvaluation   = "PendingEvaluation"
	ReasonMisconfigured       = "Misconfigured"
	ReasonSuspended           = "Suspended"
	ReasonWaitingForPodsReady = "WaitingForPodsReady"
)

// CoarseReason returns the reason of QuotaReserved=False that stands for a finer one, and any other as it is. Whoever reads
// a stored reason needs it, since that may come from an operator with either setting.
func CoarseReason(reason string) string {
	switch reason {
	case ReasonWaitingForQuota, ReasonExceedsMaxQuota, ReasonNoMatchingFlavor, ReasonPlacementFailed, ReasonWaitingForVictims, ReasonPendingEvaluation:
		return ReasonPending
	case ReasonMisconfigured, ReasonSuspended:
		return ReasonInadmissible
	case ReasonWaitingForPodsReady:
		return ReasonWaiting
	}
	return reason
}
