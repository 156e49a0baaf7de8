package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
)

// maxSlots bounds the pods on one node, so that sums cannot overflow.
const maxSlots quota.Amount = math.MaxInt32

// maxCached is how many roomTables and masks a tree caches. Up to 32,768 nodes they take at most 16 MiB.
func (tree *domainTree) maxCached() int { return min(max(1<<19/(len(tree.members)+1), 16), 256) }

// domainTree is the tree of a scope's domains. Depth 0 is the whole scope, then come the levels, and last the nodes, which are its members.
// The domains of one depth are numbered in the order of their paths, so the children of each form a range.
type domainTree struct {
	scope   *Scope
	members []member
	// The remaining fields are caches, which are nil until they are computed.
	tiers []tier
	// memberByHost maps a host ID to its index in members, plus one. Zero means that the host is not in scope.
	memberByHost []int32
	// masks say, for each filter, which members exclude those pods.
	masks  map[string][]bool
	labels map[string][]int32
	// roomTables has the most recently used first.
	roomTables []*roomTable
}

// member copies what a pass over the nodes reads. Following a pointer to each node would take much longer.
type member struct {
	id int32
	// shared is how many leading levels of its path equal those of the previous member.
	shared uint8
	// restricted means that the node is tainted or unusable.
	restricted bool
	name       string
	path       []string
}

func newMember(h *host, node *Node, path []string) member {
	return member{id: h.id, restricted: len(node.Taints) > 0 || node.unusable() != "", name: node.Name, path: path}
}

func memberOrder(a, b member) int {
	if byPath := slices.Compare(a.path, b.path); byPath != 0 {
		return byPath
	}
	return cmp.Compare(a.name, b.name)
}

// tier has the domains of one depth. The children of d go from first[d] to first[d+1].
type tier struct{ parent, first []int32 }

// leaves is the depth of the narrowest level, and nodes that of the members.
func (tree *domainTree) leaves() int { return len(tree.scope.Levels) }
func (tree *domainTree) nodes() int  { return len(tree.scope.Levels) + 1 }

func (c *Cluster) domainTree(s *Scope) *domainTree {
	c.repackPools()
	tree := c.trees[s.key]
	if tree == nil {
		tree = &domainTree{scope: s}
		for _, h := range c.byID {
			if path := s.pathOf(h.node); path != nil {
				tree.members = append(tree.members, newMember(h, h.node, path))
			}
		}
		slices.SortFunc(tree.members, memberOrder)
		for i := range tree.members {
			tree.setShared(i)
		}
		c.trees[s.key] = tree
	}
	if tree.tiers == nil {
		tree.buildTiers(len(c.byID))
	}
	return tree
}

// move updates the tree when a host's node changes from old to cur. Either may be nil.
func (tree *domainTree) move(h *host, old, cur *Node) {
	from, to := tree.scope.pathOf(old), tree.scope.pathOf(cur)
	if from == nil && to == nil {
		return
	}
	tree.masks, tree.roomTables, tree.labels = nil, nil, nil
	if !slices.Equal(from, to) {
		tree.tiers = nil
	}
	if from != nil {
		i, _ := slices.BinarySearchFunc(tree.members, newMember(h, old, from), memberOrder)
		tree.members = slices.Delete(tree.members, i, i+1)
		tree.setShared(i)
	}
	if to != nil {
		m := newMember(h, cur, to)
		i, _ := slices.BinarySearchFunc(tree.members, m, memberOrder)
		tree.members = slices.Insert(tree.members, i, m)
		tree.setShared(i)
		tree.setShared(i + 1)
	}
}

// setShared computes the field shared of the i-th member, if there is one.
func (tree *domainTree) setShared(i int) {
	if i < len(tree.members) {
		m := &tree.members[i]
		for m.shared = 0; i > 0 && int(m.shared) < len(m.path) && m.path[m.shared] == tree.members[i-1].path[m.shared]; {
			m.shared++
		}
	}
}

func (tree *domainTree) buildTiers(hosts int) {
	tree.tiers, tree.memberByHost = make([]tier, tree.nodes()+1), make([]int32, hosts)
	tree.tiers[0] = tier{parent: []int32{0}, first: []int32{0}}
	tree.tiers[tree.nodes()].parent = make([]int32, 0, len(tree.members))
	for i, m := range tree.members {
		tree.memberByHost[m.id] = int32(i + 1)
		for depth := int(m.shared) + 1; depth <= tree.nodes(); depth++ {
			t := &tree.tiers[depth]
			t.parent = append(t.parent, int32(len(tree.tiers[depth-1].parent)-1))
			if depth < tree.nodes() {
				t.first = append(t.first, int32(len(tree.tiers[depth+1].parent)))
			}
		}
	}
	for depth := range tree.nodes() {
		tree.tiers[depth].first = append(tree.tiers[depth].first, int32(len(tree.tiers[depth+1].parent)))
	}
}

// below returns the range of the domains at a greater depth that are inside d.
func (tree *domainTree) below(depth int, d int32, deeper int) (from, to int32) {
	for from, to = d, d+1; depth < deeper; depth++ {
		from, to = tree.tiers[depth].first[from], tree.tiers[depth].first[to]
	}
	return from, to
}

func (tree *domainTree) pathTo(depth int, d int32) []string {
	first, _ := tree.below(depth, d, tree.nodes())
	return tree.members[first].path[:depth:depth]
}

// find returns the domain with that path.
func (tree *domainTree) find(path []string) (d int32, found bool) {
	if len(path) == 0 {
		return 0, true
	}
	i, found := slices.BinarySearchFunc(tree.members, path, func(m member, path []string) int { return slices.Compare(m.path[:len(path)], path) })
	d = int32(i)
	for depth := tree.nodes(); found && depth > len(path); depth-- {
		d = tree.tiers[depth].parent[d]
	}
	return d, found
}

func (c *Cluster) mask(tree *domainTree, p *Pods) []bool {
	if mask, found := tree.masks[p.filter]; found {
		return mask
	}
	var labels [][]int32
	for _, key := range p.keys {
		labels = append(labels, c.labelColumn(tree, key))
	}
	// Checking a node is slow and neighbours are mostly alike, so the last result is reused while the relevant labels are equal.
	mask, lastChecked := make([]bool, len(tree.members)), -1
	for i := range mask {
		restricted := tree.members[i].restricted
		if !restricted && !p.byName && lastChecked >= 0 && !slices.ContainsFunc(labels, func(values []int32) bool { return values[i] != values[lastChecked] }) {
			mask[i] = mask[lastChecked]
			continue
		}
		mask[i] = p.exclusion(c.byID[tree.members[i].id].node) != ""
		if !restricted {
			lastChecked = i
		}
	}
	tree.keepMask(p.filter, mask)
	return mask
}

func (tree *domainTree) keepMask(filter string, mask []bool) {
	if tree.masks == nil || len(tree.masks) > tree.maxCached() {
		tree.masks = map[string][]bool{}
	}
	tree.masks[filter] = mask
}

// labelColumn returns a number for each member's value of a label, equal for equal values and 0 if the label is missing.
func (c *Cluster) labelColumn(tree *domainTree, key string) []int32 {
	if values, found := tree.labels[key]; found {
		return values
	}
	if tree.labels == nil || len(tree.labels) > tree.maxCached() {
		tree.labels = map[string][]int32{}
	}
	values, numbers := make([]int32, len(tree.members)), map[string]int32{}
	for i, m := range tree.members {
		if value, found := c.byID[m.id].node.Labels[key]; found {
			if numbers[value] == 0 {
				numbers[value] = int32(len(numbers) + 1)
			}
			values[i] = numbers[value]
		}
	}
	tree.labels[key] = values
	return values
}
