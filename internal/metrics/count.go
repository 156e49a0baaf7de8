package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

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

// Preempted counts a stored preemption. The watch cannot, since the victim does not record which queue it made room for.
func (m *Metrics) Preempted(preemptingQueue, reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if cq, _ := m.clusterQueues.Get(preemptingQueue); cq != nil {
		m.preempted.WithLabelValues(m.ofClusterQueue(cq).with(reason)...).Inc()
	}
}

// Ungated counts how long after the admission of wl one of its pods lost a gate.
func (m *Metrics) Ungated(gate string, wl *kueue.Workload) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if cq, _ := m.clusterQueues.Get(wl.Status.Admission.ClusterQueue); cq != nil {
		took := time.Since(workload.Condition(wl, workload.Admitted).LastTransitionTime.Time)
		m.ungating.WithLabelValues(m.ofClusterQueue(cq).with(gate, strconv.FormatBool(workload.OfGroup(wl)))...).Observe(max(took, 0).Seconds())
	}
}

// Used counts resource-seconds that were stored in a LocalQueue's ledger.
func (m *Metrics) Used(queue types.NamespacedName, flavor string, resource corev1.ResourceName, seconds float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if lq, _ := m.localQueues.LocalQueues(queue.Namespace).Get(queue.Name); m.selects(lq) {
		m.used.WithLabelValues(m.ofLocalQueue(lq).with(flavor, string(resource))...).Add(seconds)
	}
}

// WorkloadCreated counts how long after its job a Workload was stored.
func (m *Metrics) WorkloadCreated(jobKind string, wl *kueue.Workload, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lq, _ := m.localQueues.LocalQueues(wl.Namespace).Get(wl.Spec.QueueName)
	m.creating.WithLabelValues(append([]string{jobKind}, m.custom.localQueue.last(m.opts.Role(), lq)...)...).Observe(max(took, 0).Seconds())
}

// subject has the label values with which the series of one queue or cohort begin and end.
type subject struct{ first, last []string }

func (s subject) with(values ...string) []string { return slices.Concat(s.first, values, s.last) }

func (m *Metrics) ofClusterQueue(cq *kueue.ClusterQueue) subject {
	return subject{[]string{cq.Name}, m.custom.clusterQueue.last(m.opts.Role(), cq)}
}

func (m *Metrics) ofLocalQueue(lq *kueue.LocalQueue) subject {
	return subject{[]string{lq.Name, lq.Namespace}, m.custom.localQueue.last(m.opts.Role(), lq)}
}

func (m *Metrics) ofCohort(name string) subject {
	cohort, _ := m.cohorts.Get(name) // It is nil for one that has no object.
	return subject{[]string{name}, m.custom.cohort.last(m.opts.Role(), cohort)}
}

// count counts what has happened between two versions of a Workload. The caller has locked mu.
func (m *Metrics) count(before, after *kueue.Workload) {
	c := change{before: before, after: after, now: time.Now()}
	if ref := after.Spec.PriorityClassRef; ref != nil {
		c.class = ref.Name
	}
	lq, _ := m.localQueues.LocalQueues(after.Namespace).Get(after.Spec.QueueName)
	if m.selects(lq) {
		m.local.count(c, m.ofLocalQueue(lq))
	}
	cq, _ := m.clusterQueues.Get(clusterQueueOf(cmp.Or(after.Status.Admission, before.Status.Admission), lq))
	if cq == nil {
		return
	}
	queue := m.ofClusterQueue(cq)
	m.cluster.count(c, queue)
	m.countEviction(c, queue)
	if workload.Replaced(after) && !workload.Replaced(before) {
		m.replaced.WithLabelValues(queue.with()...).Inc()
	}
	if lost := workload.PodsTaken(before, after); lost > 0 {
		m.shrunk.WithLabelValues(queue.with(workload.Condition(after, workload.Shrunk).Reason)...).Add(float64(lost))
	}
	if c.became(workload.Admitted) {
		for _, cohort := range m.withAncestors(cq.Spec.CohortName) {
			m.cohortAdmitted.WithLabelValues(m.ofCohort(cohort).with(c.class)...).Inc()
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

func (q *queueCounters) count(c change, queue subject) {
	labels := queue.with(c.class)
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
		q.evicted.WithLabelValues(queue.with(eviction.Reason, eviction.UnderlyingCause, c.class)...).Inc()
	}
	if c.became(workload.Finished) {
		q.finished.WithLabelValues(labels...).Inc()
		// The time of a slice that was replaced goes on in its successor.
		if workload.Is(c.after, workload.Admitted) && !workload.Replaced(c.after) {
			end := workload.Condition(c.after, workload.Finished).LastTransitionTime.Time
			q.running.WithLabelValues(labels...).Observe(workload.ExecutionTime(c.after, end).Seconds())
		}
	}
}

// countEviction updates the eviction series that only ClusterQueues have.
func (m *Metrics) countEviction(c change, queue subject) {
	if eviction := c.eviction(); eviction != nil {
		if eviction.Count == 1 {
			m.evictedOnce.WithLabelValues(queue.with(eviction.Reason, eviction.UnderlyingCause, c.class)...).Inc()
		}
		if workload.Is(c.before, workload.PodsReady) {
			ready := workload.Condition(c.before, workload.PodsReady).LastTransitionTime.Time
			m.readyToEvicted.WithLabelValues(queue.with(eviction.Reason, eviction.UnderlyingCause)...).Observe(c.age(ready))
		}
	}
	if c.released() && workload.Is(c.after, workload.Evicted) {
		reason, _ := evictionReason(c.after)
		m.stopping.WithLabelValues(queue.with(reason)...).Observe(c.since(workload.Evicted))
	}
}

// evictionReason takes the reason of the condition Evicted apart, as the statistics of a Workload have it.
func evictionReason(wl *kueue.Workload) (reason, cause string) {
	reason = workload.Condition(wl, workload.Evicted).Reason
	if cause, deactivated := strings.CutPrefix(reason, workload.DeactivatedDueTo); deactivated {
		return workload.ReasonDeactivated, cause
	}
	return reason, ""
}

// change is one event of the watch of Workloads.
type change struct {
	before, after *kueue.Workload
	class         string
	now           time.Time
}

func (c change) became(conditionType string) bool {
	return workload.Is(c.after, conditionType) && !workload.Is(c.before, conditionType)
}

// released accepts either half of a release, since another controller may clear only the admission or only the condition.
func (c change) released() bool {
	return workload.HasQuota(c.before) && (c.after.Status.Admission == nil || !workload.Is(c.after, workload.QuotaReserved))
}

// eviction returns the eviction count that the change increased, or nil unless it evicted a Workload that had quota.
func (c change) eviction() *kueue.EvictionCount {
	if !c.became(workload.Evicted) || !workload.HasQuota(c.before) {
		return nil
	}
	earlier := ptr.Deref(c.before.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions
	for _, eviction := range ptr.Deref(c.after.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
		if !slices.Contains(earlier, eviction) {
			return &eviction
		}
	}
	// Another controller has set the condition, and keeps no statistics. Only a Workload's very first eviction is then known to be a first.
	var eviction kueue.EvictionCount
	eviction.Reason, eviction.UnderlyingCause = evictionReason(c.after)
	if workload.Condition(c.before, workload.Evicted) == nil {
		eviction.Count = 1
	}
	return &eviction
}

// waited returns the seconds since the Workload last joined its queue.
func (c change) waited() float64 {
	if workload.Is(c.after, workload.Requeued) {
		return c.since(workload.Requeued)
	}
	return c.age(c.after.CreationTimestamp.Time)
}

// since returns for how many seconds a condition has been True. For one that this change set it returns 0, because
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
