package main

import (
	"context"
	"sync"

	"github.com/sluice/sluice/controllers/clusters"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/remote"
)

// manager has the parts that send jobs to other clusters.
type manager struct {
	workers  *remote.Workers
	clusters *clusters.Controller
}

// newManager registers handlers, so it comes before the informers start.
func (o *operator) newManager() (*manager, error) {
	s := o.settings
	workers, err := remote.New(o.clients.kube, o.caches.kueue, remote.Options{
		Namespace: s.Namespace, KubeconfigDir: s.WorkerKubeconfigDir, Origin: s.MultiKueue.Origin,
		QPS: s.ClientConnection.QPS, Burst: s.ClientConnection.Burst, Write: o.writing,
	})
	if err != nil {
		return nil, err
	}
	metrics.RegisterWorkers(o.registry, workers.All, o.role)
	m := &manager{workers: workers}
	m.clusters, err = clusters.New(workers, o.caches.kueue, o.writer, o.clients.kueue.KueueV1beta2(), loop.Options{Workers: 2, Metrics: o.workqueues})
	return m, err
}

// run is like that of the controllers.
func (m *manager) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range []func(context.Context){m.workers.Run, m.clusters.Run} {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}
