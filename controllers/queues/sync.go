package queues

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/write"
)

// sync gathers what the step of one object depends on, has that step decided, and writes it.
func (c *Controller) sync(ctx context.Context, k key) error {
	name := cache.NamespacedNameAsObjectName(k.NamespacedName)
	// A store never fails to get.
	obj, _, _ := c.informers[k.kind].GetStore().GetByKey(name.String())
	now := c.clock.Now()
	var err error
	switch obj := obj.(type) {
	case *kueue.ClusterQueue:
		err = apply(ctx, c.writer, c.client.ClusterQueues(), obj, clusterQueueStep(obj, c.clusterQueueReport(obj.Name), now))
	case *kueue.LocalQueue:
		var report engine.LocalQueueReport
		c.engine.View(func(v engine.View) { report, _ = v.LocalQueue(k.NamespacedName) })
		err = apply(ctx, c.writer, c.client.LocalQueues(obj.Namespace), obj, localQueueStep(obj, report, now))
	case *kueue.Cohort:
		var report engine.CohortReport
		c.engine.View(func(v engine.View) { report, _ = v.Cohort(obj.Name) })
		err = apply(ctx, c.writer, c.client.Cohorts(), obj, cohortStep(obj, report))
	case *sluice.QueuePolicy:
		cq, _ := c.clusterQueues.Get(obj.Name)
		err = apply(ctx, c.writer, c.policyClient, obj, policyStep(obj, cq, c.clusterQueueReport(obj.Name).Policy, now))
	case *kueue.ResourceFlavor:
		err = apply(ctx, c.writer, c.client.ResourceFlavors(), obj, finalizerStep(obj, c.flavorInUse))
	case *kueue.Topology:
		err = apply(ctx, c.writer, c.client.Topologies(), obj, finalizerStep(obj, c.topologyInUse))
	case *kueue.AdmissionCheck:
		err = apply(ctx, c.writer, c.client.AdmissionChecks(), obj, finalizerStep(obj, c.checkInUse))
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", k.kind, name, err)
	}
	return nil
}

func apply[T metav1.Object](ctx context.Context, w *write.Writer, client write.Patcher[T], read T, s step) (err error) {
	switch {
	case s.engineBehind:
		return write.ErrStale
	case s.finalizers != nil:
		_, err = write.Patch(ctx, w, client, read, write.Spec, []write.Op{{Op: "add", Path: "/metadata/finalizers", Value: s.finalizers}})
	case s.status != nil:
		// The whole status is sent. A difference would leave out a count of 0 that was never stored, and kubectl
		// would then show an idle queue's counts as blank.
		_, err = write.Patch(write.Informing(ctx), w, client, read, write.Status, []write.Op{{Op: "add", Path: "/status", Value: s.status}})
	}
	return err
}

func (c *Controller) clusterQueueReport(name string) (report engine.ClusterQueueReport) {
	c.engine.View(func(v engine.View) { report, _ = v.ClusterQueue(name) })
	return report
}

func (c *Controller) flavorInUse(name string) bool {
	inUse := c.listed(name, flavorsOf)
	if !inUse {
		// Jobs that run on a flavor need it for their next pods, even if their queue has dropped it.
		c.engine.View(func(v engine.View) { inUse = v.FlavorInUse(name) })
	}
	return inUse
}

func (c *Controller) topologyInUse(name string) bool {
	flavors, _ := c.flavors.List(labels.Everything())
	return slices.ContainsFunc(flavors, func(flavor *kueue.ResourceFlavor) bool { return flavor.Spec.TopologyName == name })
}

func (c *Controller) checkInUse(name string) bool { return c.listed(name, checksOf) }

// listed reports whether name is among the flavors or checks of any ClusterQueue.
func (c *Controller) listed(name string, namesIn func(*kueue.ClusterQueue) []string) bool {
	queues, _ := c.clusterQueues.List(labels.Everything()) // A lister never fails to list.
	return slices.ContainsFunc(queues, func(cq *kueue.ClusterQueue) bool { return slices.Contains(namesIn(cq), name) })
}

func flavorsOf(cq *kueue.ClusterQueue) []string {
	var names []string
	for _, group := range cq.Spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			names = append(names, quotas.Name)
		}
	}
	return names
}

func checksOf(cq *kueue.ClusterQueue) []string {
	var names []string
	if strategy := cq.Spec.AdmissionChecksStrategy; strategy != nil {
		for _, rule := range strategy.AdmissionChecks {
			names = append(names, rule.Name)
		}
	}
	return names
}
