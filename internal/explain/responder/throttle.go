package responder

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/kube/loop"
)

const (
	// Each unit of work occupies a throttle for timePerWork units of time, so in the long run its work takes a tenth of a core.
	timePerWork = 10
	// maxBacklog lets a throttle that was idle do a second of work without a pause.
	maxBacklog = timePerWork * time.Second
)

// throttle runs one piece of work at a time, and pauses between them to bound the CPU that they use.
type throttle struct {
	// turn is a lock that a context can interrupt. Its one value is the time until which past work occupies the throttle.
	turn chan time.Time
}

func newThrottle() *throttle {
	t := &throttle{turn: make(chan time.Time, 1)}
	t.turn <- time.Time{}
	return t
}

// run waits for its turn, and returns how long work took. It fails if ctx ends before work may begin.
func (t *throttle) run(ctx context.Context, work func()) (time.Duration, error) {
	var busyUntil time.Time
	select {
	case busyUntil = <-t.turn:
		defer func() { t.turn <- busyUntil }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if err := loop.Sleep(ctx, time.Until(busyUntil.Add(-maxBacklog))); err != nil {
		return 0, err
	}
	began := time.Now()
	work()
	took := time.Since(began)
	if busyUntil.Before(began) {
		busyUntil = began
	}
	busyUntil = busyUntil.Add(timePerWork * took)
	return took, nil
}
