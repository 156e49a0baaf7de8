package inventory

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/quota"
)

// Config says what the devices of each class are charged.
type Config struct {
	Mappings []Mapping
	// FreeClasses cost nothing.
	FreeClasses []string
}

// Mapping charges the devices of some classes under one name. Without sources, each device costs one.
type Mapping struct {
	Name    corev1.ResourceName
	Classes []string
	Sources []Source
}

// Source is a counter or a capacity of one driver's devices.
type Source struct {
	Capacity     bool
	Name, Driver string
	// Selector is a CEL expression. A request must match enough devices that pass it.
	Selector string
}

func (c *Config) mappingsOf(class string) []*Mapping {
	var found []*Mapping
	for i := range c.Mappings {
		if slices.Contains(c.Mappings[i].Classes, class) {
			found = append(found, &c.Mappings[i])
		}
	}
	return found
}

// capacities are amounts of a device's capacity that are requested or consumed.
type capacities = map[resourcev1.QualifiedName]resource.Quantity

// amountOf returns what one device costs if that much of its capacity is asked for. It reports false if the device has
// none of the sources, or cannot give that much.
func (m *Mapping) amountOf(driver string, d *resourcev1.Device, asked capacities) (_ quota.Amount, priced bool) {
	if len(m.Sources) == 0 {
		return quota.AmountOf(m.Name, *resource.NewQuantity(1, resource.DecimalSI)), true
	}
	var sum resource.Quantity
	for i, source := range m.Sources {
		// Sources that differ only in their selector name the same amount.
		repeated := slices.ContainsFunc(m.Sources[:i], func(s Source) bool { return s.Driver == driver && s.Name == source.Name })
		if source.Driver != driver || repeated {
			continue
		}
		for _, consumed := range d.ConsumesCounters {
			if counter, has := consumed.Counters[source.Name]; has && !source.Capacity {
				sum.Add(counter.Value)
				priced = true
			}
		}
		for name, capacity := range d.Capacity {
			if source.Capacity && (string(name) == source.Name || string(name) == driver+"/"+source.Name) {
				share, possible := shareOf(capacity, asked[name], ptr.Deref(d.AllowMultipleAllocations, false))
				if !possible {
					return 0, false
				}
				sum.Add(share)
				priced = true
			}
		}
	}
	return quota.AmountOf(m.Name, sum), priced
}

// shareOf returns how much of a capacity a request takes. An amount of zero stands for none at all.
func shareOf(capacity resourcev1.DeviceCapacity, asked resource.Quantity, divisible bool) (share resource.Quantity, possible bool) {
	policy := ptr.Deref(capacity.RequestPolicy, resourcev1.CapacityRequestPolicy{})
	share = asked
	switch {
	case !divisible:
		return capacity.Value, asked.Cmp(capacity.Value) <= 0
	case asked.IsZero():
		return ptr.Deref(policy.Default, capacity.Value), true
	case asked.Cmp(capacity.Value) > 0:
		return share, false
	case len(policy.ValidValues) > 0:
		i := slices.IndexFunc(policy.ValidValues, func(valid resource.Quantity) bool { return valid.Cmp(asked) >= 0 })
		return policy.ValidValues[max(i, 0)], i >= 0
	case policy.ValidRange != nil && policy.ValidRange.Min != nil:
		share = roundUp(asked, policy.ValidRange)
		return share, share.Cmp(ptr.Deref(policy.ValidRange.Max, capacity.Value)) <= 0
	}
	return share, true
}

func roundUp(asked resource.Quantity, valid *resourcev1.CapacityRequestPolicyRange) resource.Quantity {
	switch {
	case asked.Cmp(*valid.Min) <= 0:
		return *valid.Min
	case valid.Step == nil || valid.Step.Sign() <= 0:
		return asked
	}
	// Thousandths keep fractional steps exact, but would overflow for petabytes.
	scale := resource.Milli
	if asked.CmpInt64(1<<50) > 0 {
		scale = 0
	}
	least, step := valid.Min.ScaledValue(scale), valid.Step.ScaledValue(scale)
	steps := (asked.ScaledValue(scale)-least-1)/step + 1
	return *resource.NewScaledQuantity(least+steps*step, scale)
}
