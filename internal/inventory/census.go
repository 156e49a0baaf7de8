package inventory

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// Count is the devices of one class on one node. Tainted counts only those that are not allocated.
type Count struct{ Total, Allocated, Tainted int64 }

// Census counts whole devices by node, under the extended resource that stands for their class. It leaves out the pools that several
// nodes share, and the devices of a class whose selector fails.
func Census(all []*resourcev1.DeviceClass, published []*resourcev1.ResourceSlice, rules []*resourcev1.DeviceTaintRule,
	claims []*resourcev1.ResourceClaim,
) map[string]map[corev1.ResourceName]Count {
	byName, pools := classes{}, map[poolID][]*resourcev1.ResourceSlice{}
	for _, class := range all {
		byName[class.Name] = class
	}
	for _, slice := range published {
		id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
		pools[id] = append(pools[id], slice)
	}
	names, allocated := resourceNames(byName), allocatedDevices(claims)
	counts := map[string]map[corev1.ResourceName]Count{}
	for id, parts := range pools {
		p := newPool(id, parts, rules, byName)
		if p == nil || p.node == "" {
			continue
		}
		if counts[p.node] == nil {
			counts[p.node] = map[corev1.ResourceName]Count{}
		}
		for class, name := range names {
			for _, i := range p.match(selection{class: class}).devices {
				count := counts[p.node][name]
				count.Total++
				if allocated[id].Has(p.devices[i].Name) {
					count.Allocated++
				} else if slices.ContainsFunc(p.devices[i].Taints, keepsClaimsOff) {
					count.Tainted++
				}
				counts[p.node][name] = count
			}
		}
	}
	return counts
}

// resourceNames returns for each class the name that it declares and has won, or else its implicit one.
func resourceNames(all classes) map[string]corev1.ResourceName {
	backings, names := (&Inventory{classes: all}).backings(), map[string]corev1.ResourceName{}
	for _, class := range all {
		names[class.Name] = corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + class.Name)
		if declared := corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, "")); backings[declared].Class == class.Name {
			names[class.Name] = declared
		}
	}
	return names
}

func allocatedDevices(claims []*resourcev1.ResourceClaim) map[poolID]sets.Set[string] {
	allocated := map[poolID]sets.Set[string]{}
	for _, claim := range claims {
		for _, result := range ptr.Deref(claim.Status.Allocation, resourcev1.AllocationResult{}).Devices.Results {
			id := poolID{result.Driver, result.Pool}
			if allocated[id] == nil {
				allocated[id] = sets.New[string]()
			}
			if !ptr.Deref(result.AdminAccess, false) {
				allocated[id].Insert(result.Device)
			}
		}
	}
	return allocated
}

func keepsClaimsOff(taint resourcev1.DeviceTaint) bool {
	return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
}
