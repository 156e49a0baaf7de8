package engine

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
)

// slot is the first time at which a waiting Workload is sure to fit, the usage at that time, and the nodes that it will get. It
// follows from the stored objects, so it is not stored itself.
type slot struct {
	plan *plan
	// at is 0 if nothing that runs is in the way, and forever if something without a limit is.
	at    instant
	usage projection
	// gone have quota now, and will not have it then.
	gone sets.Set[*entry]
	// reclaims means that it counts on preempting borrowers, and so must stay within its queue's own quota.
	reclaims bool
	// borrows means that it will need more than its queue's own quota.
	borrows bool
	// chosen is set for a plan that can place pods. Room on nodes was found in those flavors, so no others will do for its quota.
	chosen *assignment
	// fence covers that room. It is nil if no pods are placed.
	fence *placement.Fence
}

// opening is a time from which a waiting Workload may have more room than before. It has an entry, a change or neither.
type opening struct {
	at instant
	// entry is a running Workload or a preemptor whose quota and nodes can be had, and preempted means that it has to be evicted for that.
	*entry
	preempted bool
	change    *quotaChange
}

// slotFor returns nil if w would not fit even with everybody gone.
func (s *searcher) slotFor(w *entry) *slot {
	q := w.line.queue
	mayReclaim := q.spec.reclaim != "" && q.node.parent != nil
	openings := sync.OnceValue(func() []opening { return s.openings(w, mayReclaim) })
	found := s.firstFit(w, false, func() []opening {
		if !mayReclaim {
			return openings()
		}
		return slices.DeleteFunc(slices.Clone(openings()), func(o opening) bool { return o.preempted && o.queue != q })
	})
	if mayReclaim && (found == nil || found.at > 0) {
		sooner := s.firstFit(w, true, func() []opening {
			return slices.DeleteFunc(openings(), func(o opening) bool { return found != nil && o.at >= found.at })
		})
		found = cmp.Or(sooner, found)
	}
	if found != nil {
		found.borrows = !found.fitsWithin(true)
	}
	return found
}

// slotSearch is a slot that is being worked out. Its view has the nodes as they will be at the time of the slot.
type slotSearch struct {
	*slot
	view whatIf
	// moves are not in the view yet. Booking nodes is slow, so that waits until the quota may be enough.
	moves []nodeMove
}

type nodeMove struct {
	entry *entry
	stays bool
}

// firstFit goes through some openings, in the order of time, until w fits. It asks for them only if w does not fit at once.
func (s *searcher) firstFit(w *entry, reclaims bool, listOpenings func() []opening) *slot {
	p := w.line.plan
	search := slotSearch{slot: &slot{plan: p, usage: projection{}, gone: sets.New[*entry](), reclaims: reclaims}, view: p.queue.node.tree.whatIf()}
	defer search.view.drop()
	if search.fits() {
		return search.withNodes()
	}
	// These go only if w needs them to: its victims, and the Workloads without a limit.
	var optional []*entry
	openings := listOpenings()
	for i, o := range openings {
		switch {
		case o.change != nil:
			search.usage.of(o.change.account).SetNominal(o.change.nominal)
		case o.entry != nil && !search.gone.Has(o.entry) && (!o.preempted || o.queue == p.queue || search.isBorrowed(o.charges)):
			search.setStays(o.entry, false)
			if o.preempted || o.at == forever {
				optional = append(optional, o.entry)
			}
		}
		search.at = o.at
		if (i+1 == len(openings) || openings[i+1].at > o.at) && search.fits() {
			search.putBackNeedless(s.time, optional)
			return search.withNodes()
		}
	}
	return nil
}

func (s *slotSearch) setStays(v *entry, stays bool) {
	if stays {
		s.usage.add(v.charges)
		s.gone.Delete(v)
	} else {
		s.usage.subtract(v.charges)
		s.gone.Insert(v)
	}
	switch last := len(s.moves) - 1; {
	case s.plan.nodes == nil:
	case last >= 0 && s.moves[last] == nodeMove{v, !stays}:
		s.moves = s.moves[:last]
	default:
		s.moves = append(s.moves, nodeMove{v, stays})
	}
}

func (s *slotSearch) makeMoves() {
	for _, move := range s.moves {
		s.view.setOnNodes(move.entry, move.stays)
	}
	s.moves = s.moves[:0]
}

// fits is that of the slot, with the nodes brought up to date if they matter.
func (s *slotSearch) fits() bool {
	for i := range s.plan.choices {
		if !s.hasQuotaFor(&s.plan.choices[i]) {
			return false
		}
	}
	s.makeMoves()
	return s.slot.fits()
}

// hasQuotaFor reports whether some option of a choice would have its quota, were there no other choices.
func (s *slotSearch) hasQuotaFor(choice *flavorChoice) bool {
	return slices.ContainsFunc(choice.options, func(o option) bool {
		for r, c := range o.accounts {
			c.amount = choice.total(r, s.plan.least)
			if !s.hasQuota(c, s.reclaims) {
				return false
			}
		}
		return true
	})
}

// putBackNeedless counts again those that need not go. Otherwise their quota would look spare, and a stream of later
// Workloads could take it for ever.
func (s *slotSearch) putBackNeedless(tl *timeline, optional []*entry) {
	for _, v := range slices.Backward(optional) {
		if s.comesAfter(tl.endOf(v, v.queue)) {
			continue
		}
		s.setStays(v, true)
		if !s.fits() {
			s.setStays(v, false)
		}
	}
}

// withNodes ends a search whose Workload fits.
func (s *slotSearch) withNodes() *slot {
	if s.plan.nodes != nil {
		s.makeMoves()
		s.chosen = new(s.furthest(s.reclaims))
		if g := s.chosen.gang(); g != nil {
			s.fence = placement.FenceAround(g.place(placement.Later))
		}
	}
	return s.slot
}

// openings returns, in order, the ends of everybody whose quota or nodes w could use, and the dates that matter to it.
func (s *searcher) openings(w *entry, reclaims bool) (openings []opening) {
	p, own := w.line.plan, w.line.queue
	trees := []*tree{own.node.tree}
	if p.nodes != nil {
		trees = s.nodes.trees
	}
	// The ends are in order already, so only the others are sorted.
	var others []opening
	for _, t := range trees {
		all := s.endsIn(t)
		ends := make([]opening, 0, len(all))
		for _, end := range all {
			v, q := end.entry, end.queue
			hasQuota := t == own.node.tree && p.drawsOn(v.charges)
			if !hasQuota && (p.nodes == nil || s.nodes.placed[v] == nil && s.nodes.earmarked[v] == nil) {
				continue
			}
			ends = append(ends, end)
			if (q == own || reclaims && hasQuota) && q.active() && !w.line.shape.PreemptionGated && own.outranks(w, v) {
				others = append(others, opening{entry: v, at: s.time.protectedUntil(v, own), preempted: true})
			}
		}
		openings = mergeOpenings(openings, ends)
	}
	for _, change := range own.node.tree.quotaChanges {
		others = append(others, opening{at: change.at, change: &change})
	}
	for _, r := range p.reservations {
		others = append(others, opening{at: r.until})
	}
	slices.SortFunc(others, openingOrder)
	return mergeOpenings(openings, others)
}

// sortedEnds are those of all that could be evicted in a tree. The slots of its queues share them.
type sortedEnds struct {
	openings []opening
	// version is the searcher's while they are true, plus one.
	version int
}

// endsIn returns a slice that must not be changed or kept.
func (s *searcher) endsIn(t *tree) []opening {
	ends := &t.backfill.ends
	if ends.version != s.version+1 {
		ends.openings, ends.version = slices.Delete(ends.openings, 0, len(ends.openings)), s.version+1
		for _, q := range t.queues {
			for _, v := range q.evictable {
				ends.openings = append(ends.openings, opening{entry: v, at: s.time.endOf(v, q)})
			}
		}
		slices.SortFunc(ends.openings, openingOrder)
	}
	return ends.openings
}

func openingOrder(a, b opening) int {
	switch {
	case a.at != b.at:
		return cmp.Compare(a.at, b.at)
	case a.entry == nil && b.entry == nil:
		return 0
	case a.entry == nil || b.entry == nil:
		return earlierIf(a.entry == nil)
	case a.preempted && b.preempted:
		return victimOrder(a.entry, b.entry)
	case a.preempted != b.preempted:
		return earlierIf(b.preempted)
	}
	return cmp.Or(cmp.Compare(a.reservedAt, b.reservedAt), cmp.Compare(a.obj.UID, b.obj.UID))
}

// mergeOpenings takes two sorted slices, and may return one of them.
func mergeOpenings(a, b []opening) []opening {
	if len(a) == 0 {
		return b
	} else if len(b) == 0 {
		return a
	}
	merged := make([]opening, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if openingOrder(b[0], a[0]) < 0 {
			a, b = b, a
		}
		merged, a = append(merged, a[0]), a[1:]
	}
	return append(append(merged, a...), b...)
}

// fits reports whether any choice of flavors has room at the time of s.
func (s *slot) fits() bool { return s.fitsWithin(s.reclaims) }

func (s *slot) fitsWithin(ownQuota bool) bool {
	if s.chosen != nil {
		return !slices.ContainsFunc(s.chosen.charges, func(c charge) bool { return !s.hasQuota(c, ownQuota) })
	}
	return len(s.furthest(ownQuota).picks) == len(s.plan.choices)
}

// furthest reads the nodes, so it is right for a plan that places pods only while the slot is being worked out.
func (s *slot) furthest(ownQuota bool) assignment {
	a := assignment{plan: s.plan, counts: s.plan.least, outset: &outset{start: s.at}}
	return a.furthest(func(c charge) bool { return s.hasQuota(c, ownQuota) }, placement.Later, new(mostBacktracks))
}

func (s *slot) hasQuota(c charge, ownQuota bool) bool {
	account := s.usage.of(c.account)
	return account.Fits(quota.Later, c.amount) && (!ownQuota || account.Level(quota.Later, c.amount) == 0)
}

// comesAfter reports whether a Workload that ends at that time is out of the way of s.
func (s *slot) comesAfter(end instant) bool { return end <= s.at && end != forever }

// isBorrowed reports whether, at the time of s, the queue of these charges borrows something that the plan of s could use.
func (s *slot) isBorrowed(cs charges) bool {
	return slices.ContainsFunc(cs, func(c charge) bool {
		return s.plan.drawsOn(charges{c}) && s.usage.of(c.account).Borrowed(quota.Later) > 0
	})
}

// survives reports whether s still has its quota if an offer is taken for longer than until then.
func (s *slot) survives(o *offer) bool {
	s.usage.add(o.charges)
	defer s.usage.subtract(o.charges)
	for _, v := range o.victims {
		if !s.gone.Has(v.entry) {
			s.usage.subtract(v.frees())
			defer s.usage.add(v.frees())
		}
	}
	return s.fits()
}

// count adds w, which is about to be admitted and will end at that time, and reports whether s is still good.
func (s *slot) count(w *entry, cs charges, end instant) bool {
	// Even if w ends in time, the accounts have to be copied before the admission is charged to them.
	s.usage.add(cs)
	if s.comesAfter(end) {
		s.usage.subtract(cs)
		s.gone.Insert(w)
	}
	s.borrows = !s.fitsWithin(true)
	return s.fits()
}
