package workload

import (
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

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

// SayWhyNotAdmitted stores Admitted=False unless wl is admitted, as that feature gate asks. A growth gets none, since it
// inherits the past runs of its job, and would pass for a slice that has run.
func SayWhyNotAdmitted(wl *kueue.Workload, now time.Time) {
	switch {
	case Is(wl, Admitted), IsGrowth(wl):
	case !HasQuota(wl):
		SetCondition(wl, Admitted, false, reasonNoReservation, noReservationMessage, now)
	case !ChecksReady(wl):
		SetCondition(wl, Admitted, false, "UnsatisfiedAdmissionChecks", "The admission checks have not all passed", now)
	default:
		SetCondition(wl, Admitted, false, ReasonAwaitsNodes, "The pods have no nodes yet", now)
	}
}
