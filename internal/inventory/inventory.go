// Package inventory turns the objects of Dynamic Resource Allocation into what the engine is shown of them: a price for each
// template and claim, the extended resources that stand for a class, and the room among each node's devices.
//
// It has no client or clock. Its owner calls it outside the engine's lock, since it runs users' selectors on every device.
// It writes no allocator of its own: room.go asks Kubernetes' one, once for all nodes that pose the same question.
package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/sluice/sluice/internal/engine/device"
)

// Inventory is not safe for concurrent use, but all that it returns is.
type Inventory struct {
	config  Config
	started func(pod types.NamespacedName) bool

	// These keep what the objects say.
	classes classes
	slices  map[string]*resourcev1.ResourceSlice
	rules   map[string]*resourcev1.DeviceTaintRule
	claims  map[device.Key]*claim

	// These follow from them. In poolsOfNode and nodes, the empty name stands for what is not on just one node.
	slicesOfPool map[poolID]sets.Set[string]
	pools        map[poolID]*pool
	poolsOfNode  map[string]sets.Set[poolID]
	claimsOfPool map[poolID]sets.Set[device.Key]
	claimsOfPod  map[types.UID]sets.Set[device.Key]
	specs        map[string]*spec
	selections   map[selection]int
	nodes        map[string]*device.Node
	extended     *device.Extended
	answers      *lru.Cache

	// These are the work of the next Update.
	allStale             bool
	stalePools           sets.Set[poolID]
	newSpecs, staleSpecs sets.Set[*spec]
	staleClaims          sets.Set[device.Key]
	staleNodes           sets.Set[string]
}

// New returns an empty inventory. started reports whether a pod was started under a Workload.
func New(config Config, started func(pod types.NamespacedName) bool) *Inventory {
	inv := &Inventory{
		config: config, started: started, allStale: true, extended: new(device.Extended), answers: lru.New(answersKept),
		slices: map[string]*resourcev1.ResourceSlice{}, rules: map[string]*resourcev1.DeviceTaintRule{}, claims: map[device.Key]*claim{},
		slicesOfPool: map[poolID]sets.Set[string]{}, pools: map[poolID]*pool{}, poolsOfNode: map[string]sets.Set[poolID]{},
		claimsOfPool: map[poolID]sets.Set[device.Key]{}, claimsOfPod: map[types.UID]sets.Set[device.Key]{},
		specs: map[string]*spec{}, selections: map[selection]int{}, nodes: map[string]*device.Node{},
	}
	inv.clearWork()
	return inv
}

func (inv *Inventory) clearWork() {
	inv.stalePools, inv.newSpecs, inv.staleSpecs = sets.New[poolID](), sets.New[*spec](), sets.New[*spec]()
	inv.staleClaims, inv.staleNodes = sets.New[device.Key](), sets.New[string]()
}

// Set stores a DeviceClass, ResourceSlice, DeviceTaintRule, ResourceClaim or ResourceClaimTemplate, or forgets it. It keeps the object, and never changes it.
func (inv *Inventory) Set(obj metav1.Object, exists bool) {
	key := device.Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	switch obj := obj.(type) {
	case *resourcev1.DeviceClass:
		old := inv.classes[obj.Name]
		if old == nil || !exists || old.UID != obj.UID || !equality.Semantic.DeepEqual(old.Spec, obj.Spec) {
			// Pools that the engine has keep the old map.
			changed := classes{}
			maps.Copy(changed, inv.classes)
			store(changed, obj.Name, orNil(obj, exists))
			inv.classes, inv.allStale = changed, true
		}
	case *resourcev1.DeviceTaintRule:
		old := inv.rules[obj.Name]
		inv.allStale = inv.allStale || old == nil || !exists || !equality.Semantic.DeepEqual(old.Spec, obj.Spec)
		store(inv.rules, obj.Name, orNil(obj, exists))
	case *resourcev1.ResourceSlice:
		if old := inv.slices[obj.Name]; old != nil {
			remove(inv.slicesOfPool, poolOf(old), old.Name)
			inv.stalePools.Insert(poolOf(old))
		}
		store(inv.slices, obj.Name, orNil(obj, exists))
		if exists {
			insert(inv.slicesOfPool, poolOf(obj), obj.Name)
			inv.stalePools.Insert(poolOf(obj))
		}
	case *resourcev1.ResourceClaim:
		inv.setClaim(key, obj, orNil(&obj.Spec.Devices, exists), obj.Status)
	case *resourcev1.ResourceClaimTemplate:
		key.Template = true
		inv.setClaim(key, obj, orNil(&obj.Spec.Spec.Devices, exists), resourcev1.ResourceClaimStatus{})
	default:
		panic(fmt.Sprintf("the inventory does not read %T", obj))
	}
}

// PodChanged is for a pod of which started may now say otherwise.
func (inv *Inventory) PodChanged(uid types.UID) { maps.Copy(inv.staleClaims, inv.claimsOfPod[uid]) }

// Changes are objects of package device that the engine is to observe and to forget.
type Changes struct{ Current, Gone []metav1.Object }

// Update returns what has changed since the last call. A changed slice or claim costs only its own pool and node, unless
// several nodes share that pool.
func (inv *Inventory) Update() (changes Changes) {
	if inv.allStale {
		inv.allStale = false
		inv.stalePools.Insert(slices.Collect(maps.Keys(inv.slicesOfPool))...)
		for _, s := range inv.specs {
			s.price = nil
			inv.staleSpecs.Insert(s)
		}
		if backings := inv.backings(); !maps.Equal(backings, inv.extended.Resources) {
			inv.extended = &device.Extended{Resources: backings}
			changes.Current = append(changes.Current, inv.extended)
		}
	}
	for s := range inv.staleSpecs {
		if len(s.users) == 0 {
			inv.dropSpec(s)
			inv.staleSpecs.Delete(s)
			inv.newSpecs.Delete(s)
		}
	}
	rules := slices.SortedFunc(maps.Values(inv.rules), func(a, b *resourcev1.DeviceTaintRule) int { return cmp.Compare(a.Name, b.Name) })
	for id := range inv.stalePools {
		inv.updatePool(id, rules)
	}
	for s := range inv.newSpecs {
		for id, p := range inv.pools {
			s.survey(id, p)
		}
	}
	for s := range inv.staleSpecs {
		if s.price == nil {
			s.price = inv.priceOf(s)
			maps.Copy(inv.staleClaims, s.users)
		}
	}
	for key := range inv.staleClaims {
		inv.updateClaim(key, &changes)
	}
	if inv.staleNodes.Has("") {
		inv.staleNodes.Insert(slices.Collect(maps.Keys(inv.poolsOfNode))...)
	}
	for name := range inv.staleNodes {
		inv.updateNode(name, &changes)
	}
	inv.clearWork()
	return changes
}

// Extended returns the extended resources as of the last Update.
func (inv *Inventory) Extended() *device.Extended { return inv.extended }

func (inv *Inventory) updatePool(id poolID, rules []*resourcev1.DeviceTaintRule) {
	if old := inv.pools[id]; old != nil {
		remove(inv.poolsOfNode, old.node, id)
		inv.staleNodes.Insert(old.node)
	}
	var all []*resourcev1.ResourceSlice
	for name := range inv.slicesOfPool[id] {
		all = append(all, inv.slices[name])
	}
	p := newPool(id, all, rules, inv.classes)
	store(inv.pools, id, p)
	if p != nil {
		insert(inv.poolsOfNode, p.node, id)
		inv.staleNodes.Insert(p.node)
		// An extended resource has no template for whose price the class would be matched.
		for class := range inv.classes {
			p.match(selection{class: class})
		}
	}
	for _, s := range inv.specs {
		s.survey(id, p)
		if s.price == nil {
			inv.staleSpecs.Insert(s)
		}
	}
	maps.Copy(inv.staleClaims, inv.claimsOfPool[id])
}

func (inv *Inventory) updateNode(name string, changes *Changes) {
	if len(inv.poolsOfNode[name]) == 0 {
		if old := inv.nodes[name]; old != nil {
			changes.Gone = append(changes.Gone, old)
			delete(inv.nodes, name)
		}
		return
	}
	r, claims := &room{answers: inv.answers}, sets.New[device.Key]()
	for _, id := range slices.SortedFunc(maps.Keys(inv.poolsOfNode[name].Union(inv.poolsOfNode[""])), poolID.compare) {
		r.pools = append(r.pools, inv.pools[id])
		maps.Copy(claims, inv.claimsOfPool[id])
	}
	for _, key := range slices.SortedFunc(maps.Keys(claims), func(a, b device.Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		r.allocations = append(r.allocations, inv.claims[key].allocation)
	}
	inv.nodes[name] = &device.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Room: r}
	changes.Current = append(changes.Current, inv.nodes[name])
}

func poolOf(slice *resourcev1.ResourceSlice) poolID {
	return poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
}

func orNil[T any](obj *T, keep bool) *T {
	if keep {
		return obj
	}
	return nil
}

// store deletes the key if value is nil.
func store[K comparable, V any](m map[K]*V, key K, value *V) {
	m[key] = value
	if value == nil {
		delete(m, key)
	}
}
