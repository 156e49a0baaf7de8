package main

import (
	"context"
	"errors"
	"sync"

	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/controllers/clusters"
	"github.com/sluice/sluice/controllers/multicluster"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/metrics"
)

// manager has the parts that send jobs to other clusters.
type manager struct {
	workers  *remote.Workers
	clusters *clusters.Controller
	dispatch *multicluster.Controller
}

// newManager registers handlers, so it comes before the informers start.
func (o *operator) newManager(c *controllers) (*manager, error) {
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
	var dispatchErr error
	m.dispatch, dispatchErr = multicluster.New(c.registry, workers, o.caches.kueue, o.caches.kube, c.writes, multicluster.Options{
		Loop: loop.Options{Workers: s.Controller.GroupKindConcurrency[workloadWorkers], Metrics: o.workqueues}, Dynamic: o.clients.dynamic, Pods: o.caches.pods,
		Origin: s.MultiKueue.Origin, GCInterval: s.MultiKueue.GCInterval.Duration, LostTimeout: s.MultiKueue.WorkerLostTimeout.Duration,
		Dispatcher: map[string]multicluster.Dispatcher{config.AllAtOnce: multicluster.AllAtOnce, config.Incremental: multicluster.Incremental}[s.MultiKueue.DispatcherName],
		StepSize:   int(ptr.Deref(s.MultiKueue.IncrementalDispatcherConfig.StepSize, 0)), ExternalKinds: s.MultiKueue.ExternalKinds(),
	})
	c.dispatch = m.dispatch
	return m, errors.Join(err, dispatchErr)
}

// run is like that of the controllers.
func (m *manager) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range []func(context.Context){m.workers.Run, m.clusters.Run, m.dispatch.Run} {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}
