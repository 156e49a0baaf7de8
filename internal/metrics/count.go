package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Attempt counts an admission pass.
func (m *Metrics) Attempt(took time.Duration, admitted bool) {
	result := "inadmissible"
	if admitted {
		result = "success"
	}
	m.attempts.WithLabelValues(result, m.opts.Role()).Inc()
	m.attempting.WithLabelValues(result, m.opts.Role()).Observe(took.Seconds())
}

// Preempted counts a stored preemption. Count cannot, since the victim does not record which queue it made room for.
func (m *Metrics) Preempted(preemptingQueue, reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if cq, _ := m.clusterQueues.Get(preemptingQueue); cq != nil {
		m.preempted.WithLabelValues(preemptingQueue, reason, m.opts.Role()).Inc()
	}
}

// Ungated counts how long after the admission of wl one of its pods lost a gate.
func (m *Metrics) Ungated(gate string, wl *kueue.Workload) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if cq, _ := m.clusterQueues.Get(wl.Status.Admission.ClusterQueue); cq != nil {
		took := time.Since(workload.Condition(wl, workload.Admitted).LastTransitionTime.Time)
		m.ungating.WithLabelValues(cq.Name, gate, strconv.FormatBool(workload.OfGroup(wl)), m.opts.Role()).Observe(max(took, 0).Seconds())
	}
}

// Used counts resource-seconds that were stored in a LocalQueue's ledger.
func (m *Metrics) Used(queue types.NamespacedName, flavor string, resource corev1.ResourceName, seconds float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if lq, _ := m.localQueues.LocalQueues(queue.Namespace).Get(queue.Name); m.selects(lq) {
		m.used.WithLabelValues(queue.Name, queue.Namespace, flavor, string(resource), m.opts.Role()).Add(seconds)
	}
}

// WorkloadCreated counts how long after its job a Workload was stored.
func (m *Metrics) WorkloadCreated(jobKind string, took time.Duration) {
	m.creating.WithLabelValues(jobKind, m.opts.Role()).Observe(max(took, 0).Seconds())
}

// Count counts what a stored write did to the status of a Workload.
func (m *Metrics) Count(before, after *kueue.Workload) {
	c := change{before: before, after: after, role: m.opts.Role(), now: time.Now()}
	if ref := after.Spec.PriorityClassRef; ref != nil {
		c.class = ref.Name
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	lq, _ := m.localQueues.LocalQueues(after.Namespace).Get(after.Spec.QueueName)
	if m.selects(lq) {
		m.local.count(c, lq.Name, lq.Namespace)
	}
	cq, _ := m.clusterQueues.Get(clusterQueueOf(cmp.Or(after.Status.Admission, before.Status.Admission), lq))
	if cq == nil {
		return
	}
	m.cluster.count(c, cq.Name)
	m.countEviction(c, cq.Name)
	if workload.Replaced(after) && !workload.Replaced(before) {
		m.replaced.WithLabelValues(cq.Name, c.role).Inc()
	}
	if lost := workload.PodsTaken(before, after); lost > 0 {
		m.shrunk.WithLabelValues(cq.Name, workload.Condition(after, workload.Shrunk).Reason, c.role).Add(float64(lost))
	}
	if c.became(workload.Admitted) {
		for _, cohort := range m.withAncestors(cq.Spec.CohortName) {
			m.cohortAdmitted.WithLabelValues(cohort, c.class, c.role).Inc()
			m.countedCohorts.Insert(cohort)
		}
	}
}

// clusterQueueOf returns the name of a Workload's ClusterQueue, or "". Both arguments may be nil.
func clusterQueueOf(admission *kueue.Admission, lq *kueue.LocalQueue) string {
	switch {
	case admission != nil:
		return admission.ClusterQueue
	case lq != nil:
		return lq.Spec.ClusterQueue
	}
	return ""
}

func (q *queueCounters) count(c change, queue ...string) {
	labels := slices.Concat(queue, []string{c.class, c.role})
	if c.became(workload.QuotaReserved) {
		q.reserved.WithLabelValues(labels...).Inc()
		q.untilReserved.WithLabelValues(labels...).Observe(c.waited())
	}
	if c.became(workload.Admitted) {
		q.admitted.WithLabelValues(labels...).Inc()
		q.untilAdmitted.WithLabelValues(labels...).Observe(c.waited())
		if len(c.after.Status.AdmissionChecks) > 0 {
			q.checking.WithLabelValues(labels...).Observe(c.since(workload.QuotaReserved))
		}
	}
	// A job is counted when all its pods are first up, not for each of its stages.
	if fullyStarted(c.after) && !fullyStarted(c.before) {
		q.untilReady.WithLabelValues(labels...).Observe(c.waited())
		q.starting.WithLabelValues(labels...).Observe(c.since(workload.Admitted))
	}
	if eviction := c.eviction(); eviction != nil {
		q.evicted.WithLabelValues(slices.Concat(queue, []string{eviction.Reason, eviction.UnderlyingCause, c.class, c.role})...).Inc()
	}
	if c.became(workload.Finished) {
		q.finished.WithLabelValues(labels...).Inc()
	}
}

// countEviction updates the eviction series that only ClusterQueues have.
func (m *Metrics) countEviction(c change, cq string) {
	if eviction := c.eviction(); eviction != nil {
		if eviction.Count == 1 {
			m.evictedOnce.WithLabelValues(cq, eviction.Reason, eviction.UnderlyingCause, c.class, c.role).Inc()
		}
		if workload.Is(c.before, workload.PodsReady) {
			ready := workload.Condition(c.before, workload.PodsReady).LastTransitionTime.Time
			m.readyToEvicted.WithLabelValues(cq, eviction.Reason, eviction.UnderlyingCause, c.role).Observe(c.age(ready))
		}
	}
	if workload.HasQuota(c.before) && !workload.Is(c.after, workload.QuotaReserved) && workload.Is(c.after, workload.Evicted) {
		reason := workload.Condition(c.after, workload.Evicted).Reason
		if strings.HasPrefix(reason, workload.DeactivatedDueTo) {
			reason = workload.ReasonDeactivated
		}
		m.stopping.WithLabelValues(cq, reason, c.role).Observe(c.since(workload.Evicted))
	}
}

// change is one stored write to the status of a Workload.
type change struct {
	before, after *kueue.Workload
	class, role   string
	now           time.Time
}

func (c change) became(conditionType string) bool {
	return workload.Is(c.after, conditionType) && !workload.Is(c.before, conditionType)
}

// eviction returns the eviction count that the write increased, or nil unless it evicted a Workload that had quota.
func (c change) eviction() *kueue.EvictionCount {
	if !c.became(workload.Evicted) || !workload.HasQuota(c.before) || c.after.Status.SchedulingStats == nil {
		return nil
	}
	earlier := c.before.Status.SchedulingStats
	for _, eviction := range c.after.Status.SchedulingStats.Evictions {
		if earlier == nil || !slices.Contains(earlier.Evictions, eviction) {
			return &eviction
		}
	}
	return nil
}

// waited returns the seconds since the Workload last joined its queue.
func (c change) waited() float64 {
	if workload.Is(c.after, workload.Requeued) {
		return c.since(workload.Requeued)
	}
	return c.age(c.after.CreationTimestamp.Time)
}

// since returns for how many seconds a condition has been True. For one that this write set it returns 0, because
// stored times are rounded down to the second.
func (c change) since(conditionType string) float64 {
	if !workload.Is(c.before, conditionType) {
		return 0
	}
	return c.age(workload.Condition(c.before, conditionType).LastTransitionTime.Time)
}

// age is never negative, although the API server's clock may be ahead of ours.
func (c change) age(moment time.Time) float64 {
	return max(c.now.Sub(moment), 0).Seconds()
}

func fullyStarted(wl *kueue.Workload) bool {
	if !workload.Is(wl, workload.PodsReady) {
		return false
	}
	reason := workload.Condition(wl, workload.PodsReady).Reason
	return reason != workload.ReasonRecovered && reason != workload.ReasonProgressing
}
