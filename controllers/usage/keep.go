package usage

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// All queues together get this many checkpoints for their finished Workloads. So under load each serves many.
	pacedPerSecond, pacedBurst = 2, 20
	// Once no job has ended for this long, waiting would save no more writes.
	quietPeriod = 300 * time.Millisecond
	// The end of a job mostly lets another start, whose writes get this long to themselves.
	startsFirst = 200 * time.Millisecond
	// checkpointTimeout is the most that usage can delay a write.
	checkpointTimeout = 10 * time.Second
	// One refusal may be an accident, as from an API server that is starting. So many mean that waiting will not help.
	mostRefusals = 5
	// After a failed checkpoint, the writes to a queue's Workloads do not wait for another for this long.
	failurePause = time.Minute
)

// request is what some writes need of the next checkpoint of a queue.
type request struct {
	further map[types.UID]int64
	// retries are called once that has been tried.
	retries []func()
}

// erases reports whether a new leader could no longer tell what read has used, once it has become want. That is nil for a
// deletion. A Workload without our finalizer can go at any moment.
func erases(read, want *kueue.Workload) bool {
	return admitted(read) && (!admitted(want) || hasFinalizer(read) && !hasFinalizer(want) ||
		running(read) && resized(read, want))
}

// resized reports whether two versions of a running Workload have quota for different numbers of pods.
func resized(a, b *kueue.Workload) bool {
	return !slices.Equal(a.Status.ReclaimablePods, b.Status.ReclaimablePods) || workload.Elastic(b) && !maps.Equal(workload.Granted(a), workload.Granted(b))
}

// Keep implements write.Workloads.Keep. It puts into the ledger what a change to a Workload would erase, and the record of a
// job that the change ends. A change that frees quota waits here for a checkpoint. Any other is postponed until its queue's turn.
//
// If the ledger cannot be written the change goes ahead, since usage must not delay jobs. The meter then still has the run.
func (c *Controller) Keep(ctx context.Context, read, want *kueue.Workload) error {
	if c.opts.Interval == 0 || !erases(read, want) && !ends(read, want) {
		return nil
	}
	if !c.measuring.Load() || !c.meter.knows(read) {
		return write.ErrStale
	}
	queue, until := queueOf(read), c.meter.prepare(read, want, c.clock.Now().Unix())
	switch {
	case !c.meter.ledgerLacks(read, until) || c.failedLately(queue):
		return nil
	case !running(read):
		return &write.Postponed{Notify: func(retry func()) {
			c.lastPaced.Store(new(c.clock.Now()))
			c.request(queue, read.UID, 0, retry)
			c.paced.AddAfter(queue, startsFirst)
		}}
	}
	done := make(chan struct{})
	c.request(queue, read.UID, until, func() { close(done) })
	c.urgent.Add(queue)
	select {
	case <-done:
		return nil
	case <-c.clock.After(checkpointTimeout):
		return nil
	case <-ctx.Done():
		return write.ErrNotLeading
	}
}

func (c *Controller) request(queue types.NamespacedName, uid types.UID, until int64, retry func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requests[queue] == nil {
		c.requests[queue] = &request{further: map[types.UID]int64{}}
	}
	r := c.requests[queue]
	r.further[uid], r.retries = max(r.further[uid], until), append(r.retries, retry)
}

// awaitTurn passes a queue on for its checkpoint, at the pace of all queues unless no job has ended for the quietPeriod.
func (c *Controller) awaitTurn(ctx context.Context, queue types.NamespacedName) error {
	if c.clock.Since(*c.lastPaced.Load()) < quietPeriod {
		if err := c.pace.Wait(ctx); err != nil {
			return err
		}
	}
	c.urgent.Add(queue)
	return nil
}

func (c *Controller) failedLately(queue types.NamespacedName) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clock.Since(c.failed[queue]) > failurePause {
		delete(c.failed, queue)
	}
	return !c.failed[queue].IsZero()
}

// serve makes one checkpoint for all the requests that a queue has.
func (c *Controller) serve(ctx context.Context, queue types.NamespacedName) error {
	c.mu.Lock()
	r := c.requests[queue]
	delete(c.requests, queue)
	c.mu.Unlock()
	if r == nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	refusals := 0
	mayPass := func(err error) bool {
		if write.Refused(err) && !write.Stale(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsTooManyRequests(err) {
			refusals++
		}
		return limited.Err() == nil && refusals < mostRefusals
	}
	// There are more steps than fit into checkpointTimeout, so it is the timeout that ends the tries.
	backoff := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Steps: 12}
	if err := retry.OnError(backoff, mayPass, func() error { return c.checkpoint(limited, queue, r.further, false) }); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot store usage, which a crash would now lose", "queue", queue)
		c.mu.Lock()
		c.failed[queue] = c.clock.Now()
		c.mu.Unlock()
	}
	for _, retry := range r.retries {
		retry()
	}
	return nil
}
