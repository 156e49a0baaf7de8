package write

import (
	"context"
	"errors"

	"k8s.io/client-go/util/workqueue"
)

// atOnce is how many objects of one job, such as its pods, are written together.
const atOnce = 8

// Each makes one write for each item. It fails if one does, or if ctx ends, which may leave some out.
func Each[T any](ctx context.Context, items []T, do func(T) error) error {
	failures := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, atOnce, len(items), func(i int) { failures[i] = do(items[i]) })
	return errors.Join(append(failures, ctx.Err())...)
}
