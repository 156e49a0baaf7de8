package metrics

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Used counts resource-seconds that were stored in a LocalQueue's ledger.
func (m *Metrics) Used(queue types.NamespacedName, flavor string, resource corev1.ResourceName, seconds float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if lq, _ := m.localQueues.LocalQueues(queue.Namespace).Get(queue.Name); m.selects(lq) {
		m.used.WithLabelValues(queue.Name, queue.Namespace, flavor, string(resource), m.opts.Role()).Add(seconds)
	}
}
