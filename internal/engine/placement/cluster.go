package placement

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Ledger is one of the ways to count what is on the nodes. Bookings go to Now and Later.
type Ledger int

const (
	// Now has the Workloads that hold quota.
	Now Ledger = iota
	// Later lacks those that are stopping, and has their preemptors.
	Later
	// Vacant has the foreign pods, and no Workload but the one that is being tried.
	Vacant
	// AtOnce is whichever of Now and Later leaves a node less room.
	AtOnce
	// Bare has no pods at all, not even foreign ones.
	Bare

	booked = Vacant + 1
)

// usage is an exact sum of requests.
type usage []used

type used struct {
	name corev1.ResourceName
	sum  quota.Sum
}

// add enters that many pods, or takes them out.
func (u *usage) add(need amounts, pods int32, enters bool) {
	for _, a := range need {
		i := slices.IndexFunc(*u, func(x used) bool { return x.name == a.name })
		if i < 0 {
			i, *u = len(*u), append(*u, used{name: a.name})
		}
		if sum := &(*u)[i].sum; enters {
			sum.Add(a.value.Times(pods))
		} else {
			sum.Remove(a.value.Times(pods))
		}
		if (*u)[i].sum == (quota.Sum{}) {
			*u = slices.Delete(*u, i, i+1)
		}
	}
}

func (u usage) of(name corev1.ResourceName) quota.Amount {
	for _, x := range u {
		if x.name == name {
			return x.sum.Amount()
		}
	}
	return 0
}

// host is a node and what is on it. It outlives the node for as long as foreign pods name that.
type host struct {
	id   int32
	node *Node
	// tenancy is nil while there is no node.
	tenancy *tenancy
	foreign usage
	// pooled is what it is taken to have of the bookings in its pools.
	pooled [booked]usage
	pools  []*pool
}

// tenancy is what is booked on a hostname, whether or not a node has that.
type tenancy struct {
	used  [booked]usage
	hosts []*host
}

func (h *host) free(name corev1.ResourceName, ledger Ledger) quota.Amount {
	switch {
	case h.node == nil:
		return 0
	case ledger == Bare:
		return h.node.allocatable.of(name)
	case ledger == AtOnce:
		return min(h.free(name, Now), h.free(name, Later))
	}
	return h.free(name, Bare).Minus(h.foreign.of(name)).Minus(h.tenancy.used[ledger].of(name)).Minus(h.pooled[ledger].of(name))
}

func (h *host) slots(need amounts, ledger Ledger) int {
	slots := mostSlots
	for _, a := range need {
		slots = min(slots, h.free(a.name, ledger)/a.value)
	}
	return int(slots)
}

// Cluster is the nodes and all that takes room on them. It is not safe for concurrent use.
type Cluster struct {
	hosts     map[string]*host
	byID      []*host
	spareIDs  []int32
	tenancies map[string]*tenancy
	pods      map[types.NamespacedName]*Pod
	// offered counts the nodes that have each resource.
	offered map[corev1.ResourceName]int

	// columns have the free amounts by host ID, so that counting 50,000 nodes need not visit them.
	columns map[column][]quota.Amount
	views   map[string]*view
	// journal has the hosts whose room has changed lately. Its first entry is change number forgotten.
	journal   []int32
	forgotten int

	pooling
}

type column struct {
	name   corev1.ResourceName
	ledger Ledger
}

// NewCluster returns a cluster without nodes.
func NewCluster() *Cluster {
	return &Cluster{
		hosts: map[string]*host{}, tenancies: map[string]*tenancy{}, pods: map[types.NamespacedName]*Pod{},
		offered: map[corev1.ResourceName]int{}, columns: map[column][]quota.Amount{}, views: map[string]*view{},
		pooling: pooling{pools: map[string]*pool{}, unsettled: sets.New[*pool](), bound: map[Owner]map[string]int32{}, owned: map[Owner]sets.Set[*pool]{}},
	}
}

// DropIndexes frees what is kept to answer faster, except for the scopes that are still in use.
func (c *Cluster) DropIndexes(except ...*Scope) {
	maps.DeleteFunc(c.views, func(key string, _ *view) bool {
		return !slices.ContainsFunc(except, func(s *Scope) bool { return s.key == key })
	})
	if len(c.views) == 0 {
		clear(c.columns)
	}
}

// SetNode stores the node of that name, or forgets it if it is nil. It reports whether that changed anything.
func (c *Cluster) SetNode(name string, node *Node) bool {
	h := c.host(name)
	defer c.dropIfUnused(name)
	old := h.node
	if old == node || old != nil && node != nil && old.Equal(node) {
		h.node = node
		return false
	}
	moved := old == nil || node == nil || !maps.Equal(old.Labels, node.Labels)
	if old != nil {
		c.offer(old, -1)
		h.tenancy.hosts = slices.DeleteFunc(h.tenancy.hosts, func(other *host) bool { return other == h })
		c.dropTenancy(old.Hostname())
	}
	if h.node, h.tenancy = node, nil; node != nil {
		c.offer(node, 1)
		h.tenancy = c.tenancy(node.Hostname())
		h.tenancy.hosts = append(h.tenancy.hosts, h)
	}
	for _, v := range c.views {
		v.move(h, old, node)
	}
	c.unlinked = c.unlinked || moved
	c.change(h)
	return true
}

func (c *Cluster) offer(node *Node, delta int) {
	for _, a := range node.allocatable {
		if c.offered[a.name] += delta; c.offered[a.name] == 0 {
			delete(c.offered, a.name)
		}
	}
}

// SetPod stores the pod of that name, or forgets it if it is nil. It reports whether that changed anything, and
// whether it may have made room.
func (c *Cluster) SetPod(name types.NamespacedName, pod *Pod) (changed, freed bool) {
	if pod != nil && pod.NodeName == "" {
		pod = nil
	}
	old := c.pods[name]
	if delete(c.pods, name); pod != nil {
		c.pods[name] = pod
	}
	if old == pod || old != nil && pod != nil && old.Equal(pod) {
		return false, false
	}
	if old != nil {
		c.countPod(old, false)
	}
	if pod != nil {
		c.countPod(pod, true)
	}
	// Where a booking does not name the nodes, a pod that comes to one may leave more of another.
	return true, old != nil || len(c.pools) > 0
}

func (c *Cluster) countPod(pod *Pod, enters bool) {
	if pod.bookedBy != (Owner{}) {
		c.countBound(pod, enters)
	}
	if len(pod.requests) == 0 {
		return
	}
	h := c.host(pod.NodeName)
	h.foreign.add(pod.requests, 1, enters)
	c.change(h)
	c.dropIfUnused(pod.NodeName)
}

func (c *Cluster) host(name string) *host {
	h := c.hosts[name]
	if h != nil {
		return h
	}
	if last := len(c.spareIDs) - 1; last >= 0 {
		h, c.spareIDs = c.byID[c.spareIDs[last]], c.spareIDs[:last]
	} else {
		h = &host{id: int32(len(c.byID))}
		c.byID = append(c.byID, h)
		for key, free := range c.columns {
			c.columns[key] = append(free, 0)
		}
	}
	c.hosts[name] = h
	return h
}

func (c *Cluster) dropIfUnused(name string) {
	if h := c.hosts[name]; h.node == nil && len(h.foreign) == 0 {
		delete(c.hosts, name)
		c.spareIDs = append(c.spareIDs, h.id)
	}
}

func (c *Cluster) tenancy(hostname string) *tenancy {
	t := c.tenancies[hostname]
	if t == nil {
		t = &tenancy{}
		c.tenancies[hostname] = t
	}
	return t
}

func (c *Cluster) dropTenancy(hostname string) {
	if t := c.tenancies[hostname]; len(t.hosts)+len(t.used[Now])+len(t.used[Later])+len(t.used[Vacant]) == 0 {
		delete(c.tenancies, hostname)
	}
}

// Version grows whenever the room on a node may have changed.
func (c *Cluster) Version() int {
	c.settle()
	return c.forgotten + len(c.journal)
}

// change is for a host whose node, foreign pods or tenancy have changed.
func (c *Cluster) change(h *host) {
	c.unsettled.Insert(h.pools...)
	c.record(h)
}

// record brings the columns up to date, and leaves word for the tallies.
func (c *Cluster) record(h *host) {
	for key, free := range c.columns {
		free[h.id] = h.free(key.name, key.ledger)
	}
	// Beyond this length it is as quick to count all nodes again.
	if len(c.journal) > len(c.byID)/2+16 {
		c.forgotten, c.journal = c.forgotten+len(c.journal), c.journal[:0]
	}
	c.journal = append(c.journal, h.id)
}

func (c *Cluster) column(name corev1.ResourceName, ledger Ledger) []quota.Amount {
	free := c.columns[column{name, ledger}]
	if free == nil {
		free = make([]quota.Amount, len(c.byID))
		for id, h := range c.byID {
			free[id] = h.free(name, ledger)
		}
		c.columns[column{name, ledger}] = free
	}
	return free
}

// Owner is a pod set of a Workload.
type Owner struct{ Namespace, Workload, PodSet string }

func (o Owner) compare(other Owner) int {
	return cmp.Or(cmp.Compare(o.Namespace, other.Namespace), cmp.Compare(o.Workload, other.Workload), cmp.Compare(o.PodSet, other.PodSet))
}

// Booking is the pods of one pod set in their domains. It must not change while it is booked.
type Booking struct {
	Owner Owner
	Pods  *Pods
	// Labels are those of the flavor, and Levels name the values of each domain.
	Labels  map[string]string
	Levels  []string
	Domains []workload.Domain
}

// Book enters b in a ledger.
func (c *Cluster) Book(b *Booking, ledger Ledger) { c.count(b, ledger, true) }

// Unbook undoes Book.
func (c *Cluster) Unbook(b *Booking, ledger Ledger) { c.count(b, ledger, false) }

func (c *Cluster) count(b *Booking, ledger Ledger, enters bool) {
	for _, d := range b.Domains {
		if !workload.ByHost(b.Levels) {
			c.countPooled(b, d, ledger, enters)
			continue
		}
		hostname := d.Values[len(d.Values)-1]
		t := c.tenancy(hostname)
		t.used[ledger].add(b.Pods.need, d.Count, enters)
		for _, h := range t.hosts {
			c.change(h)
		}
		c.dropTenancy(hostname)
	}
}
