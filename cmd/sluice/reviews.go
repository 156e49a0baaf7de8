package main

import (
	"github.com/sluice/sluice/controllers/admission"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/mistakes"
	"github.com/sluice/sluice/internal/review"
	"github.com/sluice/sluice/internal/steward"
)

// listers are what objects are judged against. The controllers have asked for all of their informers.
func (o *operator) listers() mistakes.Cluster {
	kube, ours := o.caches.kube, o.caches.kueue.Kueue().V1beta2()
	return mistakes.Cluster{
		Config: o.engineConfig, ClusterQueues: ours.ClusterQueues().Lister(), LocalQueues: ours.LocalQueues().Lister(),
		Flavors: ours.ResourceFlavors().Lister(), Checks: ours.AdmissionChecks().Lister(),
		LimitRanges: kube.Core().V1().LimitRanges().Lister(), RuntimeClasses: kube.Node().V1().RuntimeClasses().Lister(),
		Classes: steward.NewClasses(o.caches.kueue, kube),
	}
}

func (o *operator) newReviewer(engine *admission.Controller, kinds *jobkind.Registry) *review.Reviewer {
	return review.New(review.Options{
		Fork: engine.Fork, Cluster: o.listers(), Workloads: o.caches.kueue.Kueue().V1beta2().Workloads().Lister(),
		Kinds: kinds, Access: o.clients.reviews,
	})
}
