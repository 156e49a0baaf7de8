package responder

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/kube/loop"
)

// A report's lifetime is a multiple of the time that it took to make, so the report of a small cluster is always fresh. An aging
// report is still handed out while the next one is made.
const (
	agingAfter   = 12
	expiredAfter = 25
)

// reportCache makes a report on demand, and shares it among concurrent questions until it expires.
type reportCache struct {
	produce func(context.Context) *report
	latest  atomic.Pointer[futureReport]
	wanted  chan *futureReport

	// mu guards next, the report that is being made or has been asked for.
	mu   sync.Mutex
	next *futureReport
}

// futureReport is a report that may not be made yet. Its other fields may be read once done is closed.
type futureReport struct {
	done           chan struct{}
	report         *report
	aging, expires time.Time
}

func newReportCache(produce func(context.Context) *report) *reportCache {
	return &reportCache{produce: produce, wanted: make(chan *futureReport, 1)}
}

func (r *reportCache) run(ctx context.Context) {
	var expired <-chan time.Time
	limit := newThrottle()
	for {
		select {
		case <-ctx.Done():
			return
		case <-expired:
			r.latest.Store(nil)
		case e := <-r.wanted:
			took, err := limit.run(ctx, func() { e.report = r.produce(ctx) })
			if err != nil {
				return
			}
			began := time.Now().Add(-took)
			e.aging, e.expires = began.Add(agingAfter*took), began.Add(expiredAfter*took)
			expired = time.After(time.Until(e.expires))
			r.latest.Store(e)
			r.mu.Lock()
			r.next = nil
			r.mu.Unlock()
			close(e.done)
		}
	}
}

func (r *reportCache) want() *futureReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &futureReport{done: make(chan struct{})}
		r.wanted <- r.next
	}
	return r.next
}

// get returns a recent report for which suits is true. If a few newer reports do not suit either, it returns the last of them. In either
// case suits was last called with the result.
func (r *reportCache) get(ctx context.Context, suits func(*report) bool) (latest *report, _ error) {
	if e, now := r.latest.Load(), time.Now(); e != nil && now.Before(e.expires) && suits(e.report) {
		if now.After(e.aging) {
			r.want()
		}
		return e.report, nil
	}
	for _, pause := range []time.Duration{0, 0, 100 * time.Millisecond, time.Second} {
		if err := loop.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		e := r.want()
		select {
		case <-e.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		latest = e.report
		if suits(latest) {
			break
		}
	}
	return latest, nil
}
