package loop

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

// queue is client-go's workqueue with a fair order, and with a record of its keys for a Tracker.
type queue[K comparable] struct {
	workqueue.TypedDelayingInterface[K]
	name  string
	clock clock.WithTicker

	// mu guards the fields below. The workqueue calls Push and Pop with its own lock held, so mu is taken second.
	mu     sync.Mutex
	queued fairOrder[K]
	// running counts, because the next worker may take a key before the last one has been struck off.
	running map[K]int
	timers  map[K]Timer
}

func newQueue[K comparable](name string, opts Options) *queue[K] {
	timeSource := cmp.Or[clock.WithTicker](opts.Clock, clock.RealClock{})
	q := &queue[K]{name: name, clock: timeSource, queued: fairOrder[K]{keys: map[string][]K{}}, running: map[K]int{}, timers: map[K]Timer{}}
	ready := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Name: name, MetricsProvider: opts.Metrics, Clock: timeSource, Queue: storage[K]{q}})
	q.TypedDelayingInterface = workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{
		Name: name, MetricsProvider: opts.Metrics, Clock: timeSource, Queue: ready,
	})
	return q
}

// AddAfter records only a key's earliest timer, since the workqueue keeps no other.
func (q *queue[K]) AddAfter(key K, delay time.Duration) {
	if delay > 0 {
		now := q.clock.Now()
		q.mu.Lock()
		if old := q.timers[key]; !old.Due.After(now) || now.Add(delay).Before(old.Due) {
			q.timers[key] = Timer{Set: now, Due: now.Add(delay)}
		}
		q.mu.Unlock()
	}
	q.TypedDelayingInterface.AddAfter(key, delay)
}

func (q *queue[K]) Done(key K) {
	q.TypedDelayingInterface.Done(key)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running[key]--
	if q.running[key] == 0 {
		delete(q.running, key)
	}
}

func (q *queue[K]) work() (all []Work) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for key := range q.running {
		all = append(all, Work{Loop: q.name, Key: fmt.Sprint(key), State: Running})
	}
	for _, keys := range q.queued.keys {
		for _, key := range keys {
			all = append(all, Work{Loop: q.name, Key: fmt.Sprint(key), State: Queued})
		}
	}
	for key, timer := range q.timers {
		// A timer that was set just as an earlier one fired is merged into that one, and leaves its record behind.
		if q.clock.Since(timer.Due) > time.Second {
			delete(q.timers, key)
			continue
		}
		all = append(all, Work{Loop: q.name, Key: fmt.Sprint(key), State: Delayed, Timer: timer})
	}
	return all
}

// storage is where the workqueue keeps the keys that wait for a worker.
type storage[K comparable] struct{ q *queue[K] }

func (s storage[K]) Push(key K) {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	s.q.queued.push(key)
}

// Pop also drops the record of a timer that has fired, since the sync that it asked for now begins.
func (s storage[K]) Pop() K {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	key := s.q.queued.pop()
	s.q.running[key]++
	if timer, ok := s.q.timers[key]; ok && !timer.Due.After(s.q.clock.Now()) {
		delete(s.q.timers, key)
	}
	return key
}

// Len needs no lock: the size changes only under the workqueue's own, which the caller has.
func (s storage[K]) Len() int { return s.q.queued.size }

// Touch leaves a key that is added again in its position.
func (storage[K]) Touch(K) {}
