package engine

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// nodeLedger has the nodes, and who has room on them. Unlike quota it is shared by all trees. Package placement does the
// counting and the packing.
type nodeLedger struct {
	cluster *placement.Cluster
	// placed have a topology assignment, stored or in flight.
	placed map[*entry]*nodeRoom
	// earmarked have room kept for them until their victims have stopped. That is not stored, since it could be too large
	// for a condition, so a new engine finds it again before it admits anybody.
	earmarked map[*entry]*nodeRoom
	// postponed have quota, and wait for nodes.
	postponed sets.Set[*entry]
	// recoverBy has the time at which the unhealthy node of a Workload is given up.
	recoverBy map[*entry]instant
	// trees are those that have a queue which places pods.
	trees []*tree
	// slotQueues are the queues of those trees that have backfill.
	slotQueues []*backfillQueue
	// pods and surpluses are the engine's. They tell which room a part of an elastic job has.
	pods      *livePods
	surpluses *surpluses
	// These say what has happened since wakeForNodes last ran: anything at all, room was made, and a node itself changed.
	moved, freed, reshaped bool
}

func newNodeLedger() nodeLedger {
	return nodeLedger{
		cluster: placement.NewCluster(), placed: map[*entry]*nodeRoom{}, earmarked: map[*entry]*nodeRoom{},
		postponed: sets.New[*entry](), recoverBy: map[*entry]instant{},
	}
}

func (n *nodeLedger) inUse() bool { return len(n.placed)+len(n.earmarked) > 0 }

// nodeRoom is the room on nodes that the pods of one Workload take.
type nodeRoom struct {
	bookings []*placement.Booking
	// lasting, unless it is nil, replaces them in the ledger Later.
	lasting []*placement.Booking
	// booked says whether they are in the ledgers Now and Later.
	booked [2]bool
	// The room was made either from an admission of that generation of the Workload, or from an earmark.
	admission  *kueue.Admission
	generation int64
	earmark    assignment
	// trimmed means that it has less than the admission, because some pods are done. That of a growth has only what it adds.
	trimmed, ofGrowth bool
}

// book puts room, which may be nil, in just these ledgers.
func (n *nodeLedger) book(room *nodeRoom, now, later bool) {
	if room == nil {
		return
	}
	for ledger, wanted := range [...]bool{placement.Now: now, placement.Later: later} {
		for _, b := range room.inLedger(placement.Ledger(ledger)) {
			if wanted && !room.booked[ledger] {
				n.cluster.Book(b, placement.Ledger(ledger))
			} else if !wanted && room.booked[ledger] {
				n.cluster.Unbook(b, placement.Ledger(ledger))
			}
		}
		room.booked[ledger] = wanted
	}
}

func (n *nodeLedger) drop(rooms map[*entry]*nodeRoom, w *entry) {
	n.book(rooms[w], false, false)
	delete(rooms, w)
}

// count books the room of w as its role says or, unless it stays, as if it had been evicted.
func (n *nodeLedger) count(w *entry, stays bool) {
	if p := n.surpluses.parts[w]; w.slice && p != nil {
		n.countPart(p, stays)
		return
	}
	n.book(n.placed[w], true, stays && (w.role == running || w.podsReturn))
	n.book(n.earmarked[w], false, stays && w.role != setAside)
}

func (n *nodeLedger) setNode(name string, node *placement.Node) {
	if n.cluster.SetNode(name, node) {
		n.freed, n.reshaped = true, true
	}
}

func (n *nodeLedger) setDevices(nodeName string, devices *device.Node) {
	n.cluster.SetDevices(nodeName, ptr.Deref(devices, device.Node{}).Room)
	n.freed, n.reshaped = true, true
}

func (n *nodeLedger) setPod(name types.NamespacedName, pod *placement.Pod) {
	moved, freed := n.cluster.SetPod(name, pod)
	n.moved, n.freed = n.moved || moved, n.freed || freed
}

// setTrees is for a rebuild.
func (n *nodeLedger) setTrees(all []*tree) {
	n.trees, n.moved = slices.DeleteFunc(slices.Clone(all), func(t *tree) bool { return !t.hasTopology }), true
	n.slotQueues = nil
	for _, t := range n.trees {
		n.slotQueues = append(n.slotQueues, t.backfill.queues...)
	}
	slices.SortFunc(n.slotQueues, func(a, b *backfillQueue) int { return cmp.Compare(a.name, b.name) })
}

// crosses reports whether w has room on a node behind a fence.
func (n *nodeLedger) crosses(w *entry, fence *placement.Fence) bool {
	room := n.placed[w]
	return room != nil && slices.ContainsFunc(room.bookings, func(b *placement.Booking) bool { return n.cluster.Crosses(b, fence) })
}

// admission returns the one that counts for w, or nil.
func (w *entry) admission() *kueue.Admission {
	switch {
	case w.role != running && w.role != stopping:
		return nil
	case w.doing(Admit) || w.doing(Place):
		return w.inFlight.Admission
	}
	return w.obj.Status.Admission
}

func isPlaced(a kueue.PodSetAssignment) bool {
	return a.TopologyAssignment != nil && len(a.TopologyAssignment.Levels) > 0
}

// bookNodes brings the room of w up to date with its role, after an update.
func (e *Engine) bookNodes(w *entry) {
	n, admission := &e.nodes, w.admission()
	if admission == nil || len(w.obj.Status.UnhealthyNodes) == 0 {
		delete(n.recoverBy, w)
	}
	if admission == nil || !slices.ContainsFunc(admission.PodSetAssignments, isPlaced) {
		if !n.inUse() {
			return
		}
		n.drop(n.placed, w)
	} else if old := n.placed[w]; old != nil && old.follows(admission, w.obj.Generation) && !old.tooSmallFor(w) && !old.ofGrowth && !w.grows {
		old.admission = admission
	} else {
		// A booking needs no Topology, so pods keep their nodes when that is deleted and made again.
		room := &nodeRoom{admission: admission, generation: w.obj.Generation, ofGrowth: w.grows}
		for _, podSet := range e.catalog.admittedPodSets(w.obj, admission, isPlaced, nil) {
			b := podSet.booking(admission)
			if w.grows {
				b = without(b, n.placed[e.chains.of(w).predecessorOf(w)])
			}
			room.bookings = append(room.bookings, b)
		}
		n.drop(n.placed, w)
		n.placed[w] = room
	}
	pods := e.pods.of(w)
	if whole := n.placed[w]; whole != nil && !w.grows {
		if trimmed := whole.withoutDonePods(w, pods); trimmed != whole {
			n.drop(n.placed, w)
			n.placed[w] = trimmed
		}
		if w.slice && workload.HasQuota(w.obj) {
			n.keepOnly(w, pods, e.chains.kept(w), map[string][]int32{})
		}
	}
	if pods != nil && pods.nodes.matched && pods.nodes.room != n.placed[w] {
		e.matchPodsToRoom(pods, n.placed[w])
	}
	if kept := n.earmarked[w]; kept != nil {
		forPreemptor := w.earmark != nil && kept.earmark.equals(*w.earmark)
		forSecondPass := w.role == running && kept.earmark.plan == nil && !w.doing(Place) && readyForNodes(w.obj)
		if !forPreemptor && !forSecondPass {
			n.drop(n.earmarked, w)
		}
	}
	n.count(w, true)
}

// follows reports whether r was made from an admission that has the same flavors and domains.
func (r *nodeRoom) follows(admission *kueue.Admission, generation int64) bool {
	return r.generation == generation && (r.admission == admission ||
		slices.EqualFunc(r.admission.PodSetAssignments, admission.PodSetAssignments, func(a, b kueue.PodSetAssignment) bool {
			return maps.Equal(a.Flavors, b.Flavors) && reflect.DeepEqual(a.TopologyAssignment, b.TopologyAssignment)
		}))
}

// rebookAllNodes is for a change of the flavors or defaults, which say where pods are and how large.
func (e *Engine) rebookAllNodes() {
	n := &e.nodes
	var scopes []*placement.Scope
	for _, flavor := range e.catalog.flavors {
		if topology := e.catalog.topologies[flavor.Spec.TopologyName]; topology != nil {
			scopes = append(scopes, placement.NewScope(topology, flavor.Spec.NodeLabels))
		}
	}
	n.cluster.DropIndexes(scopes...)
	for w := range n.earmarked {
		n.drop(n.earmarked, w)
	}
	for _, w := range slices.Collect(maps.Keys(n.placed)) {
		n.drop(n.placed, w)
		e.bookNodes(w)
	}
}

// footprint is what one Workload means to the others on the nodes.
type footprint struct {
	placed, earmarked *nodeRoom
	role              role
	// lasting counts the pods that a slice has room for in the ledger Later.
	lasting int32
}

func (n *nodeLedger) footprintOf(w *entry) footprint {
	if !n.inUse() {
		return footprint{}
	}
	f := footprint{placed: n.placed[w], earmarked: n.earmarked[w], role: w.role}
	if w.slice && f.placed != nil {
		for _, b := range f.placed.inLedger(placement.Later) {
			f.lasting += bookedPods(b)
		}
	}
	return f
}

func (n *nodeLedger) noteChange(w *entry, was footprint) {
	if now := n.footprintOf(w); was.placed != nil || was.earmarked != nil {
		n.moved, n.freed = true, n.freed || now != was
	} else if now.placed != nil {
		n.moved = true
	}
}

// withDomains returns a copy of an admission, which may be shared, in which these pods have their domains.
func withDomains(admission *kueue.Admission, bookings []*placement.Booking) *kueue.Admission {
	placed := *admission
	placed.PodSetAssignments = slices.Clone(admission.PodSetAssignments)
	for _, b := range bookings {
		i := slices.IndexFunc(placed.PodSetAssignments, func(a kueue.PodSetAssignment) bool { return a.Name == b.Owner.PodSet })
		a := &placed.PodSetAssignments[i]
		a.TopologyAssignment = workload.EncodeTopology(b.Levels, b.Domains)
		if a.DelayedTopologyRequest != "" {
			a.DelayedTopologyRequest = kueue.DelayedTopologyReady
		}
	}
	return &placed
}
