package metrics

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// census counts by their conditions the Workloads of which the engine keeps no count.
type census struct {
	byClusterQueue map[string]headcount
	byLocalQueue   map[types.NamespacedName]headcount
	delays         map[string]delays // by ClusterQueue
}

type headcount struct {
	finished   int
	unadmitted map[obstacle]int
}

type obstacle struct{ reason, cause string }

func (m *Metrics) takeCensus() census {
	c := census{byClusterQueue: map[string]headcount{}, byLocalQueue: map[types.NamespacedName]headcount{}, delays: map[string]delays{}}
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
	}
	return c
}

func (h headcount) with(wl *kueue.Workload) headcount {
	switch {
	case workload.Is(wl, workload.Finished):
		h.finished++
	case !workload.Is(wl, workload.Admitted) && wl.DeletionTimestamp == nil:
		if h.unadmitted == nil {
			h.unadmitted = map[obstacle]int{}
		}
		h.unadmitted[obstacleOf(wl)]++
	}
	return h
}

func obstacleOf(wl *kueue.Workload) obstacle {
	switch reserved := workload.Condition(wl, workload.QuotaReserved); {
	case workload.HasQuota(wl):
		return obstacle{reason: "UnsatisfiedAdmissionChecks"}
	case !workload.Active(wl):
		return obstacle{"NoReservation", workload.ReasonDeactivated}
	case reserved == nil:
		return obstacle{"NoReservation", "PendingEvaluation"}
	default:
		return obstacle{"NoReservation", reserved.Reason}
	}
}
