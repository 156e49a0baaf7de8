package metrics

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/workload"
)

// workloadCounts has the figures that the engine does not keep. Each scrape counts them from the cached Workloads.
type workloadCounts struct {
	byClusterQueue map[string]queueCounts
	byLocalQueue   map[types.NamespacedName]queueCounts
	delays         map[string]delays // by ClusterQueue
	// admitted is by ClusterQueue too. It is empty unless Workloads have custom labels.
	admitted map[string]map[workloadValues]int
}

// workloadValues has room for those of all the custom labels that Workloads can have.
type workloadValues [config.MostWorkloadLabels]string

type queueCounts struct {
	finished   int
	unadmitted map[unadmittedReason]int
}

type unadmittedReason struct{ reason, cause string }

func (m *Metrics) countWorkloads() workloadCounts {
	c := workloadCounts{byClusterQueue: map[string]queueCounts{}, byLocalQueue: map[types.NamespacedName]queueCounts{}, delays: map[string]delays{}}
	c.admitted = map[string]map[workloadValues]int{}
	now := time.Now()
	localQueues := map[types.NamespacedName]*kueue.LocalQueue{}
	for _, lq := range list(m.localQueues.List) {
		localQueues[types.NamespacedName{Namespace: lq.Namespace, Name: lq.Name}] = lq
	}
	for _, wl := range list(m.workloads.List) {
		local := types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}
		cluster := clusterQueueOf(wl.Status.Admission, localQueues[local])
		c.byLocalQueue[local] = c.byLocalQueue[local].with(wl)
		c.byClusterQueue[cluster] = c.byClusterQueue[cluster].with(wl)
		c.delays[cluster] = c.delays[cluster].with(wl, m.opts.PodsReady, now)
		if len(m.custom.workload) > 0 && workload.HasQuota(wl) && workload.Is(wl, workload.Admitted) {
			c.addAdmitted(cluster, m.custom.workload.values(wl))
		}
	}
	return c
}

func (c workloadCounts) addAdmitted(clusterQueue string, values []string) {
	if c.admitted[clusterQueue] == nil {
		c.admitted[clusterQueue] = map[workloadValues]int{}
	}
	var key workloadValues
	copy(key[:], values)
	c.admitted[clusterQueue][key]++
}

func (h queueCounts) with(wl *kueue.Workload) queueCounts {
	switch {
	case workload.Is(wl, workload.Finished):
		h.finished++
	case !workload.Is(wl, workload.Admitted) && wl.DeletionTimestamp == nil:
		if h.unadmitted == nil {
			h.unadmitted = map[unadmittedReason]int{}
		}
		h.unadmitted[unadmittedReasonOf(wl)]++
	}
	return h
}

func unadmittedReasonOf(wl *kueue.Workload) unadmittedReason {
	switch reserved := workload.Condition(wl, workload.QuotaReserved); {
	case workload.HasQuota(wl):
		return unadmittedReason{reason: "UnsatisfiedAdmissionChecks"}
	case !workload.Active(wl):
		return unadmittedReason{"NoReservation", workload.ReasonDeactivated}
	case reserved == nil:
		return unadmittedReason{"NoReservation", "PendingEvaluation"}
	default:
		return unadmittedReason{"NoReservation", reserved.Reason}
	}
}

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
		d.waiting = max(d.waiting, min(now.Sub(wl.CreationTimestamp.Time), now.Sub(workload.QueuedAgainAt(wl))))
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
