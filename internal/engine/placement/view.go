package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/engine/quota"
)

// mostSlots bounds the pods on one node, so that sums cannot overflow.
const mostSlots quota.Amount = math.MaxInt32

// mostKept is how many tallies and masks a view keeps, which is 16 MiB of them up to 32,768 nodes.
func (v *view) mostKept() int { return min(max(1<<19/(len(v.members)+1), 16), 256) }

// view is the tree of a scope's domains. Depth 0 is the whole scope, then come the levels, and last the nodes. The
// domains of a depth are numbered in the order of their paths, so the children of each are a range.
type view struct {
	scope   *Scope
	members []member
	// The rest is nil while it has to be worked out again.
	tiers []tier
	// seats has the place among the members for each host ID, plus one.
	seats []int32
	// masks say which members the pods of a filter cannot go to.
	masks  map[string][]bool
	labels map[string][]int32
	// tallies has the last used first.
	tallies []*tally
}

// member has all that a pass over the nodes needs, since a look at each node would take much longer.
type member struct {
	id int32
	// shared is how many levels of its path are those of the member before.
	shared uint8
	// odd means that it is tainted or unusable.
	odd  bool
	name string
	path []string
}

func newMember(h *host, node *Node, path []string) member {
	return member{id: h.id, odd: len(node.Taints) > 0 || node.unusable() != "", name: node.Name, path: path}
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
func (v *view) leaves() int { return len(v.scope.Levels) }
func (v *view) nodes() int  { return len(v.scope.Levels) + 1 }

func (c *Cluster) view(s *Scope) *view {
	c.settle()
	v := c.views[s.key]
	if v == nil {
		v = &view{scope: s}
		for _, h := range c.byID {
			if path := s.pathOf(h.node); path != nil {
				v.members = append(v.members, newMember(h, h.node, path))
			}
		}
		slices.SortFunc(v.members, memberOrder)
		for i := range v.members {
			v.compare(i)
		}
		c.views[s.key] = v
	}
	if v.tiers == nil {
		v.index(len(c.byID))
	}
	return v
}

// move follows a host from one version of its node to the next. Either may be nil.
func (v *view) move(h *host, old, cur *Node) {
	from, to := v.scope.pathOf(old), v.scope.pathOf(cur)
	if from == nil && to == nil {
		return
	}
	if v.masks, v.tallies, v.labels = nil, nil, nil; !slices.Equal(from, to) {
		v.tiers = nil
	}
	if from != nil {
		i, _ := slices.BinarySearchFunc(v.members, newMember(h, old, from), memberOrder)
		v.members = slices.Delete(v.members, i, i+1)
		v.compare(i)
	}
	if to != nil {
		m := newMember(h, cur, to)
		i, _ := slices.BinarySearchFunc(v.members, m, memberOrder)
		v.members = slices.Insert(v.members, i, m)
		v.compare(i)
		v.compare(i + 1)
	}
}

// compare sets what the i-th member, if there is one, shares with the one before.
func (v *view) compare(i int) {
	if i < len(v.members) {
		m := &v.members[i]
		for m.shared = 0; i > 0 && int(m.shared) < len(m.path) && m.path[m.shared] == v.members[i-1].path[m.shared]; {
			m.shared++
		}
	}
}

func (v *view) index(hosts int) {
	v.tiers, v.seats = make([]tier, v.nodes()+1), make([]int32, hosts)
	v.tiers[0] = tier{parent: []int32{0}, first: []int32{0}}
	v.tiers[v.nodes()].parent = make([]int32, 0, len(v.members))
	for i, m := range v.members {
		v.seats[m.id] = int32(i + 1)
		for depth := int(m.shared) + 1; depth <= v.nodes(); depth++ {
			t := &v.tiers[depth]
			if t.parent = append(t.parent, int32(len(v.tiers[depth-1].parent)-1)); depth < v.nodes() {
				t.first = append(t.first, int32(len(v.tiers[depth+1].parent)))
			}
		}
	}
	for depth := range v.nodes() {
		v.tiers[depth].first = append(v.tiers[depth].first, int32(len(v.tiers[depth+1].parent)))
	}
}

// below returns the range of the domains at a greater depth that are inside d.
func (v *view) below(depth int, d int32, deeper int) (from, to int32) {
	for from, to = d, d+1; depth < deeper; depth++ {
		from, to = v.tiers[depth].first[from], v.tiers[depth].first[to]
	}
	return from, to
}

func (v *view) pathTo(depth int, d int32) []string {
	first, _ := v.below(depth, d, v.nodes())
	return v.members[first].path[:depth:depth]
}

// find returns the domain with that path.
func (v *view) find(path []string) (d int32, found bool) {
	if len(path) == 0 {
		return 0, true
	}
	i, found := slices.BinarySearchFunc(v.members, path, func(m member, path []string) int { return slices.Compare(m.path[:len(path)], path) })
	d = int32(i)
	for depth := v.nodes(); found && depth > len(path); depth-- {
		d = v.tiers[depth].parent[d]
	}
	return d, found
}

func (c *Cluster) mask(v *view, p *Pods) []bool {
	if mask, found := v.masks[p.filter]; found {
		return mask
	}
	if v.masks == nil || len(v.masks) > v.mostKept() {
		v.masks = map[string][]bool{}
	}
	var labels [][]int32
	for _, key := range p.keys {
		labels = append(labels, c.labelColumn(v, key))
	}
	// Neighbours are mostly alike, and a look at a node is what takes the time.
	mask, judged := make([]bool, len(v.members)), -1
	for i := range mask {
		if odd := v.members[i].odd; !odd && !p.byName && judged >= 0 && !slices.ContainsFunc(labels, func(values []int32) bool { return values[i] != values[judged] }) {
			mask[i] = mask[judged]
		} else if mask[i] = p.exclusion(c.byID[v.members[i].id].node) != ""; !odd {
			judged = i
		}
	}
	v.masks[p.filter] = mask
	return mask
}

// labelColumn numbers the members' values of a label, with 0 for none.
func (c *Cluster) labelColumn(v *view, key string) []int32 {
	if values, found := v.labels[key]; found {
		return values
	}
	if v.labels == nil || len(v.labels) > v.mostKept() {
		v.labels = map[string][]int32{}
	}
	values, numbers := make([]int32, len(v.members)), map[string]int32{}
	for i, m := range v.members {
		if value, found := c.byID[m.id].node.Labels[key]; found {
			if numbers[value] == 0 {
				numbers[value] = int32(len(numbers) + 1)
			}
			values[i] = numbers[value]
		}
	}
	v.labels[key] = values
	return values
}

// tally is how many pods of one kind each domain has room for. It follows the journal, so that asking again,
// as a search for victims does after each, costs only the nodes that changed.
type tally struct {
	pods   *Pods
	ledger Ledger
	// units has the size of the slices at each depth, or 1, and outer is the depth of the widest.
	units []int
	outer int
	seen  int
	// sums add up the children's room. Slots are the same, but are not rounded to the outermost slices.
	sums, slots [][]int
}

// room is in pods, and counts only whole slices.
func (t *tally) room(depth int, d int32) int { return t.whole(depth, t.sums[depth][d]) }

func (t *tally) whole(depth, pods int) int {
	if unit := t.units[depth]; unit > 1 {
		return pods - pods%unit
	}
	return pods
}

// passed is what a domain adds to the slots of its parent.
func (t *tally) passed(depth int, d int32) int {
	if depth > t.outer {
		return t.room(depth, d)
	}
	return t.slots[depth][d]
}

func (c *Cluster) tally(v *view, r *Request, ledger Ledger) *tally {
	t := &tally{pods: r.Pods, ledger: ledger, units: slices.Repeat([]int{1}, len(v.tiers)), outer: v.leaves(), seen: -1}
	for _, layer := range slices.Backward(r.Slices) {
		t.outer = v.scope.depthOf(layer.Topology)
		t.units[t.outer] = int(layer.Size)
	}
	i := slices.IndexFunc(v.tallies, func(old *tally) bool {
		return old.ledger == ledger && old.outer == t.outer && old.pods.filter == t.pods.filter && slices.Equal(old.pods.need, t.pods.need) && slices.Equal(old.units, t.units)
	})
	switch {
	case i >= 0:
		t = v.tallies[i]
	case len(v.tallies) >= v.mostKept():
		i = len(v.tallies) - 1
		t.sums, t.slots = v.tallies[i].sums, v.tallies[i].slots
	default:
		for _, tier := range v.tiers {
			t.sums, t.slots = append(t.sums, make([]int, len(tier.parent))), append(t.slots, make([]int, len(tier.parent)))
		}
		i, v.tallies = len(v.tallies), append(v.tallies, t)
	}
	copy(v.tallies[1:], v.tallies[:i])
	v.tallies[0] = t
	c.catchUp(v, t)
	return t
}

// gauge tells the slots of members from the columns.
type gauge struct {
	need amounts
	// free goes with need. It is nil if no node has one of the resources.
	free [][]quota.Amount
	mask []bool
}

func (c *Cluster) gauge(v *view, p *Pods, ledger Ledger) gauge {
	g := gauge{need: p.need, mask: c.mask(v, p)}
	if !slices.ContainsFunc(p.need, func(a amount) bool { return c.offered[a.name] == 0 }) {
		for _, a := range p.need {
			g.free = append(g.free, c.column(a.name, ledger))
		}
	}
	return g
}

// slots counts those that are left beside taken, which goes with need and may be nil.
func (g *gauge) slots(seat, id int32, taken []quota.Amount) int {
	if g.free == nil || g.mask[seat] {
		return 0
	}
	slots := mostSlots
	for i, a := range g.need {
		free := g.free[i][id]
		if taken != nil {
			free = free.Minus(taken[i])
		}
		slots = min(slots, free/a.value)
	}
	return int(slots)
}

func (c *Cluster) catchUp(v *view, t *tally) {
	seen := t.seen
	if t.seen = c.forgotten + len(c.journal); seen == t.seen {
		return
	}
	g, nodes := c.gauge(v, t.pods, t.ledger), v.nodes()
	if seen >= c.forgotten {
		for _, id := range c.journal[seen-c.forgotten:] {
			if int(id) < len(v.seats) && v.seats[id] > 0 {
				seat := v.seats[id] - 1
				t.adjust(v, seat, g.slots(seat, id, nil)-t.sums[nodes][seat])
			}
		}
		return
	}
	for seat := range v.members {
		t.sums[nodes][seat] = g.slots(int32(seat), v.members[seat].id, nil)
	}
	copy(t.slots[nodes], t.sums[nodes])
	for depth := nodes; depth > 0; depth-- {
		sums, slots := t.sums[depth-1], t.slots[depth-1]
		clear(sums)
		clear(slots)
		for d, parent := range v.tiers[depth].parent {
			sums[parent] += t.room(depth, int32(d))
			slots[parent] += t.passed(depth, int32(d))
		}
	}
}

// adjust gives a member more slots, or fewer.
func (t *tally) adjust(v *view, d int32, more int) {
	for depth, moreSlots := v.nodes(), more; depth >= 0; depth-- {
		room, passed := t.room(depth, d), t.passed(depth, d)
		t.sums[depth][d] += more
		t.slots[depth][d] += moreSlots
		more, moreSlots, d = t.room(depth, d)-room, t.passed(depth, d)-passed, v.tiers[depth].parent[d]
	}
}
