package admission

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/kube/write"
)

const (
	// Together these show a cause within a second, and spare the write for a wait that is over sooner.
	explainEvery = 200 * time.Millisecond
	explainAfter = 500 * time.Millisecond
	// Under load most waits are for the operator itself, and end before anyone could read their cause.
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
	if c.writes.Writer.Busy() && time.Since(d.Workload.CreationTimestamp.Time) < explainAfterIfBusy {
		c.explains.AddAfter(uid, explainAfter)
		return nil
	}
	want := d.Apply(time.Now())
	if equality.Semantic.DeepEqual(d.Workload.Status, want.Status) {
		return nil
	}
	stored, err := c.writes.StoreStatus(write.Informing(ctx), d.Workload, want, c.effects(d, want)...)
	if err == nil {
		// Otherwise an admission decided before the watch catches up would conflict with this write.
		c.settle(d, stored)
	}
	return err
}
