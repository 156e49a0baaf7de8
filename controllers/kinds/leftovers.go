package kinds

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/workload"
)

// noPodsLongEnough is for how long a Workload must have had no pods before its quota is given back. One look is not
// enough, since a job that has just started, or is between two pods, has none either.
const noPodsLongEnough = 5 * time.Second

// syncLeftover keeps a Workload whose job we can no longer read charged for as long as it has pods, and
// then out of its queue. If the kind returns, the jobs controller carries on from there.
func (c *Controller) syncLeftover(ctx context.Context, key cache.ObjectName) error {
	noPodsSince := c.noPodsSince[key]
	delete(c.noPodsSince, key)
	wl, _ := c.workloads.Workloads(key.Namespace).Get(key.Name) // A lister fails only for an object that does not exist.
	if wl == nil {
		return nil
	}
	state := c.kinds.KindStateOf(wl)
	// The pods of a job on a worker cluster do not show here. The multicluster controller sees it to its end.
	if state == registry.KindHandled || state == registry.KindNotQueued && workload.HasQuota(wl) && workload.Worker(wl) != "" {
		return nil
	}
	if workload.HasQuota(wl) {
		if c.opts.Pods.AnyLive(wl) {
			return c.stopIfEvicted(ctx, wl)
		}
		if noPodsSince.IsZero() {
			noPodsSince = c.opts.Clock.Now()
		}
		c.noPodsSince[key] = noPodsSince
		if left := noPodsLongEnough - c.opts.Clock.Since(noPodsSince); left > 0 {
			c.leftoverLoop.AddAfter(key, left)
			return nil
		}
	}
	return c.retire(ctx, wl, state)
}

// stopIfEvicted deletes the pods of an evicted Workload, since its job cannot be suspended and others may wait for its quota.
func (c *Controller) stopIfEvicted(ctx context.Context, wl *kueue.Workload) error {
	if !workload.Is(wl, workload.Evicted) {
		return nil
	}
	_, err := c.opts.Pods.Stop(ctx, c.writes.Writer, wl, workload.WhyLeaving(wl), func() error { return c.writes.ConfirmVersion(ctx, wl) })
	return err
}

// retire takes a Workload that has no pods out of its queue, or one step towards its deletion.
func (c *Controller) retire(ctx context.Context, wl *kueue.Workload, state registry.KindState) (err error) {
	over := workload.Is(wl, workload.Finished) || wl.DeletionTimestamp != nil
	switch {
	case state == registry.KindUninstalled && wl.DeletionTimestamp == nil:
		// The garbage collector gives up on an owner whose kind it cannot find.
		err = c.writes.Delete(ctx, wl)
	case !over && workload.OnHold(wl):
	case !over || workload.HasQuota(wl):
		want := workload.EditStatus(wl)
		workload.Release(want, workload.ReasonOnHold, "The kind "+metav1.GetControllerOfNoCopy(wl).Kind+
			" is not queued now: see its JobKind, integrations.frameworks and the operator's rights", c.opts.Clock.Now())
		_, err = c.writes.Status(ctx, wl, want)
	default:
		want := *wl
		want.Finalizers = slices.DeleteFunc(slices.Clone(wl.Finalizers), func(name string) bool { return name == workload.Finalizer })
		_, err = c.writes.Update(ctx, wl, &want)
	}
	return err
}
