package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// Room on nodes follows the pods both ways. A pod that its Workload's topology assignment does not cover takes room
// like any foreign pod, and an assignment gives up the domains whose pods are done.

// domainKey names one domain of one pod set.
type domainKey struct{ podSet, domain string }

func keyOfDomain(b *placement.Booking, d workload.Domain) domainKey {
	return domainKey{b.Owner.PodSet, strings.Join(d.Values, "/")}
}

// keyOfPod returns the domain that the node selector of a pod names.
func keyOfPod(b *placement.Booking, pod *live.Pod) domainKey {
	values := make([]string, len(b.Levels))
	for i, level := range b.Levels {
		values[i], _ = pod.Selects(level)
	}
	return keyOfDomain(b, workload.Domain{Values: values})
}

// bookingOf returns that of a pod set, or nil. The room may be nil too.
func (room *nodeRoom) bookingOf(podSet string) *placement.Booking {
	if room == nil {
		return nil
	}
	for _, b := range room.bookings {
		if b.Owner.PodSet == podSet {
			return b
		}
	}
	return nil
}

// podsOnNodes matches the pods of a group with the room that is booked for them. The zero value has matched none.
type podsOnNodes struct {
	// matched is false until all pods have been matched with room, which may be nil.
	matched bool
	room    *nodeRoom
	// free counts the pods for which each domain still has room, and covered has the pods that take the rest.
	free    map[domainKey]int32
	covered map[*live.Pod]domainKey
	// crowded were sent to a domain that has no room booked for them.
	crowded sets.Set[*live.Pod]
	// unmatched have come or changed since.
	unmatched []types.NamespacedName
}

// release is for a pod that has gone or changed.
func (n *podsOnNodes) release(pod *live.Pod) {
	n.crowded.Delete(pod)
	if at, found := n.covered[pod]; found {
		delete(n.covered, pod)
		n.free[at]++
	}
}

// matchPodsToRoom tells placement what the pods of g take beside the bookings of room, which may be nil. As a rule it looks
// only at the pods that have changed, so that a gang's start does not cost the square of its size.
func (e *Engine) matchPodsToRoom(g *workloadPods, room *nodeRoom) {
	n := &g.nodes
	unmatched := n.unmatched
	n.unmatched = nil
	if len(e.catalog.topologies) == 0 {
		return
	}
	if n.matched && n.room == room {
		for _, name := range unmatched {
			if pod := e.pods.byName[name]; g.pods.Has(pod) {
				e.matchPod(g, pod)
			}
		}
		// A pod without room may have got some from one that has gone.
		for _, pod := range inNameOrder(n.crowded) {
			e.matchPod(g, pod)
		}
		return
	}
	*n = podsOnNodes{matched: true, room: room}
	if room != nil {
		n.free, n.covered, n.crowded = map[domainKey]int32{}, map[*live.Pod]domainKey{}, sets.New[*live.Pod]()
		for _, b := range room.bookings {
			for _, d := range b.Domains {
				n.free[keyOfDomain(b, d)] += d.Count
			}
		}
	}
	for _, pod := range inNameOrder(g.pods) {
		e.matchPod(g, pod)
	}
}

func inNameOrder(pods sets.Set[*live.Pod]) []*live.Pod {
	return slices.SortedFunc(maps.Keys(pods), func(a, b *live.Pod) int { return cmp.Compare(a.Name, b.Name) })
}

func (e *Engine) matchPod(g *workloadPods, pod *live.Pod) {
	n := &g.nodes
	n.release(pod)
	booking := n.room.bookingOf(pod.PodSet)
	if booking != nil {
		if at := keyOfPod(booking, pod); n.free[at] > 0 {
			n.free[at]--
			n.covered[pod] = at
		} else {
			booking = nil
			n.crowded.Insert(pod)
		}
	}
	e.nodes.setPod(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, placement.StartedPod(pod.NodeName, g.classOf(pod).onNode, booking))
}

// neededPods returns how many pods of a pod set w was admitted with, and for how many it is still charged.
func (w *entry) neededPods(admission *kueue.Admission, podSet string) (admitted, needed int32) {
	admitted, needed = podCounts(w.obj, assignmentFor(admission, podSet), !w.doing(Regrow))
	if w.finished() {
		needed = 0
	}
	return admitted, needed
}

func bookedPods(b *placement.Booking) (count int32) {
	for _, d := range b.Domains {
		count += d.Count
	}
	return count
}

// tooSmallFor reports whether room has given up room that w needs again.
func (room *nodeRoom) tooSmallFor(w *entry) bool {
	return room.trimmed && slices.ContainsFunc(room.bookings, func(b *placement.Booking) bool {
		_, needed := w.neededPods(room.admission, b.Owner.PodSet)
		return bookedPods(b) < needed
	})
}

// withoutDonePods returns room less the room of the pods that w has given back, or room itself if there is none. Only the
// live pods tell which room that is, so nothing is given up while a pod that is still needed is missing: its
// replacement is sent where it was. An elastic job does not wait for that, since a preemptor may need the room.
func (room *nodeRoom) withoutDonePods(w *entry, g *workloadPods) *nodeRoom {
	trimmed := room
	for i, b := range room.bookings {
		admitted, needed := w.neededPods(room.admission, b.Owner.PodSet)
		if needed >= admitted {
			continue
		}
		if staying, all := g.count(b.Owner.PodSet); staying < needed && !w.slice || all >= bookedPods(b) || needed >= bookedPods(b) {
			continue
		}
		if trimmed == room {
			trimmed = &nodeRoom{bookings: slices.Clone(room.bookings), admission: room.admission, generation: room.generation, trimmed: true}
		}
		if w.slice {
			trimmed.bookings[i] = keptOrInUse(b, w, g, needed)
			continue
		}
		trimmed.bookings[i] = wherePodsAre(b, g)
		// Pods outside their domains are no reason to give those up.
		if bookedPods(trimmed.bookings[i]) < needed {
			return room
		}
	}
	return trimmed
}

// wherePodsAre returns the part of b that the pods of g, which may be nil, have been sent to.
func wherePodsAre(b *placement.Booking, g *workloadPods) *placement.Booking {
	kept := *b
	kept.Domains = nil
	if g == nil {
		return &kept
	}
	present := map[domainKey]int32{}
	for pod := range g.pods {
		present[domainKey{pod.PodSet, keyOfPod(b, pod).domain}]++
	}
	for _, d := range b.Domains {
		d.Count = min(d.Count, present[keyOfDomain(b, d)])
		if d.Count > 0 {
			kept.Domains = append(kept.Domains, d)
		}
	}
	return &kept
}

// couldRetakeNodes reports whether the room that w has given up, if any, is still free.
func (e *Engine) couldRetakeNodes(w *entry) bool {
	room := e.nodes.placed[w]
	if room == nil || !room.trimmed {
		return true
	}
	var wanted []placement.Request
	var whole []*placement.Booking
	for _, p := range e.catalog.admittedPodSets(w.obj, room.admission, isPlaced, nil) {
		if p.Scope == nil {
			return false
		}
		p.Fences = e.time.fencesFor(w)
		wanted, whole = append(wanted, p.Request), append(whole, p.booking(room.admission))
	}
	e.nodes.book(room, false, false)
	defer e.nodes.count(w, true)
	return e.nodes.cluster.Fits(wanted, whole, placement.AtOnce)
}

// KeptDomains returns the domains in which a pod set of a Workload still has room, if it has given up others.
func (v View) KeptDomains(uid types.UID, podSet string) (_ []workload.Domain, gaveUp bool) {
	e := v.engine
	w := e.entries[uid]
	room := e.nodes.placed[w]
	b := room.bookingOf(podSet)
	if b == nil {
		return nil, false
	}
	admitted, needed := w.neededPods(room.admission, podSet)
	if needed >= admitted || bookedPods(b) < admitted || w.slice {
		return room.lastingOf(podSet).Domains, needed < admitted
	}
	// After a restart or a rebuild, the engine does not know where a pod that is missing was, and has booked all
	// domains again. Those that were given away are the ones that have no room.
	podSets := e.catalog.admittedPodSets(w.obj, room.admission, func(a kueue.PodSetAssignment) bool { return a.Name == podSet }, nil)
	if len(podSets) == 0 || podSets[0].Scope == nil {
		return nil, false
	}
	e.nodes.book(room, false, false)
	defer e.nodes.count(w, true)
	free := e.nodes.cluster.StillFree(podSets[0].Scope, b, placement.Now)
	return free.Domains, bookedPods(free) >= needed
}
