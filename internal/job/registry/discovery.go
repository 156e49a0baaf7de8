package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	rbacinformers "k8s.io/client-go/informers/rbac/v1"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	ourinformers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/loop"
)

const (
	// aggregatedRole is the ClusterRole that collects the operator's rights to the kinds that JobKinds describe.
	aggregatedRole = "sluice-custom-kinds"
	// Any role or authorizer can grant a right, so no watch would show it. A missing right is checked at this interval.
	rightsInterval = 3 * time.Second
)

// refreshKey asks for a refresh of the kind whose CRD has that name.
type refreshKey struct {
	name string
	// rightsOnly skips reading the CRD, which can be large, unless the operator's rights to the kind have changed.
	rightsOnly bool
	// second makes a later check a different key, since the loop keeps only one deadline for each key.
	second bool
}

// discovery keeps a Registry in step with CRDs, JobKinds and the operator's rights. It watches only the metadata of CRDs,
// and reads one in full only if its kind is enabled or has a JobKind.
type discovery struct {
	*Registry
	deletesJobs bool
	enabled     map[string]jobkind.Listing // by the name of the CRD

	crds, role cache.SharedIndexInformer
	jobKinds   listers.JobKindLister
	synced     []cache.InformerSynced
	loop       *loop.Loop[refreshKey]
	discovered chan struct{}

	// refreshing keeps the result of an older refresh from overwriting that of a newer one.
	refreshing sync.Mutex
	// caching is the context of the stores. A webhook's request can start a store, which must outlive that request.
	caching     context.Context
	stopCaching context.CancelFunc
	running     sync.WaitGroup
}

func newDiscovery(r *Registry, ours ourinformers.SharedInformerFactory, deletesJobs bool) (*discovery, error) {
	jobKinds := ours.Sluice().V1alpha1().JobKinds()
	d := &discovery{
		Registry: r, deletesJobs: deletesJobs, enabled: map[string]jobkind.Listing{}, jobKinds: jobKinds.Lister(), discovered: make(chan struct{}),
		crds: metadatainformer.NewFilteredMetadataInformer(r.clients.Metadata, crdResource(), metav1.NamespaceAll, 0, nil, nil).Informer(),
		role: rbacinformers.NewFilteredClusterRoleInformer(r.clients.Kube, 0, nil, func(opts *metav1.ListOptions) {
			opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", aggregatedRole).String()
		}),
	}
	d.caching, d.stopCaching = context.WithCancel(context.Background())
	d.synced = []cache.InformerSynced{d.crds.HasSynced, jobKinds.Informer().HasSynced}
	d.loop = loop.New("kinds", loop.Options{}, d.sync)
	for _, listing := range r.catalog.Builtin {
		if listing.Queued && (listing.Suspendable() || hasCRD(listing.Kind.GVR)) {
			d.enabled[listing.Kind.Name()] = listing
		}
	}
	_, err := loop.Watch(d.crds, d.crdChanged)
	return d, errors.Join(err,
		d.crds.SetTransform(func(obj any) (any, error) {
			crd := obj.(*metav1.PartialObjectMetadata)
			// kubectl keeps a copy of the whole CRD in an annotation.
			crd.Annotations, crd.ManagedFields = nil, nil
			return crd, nil
		}),
		loop.WatchEach(jobKinds.Informer(), func(kind *sluice.JobKind) {
			if verdict := d.Verdict(kind.Name); !verdict.IsAbout(kind) || !d.hasJobKind(kind.Name) {
				d.loop.Add(refreshKey{name: kind.Name})
			}
		}),
		loop.WatchEach(d.role, func(*rbacv1.ClusterRole) {
			for _, store := range d.Stores() {
				if store.Custom {
					// The API server's authorizer may learn of the role after we have.
					d.loop.AddAfter(refreshKey{name: store.Name(), rightsOnly: true}, rightsInterval/10)
					d.loop.AddAfter(refreshKey{name: store.Name(), rightsOnly: true, second: true}, rightsInterval)
				}
			}
		}),
	)
}

func (d *discovery) hasJobKind(name string) bool {
	_, err := d.jobKinds.Get(name)
	return err == nil
}

func (d *discovery) sawCRD(name string) bool {
	_, exists, _ := d.crds.GetStore().GetByKey(name) // An informer's store never fails.
	return exists
}

func (d *discovery) crdChanged(old, cur *metav1.PartialObjectMetadata) {
	if name := cmp.Or(cur, old).Name; d.enabled[name].Queued || d.hasJobKind(name) {
		d.loop.Add(refreshKey{name: name})
	}
	if cur == nil {
		d.notifyKindWatchers() // It may have left Workloads behind, even if its JobKind went first.
	}
}

// Run follows the kinds and caches their jobs until ctx ends, and returns once every cache has stopped.
func (r *Registry) Run(ctx context.Context) {
	d := r.discovery
	var watching sync.WaitGroup
	watching.Go(func() { d.crds.RunWithContext(ctx) })
	watching.Go(func() { d.role.RunWithContext(ctx) })
	if cache.WaitForCacheSync(ctx.Done(), d.synced...) && wait.PollUntilContextCancel(ctx, time.Second, true, d.discoverAll) == nil {
		close(d.discovered)
	}
	d.loop.Run(ctx)
	d.refreshing.Lock()
	d.stopCaching()
	d.refreshing.Unlock()
	d.running.Wait()
	watching.Wait()
}

func (d *discovery) discoverAll(ctx context.Context) (done bool, _ error) {
	var failures []error
	for name, listing := range d.enabled {
		if !hasCRD(listing.Kind.GVR) || d.sawCRD(name) {
			failures = append(failures, d.refresh(ctx, name))
		}
	}
	custom, _ := d.jobKinds.List(labels.Everything()) // A lister's List never fails.
	for _, kind := range custom {
		failures = append(failures, d.refresh(ctx, kind.Name))
	}
	err := errors.Join(failures...)
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot look at the job kinds, and will try again")
	}
	return err == nil, nil
}

func (d *discovery) sync(ctx context.Context, t refreshKey) error {
	if !t.rightsOnly {
		return d.refresh(ctx, t.name)
	}
	old := d.entry(t.name)
	if old.store == nil {
		return nil
	}
	missing, err := d.missingRights(ctx, old.store.Kind)
	switch {
	case err != nil:
		return err
	case missing != old.missingRights:
		return d.refresh(ctx, t.name)
	case missing != "":
		d.loop.AddAfter(refreshKey{name: t.name, rightsOnly: true}, rightsInterval)
	}
	return nil
}

// refresh inspects a kind with live reads, and starts, replaces or stops its store if anything has changed.
func (d *discovery) refresh(ctx context.Context, name string) error {
	d.refreshing.Lock()
	defer d.refreshing.Unlock()
	found, kind, err := d.inspect(ctx, name)
	if err != nil || d.caching.Err() != nil {
		return errors.Join(err, d.caching.Err())
	}
	if found.missingRights != "" {
		d.loop.AddAfter(refreshKey{name: name, rightsOnly: true}, rightsInterval)
	}
	if found == d.entry(name).finding {
		return nil
	}
	next := kindEntry{finding: found}
	if kind != nil {
		if next.store, err = d.startStore(kind, found); err != nil {
			return fmt.Errorf("caching %s: %w", name, err)
		}
	}
	d.set(name, next)
	klog.FromContext(ctx).Info("A job kind has changed", "kind", name, "queued", found.installed && found.missingRights == "", "message", found.Message)
	return nil
}

// startStore makes a store. Without the rights or a valid JobKind it stays empty, but lets the webhooks suspend new jobs.
func (d *discovery) startStore(kind *jobkind.Kind, found finding) (*Store, error) {
	store, err := newStore(d.clients.Dynamic, kind, d.ManageUnlabelled, d.copied)
	if err != nil {
		return nil, err
	}
	store.Custom, store.permitted = found.custom, found.installed && found.missingRights == ""
	err = errors.Join(loop.WatchEach(store.informer, d.notifyJobWatchers),
		store.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
			if apierrors.IsForbidden(err) {
				d.loop.Add(refreshKey{name: kind.Name(), rightsOnly: true})
			} else if !apierrors.IsNotFound(err) { // The CRD is coming or going, and its own event follows.
				cache.DefaultWatchErrorHandler(ctx, reflector, err)
			}
		}))
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, store.stop = context.WithCancel(d.caching)
	if store.permitted {
		d.running.Go(func() { store.informer.RunWithContext(ctx) })
	}
	return store, nil
}

// hasCRD is false for Kubernetes' own kinds, which are always installed.
func hasCRD(resource schema.GroupVersionResource) bool { return strings.Contains(resource.Group, ".") }

func crdResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}
