package main

import (
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/controllers/multicluster"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/metrics"
)

// newMulticluster returns the controller that sends jobs to other clusters, with its connections to them.
func (o *operator) newMulticluster(c *controllers) (*multicluster.Controller, error) {
	s := o.settings
	workers, err := remote.New(o.clients.kube, o.caches.kueue, remote.Options{
		Namespace: s.Namespace, KubeconfigDir: s.WorkerKubeconfigDir, Origin: s.MultiKueue.Origin,
		QPS: s.ClientConnection.QPS, Burst: s.ClientConnection.Burst, Write: o.writing, Clock: clock.RealClock{},
	})
	if err != nil {
		return nil, err
	}
	metrics.RegisterWorkers(o.registry, workers.All, o.role)
	return multicluster.New(c.registry, workers, o.caches.kueue, c.writes, multicluster.Options{
		Loop:  loop.Options{Workers: s.Controller.GroupKindConcurrency[workloadWorkers], Metrics: o.workqueues},
		Kueue: o.clients.kueue.KueueV1beta2(), Dynamic: o.clients.dynamic,
		Origin: s.MultiKueue.Origin, GCInterval: s.MultiKueue.GCInterval.Duration, LostTimeout: s.MultiKueue.WorkerLostTimeout.Duration,
		Dispatcher: map[string]multicluster.Dispatcher{config.AllAtOnce: multicluster.AllAtOnce, config.Incremental: multicluster.Incremental}[s.MultiKueue.DispatcherName],
		StepSize:   int(ptr.Deref(s.MultiKueue.IncrementalDispatcherConfig.StepSize, 0)), ExternalKinds: s.MultiKueue.ExternalKinds(),
	})
}
