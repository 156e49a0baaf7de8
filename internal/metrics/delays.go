package metrics

import (
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// delays says for how long the slowest Workloads of a queue have been waiting, stopping or not ready.
type delays struct {
	waiting, stopping, unready time.Duration
	unreadyCount               int
}

// with adds wl. Unless readiness is reported, the pods of an admitted Workload count as ready.
func (d delays) with(wl *kueue.Workload, readinessReported bool, now time.Time) delays {
	switch hasQuota, leaving := workload.HasQuota(wl), workload.Leaving(wl); {
	case hasQuota && workload.Is(wl, workload.Evicted):
		d.stopping = max(d.stopping, now.Sub(lastChange(wl, workload.Evicted)))
	case hasQuota && wl.DeletionTimestamp != nil:
		d.stopping = max(d.stopping, now.Sub(wl.DeletionTimestamp.Time))
	case hasQuota && !leaving:
		if !workload.Is(wl, workload.Admitted) || readinessReported && !workload.Is(wl, workload.PodsReady) {
			d.unreadyCount++
			d.unready = max(d.unready, now.Sub(lastChange(wl, workload.QuotaReserved, workload.PodsReady)))
		}
	case !hasQuota && wantsQuota(wl):
		d.waiting = max(d.waiting, now.Sub(lastChange(wl, workload.Requeued)))
	}
	return d
}

func wantsQuota(wl *kueue.Workload) bool {
	reserved := workload.Condition(wl, workload.QuotaReserved)
	onHold := reserved != nil && reserved.Reason == workload.ReasonOnHold
	return workload.Active(wl) && !onHold && wl.DeletionTimestamp == nil && !workload.Is(wl, workload.Finished)
}

// lastChange returns when the last of these conditions changed its status, or else when wl was created.
func lastChange(wl *kueue.Workload, conditionTypes ...string) time.Time {
	latest := wl.CreationTimestamp.Time
	for _, conditionType := range conditionTypes {
		if c := workload.Condition(wl, conditionType); c != nil && c.LastTransitionTime.After(latest) {
			latest = c.LastTransitionTime.Time
		}
	}
	return latest
}
