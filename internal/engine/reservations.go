package engine

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
)

// A NodeReservation keeps a Workload off its nodes if the run would overlap its window. A flavor all of whose nodes it
// selects is closed as a whole, with or without a Topology. In any other flavor it is a fence for the pods that are placed.
// vacate.go stops the Workloads that are on the nodes when the window opens.

// reservation is a NodeReservation that has not ended.
type reservation struct {
	window
	obj      *sluice.NodeReservation
	selector labels.Selector
	fence    *placement.Fence
}

func (c *calendar) listReservations() {
	c.reserved = nil
	for _, obj := range c.reservations {
		// The CRD refuses a selector that does not parse.
		selector, err := metav1.LabelSelectorAsSelector(&obj.Spec.NodeSelector)
		if w := windowOf(obj, obj.Spec.Window); err == nil && c.enter(w) {
			c.reserved = append(c.reserved, &reservation{w, obj, selector, placement.FenceOf(selector, "kept by NodeReservation "+obj.Name)})
		}
	}
	slices.SortFunc(c.reserved, func(a, b *reservation) int { return a.compare(b.window) })
}

// Reach says how many of a flavor's nodes a selector matches, as far as the flavor's labels tell.
type Reach int

// SomeNodes may turn out to be none or all.
const (
	NoNodes Reach = iota
	SomeNodes
	AllNodes
)

// ReachOf returns the Reach of a selector in a flavor.
func ReachOf(selector labels.Selector, flavor *kueue.ResourceFlavor) Reach {
	reach := AllNodes
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if _, known := flavor.Spec.NodeLabels[r.Key()]; !known {
			reach = SomeNodes
		} else if !r.Matches(labels.Set(flavor.Spec.NodeLabels)) {
			return NoNodes
		}
	}
	return reach
}

// IsOpen reports whether a moment is in the window of a NodeReservation.
func IsOpen(obj *sluice.NodeReservation, moment time.Time) bool {
	w := windowOf(obj, obj.Spec.Window)
	return !moment.Before(w.from.time()) && moment.Before(w.until.time())
}

func (r *reservation) admits(lq types.NamespacedName) bool {
	return slices.Contains(r.obj.Spec.LocalQueues, lq.String())
}

// overlaps reports whether a run between two times is in the window. A run takes a moment even if no time is left to it.
func (r *reservation) overlaps(start, end instant) bool {
	return start < r.until && (end > r.from || start >= r.from)
}

func (r *reservation) fact() cause.Reservation {
	return cause.Reservation{Name: r.name, From: r.from.time(), Until: r.until.time()}
}

// affects reports whether r can keep a Workload from a flavor, which may be nil, or from some of its nodes.
func (r *reservation) affects(flavor *kueue.ResourceFlavor) bool {
	return flavor != nil && Affects(r.selector, flavor)
}

// Affects reports whether a NodeReservation with that selector can keep a Workload from a flavor, or from some of its nodes.
func Affects(selector labels.Selector, flavor *kueue.ResourceFlavor) bool {
	reach := ReachOf(selector, flavor)
	return reach == AllNodes || reach == SomeNodes && flavor.Spec.TopologyName != ""
}

// reservationsFor returns those that affect a flavor of q. The Workloads of a queue that dispatches run on the nodes of other clusters.
func (cat *catalog) reservationsFor(q *clusterQueue) []*reservation {
	return slices.DeleteFunc(slices.Clone(cat.calendar.reserved), func(r *reservation) bool {
		return q.topology.remote || !slices.ContainsFunc(q.obj.Spec.ResourceGroups, func(g kueue.ResourceGroup) bool {
			return slices.ContainsFunc(g.Flavors, func(f kueue.FlavorQuotas) bool { return r.affects(cat.flavors[f.Name]) })
		})
	})
}

// planReservations tells each option of p which reservations close it, and which fence its pods.
func (p *plan) planReservations() {
	for _, r := range p.queue.reservations {
		if r.admits(p.line.local.name) {
			continue
		}
		affected := false
		for _, choice := range p.choices {
			for pick := range choice.options {
				switch o := &choice.options[pick]; {
				case o.problem != "" || !r.affects(o.flavor):
				case ReachOf(r.selector, o.flavor) == AllNodes:
					o.closedBy, affected = append(o.closedBy, r), true
				default:
					o.fencedBy, affected = append(o.fencedBy, r), true
				}
			}
		}
		if affected {
			p.reservations = append(p.reservations, r)
		}
	}
}

// outset says when the run of an assignment would begin, and what it must keep off beside the reserved nodes.
type outset struct {
	// start may be in the past, which means now.
	start  instant
	fences []*placement.Fence
}

// startingNow is never changed.
var startingNow = new(outset)

// overlapping returns those of some reservations that the run of a would overlap. An assignment without an outset overlaps none.
func (a assignment) overlapping(reservations []*reservation) (overlapping []*reservation) {
	if len(reservations) == 0 || a.outset == nil {
		return nil
	}
	start := max(a.outset.start, a.plan.queue.node.tree.time.now)
	end := endOfTerm(a.plan.term(), start)
	for _, r := range reservations {
		if r.overlaps(start, end) {
			overlapping = append(overlapping, r)
		}
	}
	return overlapping
}

func (a assignment) closes(o *option) bool { return len(a.overlapping(o.closedBy)) > 0 }

// closed reports whether a reservation closes any of the flavors that a has picked.
func (a assignment) closed() bool {
	for choice := range a.picks {
		if a.closes(a.option(choice)) {
			return true
		}
	}
	return false
}

// fences returns those for the pods of an option.
func (a assignment) fences(o *option) (fences []*placement.Fence) {
	if a.outset == nil {
		return nil
	}
	for _, r := range a.overlapping(o.fencedBy) {
		fences = append(fences, r.fence)
	}
	return append(fences, a.outset.fences...)
}

// against returns the reservations that w, which has quota, may not use and would overlap if it ended at that time.
func (tl *timeline) against(w *entry, end instant) []*reservation {
	return slices.DeleteFunc(slices.Clone(w.queue.reservations), func(r *reservation) bool { return r.admits(w.local.name) || !r.overlaps(tl.now, end) })
}

// fencesFor returns those for the pods that w, which has quota, has yet to be given nodes for.
func (tl *timeline) fencesFor(w *entry) (fences []*placement.Fence) {
	if len(w.queue.reservations) == 0 {
		return nil
	}
	for _, r := range tl.against(w, tl.endOf(w, w.queue)) {
		fences = append(fences, r.fence)
	}
	return fences
}

// isOn reports whether w, which has quota, may have pods on the nodes of r.
func (e *Engine) isOn(w *entry, r *reservation) bool {
	return e.nodes.crosses(w, r.fence) || slices.ContainsFunc(w.charges, func(c charge) bool {
		flavor := e.catalog.flavors[c.key.Value().Flavor]
		return c.amount > 0 && flavor != nil && ReachOf(r.selector, flavor) == AllNodes
	})
}

// takingNodes returns those of some reservations that take nodes which the pods of p could use. A selector that a flavor's labels do not rule
// out may still match none of its nodes, and must not be blamed.
func (p *plan) takingNodes(reservations []*reservation) []*reservation {
	return slices.DeleteFunc(reservations, func(r *reservation) bool {
		keepsOff := func(pods placement.Request) bool { return p.nodes.KeepsOff(pods, r.fence) }
		return !slices.ContainsFunc(p.choices, func(choice flavorChoice) bool {
			return slices.ContainsFunc(choice.options, func(o option) bool {
				return slices.Contains(o.closedBy, r) || slices.Contains(o.fencedBy, r) && (o.delayed || slices.ContainsFunc(o.requests, keepsOff))
			})
		})
	})
}

// reservationCause is for a plan that has quota and room. It returns nil unless reservations keep it from those. The first to
// begin is named, since that stays the same as time passes.
func (p *plan) reservationCause(free func(charge) bool) *cause.Cause {
	if len(p.reservations) == 0 {
		return nil
	}
	sofar := assignment{plan: p, counts: p.least, outset: startingNow}.furthest(free, placement.AtOnce, new(mostBacktracks))
	if len(sofar.picks) == len(p.choices) {
		return nil
	}
	all, timeless := p.takingNodes(sofar.overlapping(p.reservations)), sofar
	timeless.outset = nil
	var inTheWay []*reservation
	for pick, o := range sofar.next().options {
		if _, hasQuota := timeless.chooseIf(pick, free); hasQuota {
			inTheWay = slices.Concat(inTheWay, o.closedBy, o.fencedBy)
		}
	}
	if len(all) == 0 {
		return nil
	}
	first := all[max(slices.IndexFunc(all, func(r *reservation) bool { return slices.Contains(inTheWay, r) }), 0)]
	return cause.New(cause.Nodes, p.queue.name, cause.WouldCrossReservation{Reservation: first.fact(), Open: first.includes(p.queue.node.tree.time.now), Length: p.line.length()})
}

// withReservations adds to a cause the reservations that a run of p would overlap now. The plan may be nil.
func (p *plan) withReservations(why *cause.Cause) *cause.Cause {
	if p == nil {
		return why
	}
	var facts []cause.Reservation
	for _, r := range p.takingNodes(assignment{plan: p, outset: startingNow}.overlapping(p.reservations)) {
		facts = append(facts, r.fact())
	}
	return why.WithReservations(facts)
}

// Reservations returns the NodeReservations that have not ended and affect a flavor of a ClusterQueue, the first to begin first.
func (v View) Reservations(clusterQueue string) (all []*sluice.NodeReservation) {
	if q := v.engine.forest.clusterQueues[clusterQueue]; q != nil {
		for _, r := range q.reservations {
			all = append(all, r.obj)
		}
	}
	return all
}
