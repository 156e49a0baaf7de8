package placement

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/workload"
)

// Fence keeps the pods of a request off some nodes. In a Topology without hosts the scheduler chooses among the nodes of a
// domain, so there a fence closes every domain of the narrowest level that has one of its nodes.
type Fence struct {
	// key is the same only for fences that cover the same nodes.
	key string
	// why continues a phrase such as "3 nodes".
	why    string
	covers func(*Node) bool
}

// FenceOf covers the nodes that a selector matches.
func FenceOf(selector labels.Selector, why string) *Fence {
	return &Fence{key: "in " + selector.String(), why: why, covers: func(n *Node) bool { return selector.Matches(labels.Set(n.Labels)) }}
}

// Outside covers the nodes that f does not.
func (f *Fence) Outside() *Fence {
	return &Fence{key: "not " + f.key, why: "not " + f.why, covers: func(n *Node) bool { return !f.covers(n) }}
}

// FenceAround covers the domains in which Place has found room.
func FenceAround(bookings []*Booking) *Fence {
	type region struct {
		*Booking
		levels []string
		paths  sets.Set[string]
	}
	regions, digest := make([]region, len(bookings)), sha256.New()
	for i, b := range bookings {
		from := 0
		if workload.ByHost(b.Levels) {
			from = len(b.Levels) - 1
		}
		regions[i] = region{b, b.Levels[from:], sets.New[string]()}
		for _, d := range b.Domains {
			regions[i].paths.Insert(strings.Join(d.Values[from:], "/"))
		}
		fmt.Fprintf(digest, "%q%q%q", b.Labels, regions[i].levels, sets.List(regions[i].paths))
	}
	return &Fence{key: string(digest.Sum(nil)), why: "kept for another Workload", covers: func(n *Node) bool {
		return slices.ContainsFunc(regions, func(r region) bool {
			path := n.Labels[r.levels[0]]
			for _, level := range r.levels[1:] {
				path += "/" + n.Labels[level]
			}
			return r.paths.Has(path) && hasAll(n.Labels, r.Labels)
		})
	}}
}

// Crosses reports whether the pods of a booking, which must be booked, may be on a node that f covers.
func (c *Cluster) Crosses(b *Booking, f *Fence) bool {
	covered := func(h *host) bool { return f.covers(h.node) }
	if workload.ByHost(b.Levels) {
		return slices.ContainsFunc(b.Domains, func(d workload.Domain) bool {
			named := c.byHostname[d.Values[len(d.Values)-1]]
			return named != nil && slices.ContainsFunc(named.hosts, covered)
		})
	}
	c.repackPools()
	for p := range c.owned[b.Owner] {
		if slices.ContainsFunc(p.hosts, covered) {
			return true
		}
	}
	return false
}

// KeepsOff reports whether f covers a node that the pods of r could otherwise use.
func (c *Cluster) KeepsOff(r Request, f *Fence) bool {
	r.Fences = []*Fence{f}
	tree := c.domainTree(r.Scope)
	return !slices.Equal(c.fencedMask(tree, &r), c.mask(tree, r.Pods))
}

// filter is a cache key: requests with the same filter are accepted by the same nodes.
func (r *Request) filter() string {
	filter := r.Pods.filter
	for _, f := range r.Fences {
		filter += "\x00" + f.key
	}
	return filter
}

// fencedMask says which members exclude the pods of r, for their own sake or for a fence.
func (c *Cluster) fencedMask(tree *domainTree, r *Request) []bool {
	if len(r.Fences) == 0 {
		return c.mask(tree, r.Pods)
	}
	filter := r.filter()
	if mask, found := tree.masks[filter]; found {
		return mask
	}
	last := len(r.Fences) - 1
	mask := slices.Clone(c.fencedMask(tree, &Request{Pods: r.Pods, Fences: r.Fences[:last]}))
	covered := func(m member) bool { return r.Fences[last].covers(c.byID[m.id].node) }
	for d := range int32(len(tree.tiers[tree.leaves()].parent)) {
		if from, to := tree.below(tree.leaves(), d, tree.nodes()); slices.ContainsFunc(tree.members[from:to], covered) {
			for i := from; i < to; i++ {
				mask[i] = true
			}
		}
	}
	tree.keepMask(filter, mask)
	return mask
}
