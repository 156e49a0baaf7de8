package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/workload"
)

// Place returns a booking for each request, none of them booked, or nil if not all fit. It takes them in
// order, each seeing the earlier ones, and never goes back.
func (c *Cluster) Place(requests []Request, ledger Ledger) []*Booking {
	return c.place(requests, ledger, func(_, _ *Request) {})
}

// HasRoom reports whether Place would succeed. For a single pod set it costs little more than the changes since the last call,
// unless it has a short slice and the whole ones fit.
func (c *Cluster) HasRoom(requests []Request, ledger Ledger) bool {
	if len(requests) != 1 {
		return c.Place(requests, ledger) != nil
	}
	p := c.packer(&requests[0], nil, ledger)
	return p.holds(p.count)
}

func (c *Cluster) place(requests []Request, ledger Ledger, failed func(workers, leader *Request)) []*Booking {
	bookings := make([]*Booking, len(requests))
	trial := trial{cluster: c, ledger: ledger}
	defer trial.undo()
	for i := range requests {
		if bookings[i] != nil {
			continue
		}
		w, l := pair(requests, i)
		var leader *Request
		if l >= 0 {
			leader = &requests[l]
		}
		trial.book(bookings)
		p := c.packer(&requests[w], leader, ledger)
		opening, found := p.start()
		if !found {
			failed(&requests[w], leader)
			return nil
		}
		domains, path := p.domainsOf(p.descend(opening))
		bookings[w] = requests[w].booking()
		if bookings[w].Domains = domains; leader != nil {
			bookings[l] = leader.booking()
			bookings[l].Domains = []workload.Domain{{Values: path, Count: leader.Count}}
		}
	}
	return bookings
}

// pair returns the indexes of the workers and the leader, or -1, for the first request of a group.
func pair(requests []Request, i int) (workers, leader int) {
	for j := i + 1; j < len(requests) && requests[i].Group != ""; j++ {
		if requests[j].Group == requests[i].Group && requests[j].Count > requests[i].Count {
			return j, i
		} else if requests[j].Group == requests[i].Group {
			return i, j
		}
	}
	return i, -1
}

// trial keeps bookings in the ledgers while others are tried beside them. In Bare each has the nodes to itself.
type trial struct {
	cluster *Cluster
	ledger  Ledger
	made    []*Booking
}

func (t *trial) book(bookings []*Booking) {
	for _, b := range bookings {
		if b != nil && !slices.Contains(t.made, b) {
			t.made = append(t.made, b)
			t.count(b, true)
		}
	}
}

func (t *trial) undo() {
	for _, b := range t.made {
		t.count(b, false)
	}
}

func (t *trial) count(b *Booking, enters bool) {
	for ledger := range booked {
		if t.ledger == ledger || t.ledger == AtOnce && ledger != Vacant {
			t.cluster.count(b, ledger, enters)
		}
	}
}

// Fits reports whether bookings that Place once returned for these requests, and that are not booked, still fit.
func (c *Cluster) Fits(requests []Request, bookings []*Booking, ledger Ledger) bool {
	trial := trial{cluster: c, ledger: ledger}
	defer trial.undo()
	for i, b := range bookings {
		trial.book(bookings[:i])
		v := c.view(requests[i].Scope)
		t := c.tally(v, &Request{Pods: b.Pods}, ledger)
		for _, domain := range b.Domains {
			if c.roomIn(v, t, b.Levels, domain.Values) < int(domain.Count) {
				return false
			}
		}
	}
	return true
}

// StillFree returns the part of a booking in that scope, which is not booked, for which the nodes have room.
func (c *Cluster) StillFree(scope *Scope, b *Booking, ledger Ledger) *Booking {
	free, v := *b, c.view(scope)
	free.Domains = nil
	t := c.tally(v, &Request{Pods: b.Pods}, ledger)
	for _, domain := range b.Domains {
		if domain.Count = int32(min(int(domain.Count), c.roomIn(v, t, b.Levels, domain.Values))); domain.Count > 0 {
			free.Domains = append(free.Domains, domain)
		}
	}
	return &free
}

// roomIn returns how many pods fit in a domain of a booking. A stored assignment names a host without the levels above it.
func (c *Cluster) roomIn(v *view, t *tally, levels, values []string) (room int) {
	if len(levels) > 1 || !workload.ByHost(levels) {
		if d, found := v.find(values); found {
			room = t.room(v.leaves(), d)
		}
		return room
	}
	if named := c.tenancies[values[0]]; named != nil {
		for _, h := range named.hosts {
			if int(h.id) < len(v.seats) && v.seats[h.id] > 0 {
				room += t.sums[v.nodes()][v.seats[h.id]-1]
			}
		}
	}
	return room
}

// Misfit says which request Place fails on, and why.
type Misfit struct {
	Owner Owner
	// Lack says what is missing, and has no number that changes with the room.
	Lack string
	// Detail says how many pods fit, and why the other nodes take none.
	Detail string
}

// Explain returns nil if the requests fit. The detail costs a look at every node, and is left out unless asked for.
func (c *Cluster) Explain(requests []Request, ledger Ledger, detailed bool) (misfit *Misfit) {
	c.place(requests, ledger, func(workers, leader *Request) {
		if misfit = (&Misfit{Owner: workers.Owner, Lack: workers.lack(leader)}); detailed {
			misfit.Detail = c.detail(workers, leader, ledger)
		}
	})
	return misfit
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (r *Request) lack(leader *Request) string {
	pods := counted(int(r.Count), "pod")
	for _, layer := range r.Slices {
		pods += fmt.Sprintf(", in slices of %d to a %s", layer.Size, layer.Topology)
	}
	if leader != nil && int(r.Count)%r.unit() != 0 {
		pods += ", where the shorter last slice needs the room of a whole one"
	}
	if leader != nil {
		pods += ", and their leader"
	}
	if r.Required {
		return fmt.Sprintf("no %s with room for %s", r.Level, pods)
	}
	return "no room for " + pods
}

func (c *Cluster) detail(r, leader *Request, ledger Ledger) string {
	p := c.packer(r, nil, ledger)
	v, depth, best := p.view, 0, int32(0)
	if r.Required && len(v.members) > 0 {
		depth = v.scope.depthOf(r.Level)
	}
	for d := range int32(len(p.sums[depth])) {
		if p.room(depth, d) > p.room(depth, best) {
			best = d
		}
	}
	room := p.room(depth, best)
	text := fmt.Sprintf("%d of %s fit", min(room, int(r.Count)), counted(int(r.Count), "pod"))
	if r.unit() > 1 {
		text += " in whole slices"
	}
	if depth > 0 && room > 0 {
		text += fmt.Sprintf(" in the roomiest %s (%s)", r.Level, strings.Join(v.pathTo(depth, best), "/"))
	}
	if room >= p.count && leader != nil {
		text += ", but not with their leader"
	}
	nodes, causes := c.census(r, ledger)
	if nodes == 0 {
		return text + ". No node has the flavor's nodeLabels"
	}
	var parts []string
	if causes[""] > 0 {
		parts = append(parts, fmt.Sprintf("%d with room for %s in all", causes[""], counted(sum(p.sums[v.nodes()]), "pod")))
	}
	delete(causes, "")
	const mostCauses = 8
	order := slices.SortedFunc(maps.Keys(causes), func(a, b string) int { return cmp.Or(causes[b]-causes[a], cmp.Compare(a, b)) })
	for _, cause := range order[:min(len(order), mostCauses)] {
		parts = append(parts, fmt.Sprint(causes[cause], " ", cause))
	}
	if len(order) > mostCauses {
		parts = append(parts, "and more")
	}
	return fmt.Sprintf("%s. Of %s: %s", text, counted(nodes, "node"), strings.Join(parts, ", "))
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// census counts the nodes of the flavor by why they take no pod, which is empty for those that do.
func (c *Cluster) census(r *Request, ledger Ledger) (nodes int, causes map[string]int) {
	causes = map[string]int{}
	for _, h := range c.byID {
		if h.node != nil && hasAll(h.node.Labels, r.Scope.Labels) {
			nodes++
			causes[r.whyNot(h, ledger)]++
		}
	}
	return nodes, causes
}

func (r *Request) whyNot(h *host, ledger Ledger) string {
	for _, level := range r.Scope.Levels {
		if _, found := h.node.Labels[level]; !found {
			return "without the label " + level
		}
	}
	if why := r.Pods.exclusion(h.node); why != "" {
		return why
	}
	for _, a := range r.Pods.need {
		if h.free(a.name, Bare) < a.value {
			return fmt.Sprintf("with too little %s even when empty", a.name)
		}
	}
	for _, a := range r.Pods.need {
		if h.free(a.name, ledger) < a.value {
			return fmt.Sprintf("with too little %s free", a.name)
		}
	}
	return ""
}
