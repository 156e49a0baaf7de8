package leader

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestATermEndsTheMomentThatTheRightToWriteDoes(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*Election, *slowLease)
		want  time.Duration
	}{
		"no renewal": {func(*Election, *slowLease) {}, 10 * time.Second},
		"one more renewal": {func(e *Election, _ *slowLease) {
			_ = e.lock.Update(context.Background(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"})
		}, 13 * time.Second},
		"seen in other hands": {func(e *Election, lease *slowLease) {
			lease.holder = "them"
			_, _, _ = e.lock.Get(context.Background())
		}, 3 * time.Second},
	} {
		withHeldLock(t, func(t *testing.T, l *lock, lease *slowLease, _ func() error) {
			l.changed = make(signal, 1)
			e, began := &Election{opts: Options{Elect: true}, kueue: new(kueueWatch), lock: l, changed: l.changed}, time.Now()
			err := e.leadUntilLost(t.Context(), func(term context.Context) error {
				time.Sleep(3 * time.Second)
				c.event(e, lease)
				<-term.Done()
				return nil
			})
			if took := time.Since(began); err == nil || took != c.want {
				t.Errorf("%s: the term ended after %s with %v, want %s and an error", name, took, err, c.want)
			}
		})
	}
}

func TestTheWaitForKueueEndsWhenItsLastLeaseExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		e := &Election{lock: new(lock), kueue: &kueueWatch{expiry: map[string]time.Time{"a/lease": began.Add(5 * time.Second), "b/lease": began.Add(15 * time.Second)}}}
		if gone := e.awaitNoKueue(t.Context()); !gone || time.Since(began) != 15*time.Second {
			t.Errorf("got %t after %s", gone, time.Since(began))
		}
	})
}
