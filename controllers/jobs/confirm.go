package jobs

import (
	"context"

	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/write"
)

// A write is conditional only on the object that it changes. These reads check the other object, for the
// few decisions that a stale copy of it would make harmful.

// confirmJob returns the whole view of job, and fails unless it is the stored version.
func (c *Controller) confirmJob(ctx context.Context, job subject) (*jobkind.Job, error) {
	live, err := job.store.Live(ctx, cache.MetaObjectToName(job))
	if err == nil && (live == nil || live.ResourceVersion != job.ResourceVersion) {
		err = write.ErrStale
	}
	return live, err
}

// confirmBoth returns a function that fails unless job and wl are the stored versions.
func (c *Controller) confirmBoth(ctx context.Context, job subject, wl *kueue.Workload) func() error {
	return func() error {
		if _, err := c.confirmJob(ctx, job); err != nil {
			return err
		}
		return c.writes.Confirm(ctx, wl.Namespace, wl.Name, wl)
	}
}

// confirmStopped reports whether the quota of wl can be freed: its job is stored as stopped, and has no pod left.
func (c *Controller) confirmStopped(ctx context.Context, job subject, wl *kueue.Workload, why string) (bool, error) {
	if gone, err := c.stopPods(ctx, job, wl, why); !gone {
		return false, err
	}
	if _, err := c.confirmJob(ctx, job); err != nil {
		return false, err
	}
	if err := c.opts.Pods.Confirm(ctx, wl); err != nil {
		return false, err
	}
	// The cache may have caught up with a pod just now.
	return !c.opts.Pods.AnyLive(wl), nil
}
