package multicluster

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// refused reports whether trying again would not help. That includes NotFound, since a worker may lack the namespace or the kind.
func refused(err error) bool { return write.Denied(err) || apierrors.IsNotFound(err) }

// mirror gives an object on the manager the status of its copy, which is nil once no worker is waited for.
// A refusal is reported but is not an error, because nothing may wait for a status that is perhaps never accepted.
func (c *Controller) mirror(ctx context.Context, wl *kueue.Workload, j job, original, copied object) error {
	var ops []write.Op
	switch {
	case isParent(j.gvk):
	case j.isPods():
		ops = gatedpods.MirrorStatus(original, copied, workload.Is(wl, workload.Finished))
	case copied != nil || j.kind.Suspend != nil || !workload.Is(wl, workload.Finished):
		// The last status of an external kind must be kept, and only its finished Workload shows that it is the last.
		ops = j.kind.MirrorStatus(original, copied, c.clock.Now())
	}
	_, err := write.Patch(ctx, c.writes.Writer, c.opts.Dynamic.Resource(j.kind.GVR).Namespace(j.Namespace), original, write.Status, ops)
	if err == nil {
		return nil
	}
	if !refused(err) {
		return fmt.Errorf("writing the status of %s %s/%s: %w", j.gvk.Kind, j.Namespace, original.GetName(), err)
	}
	c.writes.Writer.Warn(write.Ref(j.gvk, original), eventReason, "The job's status cannot follow that on the worker: "+err.Error())
	if w := c.worker(workload.Worker(wl)); w != nil {
		// No event tells us when the policy or webhook that refused has changed.
		w.loop.AddAfter(cache.MetaObjectToName(wl), longPause)
	}
	return nil
}

// mirrorAll is mirror for each original that has a copy. A copy that is being deleted is left out, since the
// deletion may make it fail.
func (c *Controller) mirrorAll(ctx context.Context, wl *kueue.Workload, j job, originals []object, copies map[string]object) error {
	return write.Each(ctx, originals, func(original object) error {
		if copied := copies[original.GetName()]; copied != nil && copied.GetDeletionTimestamp() == nil && isCopyOf(copied, original, j) {
			return c.mirror(ctx, wl, j, original, copied)
		}
		return nil
	})
}

// clearMirroredStatus takes back what the job's status on the manager says about pods on the worker.
func (c *Controller) clearMirroredStatus(ctx context.Context, wl *kueue.Workload) error {
	j, err := c.resolve(wl)
	if j.kind == nil || isParent(j.gvk) {
		return err
	}
	originals, err := c.originals(ctx, wl, j)
	if err != nil {
		return err
	}
	return write.Each(ctx, originals, func(original object) error { return c.mirror(ctx, wl, j, original, nil) })
}

// isCopyOf tells the copy of a group's member from that of an earlier member with the same name.
func isCopyOf(copied, original object, j job) bool {
	uid, marked := copied.GetAnnotations()[workload.OriginUIDAnnotation]
	return !j.group || !marked || uid == string(original.GetUID())
}
