package admission

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/engine"
)

// Fork returns what it takes to build another engine in the same state: the Workloads, and the other objects.
// It delays admission only for as long as it takes to copy pointers.
func (c *Controller) Fork() (engine.Snapshot, []metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var objects []metav1.Object
	for _, s := range c.sources {
		if s != c.workloads {
			objects = slices.AppendSeq(objects, maps.Values(s.fed))
		}
	}
	return c.engine.Snapshot(), objects
}
