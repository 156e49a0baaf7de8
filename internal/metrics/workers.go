package metrics

import (
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/remote"
)

// Workers counts what a manager sends to its worker clusters. A series goes with its ClusterQueue or MultiKueueCluster.
type Workers struct {
	role          func() string
	clusterQueues listers.ClusterQueueLister
	clusters      listers.MultiKueueClusterLister

	dispatched, admitted *prometheus.CounterVec
	// mu is locked from looking the two objects up until their series has been updated, so that a deleted one does not come back.
	mu sync.Mutex
}

// NewWorkers registers the counters, and a gauge that calls all at each scrape. The informers of factory must not have been started.
func NewWorkers(registry prometheus.Registerer, factory informers.SharedInformerFactory, all func() []remote.Worker, role func() string) (*Workers, error) {
	api := factory.Kueue().V1beta2()
	counter := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"cluster_queue", "cluster", roleLabel})
	}
	w := &Workers{
		role: role, clusterQueues: api.ClusterQueues().Lister(), clusters: api.MultiKueueClusters().Lister(),
		dispatched: counter("multikueue_workloads_dispatched_total", "Copies of Workloads that were created on a worker cluster."),
		admitted:   counter("multikueue_workloads_admitted_total", "Workloads that a worker cluster has admitted and been sent the job of."),
	}
	desc := prometheus.NewDesc("sluice_worker_cluster_connected", "1 while the worker cluster is connected, else 0.", []string{"cluster", roleLabel}, nil)
	connected := prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, worker := range all() {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, oneIf(worker.Link != nil), worker.Name, role())
		}
	})
	_, queuesErr := loop.Watch(api.ClusterQueues().Informer(), func(old, cur *kueue.ClusterQueue) {
		if old != nil && (cur == nil || cur.UID != old.UID) {
			w.forget(prometheus.Labels{"cluster_queue": old.Name})
		}
	})
	_, clustersErr := loop.Watch(api.MultiKueueClusters().Informer(), func(old, cur *kueue.MultiKueueCluster) {
		if old != nil && (cur == nil || cur.UID != old.UID) {
			w.forget(prometheus.Labels{"cluster": old.Name})
		}
	})
	return w, errors.Join(queuesErr, clustersErr, registry.Register(connected), registry.Register(w.dispatched), registry.Register(w.admitted))
}

// Dispatched counts a copy that was created on a worker. The queue is the manager's.
func (w *Workers) Dispatched(clusterQueue, cluster string) {
	w.count(w.dispatched, clusterQueue, cluster)
}

// Admitted counts a MultiKueue check that has turned Ready.
func (w *Workers) Admitted(clusterQueue, cluster string) { w.count(w.admitted, clusterQueue, cluster) }

func (w *Workers) count(counter *prometheus.CounterVec, clusterQueue, cluster string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, queueErr := w.clusterQueues.Get(clusterQueue)
	_, clusterErr := w.clusters.Get(cluster)
	if queueErr == nil && clusterErr == nil {
		counter.WithLabelValues(clusterQueue, cluster, w.role()).Inc()
	}
}

func (w *Workers) forget(match prometheus.Labels) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dispatched.DeletePartialMatch(match)
	w.admitted.DeletePartialMatch(match)
}
