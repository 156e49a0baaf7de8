package engine

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/quota"
)

// slot is the first time at which a waiting Workload is sure to fit, and the usage at that time. It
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
}

// release is a time from which the quota of a running Workload or a preemptor can be had.
type release struct {
	*entry
	at instant
	// preempted means that it has to be evicted for that.
	preempted bool
}

// slotFor returns nil if w would not fit even with everybody gone.
func (tl *timeline) slotFor(w *entry) *slot {
	s := tl.firstFit(w, false)
	if q := w.line.queue; q.spec.reclaim != "" && q.node.parent != nil && (s == nil || s.at > 0) {
		if sooner := tl.firstFit(w, true); sooner != nil && (s == nil || sooner.at < s.at) {
			s = sooner
		}
	}
	if s != nil {
		s.borrows = !s.fitsWithin(true)
	}
	return s
}

// firstFit releases quota in the order of time until w fits.
func (tl *timeline) firstFit(w *entry, reclaims bool) *slot {
	s := &slot{plan: w.line.plan, usage: projection{}, gone: sets.New[*entry](), reclaims: reclaims}
	if s.fits() {
		return s
	}
	// These go only if w needs them to: its victims, and the Workloads without a limit.
	var optional []*entry
	releases := tl.releases(w, reclaims)
	for i, r := range releases {
		if !s.gone.Has(r.entry) && (!r.preempted || r.queue == s.plan.queue || s.isBorrowed(r.charges)) {
			s.usage.subtract(r.charges)
			s.gone.Insert(r.entry)
			if r.preempted || r.at == forever {
				optional = append(optional, r.entry)
			}
		}
		s.at = r.at
		if (i+1 == len(releases) || releases[i+1].at > r.at) && s.fits() {
			s.putBackNeedless(tl, optional)
			return s
		}
	}
	return nil
}

// putBackNeedless counts again those that need not go. Otherwise their quota would look spare, and a stream of later
// Workloads could take it for ever.
func (s *slot) putBackNeedless(tl *timeline, optional []*entry) {
	for _, v := range slices.Backward(optional) {
		if s.comesAfter(tl.endOf(v, v.queue)) {
			continue
		}
		s.usage.add(v.charges)
		if s.fits() {
			s.gone.Delete(v)
		} else {
			s.usage.subtract(v.charges)
		}
	}
}

// releases returns, in order, those of everybody whose quota w could use.
func (tl *timeline) releases(w *entry, reclaims bool) []release {
	var releases []release
	own := w.line.queue
	for _, q := range own.node.tree.queues {
		mayPreempt := (q == own || reclaims) && q.active() && !w.line.shape.PreemptionGated
		for _, v := range q.evictable {
			if !w.line.plan.drawsOn(v.charges) {
				continue
			}
			releases = append(releases, release{entry: v, at: tl.endOf(v, q)})
			if mayPreempt && own.outranks(w, v) {
				releases = append(releases, release{entry: v, at: tl.protectedUntil(v, own), preempted: true})
			}
		}
	}
	slices.SortFunc(releases, func(a, b release) int {
		switch {
		case a.at != b.at:
			return cmp.Compare(a.at, b.at)
		case a.preempted && b.preempted:
			return victimOrder(a.entry, b.entry)
		case a.preempted:
			return 1
		case b.preempted:
			return -1
		}
		return cmp.Or(cmp.Compare(a.reservedAt, b.reservedAt), cmp.Compare(a.obj.UID, b.obj.UID))
	})
	return releases
}

// fits reports whether any choice of flavors has room at the time of s.
func (s *slot) fits() bool { return s.fitsWithin(s.reclaims) }

func (s *slot) fitsWithin(ownQuota bool) bool {
	return s.plan.hasAssignment(func(c charge) bool {
		account := s.usage.of(c.account)
		return account.Fits(quota.Later, c.amount) && (!ownQuota || account.Level(quota.Later, c.amount) == 0)
	})
}

// comesAfter reports whether a Workload that ends at that time is out of the way of s.
func (s *slot) comesAfter(end instant) bool { return end <= s.at && end != forever }

// isBorrowed reports whether, at the time of s, the queue of these charges borrows something that the plan of s could use.
func (s *slot) isBorrowed(cs charges) bool {
	return slices.ContainsFunc(cs, func(c charge) bool {
		return s.plan.drawsOn(charges{c}) && s.usage.of(c.account).Borrowed(quota.Later) > 0
	})
}

// survives reports whether s is still good if an offer is taken for longer than until then.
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
