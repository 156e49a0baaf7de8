package loop

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestIdleKeysAreAllSyncedAndDelayNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sweep, urgent = 1000, -1
		ctx, stop := context.WithCancel(t.Context())
		var (
			l       *Loop[int]
			got     []int
			running sync.WaitGroup
		)
		l = New("test", Options{}, func(_ context.Context, key int) error {
			if got = append(got, key); len(got) == sweep+1 {
				stop()
			}
			if time.Sleep(time.Millisecond); key == 0 {
				l.Add(urgent)
			}
			return nil
		})
		idle := NewIdle(l)
		for key := range sweep {
			idle.Add(key)
		}
		running.Go(func() { idle.Run(ctx) })
		l.Run(ctx)
		running.Wait()
		if place := slices.Index(got, urgent); place < 0 || place > fewKeys+1 {
			t.Errorf("the urgent key was synced after %d others, want at most %d", place, fewKeys+1)
		}
	})
}
