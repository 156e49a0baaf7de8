package leader

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestATermOutlastsAPauseAndEndsOnceTheLeaseIsInOtherHands(t *testing.T) {
	withHeldLock(t, func(t *testing.T, l *lock, lease *slowLease, renew func() error) {
		l.changed = make(signal, 1)
		e, began := &Election{opts: Options{Elect: true}, kueue: new(kueueWatch), lock: l, changed: l.changed}, time.Now()
		err := e.leadUntilLost(t.Context(), func(term context.Context) error {
			time.AfterFunc(time.Minute, func() { _ = renew() })
			time.Sleep(30 * time.Second)
			e.Regain(term)
			if time.Since(began) != time.Minute || term.Err() != nil {
				t.Errorf("the pause ended after %s, with %v", time.Since(began), term.Err())
			}
			lease.holder = "them"
			_, _, _ = l.Get(term)
			<-term.Done()
			return nil
		})
		if took := time.Since(began); err == nil || took != time.Minute {
			t.Errorf("the term ended after %s with %v", took, err)
		}
	})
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
