package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/kube/remote"
)

// RegisterWorkers adds the gauge of the worker clusters, which calls all at each scrape.
func RegisterWorkers(registry prometheus.Registerer, all func() []remote.Worker, role func() string) {
	desc := prometheus.NewDesc("sluice_worker_cluster_connected", "1 while the worker cluster is connected, else 0.", []string{"cluster", roleLabel}, nil)
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, worker := range all() {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, oneIf(worker.Link != nil), worker.Name, role())
		}
	}))
}
