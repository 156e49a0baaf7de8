package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// A second pass places pods of a Workload that has quota already: those whose placement was put off until the admission
// checks had passed, and those of a failed node. The Workload does not queue for that.

func needsSecondPass(wl *kueue.Workload) bool {
	return !workload.Is(wl, workload.Finished) && (readyForNodes(wl) || len(wl.Status.UnhealthyNodes) > 0 && workload.Is(wl, workload.Admitted))
}

func readyForNodes(wl *kueue.Workload) bool {
	return workload.AwaitsTopology(wl) && workload.ChecksReady(wl)
}

func (e *Engine) secondPass(w *entry) {
	e.agenda.workloads.Delete(w)
	e.nodes.postponed.Insert(w)
	switch {
	case !readyForNodes(w.obj):
		if !e.awaitRecovery(w) {
			e.replaceNodes(w)
		}
	case !w.queue.topology.remote:
		e.placePostponed(w)
	}
}

// awaitRecovery reports whether the unhealthy node of w may still come back, and then sets a timer.
func (e *Engine) awaitRecovery(w *entry) bool {
	if e.config.NodeRecoveryTime == 0 || w.queue.node == nil {
		return false
	}
	until, waiting := e.nodes.recoverBy[w]
	if !waiting {
		// The current second may be nearly over.
		until = e.time.now.after(e.config.NodeRecoveryTime) + 1
		e.nodes.recoverBy[w] = until
	}
	if until > e.time.now {
		e.time.wakeAt(w.queue.node.tree, until)
	}
	return until > e.time.now
}

// admittedPodSet is a pod set of a Workload that has quota. Its request has no scope while its flavor or Topology is missing.
type admittedPodSet struct {
	placement.Request
	// index is its position in the admission.
	index  int
	flavor *kueue.ResourceFlavor
}

// admittedPodSets returns the pod sets whose assignments pass, in the order in which they are placed.
func (cat *catalog) admittedPodSets(wl *kueue.Workload, admission *kueue.Admission, passes func(kueue.PodSetAssignment) bool, avoid []string) (podSets []admittedPodSet) {
	s := cat.shapes.shapeOf(wl)
	for i, podSet := range s.PodSets {
		index := slices.IndexFunc(admission.PodSetAssignments, func(a kueue.PodSetAssignment) bool { return a.Name == podSet.Name })
		if index < 0 || !passes(admission.PodSetAssignments[index]) {
			continue
		}
		p := admittedPodSet{index: index, flavor: cat.topologyFlavor(&s, i, admission)}
		p.Request = placement.Request{
			Owner: placement.Owner{Namespace: wl.Namespace, Workload: wl.Name, PodSet: podSet.Name},
			Pods:  cat.podsFor(wl.Namespace, podSet, p.flavor, placement.UpdatesFor(wl, podSet.Name), avoid),
			Count: ptr.Deref(admission.PodSetAssignments[index].Count, podSet.Count),
			Rule:  ptr.Deref(podSet.Topology, placement.Rule{}), Group: podSet.Group,
		}
		if topology := cat.topologies[p.flavor.Spec.TopologyName]; topology != nil {
			p.Scope = placement.NewScope(topology, p.flavor.Spec.NodeLabels)
			_ = cat.keepWithSharedClaims(&p.Request, wl.Namespace, &s, i) // It was admitted, so its pods are placed as well as they can be.
		}
		podSets = append(podSets, p)
	}
	slices.SortStableFunc(podSets, func(a, b admittedPodSet) int { return cmp.Compare(a.flavor.Name, b.flavor.Name) })
	return podSets
}

// topologyFlavor returns that of a pod set or else of its group, or an empty one.
func (cat *catalog) topologyFlavor(s *shape, podSet int, admission *kueue.Admission) *kueue.ResourceFlavor {
	for _, i := range append([]int{podSet}, s.together(podSet)...) {
		for _, a := range admission.PodSetAssignments {
			for _, name := range slices.Sorted(maps.Values(a.Flavors)) {
				if flavor := cat.flavors[name]; a.Name == s.PodSets[i].Name && flavor != nil && flavor.Spec.TopologyName != "" {
					return flavor
				}
			}
		}
	}
	return &kueue.ResourceFlavor{}
}

func (p admittedPodSet) booking(admission *kueue.Admission) *placement.Booking {
	stored := admission.PodSetAssignments[p.index].TopologyAssignment
	return &placement.Booking{Owner: p.Owner, Pods: p.Pods, Labels: p.flavor.Spec.NodeLabels, Levels: stored.Levels, Domains: workload.DecodeTopology(stored)}
}

// postponedGang returns the pod sets of w whose placement was put off, or what keeps them from being placed.
func (e *Engine) postponedGang(w *entry) (*gang, error) {
	g, has := &gang{nodes: e.nodes.cluster}, workload.CountsIn(w.obj, workload.Grown)
	for _, p := range e.catalog.admittedPodSets(w.obj, w.obj.Status.Admission, func(a kueue.PodSetAssignment) bool {
		return a.DelayedTopologyRequest == kueue.DelayedTopologyPending
	}, nil) {
		if p.Scope == nil {
			return nil, fmt.Errorf("the flavor of pod set %q, or its Topology, does not exist", p.Owner.PodSet)
		}
		if err := p.Check(p.Scope); err != nil {
			return nil, fmt.Errorf("its Topology %q %w", p.flavor.Spec.TopologyName, err)
		}
		p.Count -= has[p.Owner.PodSet]
		if p.Count > 0 {
			p.Fences = e.time.fencesFor(w)
			g.requests = append(g.requests, p.Request)
		}
	}
	if len(g.requests) == 0 {
		return nil, fmt.Errorf("no pod set of its admission in ClusterQueue %q has pods that can be read", w.queue.name)
	}
	if predecessor := e.chains.of(w).predecessorOf(w); predecessor != nil {
		g.keepWithSurvivors(predecessor.obj)
	}
	return g, nil
}

// placePostponed places the pods of w on the flavors that it has. Its reservation is stored, so it needs no
// earmark before it evicts.
func (e *Engine) placePostponed(w *entry) {
	g, err := e.postponedGang(w)
	if err != nil {
		e.postpone(w, cause.CannotBePlaced(err))
		return
	}
	if room := e.nodes.earmarked[w]; room != nil {
		g.kept = room.bookings
		e.nodes.book(room, false, false)
	}
	if found := g.place(placement.AtOnce); found != nil {
		admission := withDomains(w.obj.Status.Admission, found)
		if predecessor := e.chains.of(w).predecessorOf(w); predecessor != nil {
			has := workload.CountsIn(w.obj, workload.Grown)
			maps.DeleteFunc(has, func(podSet string, _ int32) bool { return isPlaced(assignmentFor(w.obj.Status.Admission, podSet)) })
			admission = e.withSurvivors(admission, predecessor, has)
		}
		e.issue(w, Decision{Action: Place, Admission: admission})
		return
	}
	var victims []victim
	if !g.hasRoom(placement.Later) && w.queue.active() && w.queue.spec.preempts() {
		view := w.queue.node.tree.whatIf()
		view.subtract(w.charges)
		victims, _ = e.search.victimsFor(w, w.queue, w.charges, g, nil)
		victims = e.search.leastLoss(w, w.queue, w.charges, g, victims, func([]victim) bool { return true })
		view.drop()
	}
	if len(victims) > 0 && preemptionGated(w.obj) {
		e.postpone(w, cause.GatedAfterChecks)
		return
	}
	// If a write to one victim is under way, evicting only the others could be in vain.
	if !slices.ContainsFunc(victims, victim.busy) {
		e.evict(w, victims)
	}
	e.earmarkNodes(w, g, assignment{})
	if e.nodes.earmarked[w] != nil || len(victims) > 0 {
		e.postpone(w, cause.AwaitsFreedNodes)
		return
	}
	misfit := ptr.Deref(g.nodes.Explain(g.requests, placement.AtOnce, false), placement.Misfit{})
	e.postpone(w, cause.NoRoomAfterChecks(misfit.Owner.PodSet, misfit.Lack))
}

func (e *Engine) postpone(w *entry, why *cause.Cause) {
	if !workload.Is(w.obj, workload.Admitted) && !why.Covers(workload.Condition(w.obj, workload.Admitted)) {
		e.issue(w, Decision{Action: Postpone, Cause: why})
	}
}

// whyPostponed is nil unless w has quota and has been found to lack nodes. It has the numbers that are not stored.
func (e *Engine) whyPostponed(w *entry) *cause.Cause {
	if w.role != running || w.doing(Place) || !readyForNodes(w.obj) {
		return nil
	}
	stored := workload.Condition(w.obj, workload.Admitted)
	if w.doing(Postpone) {
		stored = &metav1.Condition{Reason: w.inFlight.Cause.Reason(), Message: w.inFlight.Cause.Message()}
	}
	if stored == nil || stored.Reason != workload.ReasonAwaitsNodes {
		return nil
	}
	why := cause.Read(stored)
	if g, _ := e.postponedGang(w); g != nil && e.nodes.earmarked[w] == nil {
		if misfit := g.nodes.Explain(g.requests, placement.AtOnce, true); misfit != nil {
			return why.WithNodeDetails(cause.NodeDetail{Detail: misfit.Detail})
		}
	}
	return why
}

// replaceNodes moves the pods of w off its unhealthy nodes, or evicts it. It never preempts.
func (e *Engine) replaceNodes(w *entry) {
	wl, admission := w.obj, w.obj.Status.Admission
	var failed []string
	for _, node := range wl.Status.UnhealthyNodes {
		failed = append(failed, node.Name)
	}
	// The admission of a growth names the nodes of the pods that are about to move.
	if growth := e.chains.of(w).growthOf(w); growth != nil && (growth.busy() || growth.role == running) {
		if !growth.busy() {
			e.issue(growth, Decision{Action: Evict, Cause: cause.NodesFailed(failed, errors.New("the growth waits until the job's pods have moved"))})
		}
		return
	}
	// A single pod is not created again, so it has no use for another node.
	single := workload.OfOnePod(wl)
	var requests []placement.Request
	var bookings []*placement.Booking
	for _, p := range e.catalog.admittedPodSets(wl, admission, func(a kueue.PodSetAssignment) bool {
		return !single && isPlaced(a) && workload.ByHost(a.TopologyAssignment.Levels)
	}, failed) {
		// Without the Topology the nodes may not be known, and an eviction would be rash.
		if p.Scope == nil || !workload.ByHost(p.Scope.Levels) {
			return
		}
		if err := p.Check(p.Scope); err != nil {
			e.issue(w, Decision{Action: Evict, Cause: cause.NodesFailed(failed, fmt.Errorf("its Topology %q %w", p.flavor.Spec.TopologyName, err))})
			return
		}
		b := p.booking(admission)
		// An elastic job never takes back the room that it has given up, so that leaves its assignment.
		if has, granted := e.nodes.placed[w].bookingOf(b.Owner.PodSet), workload.Granted(wl)[b.Owner.PodSet]; w.slice && has != nil && !workload.OfGroup(wl) && granted > 0 {
			b = firstSlots(has, slotsInOrder(has, w, e.pods.of(w)), granted)
			p.Count = bookedPods(b)
		}
		p.Fences = e.time.fencesFor(w)
		requests, bookings = append(requests, p.Request), append(bookings, b)
	}
	replaced, err := e.nodes.cluster.Replace(requests, bookings, failed)
	if err != nil {
		e.issue(w, Decision{Action: Evict, Cause: cause.NodesFailed(failed, err)})
		return
	}
	e.issue(w, Decision{Action: Place, Admission: withDomains(admission, replaced)})
}
