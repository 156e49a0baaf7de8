package multicluster

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// refused also counts what is not found, as a worker may lack the namespace or the kind.
func refused(err error) bool { return write.Denied(err) || apierrors.IsNotFound(err) }

// mirror gives an object on the manager the status of its copy, which is nil once no worker is waited for.
// A refusal is reported but is no error, as nothing may wait for a status that is perhaps never accepted.
func (c *Controller) mirror(ctx context.Context, wl *kueue.Workload, j job, original, copied object) error {
	var ops []write.Op
	switch {
	case isParent(j.gvk):
	case j.isPods():
		ops = gatedpods.MirrorStatus(original, copied, workload.Is(wl, workload.Finished))
	case copied != nil || j.kind.Suspend != nil || !workload.Is(wl, workload.Finished):
		// Of an external kind only its Workload tells that the status is the last.
		ops = j.kind.MirrorStatus(original, copied, time.Now())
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
		w.loop.AddAfter(cache.MetaObjectToName(wl), shunTime)
	}
	return nil
}

// mirrorAll is mirror for each original that has a copy. What becomes of one that is being deleted is not the job's doing.
func (c *Controller) mirrorAll(ctx context.Context, wl *kueue.Workload, j job, originals []object, copies map[string]object) error {
	return write.Each(ctx, originals, func(original object) error {
		if copied := copies[original.GetName()]; copied != nil && copied.GetDeletionTimestamp() == nil && isCopyOf(copied, original, j) {
			return c.mirror(ctx, wl, j, original, copied)
		}
		return nil
	})
}

// isCopyOf tells a member of a group from the one that it replaces.
func isCopyOf(copied, original object, j job) bool {
	uid, marked := copied.GetAnnotations()[workload.OriginUIDAnnotation]
	return original != nil && (!j.group || !marked || uid == string(original.GetUID()))
}
