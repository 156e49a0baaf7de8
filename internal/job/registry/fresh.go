package registry

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/kube/leader"
)

// CatchUp returns once the cache of each kind is as fresh as a live read made after the call. It fails if one is still being filled.
func (r *Registry) CatchUp(ctx context.Context) error {
	var group errgroup.Group
	for _, store := range r.Stores() {
		if store.permitted {
			group.Go(func() error { return leader.CatchUp(ctx, r.clients.Metadata, store.GVR, store.informer.GetStore()) })
		}
	}
	return group.Wait()
}
