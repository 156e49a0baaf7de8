package leader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	pageSize      = 5000
	relistPeriod  = time.Second
	comparePeriod = 20 * time.Millisecond
)

// CatchUp returns once store, which an unfiltered informer of resource fills, has seen every add, update
// and delete that was stored before the call. A new leader needs this, since its predecessor's last
// admissions may still be on their way.
func CatchUp(ctx context.Context, client metadata.Interface, resource schema.GroupVersionResource, store cache.Store) error {
	return CatchUpSelected(ctx, client, resource, metav1.ListOptions{}, store)
}

// CatchUpSelected is CatchUp for an informer that has a label or field selector.
func CatchUpSelected(ctx context.Context, client metadata.Interface, resource schema.GroupVersionResource, selection metav1.ListOptions, store cache.Store) error {
	if store.LastStoreSyncResourceVersion() == "" {
		return errors.New("the caches do not tell their versions: client-go's feature AtomicFIFO must be on")
	}
	var live *listing
	err := wait.PollUntilContextCancel(ctx, relistPeriod, true, func(ctx context.Context) (bool, error) {
		var err error
		live, err = list(ctx, client.Resource(resource), selection)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot list, and will try again", "resource", resource.Resource)
		}
		return err == nil, nil
	})
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, comparePeriod, true, func(context.Context) (bool, error) { return live.seenBy(store), nil })
	}
	if err != nil {
		return fmt.Errorf("catching up with %s: %w", resource.Resource, err)
	}
	return nil
}

// listing is what existed at one version.
type listing struct {
	version string
	// newest is the highest version among the objects, and empty if there were none.
	newest string
	uids   sets.Set[types.UID]
}

func list(ctx context.Context, client metadata.ResourceInterface, opts metav1.ListOptions) (*listing, error) {
	live := &listing{uids: sets.New[types.UID]()}
	opts.Limit = pageSize
	for {
		page, err := client.List(ctx, opts)
		if err != nil {
			return nil, err
		}
		live.version = page.ResourceVersion
		for i := range page.Items {
			live.uids.Insert(page.Items[i].UID)
			if version := page.Items[i].ResourceVersion; !atLeast(live.newest, version) {
				live.newest = version
			}
		}
		if page.Continue == "" {
			return live, nil
		}
		opts.Continue = page.Continue
	}
}

// seenBy reports whether store has caught up with the listing. Comparing it with the list's version is not enough.
// That version counts the writes to all resources, so the store of a quiet resource reaches it only with the next
// bookmark, up to a minute later. A bookmark calls no event handler, which is why the caller has to poll.
func (l *listing) seenBy(store cache.Store) bool {
	seen := store.LastStoreSyncResourceVersion()
	if atLeast(seen, l.version) {
		return true
	}
	// A watch is ordered, so a store that has seen the newest object has seen every add and update. Only deletes remain.
	if l.newest != "" && !atLeast(seen, l.newest) {
		return false
	}
	for _, obj := range store.List() {
		if cached, err := meta.Accessor(obj); err != nil || !l.uids.Has(cached.GetUID()) {
			return false
		}
	}
	return true
}

func atLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}
