package queues

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

type object[T any] interface {
	metav1.Object
	DeepCopy() T
}

// protect gives obj the finalizer, or takes it away once obj is being deleted and is not in use. It
// reports whether that took a write.
func protect[T object[T]](ctx context.Context, w *write.Writer, client write.Patcher[T], obj T, inUse bool) (bool, error) {
	finalizers := slices.Clone(obj.GetFinalizers())
	switch i, deleting := slices.Index(finalizers, workload.Finalizer), obj.GetDeletionTimestamp() != nil; {
	case i < 0 && !deleting:
		finalizers = append(finalizers, workload.Finalizer)
	case i >= 0 && deleting && !inUse:
		finalizers = slices.Delete(finalizers, i, i+1)
	default:
		return false, nil
	}
	want := obj.DeepCopy()
	want.SetFinalizers(finalizers)
	_, err := write.Update(ctx, w, client, write.Spec, obj, want)
	return true, err
}

func (c *Controller) syncFlavor(ctx context.Context, name string) error {
	obj, _ := c.flavors.Get(name)
	if obj == nil {
		return nil
	}
	inUse := c.holdsUp(obj, flavorsOf)
	if obj.DeletionTimestamp != nil && !inUse {
		// Jobs that run on a flavor need it for their next pods, even if their queue has dropped it.
		c.engine.View(func(v engine.View) { inUse = v.FlavorInUse(name) })
	}
	_, err := protect(ctx, c.writer, c.client.ResourceFlavors(), obj, inUse)
	return err
}

func (c *Controller) syncTopology(ctx context.Context, name string) error {
	obj, _ := c.topologies.Get(name)
	if obj == nil {
		return nil
	}
	flavors, _ := c.flavors.List(labels.Everything())
	named := slices.ContainsFunc(flavors, func(flavor *kueue.ResourceFlavor) bool { return flavor.Spec.TopologyName == name })
	_, err := protect(ctx, c.writer, c.client.Topologies(), obj, named)
	return err
}

func (c *Controller) syncCheck(ctx context.Context, name string) error {
	obj, _ := c.checks.Get(name)
	if obj == nil {
		return nil
	}
	_, err := protect(ctx, c.writer, c.client.AdmissionChecks(), obj, c.holdsUp(obj, checksOf))
	return err
}

// holdsUp reports whether obj is being deleted while some ClusterQueue lists it.
func (c *Controller) holdsUp(obj metav1.Object, listedBy func(*kueue.ClusterQueue) []string) bool {
	if obj.GetDeletionTimestamp() == nil {
		return false
	}
	queues, _ := c.clusterQueues.List(labels.Everything())
	return slices.ContainsFunc(queues, func(cq *kueue.ClusterQueue) bool { return slices.Contains(listedBy(cq), obj.GetName()) })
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
