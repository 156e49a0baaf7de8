package placement

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// packer places one pod set, with its leader if it has one. If the pod count is no multiple of the slice size, the short last slice is
// treated like a leader: both follow one path down the tree, and change the room of the domains on that path.
type packer struct {
	*roomTable
	tree    *domainTree
	request *Request
	// count is rounded up to whole slices if there is a leader.
	count int
	// roomWithLeader is, by depth and domain, the room for workers if the leader goes to the node of that domain where it displaces the
	// fewest. It is noLeader where the leader does not fit. For a short slice it is the room including that slice. The whole table is nil
	// if there is neither a leader nor a short slice, or if the other pods do not fit anyway.
	roomWithLeader [][]int
}

const noLeader = -1

// allotment is the number of pods that one domain gets.
type allotment struct {
	domain     int32
	pods       int
	withLeader bool
}

// span is a range of domain numbers. It includes from, but not to.
type span struct{ from, to int32 }

func (c *Cluster) packer(workers, leader *Request, ledger Ledger) *packer {
	tree, count, unit := c.domainTree(workers.Scope), int(workers.Count), workers.unit()
	p := &packer{roomTable: c.roomTable(tree, workers, ledger), tree: tree, request: workers, count: count}
	if leader != nil {
		p.count = (count + unit - 1) / unit * unit
		if p.fits(p.count) {
			p.addLeader(c, c.slotCounter(tree, workers, ledger), c.slotCounter(tree, leader, ledger), leader.Count)
		}
	} else if short := count % unit; short > 0 && p.fits(count-short) {
		p.sumRoomWithLeader(p.sums[tree.nodes()])
	}
	return p
}

// fits reports whether that many pods fit in the scope or, if the level is required, in one domain of that level.
func (p *packer) fits(pods int) bool {
	if within := p.request.within; len(within) > 0 {
		d, found := p.tree.find(within)
		return found && p.roomFor(len(within), d, p.roomWithLeader != nil) >= pods
	}
	if !p.request.Required {
		return p.roomFor(0, 0, p.roomWithLeader != nil) >= pods
	}
	depth := p.tree.scope.depthOf(p.request.Level)
	_, found := p.tightest(depth, []span{{0, int32(len(p.sums[depth]))}}, pods, p.roomWithLeader != nil)
	return found
}

func (p *packer) addLeader(c *Cluster, workers, leader slotCounter, count int32) {
	tree, ours, theirs := p.tree, workers.need.demand(), leader.need.demand()
	taken := make([]quota.Amount, len(workers.need))
	for i, a := range workers.need {
		taken[i] = leader.need.of(a.name).Times(count)
	}
	onNodes := slices.Repeat([]int{noLeader}, len(tree.members))
	for index := range int32(len(tree.members)) {
		if id := tree.members[index].id; leader.slots(index, id, nil) >= int(count) {
			onNodes[index] = workers.slots(index, id, taken)
			if ours != nil && theirs != nil {
				onNodes[index] = min(onNodes[index], c.byID[id].deviceSlots(ours, p.ledger, device.Booked{Demand: theirs, Pods: int(count)}))
			}
		}
	}
	p.sumRoomWithLeader(onNodes)
}

// sumRoomWithLeader fills roomWithLeader from the nodes upwards. At a level that has slices, it rounds the room down to whole slices plus
// the short one.
func (p *packer) sumRoomWithLeader(onNodes []int) {
	tree := p.tree
	for _, tier := range tree.tiers[:tree.nodes()] {
		p.roomWithLeader = append(p.roomWithLeader, slices.Repeat([]int{noLeader}, len(tier.parent)))
	}
	p.roomWithLeader = append(p.roomWithLeader, onNodes)
	for depth := tree.nodes(); depth > 0; depth-- {
		above, short := p.roomWithLeader[depth-1], p.count%p.units[depth-1]
		for d, parent := range tree.tiers[depth].parent {
			if roomWithLeader := p.roomWithLeader[depth][d]; roomWithLeader != noLeader {
				if room := p.sums[depth-1][parent] - p.room(depth, int32(d)) + roomWithLeader; room >= short {
					above[parent] = max(above[parent], p.whole(depth-1, room-short)+short)
				}
			}
		}
	}
}

func (p *packer) roomFor(depth int, d int32, withLeader bool) int {
	if withLeader {
		return p.roomWithLeader[depth][d]
	}
	return p.room(depth, d)
}

// startRange is where the descent begins: one domain, or several among which the pods are distributed.
type startRange struct {
	depth int
	span
}

// start chooses the domains that take all the pods, trying wider levels if the level is only preferred.
func (p *packer) start() (startRange, bool) {
	r, withLeader := p.request, p.roomWithLeader != nil
	if len(r.within) > 0 {
		d, _ := p.tree.find(r.within)
		return startRange{len(r.within), span{d, d + 1}}, p.fits(p.count)
	}
	if p.roomFor(0, 0, withLeader) < p.count {
		return startRange{}, false
	}
	depth := p.tree.scope.depthOf(r.Level)
	switch {
	case r.Level != "":
	case len(r.Slices) > 0:
		depth = 1
	default:
		depth = p.tree.leaves()
	}
	for ; ; depth-- {
		all := span{0, int32(len(p.sums[depth]))}
		if d, found := p.tightest(depth, []span{all}, p.count, withLeader); found {
			return startRange{depth, span{d, d + 1}}, true
		}
		if r.Required || r.Level == "" || depth == 1 {
			return startRange{depth, all}, !r.Required
		}
	}
}

// tightest returns, of the domains in which the pods fit, the one with the least room.
func (p *packer) tightest(depth int, spans []span, pods int, withLeader bool) (_ int32, found bool) {
	best := candidate{room: math.MaxInt}
	for _, s := range spans {
		for d := s.from; d < s.to; d++ {
			if room := p.roomFor(depth, d, withLeader); room >= pods && room <= best.room {
				if c := (candidate{room, p.slots[depth][d], d}); c.before(best, false) {
					best = c
				}
			}
		}
	}
	return best.domain, best.room < math.MaxInt
}

// descend distributes the pods level by level, and returns the sorted allotments of the narrowest level.
func (p *packer) descend(from startRange) []allotment {
	allotments := p.distribute(from.depth, []span{from.span}, p.count, p.roomWithLeader != nil)
	for depth := from.depth; depth < p.tree.leaves(); depth++ {
		children := make([]span, len(allotments))
		for i, l := range allotments {
			children[i].from, children[i].to = p.tree.below(depth, l.domain, depth+1)
		}
		// Above the level of the outermost slices, the pods are distributed anew over all children of the chosen domains.
		if depth < p.outer {
			allotments = p.distribute(depth+1, children, p.count, p.roomWithLeader != nil)
			continue
		}
		var next []allotment
		for i, l := range allotments {
			next = append(next, p.distribute(depth+1, children[i:i+1], l.pods, l.withLeader)...)
		}
		allotments = next
	}
	slices.SortFunc(allotments, func(a, b allotment) int { return cmp.Compare(a.domain, b.domain) })
	return allotments
}

// distribute divides pods among domains that together have room for them.
func (p *packer) distribute(depth int, spans []span, pods int, withLeader bool) (allotments []allotment) {
	order := candidateHeap{largestFirst: p.request.Level != "" && depth <= p.outer}
	leader := int32(noLeader)
	if withLeader {
		leader = p.leaderAmong(depth, spans, pods, order.largestFirst)
		allotments = append(allotments, allotment{leader, min(pods, p.roomWithLeader[depth][leader]), true})
		pods -= allotments[0].pods
	}
	size := 0
	for _, s := range spans {
		size += int(s.to - s.from)
	}
	order.rest = make([]candidate, 0, size)
	for _, s := range spans {
		for d := s.from; d < s.to; d++ {
			if room := p.room(depth, d); room > 0 && d != leader {
				order.rest = append(order.rest, candidate{room, p.slots[depth][d], d})
			}
		}
	}
	for heap.Init(&order); pods > 0; heap.Pop(&order) {
		next := order.rest[0]
		if order.largestFirst && next.room >= pods {
			for _, other := range order.rest {
				if other.room >= pods && other.before(next, false) {
					next = other
				}
			}
		}
		allotments = append(allotments, allotment{domain: next.domain, pods: min(pods, next.room)})
		pods -= next.room
	}
	return allotments
}

// leaderAmong chooses the leader's domain, so that the domains together still have room for the pods.
func (p *packer) leaderAmong(depth int, spans []span, pods int, largestFirst bool) int32 {
	if largestFirst {
		if d, found := p.tightest(depth, spans, pods, true); found {
			return d
		}
	}
	spare := -pods
	for _, s := range spans {
		for d := s.from; d < s.to; d++ {
			spare += p.room(depth, d)
		}
	}
	best := candidate{domain: noLeader}
	for _, s := range spans {
		for d := s.from; d < s.to; d++ {
			c := candidate{p.roomWithLeader[depth][d], p.slots[depth][d], d}
			if c.room != noLeader && p.room(depth, d)-c.room <= spare && (best.domain == noLeader || c.before(best, largestFirst)) {
				best = c
			}
		}
	}
	return best.domain
}

type candidate struct {
	room, slots int
	domain      int32
}

func (c candidate) before(other candidate, largestFirst bool) bool {
	switch {
	case c.room != other.room:
		return c.room > other.room == largestFirst
	case c.slots != other.slots:
		return c.slots < other.slots
	}
	return c.domain < other.domain
}

// candidateHeap orders domains lazily. Sorting them all would be wasted, since few are ever taken.
type candidateHeap struct {
	rest         []candidate
	largestFirst bool
}

func (r *candidateHeap) Len() int           { return len(r.rest) }
func (r *candidateHeap) Less(i, j int) bool { return r.rest[i].before(r.rest[j], r.largestFirst) }
func (r *candidateHeap) Swap(i, j int)      { r.rest[i], r.rest[j] = r.rest[j], r.rest[i] }
func (r *candidateHeap) Push(x any)         { r.rest = append(r.rest, x.(candidate)) }

// Pop returns nothing, which saves an allocation.
func (r *candidateHeap) Pop() any {
	r.rest = r.rest[:len(r.rest)-1]
	return nil
}

// domainsOf turns allotments into the domains of the workers and the path of the leader's domain.
func (p *packer) domainsOf(allotments []allotment) (workers []workload.Domain, leader []string) {
	rest := int(p.request.Count)
	for _, l := range allotments {
		path := p.tree.pathTo(p.tree.leaves(), l.domain)
		if l.withLeader {
			leader = path
		}
		if pods := min(l.pods, rest); pods > 0 {
			workers, rest = append(workers, workload.Domain{Values: path, Count: int32(pods)}), rest-pods
		}
	}
	return p.request.inRankOrder(workers), leader
}

// inRankOrder takes sorted domains, and moves those that have a short slice to the end, so that ranks fill whole slices first.
func (r *Request) inRankOrder(domains []workload.Domain) []workload.Domain {
	for _, layer := range slices.Backward(r.Slices) {
		if short := r.partialSlices(domains, layer); len(short) > 0 {
			shared := func(d workload.Domain) (levels int) {
				for levels < len(short[0]) && d.Values[levels] == short[0][levels] {
					levels++
				}
				return levels
			}
			slices.SortStableFunc(domains, func(a, b workload.Domain) int { return shared(a) - shared(b) })
			break
		}
	}
	return domains
}

// partialSlices returns the paths of the domains at a layer's level whose pod count is no multiple of its slice size.
func (r *Request) partialSlices(domains []workload.Domain, layer kueue.SliceConstraint) (paths [][]string) {
	depth, wider := r.Scope.depthOf(layer.Topology), slices.Clone(domains)
	for i := range wider {
		wider[i].Values = wider[i].Values[:depth]
	}
	for _, d := range merged(wider) {
		if d.Count%layer.Size != 0 {
			paths = append(paths, d.Values)
		}
	}
	return paths
}
