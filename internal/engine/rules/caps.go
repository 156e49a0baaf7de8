package rules

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
)

// localQueueCaps is spec.perLocalQueue: how many Workloads each LocalQueue may run, and how much of each resource it may have.
type localQueueCaps struct {
	maxRunning int32
	// maxResources are sorted by name, and all covered by the ClusterQueue.
	maxResources []cause.Amounts
	booked       map[types.NamespacedName]*localQueueUsage
}

type localQueueUsage struct {
	// workloads leaves out the growths among the bookings.
	bookings, workloads int32
	// amounts are in the order of maxResources.
	amounts []quota.Sum
}

func newLocalQueueCaps(spec *sluice.QueuePolicySpec, groups kueue.ResourceGroups) Rule {
	caps := ptr.Deref(spec.PerLocalQueue, sluice.LocalQueueCaps{})
	c := &localQueueCaps{maxRunning: ptr.Deref(caps.MaxRunning, 0), booked: map[types.NamespacedName]*localQueueUsage{}}
	for _, name := range slices.Sorted(maps.Keys(caps.MaxResources)) {
		if slices.ContainsFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) }) {
			c.maxResources = append(c.maxResources, cause.Amounts{Resource: name, Limit: quota.AmountOf(name, caps.MaxResources[name])})
		}
	}
	if c.maxRunning == 0 && len(c.maxResources) == 0 {
		return nil
	}
	return c
}

func (*localQueueCaps) Reads() Input { return State }

func (c *localQueueCaps) Bars(r Request) cause.Fact {
	for _, capped := range c.maxResources {
		capped.Needed = r.Amount(capped.Resource)
		if capped.Needed > capped.Limit {
			return cause.AboveCap{Amounts: capped}
		}
	}
	return nil
}

func (c *localQueueCaps) Blocks(r Request) (cause.Fact, time.Time) {
	used := c.usageOf(r.LocalQueue)
	if c.maxRunning > 0 && !r.Grows && used.workloads >= c.maxRunning {
		return cause.CapReached{LocalQueue: r.LocalQueue.Name, Workloads: c.maxRunning}, time.Time{}
	}
	for i, capped := range c.maxResources {
		capped.Needed = r.Amount(capped.Resource)
		if capped.Needed > 0 && used.amounts[i].Amount().Plus(capped.Needed) > capped.Limit {
			return cause.CapReached{LocalQueue: r.LocalQueue.Name, Amounts: capped}, time.Time{}
		}
	}
	return nil, time.Time{}
}

func (c *localQueueCaps) Book(r Request) {
	used := c.usageOf(r.LocalQueue)
	c.booked[r.LocalQueue] = used
	if used.bookings++; !r.Grows {
		used.workloads++
	}
	for i, capped := range c.maxResources {
		used.amounts[i].Add(r.Amount(capped.Resource))
	}
}

func (c *localQueueCaps) Unbook(r Request) {
	used := c.usageOf(r.LocalQueue)
	if used.bookings--; !r.Grows {
		used.workloads--
	}
	for i, capped := range c.maxResources {
		used.amounts[i].Remove(r.Amount(capped.Resource))
	}
	if used.bookings == 0 {
		delete(c.booked, r.LocalQueue)
	}
}

func (c *localQueueCaps) usageOf(localQueue types.NamespacedName) *localQueueUsage {
	if used := c.booked[localQueue]; used != nil {
		return used
	}
	return &localQueueUsage{amounts: make([]quota.Sum, len(c.maxResources))}
}
