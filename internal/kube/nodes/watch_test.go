package nodes

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// The Watch is never run, so its Caches never sync.
func TestCatchUpWaitsUntilItsTimeoutOrTheLastTopologyGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, topology := cachetesting.NewFakeControllerSource(), &kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: "racks"}}
		defer source.Shutdown()
		source.Add(topology)
		topologies := cache.NewSharedIndexInformer(source, topology, 0, nil)
		watch, err := NewWatch(nil, topologies)
		if err != nil {
			t.Fatal(err)
		}
		go topologies.RunWithContext(t.Context())
		cache.WaitForCacheSync(t.Context().Done(), topologies.HasSynced)

		const timeout, deletedAfter = 2500 * time.Millisecond, 300 * time.Millisecond
		expectWait := func(want time.Duration) {
			t.Helper()
			began := time.Now()
			if err := watch.CatchUp(t.Context(), nil, timeout); err != nil || time.Since(began) != want {
				t.Errorf("CatchUp returned %v after %s, want nil after %s", err, time.Since(began), want)
			}
		}
		expectWait(timeout)
		time.AfterFunc(deletedAfter, func() { source.Delete(topology.DeepCopy()) })
		expectWait(deletedAfter)
	})
}
