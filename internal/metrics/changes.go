package metrics

import (
	"k8s.io/apimachinery/pkg/util/resourceversion"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// What happens to Workloads is counted from their watch, and not from our own writes. That way it makes no difference which
// controller has finished, evicted or released one, or whether the reply to a write was lost.

// StartCounting is for a new leader whose caches have caught up, before it writes anything. Until stop is called, each change
// that the cache of Workloads does not have yet is counted. The earlier ones were for the previous leader to count.
func (m *Metrics) StartCounting() (stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countAfter = m.workloadStore.LastStoreSyncResourceVersion()
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.countAfter = ""
	}
}

func (m *Metrics) workloadChanged(old, cur *kueue.Workload) {
	if cur == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.countAfter == "" {
		return
	}
	// A handler lags behind the cache, so it may still be told of the previous leader's writes.
	if order, err := resourceversion.CompareResourceVersion(cur.ResourceVersion, m.countAfter); err != nil || order <= 0 {
		return
	}
	if old == nil || old.UID != cur.UID {
		// If it was created while the watch was down, it may have come a long way already.
		old = new(kueue.Workload)
	}
	m.count(old, cur)
}
