package main

import (
	"github.com/sluice/sluice/controllers/topology"
	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/nodes"
)

// addTopology gives c the parts that place pods by topology.
func (o *operator) addTopology(c *controllers, counts *metrics.Metrics) (err error) {
	if c.nodes, err = nodes.NewWatch(o.clients.kube, o.caches.kueue.Kueue().V1beta2().Topologies().Informer()); err != nil {
		return err
	}
	c.topology, err = topology.New(c.nodes, o.caches.kueue, o.caches.kube, c.writes, topology.Options{
		Loop: loop.Options{Workers: o.settings.Controller.GroupKindConcurrency[podWorkers], Metrics: o.workqueues},
		Pods: o.clients.kube.CoreV1(), Ungated: counts.Ungated,
	})
	return err
}
