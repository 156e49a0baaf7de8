package jobs

import (
	"context"

	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/steward"
)

// A write is conditional only on the object that it changes. These reads check the other object, for the
// few decisions that a stale copy of it would make harmful.

// confirmJob returns the whole view of job, and fails unless it is the stored version.
func (c *Controller) confirmJob(ctx context.Context, job subject) (*jobkind.Job, error) {
	live, err := job.store.Live(ctx, cache.MetaObjectToName(job))
	if err == nil && (live == nil || live.ResourceVersion != job.ResourceVersion) {
		err = steward.Behind(job.Name)
	}
	return live, err
}
