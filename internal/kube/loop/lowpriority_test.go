package loop

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestLowPriorityKeysAreAllSyncedAndDelayNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sweep, urgent = 1000, -1
		ctx, stop := context.WithCancel(t.Context())
		var (
			l       *Loop[int]
			got     []int
			running sync.WaitGroup
		)
		l = New("test", Options{}, func(_ context.Context, key int) error {
			got = append(got, key)
			if len(got) == sweep+1 {
				stop()
			}
			time.Sleep(time.Millisecond)
			if key == 0 {
				l.Add(urgent)
			}
			return nil
		})
		low := NewLowPriority(l)
		for key := range sweep {
			low.Add(key)
		}
		running.Go(func() { low.Run(ctx) })
		l.Run(ctx)
		running.Wait()
		if position := slices.Index(got, urgent); position < 0 || position > fewKeys+1 {
			t.Errorf("the urgent key was synced after %d others, want at most %d", position, fewKeys+1)
		}
	})
}
