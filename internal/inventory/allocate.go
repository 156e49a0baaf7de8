package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/device"
)

// features are those of Kubernetes that are beta or stable. A cluster that has one off stores no object that uses it.
var features = structured.Features{
	AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true,
	DeviceBindingAndStatus: true, ConsumableCapacity: true, FractionalCapacityRange: true,
}

// mostSteps bounds the allocator's search for one pod. Admission waits for it, and a claim can make it exponential.
const mostSteps = 5000

// steps is a context that ends once the allocator has asked it so often. Unlike a timeout, it gives the same answer on a busy machine.
type steps struct {
	context.Context
	left int
}

var errSearchTooLong = errors.New("the search is too long")

func (s *steps) Err() error {
	s.left--
	if s.left < 0 {
		return errSearchTooLong
	}
	return nil
}

// answer allocates one pod after another, as kube-scheduler would.
func (q *question) answer() (pods int) {
	// Releases of the allocator have panicked on valid claims, and one user's claim must not end the operator.
	defer func() {
		if problem := recover(); problem != nil {
			klog.Background().Error(nil, "The device allocator failed, so the pods count as not fitting", "node", q.node.Name, "panic", problem)
		}
	}()
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	take(&state, q.taken)
	for _, asks := range q.pending {
		if !q.allocate(&state, asks) {
			return 0
		}
	}
	for asks := slices.Concat(q.once, q.each); pods < mostPods && (len(asks) == 0 || q.allocate(&state, asks)); asks = q.each {
		pods++
	}
	return pods
}

// allocate takes devices for one pod, and reports whether there were any. A claim that fails with an error does not fit.
func (q *question) allocate(state *structured.AllocatedState, asks []device.Ask) bool {
	var all []*resourcev1.ResourceSlice
	for _, p := range q.pools {
		all = append(all, p.slices...)
	}
	claims := make([]*resourcev1.ResourceClaim, len(asks))
	for i, ask := range asks {
		claims[i] = &resourcev1.ResourceClaim{Spec: resourcev1.ResourceClaimSpec{Devices: *ask.Devices}}
		claims[i].Name = strconv.Itoa(i)
	}
	ctx := &steps{Context: context.Background(), left: mostSteps}
	allocator, err := structured.NewAllocator(ctx, features, *state, q.pools[0].classes, all, allocatorSelectors())
	if err != nil {
		return false
	}
	allocations, err := allocator.Allocate(ctx, q.node, claims)
	for _, allocation := range allocations {
		take(state, allocation.Devices.Results)
	}
	return err == nil && allocations != nil
}

func take(state *structured.AllocatedState, results []resourcev1.DeviceRequestAllocationResult) {
	for _, result := range results {
		switch id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); {
		case ptr.Deref(result.AdminAccess, false):
		case result.ShareID == nil:
			state.AllocatedDevices.Insert(id)
		default:
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
}

// List implements structured.DeviceClassLister.
func (c classes) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

// Get implements structured.DeviceClassLister.
func (c classes) Get(name string) (*resourcev1.DeviceClass, error) {
	if c[name] == nil {
		return nil, fmt.Errorf("DeviceClass %q does not exist", name)
	}
	return c[name], nil
}
