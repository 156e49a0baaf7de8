package livepods

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// If the time at which a job was stopped is not stored, a pod that was deleted within this long is taken to have been
// deleted because of that stop.
const recently = 2 * time.Second

// noteDeletion remembers when a pod of a Workload was last deleted.
func (c *Cache) noteDeletion(pod *live.Pod) {
	if pod.Terminating() {
		grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
		c.deletions.Add(pod.Workload(), pod.DeletionTimestamp.Add(-grace))
	}
}

// Confirm fails with write.ErrStale if a pod of wl, whose job has been stopped or deleted, is stored but not cached. It is
// called before the admission of wl stops counting, since a pod that the cache has yet to show would then run uncharged.
//
// As a rule this costs no request. A watch is ordered, so a cache that has seen a pod deleted because of the stop has
// seen every pod that was made before the stop.
func (c *Cache) Confirm(ctx context.Context, wl *kueue.Workload) error {
	if !workload.HasQuota(wl) || !workload.Is(wl, workload.Admitted) {
		return nil
	}
	stopped := c.clock.Now().Add(-recently)
	if workload.Is(wl, workload.Evicted) {
		stopped = workload.Condition(wl, workload.Evicted).LastTransitionTime.Time
	} else if wl.DeletionTimestamp != nil {
		// The garbage collector deletes the pods and the Workload of a deleted job at about the same time.
		stopped = wl.DeletionTimestamp.Add(-recently)
	}
	if deleted, seen := c.deletions.Get(nameOf(wl)); seen && !deleted.(time.Time).Before(stopped) {
		return nil
	}
	stored, err := c.metadata.Resource(podResource).Namespace(wl.Namespace).List(ctx, selection)
	if err != nil {
		return fmt.Errorf("listing the pods of Workload %s: %w", nameOf(wl), err)
	}
	for i := range stored.Items {
		meta := &stored.Items[i]
		cached := loop.Cached[live.Pod](c.informer.GetStore(), cache.MetaObjectToName(meta))
		// A pod of an elastic job may have lost its gate since.
		behind := cached == nil || cached.UID != meta.UID || cached.AwaitsRoom() && cached.ResourceVersion != meta.ResourceVersion
		if workload.RunNameIn(meta.Annotations) == workload.RunName(wl) && behind {
			return write.ErrStale
		}
	}
	return nil
}
