package placement

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
)

// roomTable says how many pods of one kind fit in each domain. It is updated from the Cluster's journal, so asking again costs only the
// nodes that changed. That matters to a search for victims, which asks after each one.
type roomTable struct {
	// request has only the Pods and Fences, and filter is their cache key.
	request Request
	filter  string
	ledger  Ledger
	// units has the size of the slices at each depth, or 1, and outer is the depth of the widest.
	units []int
	outer int
	seen  int
	// sums has, by depth and domain, the sum of the children's room. slots is the same without rounding to the outermost slices.
	sums, slots [][]int
}

// room returns how many pods fit in a domain, counting only whole slices.
func (t *roomTable) room(depth int, d int32) int { return t.whole(depth, t.sums[depth][d]) }

func (t *roomTable) whole(depth, pods int) int {
	if unit := t.units[depth]; unit > 1 {
		return pods - pods%unit
	}
	return pods
}

// slotsForParent is what a domain adds to the slots of its parent.
func (t *roomTable) slotsForParent(depth int, d int32) int {
	if depth > t.outer {
		return t.room(depth, d)
	}
	return t.slots[depth][d]
}

func (c *Cluster) roomTable(tree *domainTree, r *Request, ledger Ledger) *roomTable {
	// Mostly the table exists, so nothing is allocated to find it.
	filter, outer, units := r.filter(), tree.leaves(), make([]int, 0, 16)
	for range tree.tiers {
		units = append(units, 1)
	}
	for _, layer := range slices.Backward(r.Slices) {
		outer = tree.scope.depthOf(layer.Topology)
		units[outer] = int(layer.Size)
	}
	i := slices.IndexFunc(tree.roomTables, func(old *roomTable) bool {
		return old.ledger == ledger && old.outer == outer && old.filter == filter && old.request.Pods.need.equal(r.Pods.need) && slices.Equal(old.units, units)
	})
	var t *roomTable
	if i < 0 {
		t = &roomTable{request: Request{Pods: r.Pods, Fences: r.Fences}, filter: filter, ledger: ledger, units: append([]int(nil), units...), outer: outer, seen: -1}
	}
	switch {
	case i >= 0:
		t = tree.roomTables[i]
	case len(tree.roomTables) >= tree.maxCached():
		i = len(tree.roomTables) - 1
		t.sums, t.slots = tree.roomTables[i].sums, tree.roomTables[i].slots
	default:
		for _, tier := range tree.tiers {
			t.sums, t.slots = append(t.sums, make([]int, len(tier.parent))), append(t.slots, make([]int, len(tier.parent)))
		}
		i, tree.roomTables = len(tree.roomTables), append(tree.roomTables, t)
	}
	copy(tree.roomTables[1:], tree.roomTables[:i])
	tree.roomTables[0] = t
	c.catchUp(tree, t)
	return t
}

// slotCounter computes from the Cluster's columns how many pods of one kind fit on a member.
type slotCounter struct {
	need amounts
	// free has a column for each resource of need. It is nil if some resource is on no node at all.
	free [][]quota.Amount
	mask []bool
}

func (c *Cluster) slotCounter(tree *domainTree, r *Request, ledger Ledger) slotCounter {
	p := r.Pods
	g := slotCounter{need: p.need, mask: c.fencedMask(tree, r)}
	if !slices.ContainsFunc(p.need, func(a amount) bool { return a.demand == nil && !a.backed && c.nodesWithResource[a.name] == 0 }) {
		g.free = make([][]quota.Amount, 0, len(p.need))
		for _, a := range p.need {
			g.free = append(g.free, c.column(a, ledger))
		}
	}
	return g
}

// slots returns how many pods fit on a member after subtracting taken, which has an amount for each resource of need or is nil.
func (g *slotCounter) slots(index, id int32, taken []quota.Amount) int {
	if g.free == nil || g.mask[index] {
		return 0
	}
	slots := maxSlots
	for i, a := range g.need {
		free := g.free[i][id]
		if taken != nil {
			free = free.Minus(taken[i])
		}
		slots = min(slots, free/a.value)
	}
	return int(slots)
}

func (c *Cluster) catchUp(tree *domainTree, t *roomTable) {
	seen := t.seen
	t.seen = c.journalStart + len(c.journal)
	if seen == t.seen {
		return
	}
	g, nodes := c.slotCounter(tree, &t.request, t.ledger), tree.nodes()
	if seen >= c.journalStart {
		for _, id := range c.journal[seen-c.journalStart:] {
			if int(id) < len(tree.memberByHost) && tree.memberByHost[id] > 0 {
				index := tree.memberByHost[id] - 1
				t.adjust(tree, index, g.slots(index, id, nil)-t.sums[nodes][index])
			}
		}
		return
	}
	for index := range tree.members {
		t.sums[nodes][index] = g.slots(int32(index), tree.members[index].id, nil)
	}
	copy(t.slots[nodes], t.sums[nodes])
	for depth := nodes; depth > 0; depth-- {
		sums, slots := t.sums[depth-1], t.slots[depth-1]
		clear(sums)
		clear(slots)
		for d, parent := range tree.tiers[depth].parent {
			sums[parent] += t.room(depth, int32(d))
			slots[parent] += t.slotsForParent(depth, int32(d))
		}
	}
}

// adjust changes the slots of a member by more, which may be negative, and carries the change up the tree.
func (t *roomTable) adjust(tree *domainTree, d int32, more int) {
	for depth, moreSlots := tree.nodes(), more; depth >= 0; depth-- {
		room, slotsForParent := t.room(depth, d), t.slotsForParent(depth, d)
		t.sums[depth][d] += more
		t.slots[depth][d] += moreSlots
		more, moreSlots, d = t.room(depth, d)-room, t.slotsForParent(depth, d)-slotsForParent, tree.tiers[depth].parent[d]
	}
}
