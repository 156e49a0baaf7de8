package workload

import kueue "github.com/sluice/sluice/apis/kueue/v1beta2"

// Waits reports whether wl, which may be nil, counts towards its LocalQueue's maxWaiting.
func Waits(wl *kueue.Workload) bool {
	if wl == nil || wl.DeletionTimestamp != nil || !Active(wl) || Is(wl, Finished) {
		return false
	}
	reserved := Condition(wl, QuotaReserved)
	return reserved == nil || !HoldsQuota(wl) && reserved.Reason != ReasonOnHold
}
