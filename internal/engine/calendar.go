package engine

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

// calendar has the objects that apply for a window of time. Whenever one begins or ends, all trees are rebuilt, so between two
// such dates nothing else need know of them but as part of a plan. overrides.go and reservations.go say what they do.
type calendar struct {
	overrides    map[string]*sluice.QuotaOverride
	reservations map[string]*sluice.NodeReservation
	// now is the time for which the trees are built. Unlike that of the timeline, it also moves in an engine that does not lead.
	now instant

	// The rest is worked out by a rebuild of all trees. dates are all beginnings and ends, in order.
	dates []instant
	// quotas are by ClusterQueue, and reserved are sorted by their beginnings. Both leave out what has ended.
	quotas   map[string][]datedQuota
	reserved []*reservation
}

func newCalendar() calendar {
	return calendar{overrides: map[string]*sluice.QuotaOverride{}, reservations: map[string]*sluice.NodeReservation{}}
}

// window includes from, but not until.
type window struct {
	name        string
	from, until instant
}

func windowOf(obj metav1.Object, w sluice.Window) window {
	from := cmp.Or(w.From, new(obj.GetCreationTimestamp()))
	return window{name: obj.GetName(), from: instant(from.Unix()), until: instant(w.Until.Unix())}
}

func (w window) includes(t instant) bool { return w.from <= t && t < w.until }

func (w window) compare(other window) int {
	return cmp.Or(cmp.Compare(w.from, other.from), cmp.Compare(w.name, other.name))
}

// enter notes the dates of a window, and reports whether any of it is still to come.
func (c *calendar) enter(w window) bool {
	c.dates = append(c.dates, w.from, w.until)
	return w.until > max(c.now, w.from)
}

func (c *calendar) rebuild() {
	c.dates = nil
	c.listQuotas()
	c.listReservations()
	slices.Sort(c.dates)
}

// datesAfter returns those that are later than t.
func (c *calendar) datesAfter(t instant) []instant {
	passed, _ := slices.BinarySearch(c.dates, t+1)
	return c.dates[passed:]
}

// SetDate begins and ends the QuotaOverrides and NodeReservations that are due at that time. Decide does so by itself.
func (e *Engine) SetDate(now time.Time) {
	c := &e.catalog.calendar
	ahead := len(c.datesAfter(c.now))
	c.now = instant(now.Unix())
	e.forest.markAllStaleIf(len(c.datesAfter(c.now)) != ahead)
}
