package admission

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// Changed causes are collected every explainEvery, and each is written explainAfter later. So a cause shows
	// within a second, and a shorter wait costs no write.
	explainEvery = 200 * time.Millisecond
	explainAfter = 500 * time.Millisecond
	// Under load most Workloads wait only for the operator to get to them, and start before anyone could read a cause.
	// So while the writer is busy, a Workload that has waited for less than this gets none. That goes for a preemptor's victims too.
	explainAfterIfBusy = 5 * time.Second
	// Few workers, so that a deep backlog of causes does not load the API server.
	explainers = 2
)

// explain stores why a Workload waits.
func (c *Controller) explain(ctx context.Context, uid types.UID) error {
	c.mu.Lock()
	d := c.engine.Explain(uid)
	c.mu.Unlock()
	if d == nil {
		return nil
	}
	if c.writes.Writer.Busy() && c.clock.Since(waitingSince(d.Workload)) < explainAfterIfBusy {
		c.explains.AddAfter(uid, explainAfter)
		return nil
	}
	want := d.Apply(c.clock.Now())
	if equality.Semantic.DeepEqual(d.Workload.Status, want.Status) {
		return nil
	}
	stored, err := c.writes.StoreStatus(write.Informing(ctx), d.Workload, want, c.effects(d, want)...)
	if err == nil {
		// Otherwise an admission decided before the watch catches up would conflict with this write.
		c.confirm(d, stored)
	}
	return err
}

// waitingSince returns when wl was created, or queued again after an eviction.
func waitingSince(wl *kueue.Workload) time.Time {
	if workload.Is(wl, workload.Requeued) {
		return workload.Condition(wl, workload.Requeued).LastTransitionTime.Time
	}
	return wl.CreationTimestamp.Time
}
