package placement

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// packer places one pod set, with its leader if it has one. A short last slice is packed as a leader would be: it
// goes down one path of the tree, and the domains on that path have another room than the rest.
type packer struct {
	*tally
	view    *view
	request *Request
	// count is rounded up to whole slices if there is a leader.
	count int
	// beside is the room that each domain has left with the leader where it displaces the fewest, or noLeader.
	// With a short slice it is the room with that slice, whose pods it includes. It is nil if there is
	// neither, or no room even without them.
	beside [][]int
}

const noLeader = -1

// lot is a domain that gets some of the pods.
type lot struct {
	domain int32
	pods   int
	leads  bool
}

// span is the domains from one number up to another.
type span struct{ from, to int32 }

func (c *Cluster) packer(workers, leader *Request, ledger Ledger) *packer {
	v, count, unit := c.view(workers.Scope), int(workers.Count), workers.unit()
	p := &packer{tally: c.tally(v, workers, ledger), view: v, request: workers, count: count}
	if leader != nil {
		if p.count = (count + unit - 1) / unit * unit; p.holds(p.count) {
			p.seatLeader(c.gauge(v, workers.Pods, ledger), c.gauge(v, leader.Pods, ledger), leader.Count)
		}
	} else if short := count % unit; short > 0 && p.holds(count-short) {
		p.sumBeside(p.sums[v.nodes()])
	}
	return p
}

// holds reports whether so many pods fit the scope, or one domain if that is required.
func (p *packer) holds(pods int) bool {
	if !p.request.Required {
		return p.roomFor(0, 0, p.beside != nil) >= pods
	}
	depth := p.view.scope.depthOf(p.request.Level)
	_, found := p.tightest(depth, []span{{0, int32(len(p.sums[depth]))}}, pods, p.beside != nil)
	return found
}

func (p *packer) seatLeader(workers, leader gauge, count int32) {
	v := p.view
	taken := make([]quota.Amount, len(workers.need))
	for i, a := range workers.need {
		taken[i] = leader.need.of(a.name).Times(count)
	}
	onNodes := slices.Repeat([]int{noLeader}, len(v.members))
	for seat := range int32(len(v.members)) {
		if id := v.members[seat].id; leader.slots(seat, id, nil) >= int(count) {
			onNodes[seat] = workers.slots(seat, id, taken)
		}
	}
	p.sumBeside(onNodes)
}

// sumBeside works beside out from the nodes up. At the level of a layer it rounds down to whole slices and
// the pods that the count leaves over.
func (p *packer) sumBeside(onNodes []int) {
	v := p.view
	for _, tier := range v.tiers[:v.nodes()] {
		p.beside = append(p.beside, slices.Repeat([]int{noLeader}, len(tier.parent)))
	}
	p.beside = append(p.beside, onNodes)
	for depth := v.nodes(); depth > 0; depth-- {
		above, short := p.beside[depth-1], p.count%p.units[depth-1]
		for d, parent := range v.tiers[depth].parent {
			if beside := p.beside[depth][d]; beside != noLeader {
				if room := p.sums[depth-1][parent] - p.room(depth, int32(d)) + beside; room >= short {
					above[parent] = max(above[parent], p.whole(depth-1, room-short)+short)
				}
			}
		}
	}
}

func (p *packer) roomFor(depth int, d int32, leads bool) int {
	if leads {
		return p.beside[depth][d]
	}
	return p.room(depth, d)
}

// opening is where the descent begins: with one domain, or with several among which the pods are dealt out.
type opening struct {
	depth int
	span
}

// start returns the domains in which all pods go.
func (p *packer) start() (opening, bool) {
	r, leads := p.request, p.beside != nil
	if len(r.within) > 0 {
		d, found := p.view.find(r.within)
		return opening{len(r.within), span{d, d + 1}}, found && p.roomFor(len(r.within), d, leads) >= p.count
	}
	if p.roomFor(0, 0, leads) < p.count {
		return opening{}, false
	}
	depth := p.view.scope.depthOf(r.Level)
	switch {
	case r.Level != "":
	case len(r.Slices) > 0:
		depth = 1
	default:
		depth = p.view.leaves()
	}
	for ; ; depth-- {
		all := span{0, int32(len(p.sums[depth]))}
		if d, found := p.tightest(depth, []span{all}, p.count, leads); found {
			return opening{depth, span{d, d + 1}}, true
		}
		if r.Required || r.Level == "" || depth == 1 {
			return opening{depth, all}, !r.Required
		}
	}
}

// tightest returns the domain with the least room that holds the pods.
func (p *packer) tightest(depth int, spans []span, pods int, leads bool) (_ int32, found bool) {
	best := candidate{room: math.MaxInt}
	for _, s := range spans {
		for d := s.from; d < s.to; d++ {
			if room := p.roomFor(depth, d, leads); room >= pods && room <= best.room {
				if c := (candidate{room, p.slots[depth][d], d}); c.before(best, false) {
					best = c
				}
			}
		}
	}
	return best.domain, best.room < math.MaxInt
}

// descend returns the lots at the narrowest level, in order.
func (p *packer) descend(from opening) []lot {
	lots := p.deal(from.depth, []span{from.span}, p.count, p.beside != nil)
	for depth := from.depth; depth < p.view.leaves(); depth++ {
		children := make([]span, len(lots))
		for i, l := range lots {
			children[i].from, children[i].to = p.view.below(depth, l.domain, depth+1)
		}
		// Down to the slices' level the shares of the parents do not bind.
		if depth < p.outer {
			lots = p.deal(depth+1, children, p.count, p.beside != nil)
			continue
		}
		var next []lot
		for i, l := range lots {
			next = append(next, p.deal(depth+1, children[i:i+1], l.pods, l.leads)...)
		}
		lots = next
	}
	slices.SortFunc(lots, func(a, b lot) int { return cmp.Compare(a.domain, b.domain) })
	return lots
}

// deal shares out pods among domains that have room for them together.
func (p *packer) deal(depth int, spans []span, pods int, leads bool) (lots []lot) {
	order := ranking{roomiest: p.request.Level != "" && depth <= p.outer}
	leader := int32(noLeader)
	if leads {
		leader = p.leaderAmong(depth, spans, pods, order.roomiest)
		lots = append(lots, lot{leader, min(pods, p.beside[depth][leader]), true})
		pods -= lots[0].pods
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
		if order.roomiest && next.room >= pods {
			for _, other := range order.rest {
				if other.room >= pods && other.before(next, false) {
					next = other
				}
			}
		}
		lots = append(lots, lot{domain: next.domain, pods: min(pods, next.room)})
		pods -= next.room
	}
	return lots
}

// leaderAmong returns the first domain in which the leader leaves room for the pods.
func (p *packer) leaderAmong(depth int, spans []span, pods int, roomiest bool) int32 {
	if roomiest {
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
			c := candidate{p.beside[depth][d], p.slots[depth][d], d}
			if c.room != noLeader && p.room(depth, d)-c.room <= spare && (best.domain == noLeader || c.before(best, roomiest)) {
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

func (c candidate) before(other candidate, roomiest bool) bool {
	switch {
	case c.room != other.room:
		return c.room > other.room == roomiest
	case c.slots != other.slots:
		return c.slots < other.slots
	}
	return c.domain < other.domain
}

// ranking is a heap, since few of the domains are ever taken.
type ranking struct {
	rest     []candidate
	roomiest bool
}

func (r *ranking) Len() int           { return len(r.rest) }
func (r *ranking) Less(i, j int) bool { return r.rest[i].before(r.rest[j], r.roomiest) }
func (r *ranking) Swap(i, j int)      { r.rest[i], r.rest[j] = r.rest[j], r.rest[i] }
func (r *ranking) Push(x any)         { r.rest = append(r.rest, x.(candidate)) }

// Pop returns nothing, which saves an allocation.
func (r *ranking) Pop() any {
	r.rest = r.rest[:len(r.rest)-1]
	return nil
}

// domainsOf turns lots into the domains of the workers, and the path of the leader's.
func (p *packer) domainsOf(lots []lot) (workers []workload.Domain, leader []string) {
	rest := int(p.request.Count)
	for _, l := range lots {
		path := p.view.pathTo(p.view.leaves(), l.domain)
		if l.leads {
			leader = path
		}
		if pods := min(l.pods, rest); pods > 0 {
			workers, rest = append(workers, workload.Domain{Values: path, Count: int32(pods)}), rest-pods
		}
	}
	return p.request.inRankOrder(workers), leader
}

// inRankOrder moves the domains around a short slice to the end of sorted ones, so that ranks fill the whole slices first.
func (r *Request) inRankOrder(domains []workload.Domain) []workload.Domain {
	for _, layer := range slices.Backward(r.Slices) {
		if short := r.uneven(domains, layer); len(short) > 0 {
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

// uneven returns the paths, down to the level of a layer, under which the pods are not whole slices.
func (r *Request) uneven(domains []workload.Domain, layer kueue.SliceConstraint) (paths [][]string) {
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
