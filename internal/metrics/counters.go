package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	prefix    = "kueue_"
	roleLabel = "replica_role"
)

// family makes series that share a name prefix, their first labels and their custom labels. It remembers them, so that all
// series of a queue can be deleted with it.
type family struct {
	prefix  string
	labels  []string
	custom  []string
	vectors []*prometheus.MetricVec
}

func (f *family) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: f.prefix + name, Help: help}, f.with(labels))
	f.vectors = append(f.vectors, vector.MetricVec)
	return vector
}

func (f *family) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: f.prefix + name, Help: help, Buckets: buckets}, f.with(labels))
	f.vectors = append(f.vectors, vector.MetricVec)
	return vector
}

func (f *family) with(labels []string) []string {
	return slices.Concat(f.labels, labels, []string{roleLabel}, f.custom)
}

// waitBuckets returns 1, 2.5, 5, 10, 20 and so on.
func waitBuckets(count int) []float64 {
	return append([]float64{1}, prometheus.ExponentialBuckets(2.5, 2, count-1)...)
}

// queueCounters are the series that ClusterQueues and LocalQueues both have.
type queueCounters struct {
	family
	reserved, admitted, evicted, finished                        *prometheus.CounterVec
	untilReserved, untilAdmitted, untilReady, checking, starting *prometheus.HistogramVec
	running                                                      *prometheus.HistogramVec
}

func newQueueCounters(f family, admissionBuckets int) *queueCounters {
	const class = "priority_class"
	q, waits := &queueCounters{family: f}, waitBuckets(14)
	q.reserved = q.counter("quota_reserved_workloads_total", "Reservations of quota.", class)
	q.admitted = q.counter("admitted_workloads_total", "Admissions.", class)
	q.evicted = q.counter("evicted_workloads_total", "Evictions of Workloads that held quota.", "reason", "underlying_cause", class)
	q.finished = q.counter("finished_workloads_total", "Workloads that finished.", class)
	q.untilReserved = q.histogram("quota_reserved_wait_time_seconds", "Time from creation or requeueing to reservation.", waits, class)
	q.untilAdmitted = q.histogram("admission_wait_time_seconds", "Time from creation or requeueing to admission.", waitBuckets(admissionBuckets), class)
	q.untilReady = q.histogram("ready_wait_time_seconds", "Time from creation or requeueing to ready pods.", waits, class)
	q.checking = q.histogram("admission_checks_wait_time_seconds", "Time from reservation to admission.", waits, class)
	q.starting = q.histogram("admitted_until_ready_wait_time_seconds", "Time from admission to ready pods.", waits, class)
	q.running = q.histogram("execution_time_seconds", "For how long a Workload that finished while admitted has been so, over all its runs.", waitBuckets(16), class)
	return q
}

type counters struct {
	cluster, local *queueCounters
	// others have series that do not begin with the name of a queue.
	others []*family

	evictedOnce, preempted, cohortAdmitted, attempts *prometheus.CounterVec
	replaced, shrunk, used                           *prometheus.CounterVec
	ungating                                         *prometheus.HistogramVec
	readyToEvicted, stopping, attempting, creating   *prometheus.HistogramVec
}

func newCounters(custom custom) counters {
	c := counters{
		cluster: newQueueCounters(family{prefix: prefix, labels: []string{"cluster_queue"}, custom: custom.clusterQueue.names()}, 16),
		local:   newQueueCounters(family{prefix: prefix + "local_queue_", labels: []string{"name", "namespace"}, custom: custom.localQueue.names()}, 14),
	}
	other := func(custom []string) *family {
		f := &family{prefix: prefix, custom: custom}
		c.others = append(c.others, f)
		return f
	}
	c.evictedOnce = c.cluster.counter("evicted_workloads_once_total", "Workloads evicted for a reason and cause, each counted once.", "reason", "underlying_cause", "priority_class")
	c.readyToEvicted = c.cluster.histogram("pods_ready_to_evicted_time_seconds", "Time from ready pods to eviction.", waitBuckets(14), "reason", "underlying_cause")
	c.stopping = c.cluster.histogram("workload_eviction_latency_seconds", "Time from eviction to the release of quota.", waitBuckets(14), "reason")
	c.ungating = c.cluster.histogram("pod_scheduling_gate_removal_seconds", "Time from admission to the removal of a pod's admission, topology or elastic gate.", prometheus.DefBuckets, "name", "is_group")
	c.replaced = c.cluster.counter("replaced_workload_slices_total", "Slices of elastic jobs that a larger one has replaced.")
	c.preempted = other(c.cluster.custom).counter("preempted_workloads_total", "Preemptions, by the queue that gains from them.", "preempting_cluster_queue", "reason")
	c.cohortAdmitted = other(custom.cohort.names()).counter("cohort_subtree_admitted_workloads_total", "Admissions in all queues below a cohort.", "cohort", "priority_class")
	c.attempts = other(nil).counter("admission_attempts_total", "Admission passes: success if one admitted anything, else inadmissible.", "result")
	c.attempting = other(nil).histogram("admission_attempt_duration_seconds", "Time that an admission pass took.", prometheus.DefBuckets, "result")
	c.creating = other(c.local.custom).histogram("workload_creation_latency_seconds", "Time from the creation of a job to that of its Workload.", prometheus.ExponentialBuckets(0.01, 2, 11), "job_kind")
	c.used = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_local_queue_resource_seconds_total", Help: "What admitted Workloads were charged, times seconds, as of the last checkpoint.",
	}, c.local.with([]string{"flavor", "resource"}))
	c.local.vectors = append(c.local.vectors, c.used.MetricVec)
	c.shrunk = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_shrunk_pods_total", Help: "Pods that preemptors have taken from elastic jobs.",
	}, c.cluster.with([]string{"reason"}))
	c.cluster.vectors = append(c.cluster.vectors, c.shrunk.MetricVec)
	return c
}

func (c *counters) all() []*prometheus.MetricVec {
	all := slices.Concat(c.cluster.vectors, c.local.vectors)
	for _, f := range c.others {
		all = append(all, f.vectors...)
	}
	return all
}
