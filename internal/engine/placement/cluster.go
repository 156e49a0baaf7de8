package placement

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Ledger is one of the ways to count what is on the nodes. Callers book in Now and Later, and may query any ledger.
type Ledger int

const (
	// Now counts the Workloads that have quota.
	Now Ledger = iota
	// Later leaves out the Workloads that are stopping, and adds their preemptors.
	Later
	// Vacant counts only the foreign pods and the Workload that is being tried.
	Vacant
	// AtOnce is whichever of Now and Later leaves a node less room.
	AtOnce
	// Bare has no pods at all, not even foreign ones.
	Bare
	// AllUp is Bare with every node ready and uncordoned. Only HasRoom takes it.
	AllUp

	bookedLedgers = Vacant + 1
)

// usage is an exact sum of requests.
type usage []used

type used struct {
	name   corev1.ResourceName
	sum    quota.Sum
	demand *device.Demand
}

// add adds the requests of that many pods or, if adding is false, subtracts them.
func (u *usage) add(need amounts, pods int32, adding bool) {
	for _, a := range need {
		i := slices.IndexFunc(*u, func(x used) bool { return x.name == a.name })
		if i < 0 {
			i, *u = len(*u), append(*u, used{name: a.name, demand: a.demand})
		}
		if sum := &(*u)[i].sum; adding {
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

// host is a node and what is on it. It outlives a deleted node for as long as foreign pods are bound to that name.
type host struct {
	id   int32
	node *Node
	// tenancy is nil while there is no node.
	hostnameUsage *hostnameUsage
	foreign       usage
	// pooled is this host's assumed part of the bookings in its pools.
	pooled [bookedLedgers]usage
	pools  []*pool
	// devices is nil until the node has any, or a pod that may use some.
	devices *hostDevices
}

// hostnameUsage is what is booked on a hostname label, whether or not a node has that label.
type hostnameUsage struct {
	used  [bookedLedgers]usage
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
	return h.free(name, Bare).Minus(h.foreign.of(name)).Minus(h.hostnameUsage.used[ledger].of(name)).Minus(h.pooled[ledger].of(name))
}

func (h *host) slots(need amounts, ledger Ledger) int {
	slots := maxSlots
	for _, a := range need {
		slots = min(slots, h.available(a, ledger)/a.value)
	}
	return int(slots)
}

// Cluster is the nodes and all that takes room on them. It is not safe for concurrent use.
type Cluster struct {
	hosts      map[string]*host
	byID       []*host
	spareIDs   []int32
	byHostname map[string]*hostnameUsage
	pods       map[types.NamespacedName]*Pod
	// devices are by the name of their node. Those under the empty name are for every other node.
	devices map[string]device.Room
	booked  *deviceBookings
	// nodesWithResource counts the nodes that have each resource.
	nodesWithResource map[corev1.ResourceName]int

	// columns have the free amounts in slices by host ID, which are much faster to scan than 50,000 hosts.
	columns []*column
	trees   map[string]*domainTree
	// journal lists the IDs of the hosts whose room has changed lately, so that a roomTable can recount only those. Changes are numbered,
	// and journal[0] is change number journalStart.
	journal      []int32
	journalStart int

	pooling
}

// column is brought up to date only when it is read. A search books and unbooks many Workloads between two questions, and asks of one ledger.
type column struct {
	of     amount
	ledger Ledger
	free   []quota.Amount
	// outdated lists the IDs of the hosts that have changed since, and isOutdated has the same by ID.
	outdated   []int32
	isOutdated []bool
}

// NewCluster returns a cluster without nodes.
func NewCluster() *Cluster {
	return &Cluster{
		hosts: map[string]*host{}, byHostname: map[string]*hostnameUsage{}, pods: map[types.NamespacedName]*Pod{},
		nodesWithResource: map[corev1.ResourceName]int{}, devices: map[string]device.Room{}, booked: newDeviceBookings(), trees: map[string]*domainTree{},
		pooling: pooling{linksStale: true, pools: map[string]*pool{}, dirtyPools: sets.New[*pool](), bound: map[Owner]map[string]int32{}, owned: map[Owner]sets.Set[*pool]{}},
	}
}

// DropIndexes frees the caches that speed up queries, except those of the given scopes.
func (c *Cluster) DropIndexes(except ...*Scope) {
	maps.DeleteFunc(c.trees, func(key string, _ *domainTree) bool {
		return !slices.ContainsFunc(except, func(s *Scope) bool { return s.key == key })
	})
	if len(c.trees) == 0 {
		c.columns = nil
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
		c.countResources(old, -1)
		h.hostnameUsage.hosts = slices.DeleteFunc(h.hostnameUsage.hosts, func(other *host) bool { return other == h })
		c.dropHostnameIfUnused(old.Hostname())
	}
	h.node, h.hostnameUsage = node, nil
	c.attachDevices(h, name)
	if node != nil {
		c.countResources(node, 1)
		h.hostnameUsage = c.hostnameUsage(node.Hostname())
		h.hostnameUsage.hosts = append(h.hostnameUsage.hosts, h)
	}
	for _, tree := range c.trees {
		tree.move(h, old, node)
	}
	c.linksStale = c.linksStale || moved
	c.markChanged(h)
	return true
}

func (c *Cluster) countResources(node *Node, delta int) {
	for _, a := range node.allocatable {
		c.nodesWithResource[a.name] += delta
		if c.nodesWithResource[a.name] == 0 {
			delete(c.nodesWithResource, a.name)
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
	delete(c.pods, name)
	if pod != nil {
		c.pods[name] = pod
	}
	if old == pod || old != nil && pod != nil && old.Equal(pod) {
		return false, false
	}
	if old != nil {
		c.countPod(name, old, false)
	}
	if pod != nil {
		c.countPod(name, pod, true)
	}
	// If a booking names no nodes, binding one of its pods changes the assumed packing, which may free room on another node.
	return true, old != nil || len(c.pools) > 0
}

func (c *Cluster) countPod(name types.NamespacedName, pod *Pod, adding bool) {
	if pod.bookedBy != (Owner{}) {
		c.countBound(pod, adding)
	}
	if len(pod.requests) == 0 && pod.devices == nil {
		return
	}
	h := c.host(pod.NodeName)
	if pod.devices != nil {
		c.countDeviceUser(h, name, *pod.devices, adding)
	}
	h.foreign.add(pod.requests, 1, adding)
	c.markChanged(h)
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
		for _, col := range c.columns {
			col.free, col.isOutdated = append(col.free, 0), append(col.isOutdated, false)
		}
	}
	c.hosts[name] = h
	return h
}

func (c *Cluster) dropIfUnused(name string) {
	if h := c.hosts[name]; h.node == nil && len(h.foreign) == 0 && (h.devices == nil || len(h.devices.users) == 0) {
		delete(c.hosts, name)
		c.spareIDs = append(c.spareIDs, h.id)
	}
}

func (c *Cluster) hostnameUsage(hostname string) *hostnameUsage {
	t := c.byHostname[hostname]
	if t == nil {
		t = &hostnameUsage{}
		c.byHostname[hostname] = t
	}
	return t
}

func (c *Cluster) dropHostnameIfUnused(hostname string) {
	if t := c.byHostname[hostname]; len(t.hosts)+len(t.used[Now])+len(t.used[Later])+len(t.used[Vacant]) == 0 {
		delete(c.byHostname, hostname)
	}
}

// Version grows whenever the room on a node may have changed.
func (c *Cluster) Version() int {
	c.repackPools()
	return c.journalStart + len(c.journal)
}

// markChanged must be called when a host's node, foreign pods or bookings have changed.
func (c *Cluster) markChanged(h *host) {
	c.dirtyPools.Insert(h.pools...)
	c.recordChange(h)
}

// recordChange outdates the columns for a host, and adds it to the journal.
func (c *Cluster) recordChange(h *host) {
	for _, col := range c.columns {
		if !col.isOutdated[h.id] {
			col.outdated, col.isOutdated[h.id] = append(col.outdated, h.id), true
		}
	}
	// Beyond this length it is as quick to count all nodes again.
	if len(c.journal) > len(c.byID)/2+16 {
		c.journalStart, c.journal = c.journalStart+len(c.journal), c.journal[:0]
	}
	c.journal = append(c.journal, h.id)
}

func (c *Cluster) column(of amount, ledger Ledger) []quota.Amount {
	for _, col := range c.columns {
		if col.ledger == ledger && col.of.backed == of.backed && col.of.name == of.name {
			for _, id := range col.outdated {
				col.free[id], col.isOutdated[id] = c.byID[id].available(col.of, ledger), false
			}
			col.outdated = col.outdated[:0]
			return col.free
		}
	}
	c.limitDeviceColumns()
	col := &column{of: of, ledger: ledger, free: make([]quota.Amount, len(c.byID)), isOutdated: make([]bool, len(c.byID))}
	for id, h := range c.byID {
		col.free[id] = h.available(of, ledger)
	}
	c.columns = append(c.columns, col)
	return col.free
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

// DomainsOf returns the values that the nodes of some bookings have at a level, each once. A stored assignment may name a
// host without the levels above it.
func (c *Cluster) DomainsOf(bookings []*Booking, level string) (values []string) {
	for _, b := range bookings {
		at := slices.Index(b.Levels, level)
		for _, d := range b.Domains {
			if at >= 0 {
				values = append(values, d.Values[at])
			} else if named := c.byHostname[d.Values[len(d.Values)-1]]; named != nil && workload.ByHost(b.Levels) {
				for _, h := range named.hosts {
					values = append(values, h.node.Labels[level])
				}
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// Book enters b in a ledger.
func (c *Cluster) Book(b *Booking, ledger Ledger) { c.count(b, ledger, true) }

// Unbook undoes Book.
func (c *Cluster) Unbook(b *Booking, ledger Ledger) { c.count(b, ledger, false) }

func (c *Cluster) count(b *Booking, ledger Ledger, adding bool) {
	if everywhere := c.booked.count(b, ledger, adding); everywhere {
		for _, h := range c.hosts {
			c.recordChange(h)
		}
	}
	for _, d := range b.Domains {
		if !workload.ByHost(b.Levels) {
			c.countPooled(b, d, ledger, adding)
			continue
		}
		hostname := d.Values[len(d.Values)-1]
		t := c.hostnameUsage(hostname)
		t.used[ledger].add(b.Pods.need, d.Count, adding)
		for _, h := range t.hosts {
			c.markChanged(h)
		}
		c.dropHostnameIfUnused(hostname)
	}
}
