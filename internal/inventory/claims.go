package inventory

import (
	"reflect"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/device"
)

// claim is a ResourceClaim or a template.
type claim struct {
	uid  types.UID
	spec *spec
	// status is empty for a template.
	status resourcev1.ResourceClaimStatus
	ofPod  bool
	// shown is what the engine was last given, and allocation is what the rooms of its nodes have.
	shown      *device.Claim
	allocation *allocation
}

// allocation is the devices that one claim has.
type allocation struct {
	// claim is the namespace and name.
	claim string
	// startedPods are the pods that use it, if all were started under a Workload. Otherwise there are none.
	startedPods []types.NamespacedName
	results     []resourcev1.DeviceRequestAllocationResult
}

func (c *claim) results() []resourcev1.DeviceRequestAllocationResult {
	if c.status.Allocation == nil {
		return nil
	}
	// Admin access takes a device from nobody.
	return slices.DeleteFunc(slices.Clone(c.status.Allocation.Devices.Results), func(r resourcev1.DeviceRequestAllocationResult) bool {
		return ptr.Deref(r.AdminAccess, false)
	})
}

// setClaim stores a claim or template, or forgets it if devices is nil.
func (inv *Inventory) setClaim(key device.Key, obj metav1.Object, devices *resourcev1.DeviceClaim, status resourcev1.ResourceClaimStatus) {
	old := inv.claims[key]
	cur := &claim{uid: obj.GetUID(), status: status, ofPod: !key.Template && ptr.Deref(metav1.GetControllerOfNoCopy(obj), metav1.OwnerReference{}).Kind == "Pod"}
	if old != nil {
		cur.shown, cur.allocation = old.shown, old.allocation
		if old.spec != nil {
			old.spec.users.Delete(key)
			inv.staleSpecs.Insert(old.spec)
		}
		for _, user := range old.status.ReservedFor {
			remove(inv.claimsOfPod, user.UID, key)
		}
	}
	if devices != nil {
		cur.spec = inv.specFor(askOf(devices))
		cur.spec.users.Insert(key)
	} else {
		cur.status = resourcev1.ResourceClaimStatus{}
	}
	for _, user := range cur.status.ReservedFor {
		insert(inv.claimsOfPod, user.UID, key)
	}
	inv.claims[key] = cur
	inv.staleClaims.Insert(key)
}

func (inv *Inventory) specFor(ask device.Ask) *spec {
	s := inv.specs[ask.Digest]
	if s == nil {
		s = inv.config.newSpec(ask)
		inv.specs[ask.Digest] = s
		inv.newSpecs.Insert(s)
		inv.staleSpecs.Insert(s)
		for _, o := range s.options {
			inv.selections[o.selection]++
		}
	}
	return s
}

// dropSpec forgets a spec that no claim uses, and what the pools remember for it alone.
func (inv *Inventory) dropSpec(s *spec) {
	delete(inv.specs, s.ask.Digest)
	for _, o := range s.options {
		inv.selections[o.selection]--
		if inv.selections[o.selection] > 0 {
			continue
		}
		delete(inv.selections, o.selection)
		for _, p := range inv.pools {
			if o.expressions != "" || inv.classes[o.class] == nil {
				p.matches.Delete(o.selection)
			}
		}
	}
}

// updateClaim works out what a claim costs and takes, and notes the nodes for which that is new.
func (inv *Inventory) updateClaim(key device.Key, changes *Changes) {
	c := inv.claims[key]
	if a := inv.allocationOf(key, c); !reflect.DeepEqual(a, c.allocation) {
		inv.indexAllocation(key, c.allocation, remove)
		inv.indexAllocation(key, a, insert)
		c.allocation = a
	}
	if c.spec == nil {
		delete(inv.claims, key)
		if c.shown != nil {
			changes.Gone = append(changes.Gone, c.shown)
		}
		return
	}
	shown := &device.Claim{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: c.uid}, Template: key.Template,
		Ask: c.spec.ask, Price: c.spec.price, OfPod: c.ofPod,
	}
	if result := c.status.Allocation; result != nil {
		shown.Allocated, shown.Reach, shown.Charge = true, result.NodeSelector, inv.chargeOf(c.spec, c.results())
	}
	if !reflect.DeepEqual(shown, c.shown) {
		c.shown = shown
		changes.Current = append(changes.Current, shown)
	}
}

// allocationOf returns the devices of a claim, or nil if it takes none.
func (inv *Inventory) allocationOf(key device.Key, c *claim) *allocation {
	results := c.results()
	if len(results) == 0 {
		return nil
	}
	a := &allocation{claim: key.Namespace + "/" + key.Name, results: results}
	for _, user := range c.status.ReservedFor {
		pod := types.NamespacedName{Namespace: key.Namespace, Name: user.Name}
		if !inv.started(pod) {
			a.startedPods = nil
			break
		}
		a.startedPods = append(a.startedPods, pod)
	}
	return a
}

func (inv *Inventory) indexAllocation(key device.Key, a *allocation, apply func(map[poolID]sets.Set[device.Key], poolID, device.Key)) {
	for _, result := range ptr.Deref(a, allocation{}).results {
		id := poolID{result.Driver, result.Pool}
		apply(inv.claimsOfPool, id, key)
		if p := inv.pools[id]; p != nil {
			inv.staleNodes.Insert(p.node)
		}
	}
}

func insert[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key] == nil {
		index[key] = sets.New[V]()
	}
	index[key].Insert(value)
}

func remove[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key].Delete(value).Len() == 0 {
		delete(index, key)
	}
}
