package client

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

// withoutOtherSlices leaves of each chain only its current slice, and returns the growths by the UID of that.
func withoutOtherSlices(workloads []*kueue.Workload) (current []*kueue.Workload, growths map[types.UID]*kueue.Workload) {
	chains, growths := map[types.NamespacedName][]*kueue.Workload{}, map[types.UID]*kueue.Workload{}
	nameOf := func(wl *kueue.Workload) types.NamespacedName {
		return types.NamespacedName{Namespace: wl.Namespace, Name: workload.RunName(wl)}
	}
	for _, wl := range workloads {
		chains[nameOf(wl)] = append(chains[nameOf(wl)], wl)
	}
	for _, wl := range workloads {
		if all := chains[nameOf(wl)]; len(all) == 1 {
			current = append(current, wl)
		} else if chain := workload.ChainOf(all); chain.Current == wl {
			current, growths[wl.UID] = append(current, wl), chain.Growth
		}
	}
	return current, growths
}

// explainGrowth adds to the answer about a running job why it has no quota for more pods, and what is in the way.
func (c *Client) explainGrowth(ctx context.Context, why *api.Why, current, growth *kueue.Workload) {
	more := c.WhyWorkload(ctx, growth)
	why.SetGrowth(current, growth, more.Job)
	if why.Growth == nil {
		return
	}
	why.Basis, why.Needs, why.Ahead, why.Holders, why.Blocker = more.Basis, more.Needs, more.Ahead, more.Holders, more.Blocker
	why.Notes = append(why.Notes, more.Notes...)
	switch {
	case why.State != api.Running:
	case more.State == api.Waiting || more.State == api.Starting:
		why.NextStep = "Wait: it grows by itself"
	default:
		why.NextStep = more.NextStep
	}
}
