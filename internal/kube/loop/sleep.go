package loop

import (
	"context"
	"time"
)

// Sleep waits for d, and fails if ctx has ended by then.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
