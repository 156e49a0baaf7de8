package engine

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// ground is the nodes, and who has room on them. Unlike quota it is shared by all trees.
type ground struct {
	nodes *placement.Cluster
	// sited have a topology assignment, stored or in flight. held have room kept for them until their victims have
	// stopped. That is not stored: a new engine finds it again before it admits anybody.
	sited, held map[*entry]*site
	// postponed hold quota, and wait for nodes.
	postponed sets.Set[*entry]
	// trees have a queue that places pods.
	trees []*tree
	// What has happened since those were last woken: anything, room was made, a node changed.
	moved, freed, reshaped bool
}

func newGround() ground {
	return ground{nodes: placement.NewCluster(), sited: map[*entry]*site{}, held: map[*entry]*site{}, postponed: sets.New[*entry]()}
}

func (g *ground) inUse() bool { return len(g.sited)+len(g.held) > 0 }

// site is where the pods of one Workload go.
type site struct {
	bookings []*placement.Booking
	// booked says whether they are in the ledgers Now and Later.
	booked [2]bool
	// What it was made from: an admission, or a claim.
	admission  *kueue.Admission
	generation int64
	claim      assignment
	// trimmed means that it has less than the admission, because some pods are done.
	trimmed bool
}

// book puts s, which may be nil, in just these ledgers.
func (g *ground) book(s *site, now, later bool) {
	if s == nil {
		return
	}
	for ledger, wanted := range [...]bool{placement.Now: now, placement.Later: later} {
		for _, b := range s.bookings {
			if wanted && !s.booked[ledger] {
				g.nodes.Book(b, placement.Ledger(ledger))
			} else if !wanted && s.booked[ledger] {
				g.nodes.Unbook(b, placement.Ledger(ledger))
			}
		}
		s.booked[ledger] = wanted
	}
}

func (g *ground) drop(sites map[*entry]*site, w *entry) {
	g.book(sites[w], false, false)
	delete(sites, w)
}

// count books the sites of w as its role says, or as if it had been evicted.
func (g *ground) count(w *entry, stays bool) {
	g.book(g.sited[w], true, stays && (w.role == running || w.stuck))
	g.book(g.held[w], false, stays && w.role != aside)
}

func (e *Engine) setNode(name string, node *placement.Node) {
	if g := &e.ground; g.nodes.SetNode(name, node) {
		g.freed, g.reshaped = true, true
	}
}

func (e *Engine) setPod(name types.NamespacedName, pod *placement.Pod) {
	g := &e.ground
	moved, freed := g.nodes.SetPod(name, pod)
	g.moved, g.freed = g.moved || moved, g.freed || freed
}

// admission returns the one that counts for w, or nil.
func (w *entry) admission() *kueue.Admission {
	switch {
	case w.role != running && w.role != leaving:
		return nil
	case w.doing(Admit) || w.doing(Place):
		return w.flight.Admission
	}
	return w.obj.Status.Admission
}

func assigned(a kueue.PodSetAssignment) bool {
	return a.TopologyAssignment != nil && len(a.TopologyAssignment.Levels) > 0
}

// resite derives the sites of w, after put.
func (e *Engine) resite(w *entry) {
	g, admission := &e.ground, w.admission()
	if admission == nil || !slices.ContainsFunc(admission.PodSetAssignments, assigned) {
		if !g.inUse() {
			return
		}
		g.drop(g.sited, w)
	} else if old := g.sited[w]; old != nil && old.follows(admission, w.obj.Generation) && !old.tooSmallFor(w) {
		old.admission = admission
	} else {
		g.drop(g.sited, w)
		g.sited[w] = &site{admission: admission, generation: w.obj.Generation, bookings: e.bookingsOf(w.obj, admission)}
	}
	if whole := g.sited[w]; whole != nil {
		if trimmed := e.withoutDonePods(w, whole); trimmed != whole {
			g.drop(g.sited, w)
			g.sited[w] = trimmed
		}
	}
	if pods := e.podsOf(w); pods != nil && pods.nodes.matched && pods.nodes.site != g.sited[w] {
		e.settleOnNodes(pods, g.sited[w])
	}
	if held := g.held[w]; held != nil {
		claims := w.claim != nil && held.claim.equals(*w.claim)
		if !claims && (w.role != running || held.claim.plan != nil || w.doing(Place) || !readyForNodes(w.obj)) {
			g.drop(g.held, w)
		}
	}
	g.count(w, true)
}

func (s *site) follows(admission *kueue.Admission, generation int64) bool {
	return s.generation == generation && (s.admission == admission ||
		slices.EqualFunc(s.admission.PodSetAssignments, admission.PodSetAssignments, func(a, b kueue.PodSetAssignment) bool {
			return maps.Equal(a.Flavors, b.Flavors) && reflect.DeepEqual(a.TopologyAssignment, b.TopologyAssignment)
		}))
}

func (a assignment) equals(other assignment) bool {
	return a.plan == other.plan && slices.Equal(a.picks, other.picks) && slices.Equal(a.counts, other.counts)
}

// bookingsOf needs no Topology, so pods keep their nodes when that is deleted and made again.
func (e *Engine) bookingsOf(wl *kueue.Workload, admission *kueue.Admission) (bookings []*placement.Booking) {
	for _, p := range e.partsOf(wl, admission, assigned, nil) {
		bookings = append(bookings, p.booking(admission))
	}
	return bookings
}

// resiteAll is for a rebuild, since flavors and defaults may have changed.
func (e *Engine) resiteAll() {
	g := &e.ground
	var scopes []*placement.Scope
	for _, flavor := range e.flavors {
		if topology := e.topologies[flavor.Spec.TopologyName]; topology != nil {
			scopes = append(scopes, placement.NewScope(topology, flavor.Spec.NodeLabels))
		}
	}
	g.nodes.DropIndexes(scopes...)
	g.trees, g.moved = slices.DeleteFunc(slices.Clone(e.trees), func(t *tree) bool { return !t.places }), true
	for w := range g.held {
		g.drop(g.held, w)
	}
	for _, w := range slices.Collect(maps.Keys(g.sited)) {
		g.drop(g.sited, w)
		e.resite(w)
	}
}

// footprint is what another Workload could gain from a change to one.
type footprint struct {
	sited, held *site
	role        role
}

func (g *ground) footprintOf(w *entry) footprint {
	if !g.inUse() {
		return footprint{}
	}
	return footprint{g.sited[w], g.held[w], w.role}
}

func (g *ground) noteChange(w *entry, was footprint) {
	if now := g.footprintOf(w); was.sited != nil || was.held != nil {
		g.moved, g.freed = true, g.freed || now != was
	} else if now.sited != nil {
		g.moved = true
	}
}

// stir wakes whom the changes on the nodes may concern, in whatever tree.
func (e *Engine) stir() {
	g := &e.ground
	if !g.moved && !g.freed {
		return
	}
	for _, t := range g.trees {
		if t.suspect = true; g.freed {
			e.wake(t, true)
		} else if len(g.held)+len(t.deferred)+len(t.blocks) > 0 {
			e.visit(t)
		}
		// A line that lacks quota may have come to be too large for the nodes.
		for i := 0; g.reshaped && i < len(t.queues); i++ {
			for l := range t.queues[i].lines {
				if l.plan.nodes != nil {
					e.suspect(l)
				}
			}
		}
	}
	for w := range g.postponed {
		if w.role == running && !w.busy() && needsSecondPass(w.obj) {
			e.unanswered.Insert(w)
		}
	}
	clear(g.postponed)
	g.moved, g.freed, g.reshaped = false, false, false
}

// withSites returns a copy of an admission, which may be shared, in which these pods have their domains.
func withSites(admission *kueue.Admission, bookings []*placement.Booking) *kueue.Admission {
	sited := *admission
	sited.PodSetAssignments = slices.Clone(admission.PodSetAssignments)
	for _, b := range bookings {
		i := slices.IndexFunc(sited.PodSetAssignments, func(a kueue.PodSetAssignment) bool { return a.Name == b.Owner.PodSet })
		a := &sited.PodSetAssignments[i]
		if a.TopologyAssignment = workload.EncodeTopology(b.Levels, b.Domains); a.DelayedTopologyRequest != "" {
			a.DelayedTopologyRequest = kueue.DelayedTopologyReady
		}
	}
	return &sited
}
