package queues

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine"
)

// Counts are written once in a period at most, and once in a busyPeriod while the writer is busy.
const period, busyPeriod = time.Second, 5 * time.Second

// ReportsChanged is told whose reports may have changed in the engine. Their status is written at the end of the period.
func (c *Controller) ReportsChanged(changed engine.Changed) {
	var keys []key
	for _, name := range changed.ClusterQueues {
		keys = append(keys, clusterKey(clusterQueue, name))
	}
	for _, name := range changed.LocalQueues {
		keys = append(keys, key{localQueue, name})
	}
	for _, name := range changed.Cohorts {
		keys = append(keys, clusterKey(cohort, name))
	}
	if len(keys) > 0 {
		c.markDue(keys...)
	}
}

// markDue has the keys synced at the end of the present period, together with all that are due already.
func (c *Controller) markDue(keys ...key) {
	c.mu.Lock()
	c.due.Insert(keys...)
	c.mu.Unlock()
	now := c.clock.Now()
	c.flushes.AddAfter("due", now.Truncate(period).Add(period).Sub(now))
}

func (c *Controller) flush(context.Context, string) error {
	now := c.clock.Now().Truncate(period)
	if c.writer.Busy() && now.Sub(c.flushed) < busyPeriod {
		c.markDue()
		return nil
	}
	c.flushed = now
	c.mu.Lock()
	due := c.due
	c.due = sets.New[key]()
	c.mu.Unlock()
	// The last job on a flavor that is being deleted may have ended.
	flavors, _ := c.flavors.List(labels.Everything()) // A lister never fails to list.
	for _, obj := range flavors {
		if obj.DeletionTimestamp != nil {
			due.Insert(keyOf(flavor, obj))
		}
	}
	for k := range due {
		c.counts.Add(k)
	}
	return nil
}
