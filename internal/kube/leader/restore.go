package leader

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// ErrRestored means that the caches have changes which the cluster has lost. No watch would ever correct them.
var ErrRestored = errors.New("the cluster has gone back to an earlier state, as after a restore of etcd: exiting, to read everything anew")

// WentBack reports whether a live read gave a lower resourceVersion than one that was seen before it.
func WentBack(seen, live string) bool {
	order, err := resourceversion.CompareResourceVersion(live, seen)
	return err == nil && order < 0
}

// versionedLeases is the client of one Lease, whose reads fail with ErrRestored once that has gone back. A Lease is written
// every few seconds, and keeps its old version even if the restore raises etcd's revision. The elector never calls it twice at once.
type versionedLeases struct {
	coordinationclient.LeaseInterface
	seen     string
	restored bool
}

func (v *versionedLeases) Leases(string) coordinationclient.LeaseInterface { return v }

func (v *versionedLeases) Get(ctx context.Context, name string, opts metav1.GetOptions) (*coordinationv1.Lease, error) {
	return v.note(v.LeaseInterface.Get(ctx, name, opts))
}

func (v *versionedLeases) Update(ctx context.Context, lease *coordinationv1.Lease, opts metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return v.note(v.LeaseInterface.Update(ctx, lease, opts))
}

func (v *versionedLeases) note(lease *coordinationv1.Lease, err error) (*coordinationv1.Lease, error) {
	if err != nil {
		return nil, err
	}
	v.restored = v.restored || WentBack(v.seen, lease.ResourceVersion)
	if v.restored {
		return nil, ErrRestored
	}
	v.seen = lease.ResourceVersion
	return lease, nil
}
