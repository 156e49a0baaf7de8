package remote

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/kube/loop"
)

const longestFill = 2 * time.Minute

// runInformer runs an informer of *T until it fails or ctx ends, and returns why. An informer left to itself would go on
// serving a stale cache, with retries up to a minute apart. Once the cache is full, runInformer calls filled, and after
// that touched for what is in it and for each event.
func runInformer[T any](ctx context.Context, informer cache.SharedIndexInformer, touched func(*T), filled func()) error {
	// At a high verbosity client-go logs what it reads, which may be a Secret.
	ctx, fail := context.WithCancelCause(klog.NewContext(ctx, logr.Discard()))
	var running sync.WaitGroup
	defer running.Wait()
	defer fail(nil)
	err := errors.Join(
		informer.SetTransform(func(obj any) (any, error) {
			obj.(metav1.Object).SetManagedFields(nil)
			return obj, nil
		}),
		informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
			if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
				fail(err)
			}
		}))
	if err != nil {
		return err
	}
	running.Go(func() { informer.RunWithContext(ctx) })
	select {
	case <-informer.HasSyncedChecker().Done():
	case <-time.After(longestFill):
		return context.DeadlineExceeded
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	filled()
	if err := loop.WatchEach(informer, touched); err != nil {
		fail(err)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
