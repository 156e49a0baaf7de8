package inventory

import (
	"cmp"
	"fmt"
	"math"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/device"
)

// spec is one distinct request for devices, which many templates and claims may have.
type spec struct {
	ask device.Ask
	// There are no options if there is a problem.
	options []option
	problem string
	users   sets.Set[device.Key]
	// supplies has, for each pool that offers anything, an item for each of the options.
	supplies map[poolID][]supply
	// price is nil while it must be worked out again.
	price *device.Price
}

// option is a request, or one of its alternatives, under one of the mappings of its class.
type option struct {
	alternative
	// mapping is nil if the class has none, or is free.
	mapping *Mapping
}

// alternative is an exact request, or one item of firstAvailable.
type alternative struct {
	// name is as an allocation gives it, and request is the index of the request that it belongs to.
	name    string
	request int
	selection
	count      int64
	all, admin bool
	capacity   capacities
}

func alternativesOf(devices *resourcev1.DeviceClaim) (all []alternative) {
	add := func(request int, name string, r resourcev1.DeviceSubRequest, admin bool) {
		all = append(all, alternative{
			name: name, request: request, selection: selectionOf(r.DeviceClassName, r.Selectors), count: r.Count,
			all: r.AllocationMode == resourcev1.DeviceAllocationModeAll, admin: admin, capacity: ptr.Deref(r.Capacity, resourcev1.CapacityRequirements{}).Requests,
		})
	}
	for i, request := range devices.Requests {
		if r := request.Exactly; r != nil {
			add(i, request.Name, resourcev1.DeviceSubRequest{
				DeviceClassName: r.DeviceClassName, Selectors: r.Selectors, AllocationMode: r.AllocationMode, Count: r.Count, Capacity: r.Capacity,
			}, ptr.Deref(r.AdminAccess, false))
		}
		for _, r := range request.FirstAvailable {
			add(i, request.Name+"/"+r.Name, r, false)
		}
	}
	return all
}

// askOf adds the API server's defaults, which a file lacks. It drops the drivers' configuration, which changes no allocation.
func askOf(stored *resourcev1.DeviceClaim) device.Ask {
	devices := (&resourcev1.DeviceClaim{Requests: stored.Requests, Constraints: stored.Constraints}).DeepCopy()
	complete := func(mode *resourcev1.DeviceAllocationMode, count *int64, capacity *resourcev1.CapacityRequirements) {
		// No device has that much, and comparing 1e999999999 would take hours.
		for name, amount := range ptr.Deref(capacity, resourcev1.CapacityRequirements{}).Requests {
			if size := amount.AsApproximateFloat64(); math.IsNaN(size) || math.Abs(size) >= math.MaxInt64 {
				capacity.Requests[name] = *resource.NewQuantity(math.MaxInt64, resource.DecimalSI)
			} else if amount.IsZero() {
				capacity.Requests[name] = resource.Quantity{}
			}
		}
		*mode = cmp.Or(*mode, resourcev1.DeviceAllocationModeExactCount)
		if *mode == resourcev1.DeviceAllocationModeExactCount {
			*count = max(*count, 1)
		}
	}
	for _, request := range devices.Requests {
		if r := request.Exactly; r != nil {
			complete(&r.AllocationMode, &r.Count, r.Capacity)
		}
		for i, r := range request.FirstAvailable {
			complete(&request.FirstAvailable[i].AllocationMode, &request.FirstAvailable[i].Count, r.Capacity)
		}
	}
	return device.NewAsk(devices)
}

func (c *Config) newSpec(ask device.Ask) *spec {
	s := &spec{ask: ask, users: sets.New[device.Key](), supplies: map[poolID][]supply{}}
	alternatives, selectors := alternativesOf(ask.Devices), 0
	for _, a := range alternatives {
		selectors += len(a.split())
	}
	if selectors > mostSelectors {
		s.problem = fmt.Sprintf("it has %d selectors, but may have at most %d", selectors, mostSelectors)
		return s
	}
	for _, a := range alternatives {
		mappings := c.mappingsOf(a.class)
		if len(mappings) == 0 || a.admin {
			mappings = []*Mapping{nil}
		}
		for _, mapping := range mappings {
			s.options = append(s.options, option{a, mapping})
		}
	}
	return s
}

func (o *option) metered() bool { return o.mapping != nil && len(o.mapping.Sources) > 0 }
