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

// costs are the figures of what a load takes for each of its units.
type costs struct {
	unit                                    string
	writes, reads, webhooks, cpu, serverCPU figure
}

func costsOf(load, unit string) costs {
	each := func(what, suffix string) figure { return lower(load + ": " + what + " per " + unit + suffix) }
	return costs{
		unit: unit, writes: each("API writes", ""), reads: each("live reads", ""), webhooks: each("webhook calls", ""),
		cpu: each("operator CPU", ", ms"), serverCPU: each("API server and etcd CPU", ", ms"),
	}
}

// measure runs a load of so many units between two rests of the operator, and adds the costs to its figures.
func (c costs) measure(ctx context.Context, d *driver, units int, load func() (figures, error)) (figures, error) {
	before, err := d.awaitRest(ctx)
	if err != nil {
		return nil, err
	}
	f, err := load()
	if err != nil {
		return nil, err
	}
	after, err := d.awaitRest(ctx)
	if err != nil {
		return f, err
	}
	writes, count := after.writes[len(before.writes):], float64(units)
	printWrites(writes, units, c.unit)
	f[c.writes], f[c.reads], f[c.webhooks] = float64(len(writes))/count, (after.reads-before.reads)/count, (after.webhookCalls-before.webhookCalls)/count
	f[c.cpu], f[c.serverCPU] = milliseconds(after.cpu-before.cpu)/count, milliseconds(after.serverCPU-before.serverCPU)/count
	return f, nil
}
