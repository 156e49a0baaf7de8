package livepods

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

// byChain indexes the slices of elastic jobs by the name that their pods have for them.
const byChain = "livepods/chain"

func indexChain(obj any) ([]string, error) {
	if wl := obj.(*kueue.Workload); workload.Elastic(wl) {
		return []string{nameOf(wl).String()}, nil
	}
	return nil, nil
}

// nameOf returns the name by which pods refer to wl.
func nameOf(wl *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: workload.RunName(wl)}
}

// Slices returns the cached slices of the chain that wl is in.
func (c *Cache) Slices(wl *kueue.Workload) []*kueue.Workload {
	return loop.Indexed[*kueue.Workload](c.workloads, byChain, nameOf(wl).String())
}

// WorkloadOf returns the cached Workload that a pod runs under, or nil. For an elastic job that is the current slice.
func (c *Cache) WorkloadOf(pod *live.Pod) *kueue.Workload {
	named := loop.Cached[kueue.Workload](c.workloads, cache.NamespacedNameAsObjectName(pod.Workload()))
	if named != nil && !workload.Elastic(named) {
		return named
	}
	return workload.ChainOf(loop.Indexed[*kueue.Workload](c.workloads, byChain, pod.Workload().String())).Current
}
