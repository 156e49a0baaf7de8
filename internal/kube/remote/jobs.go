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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/dynamic/dynamiclister"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/kube/loop"
)

const kindRetry = 3 * time.Second

// ErrPending means that it is not known yet whether a worker has a kind. WatchWorkers tells when it is.
var ErrPending = errors.New("the kind has not been read yet")

// Jobs are the objects of one kind on one worker.
type Jobs struct {
	Client dynamic.NamespaceableResourceInterface
	// Cached is as Link.Workloads: a miss is a NotFound error, and does not prove that the name is free.
	Cached dynamiclister.Lister
}

// doubt is a fault that says nothing about the kind, such as an overloaded server. Nobody should give a job up for it.
type doubt string

func (d doubt) Error() string { return string(d) }
func (doubt) Unwrap() error   { return ErrPending }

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
			if _, tried := errors.AsType[doubt](err); !tried && errors.Is(err, ErrPending) {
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
		l.owner.announce(l.Name)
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
		l.owner.announce(l.Name)
	}
	name, said := kind.Kind+" of "+kind.GroupVersion().String(), ""
	for more := true; more; more = loop.Sleep(ctx, kindRetry) == nil {
		err := l.cacheKind(ctx, kind, func(jobs *Jobs) { said = ""; set(jobs, nil) })
		if said == "" {
			set(nil, ErrPending)
		}
		// A fault of the whole worker is the probe's to report.
		if l.ask(ctx) != nil {
			continue
		}
		fault := errors.New(explain(err, name))
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			fault = doubt(fmt.Sprintf("%s cannot be read: %v", name, fault))
		}
		if fault.Error() != said {
			said = fault.Error()
			klog.FromContext(ctx).Error(err, "A kind is unusable on a worker", "kind", name)
			set(nil, fault)
		}
	}
}

// cacheKind returns why the kind can no longer be cached.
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
	return mirror(ctx, informer, func(job *unstructured.Unstructured) {
		for _, touched := range l.owner.jobWatchers {
			touched(l, job)
		}
	}, func() {
		filled(&Jobs{Client: l.calling.Resource(resource), Cached: dynamiclister.New(informer.GetIndexer(), resource)})
	})
}
