package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func wantWork(t *testing.T, tracker *Tracker, want ...string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for _, w := range tracker.Work() {
		got = append(got, fmt.Sprint(w.Loop, " ", w.Key, " ", w.State, " ", w.Due.Sub(w.Set)))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Fatalf("the work is %q, want %q", got, want)
	}
}

func TestAKeyIsListedUntilItsLastSyncHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		ctx, stop := context.WithCancel(WithTracker(t.Context(), &tracker))
		defer stop()
		clock, results := clocktesting.NewFakeClock(time.Now()), make(chan error)
		l := New("test", Options{Clock: clock}, func(context.Context, string) error { return <-results })
		l.Add("a")
		l.Add("b")
		go l.Run(ctx)
		wantWork(t, &tracker, "test a Running 0s", "test b Queued 0s")

		l.Add("a")
		results <- nil
		wantWork(t, &tracker, "test a Queued 0s", "test b Running 0s")
		results <- errors.New("refused")
		results <- nil
		wantWork(t, &tracker, "test b Delayed 5ms")
		clock.Step(firstRetry)
		wantWork(t, &tracker, "test b Running 0s")
		results <- nil
		wantWork(t, &tracker)

		// The earliest timer counts, and an earlier sync does not cancel it.
		for _, delay := range []time.Duration{time.Hour, time.Second, time.Minute, 0} {
			l.AddAfter("c", delay)
		}
		results <- nil
		wantWork(t, &tracker, "test c Delayed 1s")
		clock.Step(time.Second)
		results <- nil
		wantWork(t, &tracker)

		slow := NewLowPriority(l)
		go slow.Run(ctx)
		slow.AddAfter("d", time.Minute)
		wantWork(t, &tracker, "test d Delayed 1m0s")
		stop()
		wantWork(t, &tracker)
	})
}

func TestTheNextRoundIsAlwaysListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		ctx, stop := context.WithCancel(WithTracker(t.Context(), &tracker))
		defer stop()
		rounds := make(chan struct{})
		go Every(ctx, "test", nil, time.Second, func(context.Context) { <-rounds })
		for range 2 {
			wantWork(t, &tracker, "test round Delayed 1s", "test round Running 0s")
			rounds <- struct{}{}
			wantWork(t, &tracker, "test round Delayed 1s")
			time.Sleep(time.Second)
		}
		rounds <- struct{}{}
	})
}
