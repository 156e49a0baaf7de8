package responder

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/kube/loop"
)

const (
	// Over time a budget's work takes a tenth of a core. After a rest it may take a second at once.
	restPerWork = 10
	mostSaved   = restPerWork * time.Second

	// A report's age is counted in the time that it took to make, so a small cluster's is always fresh. One that
	// is aging is still given out while the next is made.
	agingAfter   = 12
	expiredAfter = 25
)

// budget runs one piece of work at a time, and spaces them out.
type budget struct {
	// turn holds the time until which the work so far is being paid for.
	turn chan time.Time
}

func newBudget() *budget {
	b := &budget{turn: make(chan time.Time, 1)}
	b.turn <- time.Time{}
	return b
}

// spend returns how long work took. It fails if ctx ends before work may begin.
func (b *budget) spend(ctx context.Context, work func()) (time.Duration, error) {
	var paid time.Time
	select {
	case paid = <-b.turn:
		defer func() { b.turn <- paid }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if err := loop.Sleep(ctx, time.Until(paid.Add(-mostSaved))); err != nil {
		return 0, err
	}
	began := time.Now()
	work()
	took := time.Since(began)
	if paid.Before(began) {
		paid = began
	}
	paid = paid.Add(restPerWork * took)
	return took, nil
}

// reports makes a report when one is wanted, and shares it.
type reports struct {
	produce func(context.Context) *report
	latest  atomic.Pointer[edition]
	wanted  chan *edition

	// mu guards coming, the edition that is being made or is next.
	mu     sync.Mutex
	coming *edition
}

// edition may be read once done is closed.
type edition struct {
	done           chan struct{}
	report         *report
	aging, expires time.Time
}

func newReports(produce func(context.Context) *report) *reports {
	return &reports{produce: produce, wanted: make(chan *edition, 1)}
}

func (r *reports) run(ctx context.Context) {
	var expired <-chan time.Time
	for budget := newBudget(); ; {
		select {
		case <-ctx.Done():
			return
		case <-expired:
			r.latest.Store(nil)
		case e := <-r.wanted:
			took, err := budget.spend(ctx, func() { e.report = r.produce(ctx) })
			if err != nil {
				return
			}
			began := time.Now().Add(-took)
			e.aging, e.expires = began.Add(agingAfter*took), began.Add(expiredAfter*took)
			expired = time.After(time.Until(e.expires))
			r.latest.Store(e)
			r.mu.Lock()
			r.coming = nil
			r.mu.Unlock()
			close(e.done)
		}
	}
}

func (r *reports) want() *edition {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.coming == nil {
		r.coming = &edition{done: make(chan struct{})}
		r.wanted <- r.coming
	}
	return r.coming
}

// get returns a recent report, the last that it has shown to suits. If one does not suit, it tries a few newer ones.
func (r *reports) get(ctx context.Context, suits func(*report) bool) (latest *report, _ error) {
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
		if latest = e.report; suits(latest) {
			break
		}
	}
	return latest, nil
}
