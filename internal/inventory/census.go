package inventory

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/quota"
)

// Count is one resource among the devices of a node. Unusable is the part that no claim has and none can get, because of a taint or
// because it overlaps a partition that is allocated.
type Count struct{ Total, Allocated, Unusable quota.Amount }

// Census counts the devices of a node that an Inventory has returned, under the names and in the units in which they are charged. It leaves
// out the pools that several nodes share, and the devices of a class whose selector fails.
func Census(config Config, node *device.Node) map[corev1.ResourceName]Count {
	r, counts := node.Room.(*room), map[corev1.ResourceName]Count{}
	for _, p := range r.pools {
		if p.node == "" {
			continue
		}
		allocations := r.allocationsIn(p)
		for _, mapping := range config.mappingsFor(p.classes) {
			more, sum := p.count(mapping, allocations), counts[mapping.Name]
			if more.Total > 0 {
				counts[mapping.Name] = Count{sum.Total.Plus(more.Total), sum.Allocated.Plus(more.Allocated), sum.Unusable.Plus(more.Unusable)}
			}
		}
	}
	return counts
}

// mappingsFor returns the mappings, and one more for each class that has none. That has the name of the class's extended resource.
func (c *Config) mappingsFor(all classes) []Mapping {
	mappings, backings := slices.Clone(c.Mappings), (&Inventory{classes: all}).backings()
	for _, class := range all {
		name := corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, ""))
		if backings[name].Class != class.Name {
			name = corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + class.Name)
		}
		if len(c.mappingsOf(class.Name)) == 0 {
			mappings = append(mappings, Mapping{Name: name, Classes: []string{class.Name}})
		}
	}
	return mappings
}

// allocationsIn returns what each claim has consumed of each device of a pool, by the device's name.
func (r *room) allocationsIn(p *pool) map[string][]capacities {
	allocations := map[string][]capacities{}
	for _, claim := range r.allocations {
		for _, result := range claim.results {
			if p.id == (poolID{result.Driver, result.Pool}) {
				allocations[result.Device] = append(allocations[result.Device], result.ConsumedCapacity)
			}
		}
	}
	return allocations
}

// count takes partitions that overlap in their order for as long as their counters last, so it counts only what can be had at once.
func (p *pool) count(mapping Mapping, allocations map[string][]capacities) Count {
	matching := sets.New[int]()
	for _, class := range mapping.Classes {
		matching.Insert(p.match(selection{class: class}).devices...)
	}
	vacant, left := p.counters(), p.counters()
	for _, d := range p.devices {
		if len(allocations[d.Name]) > 0 {
			left.take(d.Device)
		}
	}
	var total, allocated, free quota.Amount
	for _, i := range sets.List(matching) {
		d := p.devices[i].Device
		undivided := *d
		undivided.AllowMultipleAllocations = nil
		whole, _ := mapping.amountOf(p.id.driver, &undivided, nil)
		if vacant.take(d) {
			total = total.Plus(whole)
		}
		var used quota.Amount
		for _, consumed := range allocations[d.Name] {
			share, _ := mapping.amountOf(p.id.driver, d, consumed)
			used = min(used.Plus(share), whole)
		}
		allocated = allocated.Plus(used)
		if !slices.ContainsFunc(d.Taints, keepsClaimsOff) && (len(allocations[d.Name]) > 0 || left.take(d)) {
			free = free.Plus(whole - used)
		}
	}
	total = max(total, allocated.Plus(free))
	return Count{Total: total, Allocated: allocated, Unusable: total.Minus(allocated).Minus(free)}
}

type counterName struct{ set, name string }

// counters has what is left of the counters that the partitions of a pool share.
type counters map[counterName]resource.Quantity

func (p *pool) counters() counters {
	all := counters{}
	for _, slice := range p.slices {
		for _, set := range slice.Spec.SharedCounters {
			for name, counter := range set.Counters {
				all[counterName{set.Name, name}] = counter.Value.DeepCopy()
			}
		}
	}
	return all
}

// take subtracts what a device consumes if all of that is left, and reports whether it was.
func (c counters) take(d *resourcev1.Device) bool {
	after := counters{}
	for _, consumed := range d.ConsumesCounters {
		for name, counter := range consumed.Counters {
			key := counterName{consumed.CounterSet, name}
			rest := c[key].DeepCopy()
			rest.Sub(counter.Value)
			if rest.Sign() < 0 {
				return false
			}
			after[key] = rest
		}
	}
	maps.Copy(c, after)
	return true
}

func keepsClaimsOff(taint resourcev1.DeviceTaint) bool {
	return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
}
