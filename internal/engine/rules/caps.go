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

// caps is spec.perLocalQueue or spec.perUser: how many Workloads each of those may run, and how much of each resource it may have.
type caps struct {
	perUser    bool
	maxRunning int32
	// maxResources are sorted by name, and all covered by the ClusterQueue.
	maxResources []cause.Amounts
	booked       map[consumer]*consumption
}

// consumer is a LocalQueue or a user. For a budget, the zero value is the ClusterQueue.
type consumer struct {
	localQueue types.NamespacedName
	user       string
}

// consumption is what one consumer has booked.
type consumption struct {
	// workloads leaves out the growths among the bookings.
	bookings, workloads int32
	// amounts are in the order of maxResources.
	amounts []quota.Sum
}

func newCaps(spec *sluice.LocalQueueCaps, perUser bool, groups kueue.ResourceGroups) Rule {
	if spec == nil {
		return nil
	}
	c := &caps{perUser: perUser, maxRunning: ptr.Deref(spec.MaxRunning, 0), booked: map[consumer]*consumption{}}
	for _, name := range slices.Sorted(maps.Keys(spec.MaxResources)) {
		if Covers(groups, name) {
			c.maxResources = append(c.maxResources, cause.Amounts{Resource: name, Limit: quota.AmountOf(name, spec.MaxResources[name])})
		}
	}
	if c.maxRunning == 0 && len(c.maxResources) == 0 {
		return nil
	}
	return c
}

func (c *caps) Reads() Input {
	if c.perUser {
		return State | Submitters
	}
	return State
}

// consumerOf returns whose cap a Workload counts against, and whether the caps apply.
// Jobs without a user are not one person's, so they share no cap.
func (c *caps) consumerOf(r Request) (_ consumer, applies bool) {
	if c.perUser {
		return consumer{user: r.User}, r.User != ""
	}
	return consumer{localQueue: r.LocalQueue}, true
}

func (c *caps) Bars(r Request) cause.Fact {
	_, applies := c.consumerOf(r)
	for _, capped := range c.maxResources {
		capped.Needed = r.Amount(capped.Resource)
		if applies && capped.Needed > capped.Limit {
			return cause.AboveCap{PerUser: c.perUser, Amounts: capped}
		}
	}
	return nil
}

func (c *caps) Blocks(r Request) (cause.Fact, time.Time) {
	who, applies := c.consumerOf(r)
	if !applies {
		return nil, time.Time{}
	}
	used := c.consumptionOf(who)
	if c.maxRunning > 0 && !r.Grows && used.workloads >= c.maxRunning {
		return who.reached(c.maxRunning, cause.Amounts{}), time.Time{}
	}
	for i, capped := range c.maxResources {
		capped.Needed = r.Amount(capped.Resource)
		if capped.Needed > 0 && used.amounts[i].Amount().Plus(capped.Needed) > capped.Limit {
			return who.reached(0, capped), time.Time{}
		}
	}
	return nil, time.Time{}
}

func (c *caps) MayBlock(r Request) (facts []cause.Fact) {
	who, _ := c.consumerOf(r)
	if c.maxRunning > 0 {
		facts = append(facts, who.reached(c.maxRunning, cause.Amounts{}))
	}
	for _, capped := range c.maxResources {
		capped.Needed = r.Amount(capped.Resource)
		facts = append(facts, who.reached(0, capped))
	}
	return facts
}

func (who consumer) reached(workloads int32, amounts cause.Amounts) cause.Fact {
	return cause.CapReached{LocalQueue: who.localQueue.Name, User: who.user, Workloads: workloads, Amounts: amounts}
}

func (c *caps) Book(r Request) {
	who, _ := c.consumerOf(r)
	used := c.consumptionOf(who)
	c.booked[who] = used
	used.bookings++
	if !r.Grows {
		used.workloads++
	}
	for i, capped := range c.maxResources {
		used.amounts[i].Add(r.Amount(capped.Resource))
	}
}

func (c *caps) Unbook(r Request) {
	who, _ := c.consumerOf(r)
	used := c.consumptionOf(who)
	used.bookings--
	if !r.Grows {
		used.workloads--
	}
	for i, capped := range c.maxResources {
		used.amounts[i].Remove(r.Amount(capped.Resource))
	}
	if used.bookings == 0 {
		delete(c.booked, who)
	}
}

func (c *caps) consumptionOf(who consumer) *consumption {
	if used := c.booked[who]; used != nil {
		return used
	}
	return &consumption{amounts: make([]quota.Sum, len(c.maxResources))}
}
