package placement

import (
	"slices"

	"github.com/sluice/sluice/internal/workload"
)

// Place returns a booking for each request, or nil if not all fit. It books nothing. It takes the requests in order, gives each the room
// that the earlier ones leave, and does not backtrack.
func (c *Cluster) Place(requests []Request, ledger Ledger) []*Booking {
	return c.place(requests, ledger, func(_, _ *Request) {})
}

// HasRoom reports whether Place would succeed. For a single pod set it costs little more than the changes since the last call,
// unless it has a short slice and the whole ones fit.
func (c *Cluster) HasRoom(requests []Request, ledger Ledger) bool {
	if ledger == AllUp {
		requests, ledger = slices.Clone(requests), Bare
		for i := range requests {
			requests[i].Pods = requests[i].Pods.onNodesThatAreDown()
		}
	}
	if len(requests) != 1 {
		return c.Place(requests, ledger) != nil
	}
	p := c.packer(&requests[0], nil, ledger)
	return p.fits(p.count)
}

func (c *Cluster) place(requests []Request, ledger Ledger, failed func(workers, leader *Request)) []*Booking {
	bookings := make([]*Booking, len(requests))
	trial := trial{cluster: c, ledger: ledger}
	defer trial.undo()
	for i := range requests {
		if bookings[i] != nil {
			continue
		}
		w, l := pairWithLeader(requests, i)
		var leader *Request
		if l >= 0 {
			leader = &requests[l]
		}
		trial.book(bookings)
		p := c.packer(&requests[w], leader, ledger)
		startRange, found := p.start()
		if !found {
			failed(&requests[w], leader)
			return nil
		}
		domains, path := p.domainsOf(p.descend(startRange))
		bookings[w] = requests[w].booking()
		bookings[w].Domains = domains
		if leader != nil {
			bookings[l] = leader.booking()
			bookings[l].Domains = []workload.Domain{{Values: path, Count: leader.Count}}
		}
	}
	return bookings
}

// pairWithLeader returns the indexes of the workers and the leader in the group of request i. Without a leader that index is -1.
func pairWithLeader(requests []Request, i int) (workers, leader int) {
	for j := i + 1; j < len(requests) && requests[i].Group != ""; j++ {
		switch {
		case requests[j].Group != requests[i].Group:
		case requests[j].Count > requests[i].Count:
			return j, i
		default:
			return i, j
		}
	}
	return i, -1
}

// trial books the requests placed so far, so that the next one sees them, until undo is called. In Bare it books nothing.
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

func (t *trial) count(b *Booking, adding bool) {
	for ledger := range bookedLedgers {
		if t.ledger == ledger || t.ledger == AtOnce && ledger != Vacant {
			t.cluster.count(b, ledger, adding)
		}
	}
}

// Fits reports whether bookings that Place once returned for these requests still fit. They must not be booked.
func (c *Cluster) Fits(requests []Request, bookings []*Booking, ledger Ledger) bool {
	trial := trial{cluster: c, ledger: ledger}
	defer trial.undo()
	for i, b := range bookings {
		trial.book(bookings[:i])
		tree := c.domainTree(requests[i].Scope)
		t := c.roomTable(tree, &Request{Pods: b.Pods, Fences: requests[i].Fences}, ledger)
		for _, domain := range b.Domains {
			if c.roomIn(tree, t, b.Levels, domain.Values) < int(domain.Count) {
				return false
			}
		}
	}
	return true
}

// StillFree returns the part of a booking for which the scope's nodes have room. The booking must not be booked.
func (c *Cluster) StillFree(scope *Scope, b *Booking, ledger Ledger) *Booking {
	free, tree := *b, c.domainTree(scope)
	free.Domains = nil
	t := c.roomTable(tree, &Request{Pods: b.Pods}, ledger)
	for _, domain := range b.Domains {
		domain.Count = int32(min(int(domain.Count), c.roomIn(tree, t, b.Levels, domain.Values)))
		if domain.Count > 0 {
			free.Domains = append(free.Domains, domain)
		}
	}
	return &free
}

// roomIn returns how many pods fit in one domain of a booking. A stored assignment may name a host without the levels above it.
func (c *Cluster) roomIn(tree *domainTree, t *roomTable, levels, values []string) (room int) {
	if len(levels) > 1 || !workload.ByHost(levels) {
		if d, found := tree.find(values); found {
			room = t.room(tree.leaves(), d)
		}
		return room
	}
	if named := c.byHostname[values[0]]; named != nil {
		for _, h := range named.hosts {
			if int(h.id) < len(tree.memberByHost) && tree.memberByHost[h.id] > 0 {
				room += t.sums[tree.nodes()][tree.memberByHost[h.id]-1]
			}
		}
	}
	return room
}
