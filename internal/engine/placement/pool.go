package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/workload"
)

// pooling accounts for bookings whose domains are wider than a node, such as racks. Room exists only on single nodes, so their pods must be
// assigned to nodes too: bound pods count where they are, and the rest are packed, the largest first.
type pooling struct {
	pools      map[string]*pool
	dirtyPools sets.Set[*pool]
	// bound counts the pods of a pod set by node, and owned has the pools in which it is booked.
	bound map[Owner]map[string]int32
	owned map[Owner]sets.Set[*pool]
	// linksStale means that nodes have come, gone or been relabelled, so that the pools' hosts must be found again. byLabel indexes the
	// hosts by label and value, sorted by name.
	linksStale bool
	byLabel    map[string]map[string][]*host
}

// pool is the nodes of one flavor in a domain that has bookings.
type pool struct {
	key    string
	labels map[string]string
	// level is the narrowest of the labels.
	level string
	hosts []*host
	// outliers are nodes of the domain that lack the flavor's labels, but on which pods of the shares are or were bound. That
	// happens when the labels of the flavor or of a node change. No further pods are assumed to go there.
	outliers []*host
	shares   []share
}

// share is a booking's part of a pool.
type share struct {
	*Booking
	ledger Ledger
	count  int32
	pool   *pool
}

func (c *Cluster) countPooled(b *Booking, d workload.Domain, ledger Ledger, adding bool) {
	labels := map[string]string{}
	maps.Copy(labels, b.Labels)
	for i, level := range b.Levels {
		labels[level] = d.Values[i]
	}
	key := fmt.Sprintf("%q", labels)
	p := c.pools[key]
	if p == nil {
		p = &pool{key: key, labels: labels, level: b.Levels[len(b.Levels)-1]}
		c.pools[key] = p
		if !c.linksStale {
			c.link(p)
		}
	}
	c.dirtyPools.Insert(p)
	s := share{b, ledger, d.Count, p}
	if adding {
		p.shares = append(p.shares, s)
		if c.owned[b.Owner] == nil {
			c.owned[b.Owner] = sets.New[*pool]()
		}
		c.owned[b.Owner].Insert(p)
		return
	}
	i := slices.Index(p.shares, s)
	p.shares = slices.Delete(p.shares, i, i+1)
	if !slices.ContainsFunc(p.shares, func(s share) bool { return s.Owner == b.Owner }) && c.owned[b.Owner].Delete(p).Len() == 0 {
		delete(c.owned, b.Owner)
	}
}

func (c *Cluster) countBound(pod *Pod, adding bool) {
	owner := pod.bookedBy
	maps.Copy(c.dirtyPools, c.owned[owner])
	byNode := c.bound[owner]
	if byNode == nil {
		byNode = map[string]int32{}
		c.bound[owner] = byNode
	}
	if adding {
		byNode[pod.NodeName]++
		return
	}
	byNode[pod.NodeName]--
	if byNode[pod.NodeName] == 0 {
		delete(byNode, pod.NodeName)
	}
	if len(byNode) == 0 {
		delete(c.bound, owner)
	}
}

func (c *Cluster) link(p *pool) {
	if c.byLabel[p.level] == nil {
		byValue := map[string][]*host{}
		for _, name := range slices.Sorted(maps.Keys(c.hosts)) {
			if h := c.hosts[name]; h.node != nil {
				value := h.node.Labels[p.level]
				byValue[value] = append(byValue[value], h)
			}
		}
		c.byLabel[p.level] = byValue
	}
	for _, h := range c.byLabel[p.level][p.labels[p.level]] {
		if hasAll(h.node.Labels, p.labels) {
			p.hosts, h.pools = append(p.hosts, h), append(h.pools, p)
		}
	}
}

// linkOutliers adds the outliers that p has come to have.
func (c *Cluster) linkOutliers(p *pool) {
	inDomain := c.byLabel[p.level][p.labels[p.level]]
	if len(inDomain) == len(p.hosts)+len(p.outliers) {
		return
	}
	for _, h := range inDomain {
		hasPods := func(s share) bool {
			return c.bound[s.Owner][h.node.Name] > 0 && !slices.ContainsFunc(s.Levels, func(level string) bool { return h.node.Labels[level] != p.labels[level] })
		}
		if !slices.Contains(h.pools, p) && slices.ContainsFunc(p.shares, hasPods) {
			p.outliers, h.pools = append(p.outliers, h), append(h.pools, p)
		}
	}
}

// linked returns the hosts on which the pool may count pods.
func (p *pool) linked() []*host {
	if len(p.outliers) == 0 {
		return p.hosts
	}
	return slices.Concat(p.hosts, p.outliers)
}

func (c *Cluster) relink() {
	c.linksStale, c.byLabel = false, map[string]map[string][]*host{}
	for _, p := range c.pools {
		for _, h := range p.linked() {
			h.pools, h.pooled = nil, [bookedLedgers]usage{}
			c.recordChange(h)
		}
		p.hosts, p.outliers = nil, nil
	}
	for _, p := range c.pools {
		c.link(p)
		c.dirtyPools.Insert(p)
	}
}

// repackPools packs the pools that have changed again, together with all pools that share nodes with them.
func (c *Cluster) repackPools() {
	if c.linksStale {
		c.relink()
	}
	if len(c.dirtyPools) == 0 {
		return
	}
	var shares []share
	hosts := sets.New[*host]()
	for rest := c.dirtyPools.UnsortedList(); len(rest) > 0; rest = rest[1:] {
		shares = append(shares, rest[0].shares...)
		c.linkOutliers(rest[0])
		for _, h := range rest[0].linked() {
			hosts.Insert(h)
			h.pooled = [bookedLedgers]usage{}
			for _, p := range h.pools {
				if !c.dirtyPools.Has(p) {
					c.dirtyPools.Insert(p)
					rest = append(rest, p)
				}
			}
		}
	}
	slices.SortFunc(shares, shareOrder)
	for i := range shares {
		shares[i].takeBound(c.bound[shares[i].Owner])
	}
	for _, s := range shares {
		s.pack()
	}
	for h := range hosts {
		h.pools = slices.DeleteFunc(h.pools, func(p *pool) bool { return len(p.shares) == 0 })
		c.recordChange(h)
	}
	for p := range c.dirtyPools {
		if len(p.shares) == 0 {
			delete(c.pools, p.key)
		}
	}
	c.dirtyPools = sets.New[*pool]()
}

func shareOrder(a, b share) int {
	bySize := slices.CompareFunc(b.Pods.need, a.Pods.need, func(x, y amount) int { return cmp.Or(cmp.Compare(x.name, y.name), cmp.Compare(x.value, y.value)) })
	return cmp.Or(cmp.Compare(len(a.pool.hosts), len(b.pool.hosts)), bySize, cmp.Compare(a.Pods.filter, b.Pods.filter), cmp.Compare(a.pool.key, b.pool.key), a.Owner.compare(b.Owner))
}

func (s *share) put(h *host, pods int32) {
	h.pooled[s.ledger].add(s.Pods.need, pods, true)
	s.count -= pods
}

func (s *share) takeBound(byNode map[string]int32) {
	for _, h := range s.pool.linked() {
		if pods := min(byNode[h.node.Name], s.count); pods > 0 {
			s.put(h, pods)
		}
	}
}

func (s *share) pack() {
	for _, h := range s.pool.hosts {
		if pods := min(int32(h.slots(s.Pods.need, s.ledger)), s.count); pods > 0 && s.Pods.exclusion(h.node) == "" {
			s.put(h, pods)
		}
	}
	// The scheduler may find a better packing for the pods that are left, so their resources are taken from wherever any are free.
	for _, a := range s.Pods.need {
		rest := a.value.Times(s.count)
		for i := 0; rest > 0 && i < len(s.pool.hosts); i++ {
			h := s.pool.hosts[i]
			taken := min(rest, h.available(a, s.ledger))
			h.pooled[s.ledger].add(amounts{a.withValue(taken)}, 1, true)
			rest -= taken
		}
	}
}
