package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

type listWatcher[L metav1.ListInterface] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow runs tasks, and shows see each version of an object that is stored from then on, until it is done. It returns when that was.
func follow[T any, L metav1.ListInterface](ctx context.Context, d *driver, objects listWatcher[L], see func(*T) (done bool, _ error), tasks ...func(context.Context) error) (ended time.Time, _ error) {
	list, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return ended, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: objects.Watch})
	if err != nil {
		return ended, err
	}
	defer watcher.Stop()
	err = together(ctx, append(tasks, func(ctx context.Context) (err error) {
		for done := false; !done && err == nil; ended = time.Now() {
			select {
			case event := <-watcher.ResultChan():
				object, ok := any(event.Object).(*T)
				if !ok {
					return errors.Join(errors.New("the watch has ended"), ctx.Err())
				}
				done, err = see(object)
			case <-ctx.Done():
				err = fmt.Errorf("waiting for a %T to change: %w", new(T), ctx.Err())
			case <-time.After(5 * time.Second):
				if d.operator != nil {
					err = d.operator.Alive()
				}
			}
		}
		return err
	})...)
	return ended, err
}

// forEach calls do, from several goroutines, for each of the first count names that come.
func forEach(ctx context.Context, names <-chan string, count, goroutines int, do func(context.Context, string) error) error {
	return inParallel(ctx, count, goroutines, func(ctx context.Context, _ int) error {
		select {
		case name := <-names:
			return do(ctx, name)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
