package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/dynamic/dynamiclister"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/kube/loop"
)

// An unusable kind is polled, because the credential need not have the right to watch the worker's CRDs and roles.
const kindRetry = 3 * time.Second

// ErrPending means that it is not known yet whether a worker has a kind. Workers.Run reports a change when it is.
var ErrPending = errors.New("the kind has not been read yet")

// Jobs are the objects of one kind on one worker.
type Jobs struct {
	Client dynamic.NamespaceableResourceInterface
	// Cached has only the objects with this manager's origin label, so a miss does not prove that the name is free.
	Cached dynamiclister.Lister
}

// transientError says nothing about the kind, as when the server is overloaded. It wraps ErrPending, so that no job is given up for it.
type transientError string

func (e transientError) Error() string { return string(e) }
func (transientError) Unwrap() error   { return ErrPending }

type kindState struct {
	jobs *Jobs
	err  error
	stop context.CancelFunc
}

// Jobs returns the objects of a kind given to SetKinds. Any error but ErrPending says why this worker cannot run
// that kind for now, in words fit for a status. Such a kind is tried again every few seconds.
func (l *Link) Jobs(kind schema.GroupVersionKind) (*Jobs, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if state := l.kinds[kind]; state != nil {
		return state.jobs, state.err
	}
	return nil, ErrPending
}

// KindFaults returns, in order, why kinds are unusable, and whether every kind has been tried.
func (l *Link) KindFaults() (faults []string, complete bool) {
	kinds, _ := l.owner.wantedKinds()
	for _, kind := range kinds {
		if _, err := l.Jobs(kind); err != nil {
			if _, tried := errors.AsType[transientError](err); !tried && errors.Is(err, ErrPending) {
				return nil, false
			}
			faults = append(faults, err.Error())
		}
	}
	slices.Sort(faults)
	return faults, true
}

// followKinds keeps a cache of each wanted kind until ctx ends.
func (l *Link) followKinds(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		wanted, changed := l.owner.wantedKinds()
		l.mu.Lock()
		for kind, state := range l.kinds {
			if !slices.Contains(wanted, kind) {
				state.stop()
				delete(l.kinds, kind)
			}
		}
		for _, kind := range wanted {
			if l.kinds[kind] == nil {
				ctx, stop := context.WithCancel(ctx)
				state := &kindState{err: ErrPending, stop: stop}
				l.kinds[kind] = state
				running.Go(func() { l.followKind(ctx, kind, state) })
			}
		}
		l.mu.Unlock()
		l.owner.workerChanged(l.Name)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (l *Link) followKind(ctx context.Context, kind schema.GroupVersionKind, state *kindState) {
	set := func(jobs *Jobs, err error) {
		l.mu.Lock()
		state.jobs, state.err = jobs, err
		l.mu.Unlock()
		l.owner.workerChanged(l.Name)
	}
	name := kind.Kind + " of " + kind.GroupVersion().String()
	var published error
	for more := true; more; more = loop.Sleep(ctx, kindRetry) == nil {
		err := l.cacheKind(ctx, kind, func(jobs *Jobs) {
			published = nil
			set(jobs, nil)
		})
		if published == nil {
			set(nil, ErrPending)
		}
		// If the whole worker is failing, the probe reports that.
		if l.ping(ctx) != nil {
			continue
		}
		fault := errors.New(explain(err, name))
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			fault = transientError(fmt.Sprintf("%s cannot be read: %v", name, fault))
		}
		if published == nil || fault.Error() != published.Error() {
			published = fault
			klog.FromContext(ctx).Error(err, "A kind is unusable on a worker", "kind", name)
			set(nil, fault)
		}
	}
}

// cacheKind keeps the cache of one kind until that fails, and returns why. It calls filled once the cache is full.
func (l *Link) cacheKind(ctx context.Context, kind schema.GroupVersionKind, filled func(*Jobs)) error {
	served, err := l.probing.Discovery().ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if err != nil {
		return err
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group}, kind.Kind)
	}
	resource := kind.GroupVersion().WithResource(served.APIResources[i].Name)
	if err := l.tryWatch(ctx, resource); err != nil {
		return err
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(l.watching, resource, metav1.NamespaceAll, 0, byNamespace(), l.selectOurs).Informer()
	return runInformer(ctx, informer, l.handler.JobTouched, func() {
		filled(&Jobs{Client: l.calling.Resource(resource), Cached: dynamiclister.New(informer.GetIndexer(), resource)})
	})
}
