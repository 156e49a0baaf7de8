package admission

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/write"
)

// commit is a decision on its way to the API server.
type commit struct {
	*engine.Decision
	// inDoubt means that an earlier try got no clear answer, so it may have been stored or still may be.
	inDoubt bool
}

// String names the commit in logs and in the list of pending work.
func (d *commit) String() string { return klog.KObj(d.Workload).String() }

// store writes a decision and tells the engine how that ended. While the outcome is unknown it returns an
// error. The engine then goes on counting the decision's quota as used, and the same conditional write is tried again.
func (c *Controller) store(ctx context.Context, d *commit) error {
	want := d.Apply(c.clock.Now())
	if d.Action == engine.Admit && len(d.Checks) > 0 {
		c.opts.Reserving(want)
	}
	stored, err := c.writes.StoreStatus(ctx, d.Workload, want, c.effects(d.Decision, want)...)
	switch {
	case err == nil:
		c.refusals.Forget(d.Workload.UID)
		c.confirm(d.Decision, stored)
		return nil
	case write.Stale(err) || apierrors.IsNotFound(err):
		return c.reread(ctx, d, err)
	case write.Refused(err) && !d.inDoubt:
		c.refuse(ctx, d, err)
		return nil
	}
	d.inDoubt = true
	return err
}

// confirm shows the engine the Workload that the API server has after the write of d. If the watch has already
// brought that version, the engine gets the cache's copy, so that memory has one copy and not two.
func (c *Controller) confirm(d *engine.Decision, stored *kueue.Workload) {
	key := cache.MetaObjectToName(stored).String()
	c.change(func() {
		if fed, ok := c.workloads.fed[key].(*kueue.Workload); ok && fed.ResourceVersion == stored.ResourceVersion {
			stored = fed
		}
		c.engine.Settle(d, stored)
	})
}

// reread fetches the Workload after a conflict, and gives the engine the version that was stored instead of ours.
// If we waited for the watch to bring it, later Workloads could take the quota in the meantime.
func (c *Controller) reread(ctx context.Context, d *commit, cause error) error {
	read := d.Workload
	stored, err := c.writes.Client.Workloads(read.Namespace).Get(ctx, read.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || err == nil && stored.UID != read.UID:
		c.refusals.Forget(read.UID)
		c.change(func() { c.engine.Forget(read) })
	case err != nil:
		return fmt.Errorf("reading Workload %s after a conflict: %w", klog.KObj(read), err)
	case stored.ResourceVersion != read.ResourceVersion:
		c.confirm(d.Decision, stored)
	case d.inDoubt:
		return cause
	default:
		// The Workload has not changed, so the engine would at once make the same decision and get the same answer.
		c.refuse(ctx, d, cause)
	}
	return nil
}

// refuse tells the engine that d was not stored. The engine passes over the Workload until resume, which comes later
// after each refusal.
func (c *Controller) refuse(ctx context.Context, d *commit, err error) {
	pause, news := c.refusals.Add(d.Workload.UID, err)
	if news && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "A decision was refused, and will be made again", "workload", klog.KObj(d.Workload))
	}
	// The error will be shown in the Workload's status, so the wrapping that names the Workload is left off.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		err = status
	}
	c.change(func() { c.engine.Refuse(d.Decision, err) })
	c.resumes.AddAfter(d.Workload.UID, pause)
}

func (c *Controller) resume(_ context.Context, uid types.UID) error {
	c.change(func() {
		if !c.engine.Resume(uid) {
			c.refusals.Forget(uid)
		}
	})
	return nil
}
