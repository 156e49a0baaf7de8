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

// slot names one domain of one pod set.
type slot struct{ podSet, domain string }

func slotOfDomain(b *placement.Booking, d workload.Domain) slot {
	return slot{b.Owner.PodSet, strings.Join(d.Values, "/")}
}

// slotOfPod returns the domain that the node selector of a pod names.
func slotOfPod(b *placement.Booking, pod *live.Pod) slot {
	values := make([]string, len(b.Levels))
	for i, level := range b.Levels {
		values[i], _ = pod.Selects(level)
	}
	return slotOfDomain(b, workload.Domain{Values: values})
}

// bookingOf returns that of a pod set, or nil. The site may be nil too.
func (s *site) bookingOf(podSet string) *placement.Booking {
	if s == nil {
		return nil
	}
	for _, b := range s.bookings {
		if b.Owner.PodSet == podSet {
			return b
		}
	}
	return nil
}

// groupOnNodes matches the pods of a group with the room that is booked for them. The zero value has matched none.
type groupOnNodes struct {
	// matched is false until all pods have been matched with site, which may be nil.
	matched bool
	site    *site
	// free counts the pods for which each domain still has room, and covered has the pods that take the rest.
	free    map[slot]int32
	covered map[*live.Pod]slot
	// crowded were sent to a domain that has no room booked for them.
	crowded sets.Set[*live.Pod]
	// unsettled have come or changed since.
	unsettled []types.NamespacedName
}

// vacate is for a pod that has gone or changed.
func (n *groupOnNodes) vacate(pod *live.Pod) {
	n.crowded.Delete(pod)
	if at, found := n.covered[pod]; found {
		delete(n.covered, pod)
		n.free[at]++
	}
}

// settleOnNodes tells placement what the pods of g take beside the bookings of s, which may be nil. As a rule it looks
// only at the pods that have changed, so that a gang's start does not cost the square of its size.
func (e *Engine) settleOnNodes(g *podGroup, s *site) {
	n := &g.nodes
	unsettled := n.unsettled
	n.unsettled = nil
	if len(e.topologies) == 0 {
		return
	}
	if n.matched && n.site == s {
		for _, name := range unsettled {
			if pod := e.pods.byName[name]; g.pods.Has(pod) {
				e.settlePod(g, pod)
			}
		}
		// A pod without room may have got some from one that has gone.
		for _, pod := range inNameOrder(n.crowded) {
			e.settlePod(g, pod)
		}
		return
	}
	*n = groupOnNodes{matched: true, site: s}
	if s != nil {
		n.free, n.covered, n.crowded = map[slot]int32{}, map[*live.Pod]slot{}, sets.New[*live.Pod]()
		for _, b := range s.bookings {
			for _, d := range b.Domains {
				n.free[slotOfDomain(b, d)] += d.Count
			}
		}
	}
	for _, pod := range inNameOrder(g.pods) {
		e.settlePod(g, pod)
	}
}

func inNameOrder(pods sets.Set[*live.Pod]) []*live.Pod {
	return slices.SortedFunc(maps.Keys(pods), func(a, b *live.Pod) int { return cmp.Compare(a.Name, b.Name) })
}

func (e *Engine) settlePod(g *podGroup, pod *live.Pod) {
	n := &g.nodes
	n.vacate(pod)
	booking := n.site.bookingOf(pod.PodSet)
	if booking != nil {
		if at := slotOfPod(booking, pod); n.free[at] > 0 {
			n.free[at]--
			n.covered[pod] = at
		} else {
			booking = nil
			n.crowded.Insert(pod)
		}
	}
	e.setPod(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, placement.StartedPod(pod.NodeName, g.classOf(pod).onNode, booking))
}

// neededPods returns how many pods of a pod set w was admitted with, and for how many it is still charged.
func (w *entry) neededPods(admission *kueue.Admission, podSet string) (admitted, needed int32) {
	admitted, needed = podsOf(w.obj, assignmentFor(admission, podSet), !w.doing(Regrow))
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

// tooSmallFor reports whether s has given up room that w needs again.
func (s *site) tooSmallFor(w *entry) bool {
	return s.trimmed && slices.ContainsFunc(s.bookings, func(b *placement.Booking) bool {
		_, needed := w.neededPods(s.admission, b.Owner.PodSet)
		return bookedPods(b) < needed
	})
}

// withoutDonePods returns s less the room of the pods that w has given back, or s itself if there is none. Only the
// live pods tell which room that is, so nothing is given up while a pod that is still needed is missing: its
// replacement is sent where it was.
func (e *Engine) withoutDonePods(w *entry, s *site) *site {
	trimmed, g := s, e.podsOf(w)
	for i, b := range s.bookings {
		admitted, needed := w.neededPods(s.admission, b.Owner.PodSet)
		if needed >= admitted {
			continue
		}
		if staying, all := g.count(b.Owner.PodSet); staying < needed || all >= bookedPods(b) {
			continue
		}
		if trimmed == s {
			trimmed = &site{bookings: slices.Clone(s.bookings), admission: s.admission, generation: s.generation, trimmed: true}
		}
		trimmed.bookings[i] = wherePodsAre(b, g)
		// Pods outside their domains are no reason to give those up.
		if bookedPods(trimmed.bookings[i]) < needed {
			return s
		}
	}
	return trimmed
}

// wherePodsAre returns the part of b that the pods of g, which may be nil, have been sent to.
func wherePodsAre(b *placement.Booking, g *podGroup) *placement.Booking {
	kept := *b
	kept.Domains = nil
	if g == nil {
		return &kept
	}
	present := map[slot]int32{}
	for pod := range g.pods {
		present[slot{pod.PodSet, slotOfPod(b, pod).domain}]++
	}
	for _, d := range b.Domains {
		if d.Count = min(d.Count, present[slotOfDomain(b, d)]); d.Count > 0 {
			kept.Domains = append(kept.Domains, d)
		}
	}
	return &kept
}

// couldRetakeNodes reports whether the room that w has given up, if any, is still free.
func (e *Engine) couldRetakeNodes(w *entry) bool {
	s := e.ground.sited[w]
	if s == nil || !s.trimmed {
		return true
	}
	var wanted []placement.Request
	var whole []*placement.Booking
	for _, p := range e.partsOf(w.obj, s.admission, assigned, nil) {
		if p.Scope == nil {
			return false
		}
		wanted, whole = append(wanted, p.Request), append(whole, p.booking(s.admission))
	}
	e.ground.book(s, false, false)
	defer e.ground.count(w, true)
	return e.ground.nodes.Fits(wanted, whole, placement.AtOnce)
}

// KeptDomains returns the domains in which a pod set of a Workload still has room, if it has given up others.
func (v View) KeptDomains(uid types.UID, podSet string) (_ []workload.Domain, gaveUp bool) {
	e := v.engine
	w := e.entries[uid]
	s := e.ground.sited[w]
	b := s.bookingOf(podSet)
	if b == nil {
		return nil, false
	}
	admitted, needed := w.neededPods(s.admission, podSet)
	if needed >= admitted || bookedPods(b) < admitted {
		return b.Domains, needed < admitted
	}
	// After a restart or a rebuild, the engine does not know where a pod that is missing was, and has booked all
	// domains again. Those that were given away are the ones that have no room.
	parts := e.partsOf(w.obj, s.admission, func(a kueue.PodSetAssignment) bool { return a.Name == podSet }, nil)
	if len(parts) == 0 || parts[0].Scope == nil {
		return nil, false
	}
	e.ground.book(s, false, false)
	defer e.ground.count(w, true)
	free := e.ground.nodes.StillFree(parts[0].Scope, b, placement.Now)
	return free.Domains, bookedPods(free) >= needed
}
