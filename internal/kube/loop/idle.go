package loop

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const (
	// A loop has time for more while it has fewer keys than this for each worker.
	fewKeys = 4
	// A key is handed over after this long regardless, so that constant load cannot starve the others.
	longestIdleWait = 100 * time.Millisecond
)

// Idle holds keys that are in no hurry, and hands them to a loop as that has time.
// So a key that is added to the loop itself never waits behind a large number of them.
type Idle[K comparable] struct {
	loop *Loop[K]
	keys workqueue.TypedDelayingInterface[K]
}

// NewIdle returns an Idle that accepts keys at once and hands them over when it runs.
func NewIdle[K comparable](loop *Loop[K]) *Idle[K] {
	ready := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Queue: &turns[K]{keys: map[string][]K{}}})
	return &Idle[K]{loop: loop, keys: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Queue: ready})}
}

// Add asks for a sync of key that is in no hurry.
func (i *Idle[K]) Add(key K) { i.keys.Add(key) }

// AddAfter is Add after a delay.
func (i *Idle[K]) AddAfter(key K, delay time.Duration) { i.keys.AddAfter(key, delay) }

// Run hands keys over until ctx ends.
func (i *Idle[K]) Run(ctx context.Context) {
	context.AfterFunc(ctx, i.keys.ShutDown)
	for key, closed := i.keys.Get(); !closed && ctx.Err() == nil; key, closed = i.keys.Get() {
		i.awaitRoom()
		i.loop.Add(key)
		i.keys.Done(key)
	}
}

func (i *Idle[K]) awaitRoom() {
	limit := time.NewTimer(longestIdleWait)
	defer limit.Stop()
	for i.loop.queue.Len() >= fewKeys*i.loop.workers {
		select {
		case <-i.loop.taken:
		case <-limit.C:
			return
		}
	}
}
