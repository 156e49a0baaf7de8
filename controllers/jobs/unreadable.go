package jobs

import (
	"context"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// idleEnough lies between two looks at the pods of a job. Its controller may not have seen the stop at the first.
const idleEnough = 5 * time.Second

// idle is since when a Workload has had no pods under one generation of its job.
type idle struct {
	generation int64
	since      time.Time
}

// holdWhenIdle gives back the quota of a suspended job whose status does not say whether it has pods. It goes
// by those pods instead.
func (c *Controller) holdWhenIdle(ctx context.Context, job subject, wl *kueue.Workload) error {
	k := keyOf(job.Job)
	if gone, err := c.stopPods(ctx, job, wl, whyInvalid(job.Unreadable)); !gone {
		c.idle.Delete(wl.UID)
		return err
	}
	seen, _ := c.idle.Load(wl.UID)
	state, known := seen.(idle)
	if !known || state.generation != job.Generation {
		state = idle{job.Generation, time.Now()}
		c.idle.Store(wl.UID, state)
	}
	if left := idleEnough - time.Since(state.since); left > 0 {
		c.loop.AddAfter(k, left)
		return nil
	}
	return c.hold(ctx, job, wl, whyInvalid(job.Unreadable))
}
