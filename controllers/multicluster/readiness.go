package multicluster

import (
	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// HealthyOnWorker reports whether the worker that runs wl finds its pods ready, or has begun the timeout of a later
// stage. Only the worker sees those pods, and it evicts the job itself if they turn out to be late.
func (c *Controller) HealthyOnWorker(wl *kueue.Workload) bool {
	w := c.worker(workload.Worker(wl))
	if w == nil {
		return false
	}
	copied := w.cachedCopy(wl.Namespace, wl.Name)
	return isCurrent(copied, wl, w.Name) && workload.MayRun(copied) && (workload.Is(copied, workload.PodsReady) || workload.AwaitedStage(copied) > 0)
}
