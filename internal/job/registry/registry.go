// Package registry knows which kinds of job are queued in a live cluster, caches their jobs, and decides which
// jobs are Sluice's to manage. It follows CRDs, JobKinds and the operator's own rights, and writes nothing.
package registry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/metadata"

	"github.com/sluice/sluice/generated/clientset/versioned"
	ourinformers "github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
)

// Clients are how a Registry reaches the API server.
type Clients struct {
	Kube     kubernetes.Interface
	Ours     versioned.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
}

// Registry has a Store for each kind that is queued now, and decides which jobs Sluice manages. It runs on every replica.
type Registry struct {
	// ManageUnlabelled is the option of that name.
	ManageUnlabelled bool
	// NamespaceSelector matches the namespaces whose jobs are queued.
	NamespaceSelector *metav1.LabelSelector

	clients    Clients
	namespaces corelisters.NamespaceLister
	catalog    *builtin.Catalog
	external   []schema.GroupKind
	copied     []string // the option AnnotationKeysToCopy
	// externalResources remembers the resource of each external GroupVersionKind.
	externalResources sync.Map
	discovery         *discovery

	mu           sync.RWMutex         // Guards the fields below.
	entries      map[string]kindEntry // by the name of the CRD
	stores       map[schema.GroupKind]*Store
	changed      chan struct{} // closed at the next change of any kind
	jobWatchers  []func(*jobkind.Job)
	kindWatchers []func()
}

// New returns a Registry that works once it runs. It must be called before the factories start.
func New(clients Clients, kube informers.SharedInformerFactory, ours ourinformers.SharedInformerFactory, opts jobkind.Options) (*Registry, error) {
	r := &Registry{
		ManageUnlabelled: opts.ManageUnlabelled, NamespaceSelector: opts.Selector(),
		clients: clients, namespaces: kube.Core().V1().Namespaces().Lister(), external: opts.External, copied: opts.AnnotationKeysToCopy,
		entries: map[string]kindEntry{}, stores: map[schema.GroupKind]*Store{}, changed: make(chan struct{}),
	}
	var err error
	if r.catalog, err = builtin.NewCatalog(opts); err != nil {
		return nil, err
	}
	for _, kind := range opts.External {
		if listing := r.catalog.Builtin[kind]; listing.Queued {
			return nil, fmt.Errorf("integrations.externalFrameworks names %s, which integrations.frameworks enables as %s", kind, listing.Framework)
		}
	}
	r.discovery, err = newDiscovery(r, ours, opts.DeletesJobs)
	return r, err
}

// Discovered is closed once every kind that existed at the start has been inspected, whatever was found.
func (r *Registry) Discovered() <-chan struct{} { return r.discovery.discovered }

// set replaces what is known of a kind, and stops its old store. If next is zero, the kind is forgotten.
func (r *Registry) set(name string, next kindEntry) {
	r.mu.Lock()
	if old := r.entries[name].store; old != nil {
		old.stop()
		delete(r.stores, old.GVK.GroupKind())
	}
	r.entries[name] = next
	if next.store != nil {
		r.stores[next.store.GVK.GroupKind()] = next.store
	} else if next == (kindEntry{}) {
		delete(r.entries, name)
	}
	r.mu.Unlock()
	r.notifyKindWatchers()
}

func (r *Registry) notifyKindWatchers() {
	r.mu.Lock()
	close(r.changed)
	r.changed = make(chan struct{})
	watchers := r.kindWatchers
	r.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
}

func (r *Registry) entry(name string) kindEntry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.entries[name]
}

// Verdict says whether the JobKind of that name works. It is empty if there is no such JobKind.
func (r *Registry) Verdict(name string) Verdict {
	if entry := r.entry(name); entry.UID != "" {
		return entry.Verdict
	}
	return Verdict{}
}

// Queues reports whether a kind is enabled or described by a JobKind, and is installed.
func (r *Registry) Queues(kind schema.GroupKind) bool {
	if b := r.catalog.Builtin[kind]; b.Queued && !b.Suspendable() {
		return !hasCRD(b.Kind.GVR) || r.entry(b.Kind.Name()).installed
	}
	return r.Store(kind) != nil
}

// While calls run whenever kind starts to be queued, with a context that ends when it no longer is.
// It returns once ctx has ended and run has returned.
func (r *Registry) While(ctx context.Context, kind schema.GroupKind, run func(context.Context)) {
	for r.await(ctx, kind, true) {
		queued, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { run(queued) })
		r.await(ctx, kind, false)
		cancel()
		running.Wait()
	}
}

func (r *Registry) await(ctx context.Context, kind schema.GroupKind, queued bool) bool {
	for ctx.Err() == nil {
		r.mu.RLock()
		changed := r.changed
		r.mu.RUnlock()
		if r.Queues(kind) == queued {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// WatchJobs calls touched with the old and the new version of a job at each later event, whatever the job's kind.
func (r *Registry) WatchJobs(touched func(*jobkind.Job)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobWatchers = append(r.jobWatchers, touched)
}

// WatchKinds calls changed whenever a kind has come or gone, or its descriptor or verdict has changed.
func (r *Registry) WatchKinds(changed func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kindWatchers = append(r.kindWatchers, changed)
}

func (r *Registry) notifyJobWatchers(job *jobkind.Job) {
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

// Lookup is Store for a webhook. Another replica may have seen the kind first, so an unknown kind is inspected at once.
func (r *Registry) Lookup(ctx context.Context, resource schema.GroupResource) (*Store, error) {
	name := resource.String()
	if store := r.entry(name).store; store != nil {
		return store, nil
	}
	err := r.discovery.refresh(ctx, name)
	return r.entry(name).store, err
}

// Stores returns the jobs of every kind, in a fixed order.
func (r *Registry) Stores() []*Store {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.stores), func(a, b *Store) int { return strings.Compare(a.GVR.String(), b.GVR.String()) })
}

// Find returns the cached jobs, of any kind, that have that dependency.
func (r *Registry) Find(dependency Dependency) []*jobkind.Job {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var jobs []*jobkind.Job
	for _, store := range r.stores {
		objects, _ := store.informer.GetIndexer().ByIndex(dependencyIndex, string(dependency)) // The index exists.
		jobs = append(jobs, views(objects)...)
	}
	return jobs
}
