package loop

import (
	"context"
	"time"
)

const (
	// A loop has room for low-priority keys while it has fewer keys than this for each worker.
	fewKeys = 4
	// A key is handed over after this long even without room, so that constant load cannot starve it.
	longestWaitForRoom = 100 * time.Millisecond
)

// LowPriority keeps keys that are in no hurry, and hands them to a loop whenever that has room.
// So a key that is added to the loop itself never waits behind a large number of them.
type LowPriority[K comparable] struct {
	loop *Loop[K]
	keys *queue[K]
}

// NewLowPriority returns a LowPriority that accepts keys at once and hands them over when it runs.
func NewLowPriority[K comparable](loop *Loop[K]) *LowPriority[K] {
	return &LowPriority[K]{loop: loop, keys: newQueue[K](loop.queue.name, Options{Clock: loop.queue.clock})}
}

// Add asks for a sync of key that is in no hurry.
func (p *LowPriority[K]) Add(key K) { p.keys.Add(key) }

// AddAfter is Add after a delay.
func (p *LowPriority[K]) AddAfter(key K, delay time.Duration) { p.keys.AddAfter(key, delay) }

// Run hands keys over until ctx ends.
func (p *LowPriority[K]) Run(ctx context.Context) {
	track(ctx, p.keys)
	context.AfterFunc(ctx, p.keys.ShutDown)
	for key, closed := p.keys.Get(); !closed && ctx.Err() == nil; key, closed = p.keys.Get() {
		p.awaitRoom()
		p.loop.Add(key)
		p.keys.Done(key)
	}
}

func (p *LowPriority[K]) awaitRoom() {
	limit := p.keys.clock.NewTimer(longestWaitForRoom)
	defer limit.Stop()
	for p.loop.queue.Len() >= fewKeys*p.loop.workers {
		select {
		case <-p.loop.taken:
		case <-limit.C():
			return
		}
	}
}
