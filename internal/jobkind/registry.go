package jobkind

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/sluice/sluice/internal/loop"
)

// Options say which jobs are queued.
type Options struct {
	// Frameworks names the built-in kinds to enable.
	Frameworks []string
	// Namespace is the operator's own, whose jobs are never queued.
	Namespace string
	// ManageUnlabelled holds jobs that name no queue too.
	ManageUnlabelled bool
	// NamespaceSelector limits queueing to the namespaces that it matches. Nil matches all.
	NamespaceSelector *metav1.LabelSelector
}

// Registry holds the kinds that are queued now, each with a running cache, and decides which jobs are ours.
type Registry struct {
	// ManageUnlabelled is the option of that name.
	ManageUnlabelled bool
	// NamespaceSelector matches the namespaces whose jobs are queued.
	NamespaceSelector *metav1.LabelSelector

	ctx        context.Context
	running    sync.WaitGroup
	dynamic    dynamic.Interface
	kube       kubernetes.Interface
	namespaces corelisters.NamespaceLister
	selector   labels.Selector

	mu           sync.RWMutex // Guards the fields below.
	stores       map[schema.GroupKind]*Store
	jobWatchers  []func(*Job)
	kindWatchers []func()
}

// NewRegistry starts caching the jobs of the enabled kinds, until ctx ends.
func NewRegistry(ctx context.Context, client dynamic.Interface, kube kubernetes.Interface, factory informers.SharedInformerFactory, opts Options) (*Registry, error) {
	r := &Registry{
		ManageUnlabelled: opts.ManageUnlabelled, NamespaceSelector: namespaceSelector(opts),
		ctx: ctx, dynamic: client, kube: kube, namespaces: factory.Core().V1().Namespaces().Lister(),
		stores: map[schema.GroupKind]*Store{},
	}
	var err error
	if r.selector, err = metav1.LabelSelectorAsSelector(r.NamespaceSelector); err != nil {
		return nil, fmt.Errorf("managedJobsNamespaceSelector: %w", err)
	}
	for _, framework := range opts.Frameworks {
		kind, err := Builtin(framework)
		if err != nil {
			return nil, err
		}
		if err := r.Add(kind); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Shutdown stops the caches and waits for them.
func (r *Registry) Shutdown() {
	for _, store := range r.Stores() {
		store.stop()
	}
	r.running.Wait()
}

// Add starts queueing a kind, in place of any earlier description of it.
func (r *Registry) Add(kind *Kind) error {
	store, err := newStore(r.dynamic, kind, r.ManageUnlabelled)
	if err != nil {
		return err
	}
	if err := loop.WatchEach(store.informer, r.jobTouched); err != nil {
		return err
	}
	var ctx context.Context
	ctx, store.stop = context.WithCancel(r.ctx)
	r.replace(kind.GVK.GroupKind(), store)
	r.running.Go(func() { store.run(ctx) })
	return nil
}

// Remove stops queueing a kind.
func (r *Registry) Remove(kind schema.GroupKind) { r.replace(kind, nil) }

func (r *Registry) replace(kind schema.GroupKind, store *Store) {
	r.mu.Lock()
	if old := r.stores[kind]; old != nil {
		old.stop()
		delete(r.stores, kind)
	}
	if store != nil {
		r.stores[kind] = store
	}
	watchers := r.kindWatchers
	r.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
}

// WatchJobs calls touched with each version of a job that a later event carries, whatever its kind.
func (r *Registry) WatchJobs(touched func(*Job)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobWatchers = append(r.jobWatchers, touched)
}

// WatchKinds calls changed after each Add and Remove.
func (r *Registry) WatchKinds(changed func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kindWatchers = append(r.kindWatchers, changed)
}

func (r *Registry) jobTouched(job *Job) {
	r.mu.RLock()
	watchers := r.jobWatchers
	r.mu.RUnlock()
	for _, touched := range watchers {
		touched(job)
	}
}

// Store returns the jobs of a kind, or nil if it is not queued.
func (r *Registry) Store(kind schema.GroupKind) *Store {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.stores[kind]
}

// Stores returns the jobs of every kind, in a fixed order.
func (r *Registry) Stores() []*Store {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.stores), func(a, b *Store) int { return strings.Compare(a.GVR.String(), b.GVR.String()) })
}

// Find returns the cached jobs, of any kind, that depend on topic.
func (r *Registry) Find(topic Topic) []*Job {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var jobs []*Job
	for _, store := range r.stores {
		objects, _ := store.informer.GetIndexer().ByIndex(topicIndex, string(topic)) // The index exists.
		jobs = append(jobs, views(objects)...)
	}
	return jobs
}
