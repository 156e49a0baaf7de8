package main

import (
	"github.com/sluice/sluice/controllers/admission"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/explain/responder"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
)

// listers returns the cached objects that warnings and QueueReviews consult. The controllers use all of these informers too.
func (o *operator) listers() lint.Cluster {
	kube, ours := o.caches.kube, o.caches.kueue.Kueue().V1beta2()
	return lint.Cluster{
		Config: o.engineConfig, ClusterQueues: ours.ClusterQueues().Lister(), LocalQueues: ours.LocalQueues().Lister(),
		Flavors: ours.ResourceFlavors().Lister(), Checks: ours.AdmissionChecks().Lister(),
		LimitRanges: kube.Core().V1().LimitRanges().Lister(), RuntimeClasses: kube.Node().V1().RuntimeClasses().Lister(),
		Classes: workloadsync.NewClasses(o.caches.kueue, kube),
	}
}

func (o *operator) newReviewer(engine *admission.Controller, kinds *registry.Registry) *responder.Responder {
	return responder.New(responder.Options{
		Fork: engine.Fork, Cluster: o.listers(), Workloads: o.caches.kueue.Kueue().V1beta2().Workloads().Lister(),
		Kinds: kinds, Access: o.clients.reviews,
	})
}
