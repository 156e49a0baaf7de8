package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// needsSecondPass reports whether a Workload that holds quota has pods to be placed. It does not queue for that.
func needsSecondPass(wl *kueue.Workload) bool {
	return !workload.Is(wl, workload.Finished) && (readyForNodes(wl) || len(wl.Status.UnhealthyNodes) > 0 && workload.Is(wl, workload.Admitted))
}

func readyForNodes(wl *kueue.Workload) bool {
	return workload.AwaitsTopology(wl) && workload.ChecksReady(wl)
}

func (e *Engine) secondPass(w *entry) {
	e.unanswered.Delete(w)
	e.ground.postponed.Insert(w)
	switch {
	case !readyForNodes(w.obj):
		e.replaceNodes(w)
	case !w.queue.topology.remote:
		e.placePostponed(w)
	}
}

// part is a pod set of a holder. Its request has no scope while its flavor or Topology is missing.
type part struct {
	placement.Request
	// index is its place in the admission.
	index  int
	flavor *kueue.ResourceFlavor
}

// partsOf returns the pod sets whose assignments pass, in the order in which they are placed.
func (e *Engine) partsOf(wl *kueue.Workload, admission *kueue.Admission, passes func(kueue.PodSetAssignment) bool, avoid []string) (parts []part) {
	s := e.shapes.shapeOf(wl)
	for i, podSet := range s.PodSets {
		index := slices.IndexFunc(admission.PodSetAssignments, func(a kueue.PodSetAssignment) bool { return a.Name == podSet.Name })
		if index < 0 || !passes(admission.PodSetAssignments[index]) {
			continue
		}
		p := part{index: index, flavor: e.topologyFlavor(&s, i, admission)}
		p.Request = placement.Request{
			Owner: placement.Owner{Namespace: wl.Namespace, Workload: wl.Name, PodSet: podSet.Name},
			Pods:  e.podsFor(wl.Namespace, podSet, p.flavor, placement.UpdatesFor(wl, podSet.Name), avoid),
			Count: ptr.Deref(admission.PodSetAssignments[index].Count, podSet.Count),
			Rule:  ptr.Deref(podSet.Topology, placement.Rule{}), Group: podSet.Group,
		}
		if topology := e.topologies[p.flavor.Spec.TopologyName]; topology != nil {
			p.Scope = placement.NewScope(topology, p.flavor.Spec.NodeLabels)
		}
		parts = append(parts, p)
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.flavor.Name, b.flavor.Name) })
	return parts
}

// topologyFlavor returns that of a pod set or else of its group, or an empty one.
func (e *Engine) topologyFlavor(s *shape, podSet int, admission *kueue.Admission) *kueue.ResourceFlavor {
	for _, i := range append([]int{podSet}, s.together(podSet)...) {
		for _, a := range admission.PodSetAssignments {
			for _, name := range slices.Sorted(maps.Values(a.Flavors)) {
				if flavor := e.flavors[name]; a.Name == s.PodSets[i].Name && flavor != nil && flavor.Spec.TopologyName != "" {
					return flavor
				}
			}
		}
	}
	return &kueue.ResourceFlavor{}
}

func (p part) booking(admission *kueue.Admission) *placement.Booking {
	stored := admission.PodSetAssignments[p.index].TopologyAssignment
	return &placement.Booking{Owner: p.Owner, Pods: p.Pods, Labels: p.flavor.Spec.NodeLabels, Levels: stored.Levels, Domains: workload.DecodeTopology(stored)}
}

// postponedGang returns the pod sets of w whose placement was put off, or what keeps them from being placed.
func (e *Engine) postponedGang(w *entry) (*gang, error) {
	g := &gang{nodes: e.ground.nodes}
	for _, p := range e.partsOf(w.obj, w.obj.Status.Admission, func(a kueue.PodSetAssignment) bool {
		return a.DelayedTopologyRequest == kueue.DelayedTopologyPending
	}, nil) {
		if p.Scope == nil {
			return nil, fmt.Errorf("the flavor of pod set %q, or its Topology, does not exist", p.Owner.PodSet)
		}
		if err := p.Check(p.Scope); err != nil {
			return nil, fmt.Errorf("its Topology %q %w", p.flavor.Spec.TopologyName, err)
		}
		if p.Count > 0 {
			g.requests = append(g.requests, p.Request)
		}
	}
	if len(g.requests) == 0 {
		return nil, fmt.Errorf("no pod set of its admission in ClusterQueue %q has pods that can be read", w.queue.name)
	}
	return g, nil
}

// placePostponed places the pods of w on the flavors that it has. Its reservation is stored, so it needs no
// hold before it evicts.
func (e *Engine) placePostponed(w *entry) {
	g, err := e.postponedGang(w)
	if err != nil {
		e.postpone(w, warning(workload.ReasonAwaitsNodes, "The pods cannot be placed: %v", err))
		return
	}
	if held := e.ground.held[w]; held != nil {
		g.kept = held.bookings
		e.ground.book(held, false, false)
	}
	if found := g.place(placement.AtOnce); found != nil {
		e.issue(w, Decision{Action: Place, Admission: withSites(w.obj.Status.Admission, found)})
		return
	}
	var victims []victim
	if !g.hasRoom(placement.Later) && w.queue.active() && w.queue.policy.preempts() && !preemptionGated(w.obj) {
		w.charges.refund(quota.Later)
		victims, _ = e.victimsFor(w, w.queue, w.charges, g, nil)
		w.charges.charge(quota.Later)
	}
	// All or none, so that nobody is evicted in vain.
	if !slices.ContainsFunc(victims, victim.busy) {
		e.evict(w, victims)
	}
	if e.holdNodes(w, g, assignment{}); e.ground.held[w] != nil || len(victims) > 0 {
		e.postpone(w, Cause{Reason: workload.ReasonAwaitsNodes, Message: "The admission checks have passed, and the pods are placed once the preempted Workloads have stopped"})
		return
	}
	misfit := ptr.Deref(g.nodes.Explain(g.requests, placement.AtOnce, false), placement.Misfit{})
	e.postpone(w, warning(workload.ReasonAwaitsNodes, "The admission checks have passed, but for pod set %q there is %s", misfit.Owner.PodSet, misfit.Lack))
}

func (e *Engine) postpone(w *entry, cause Cause) {
	if stored := workload.Condition(w.obj, workload.Admitted); stored == nil || !workload.Is(w.obj, workload.Admitted) && stored.Message != cause.Message {
		e.issue(w, Decision{Action: Postpone, Cause: cause})
	}
}

// whyPostponed is zero unless w has quota and has been found to lack nodes. It has the numbers that are not stored.
func (e *Engine) whyPostponed(w *entry) (cause Cause) {
	if w.role != running || w.doing(Place) || !readyForNodes(w.obj) {
		return cause
	}
	if w.doing(Postpone) {
		cause.Reason, cause.Message = w.flight.Cause.Reason, w.flight.Cause.Message
	} else if stored := workload.Condition(w.obj, workload.Admitted); stored != nil && stored.Reason == workload.ReasonAwaitsNodes {
		cause.Reason, cause.Message = stored.Reason, stored.Message
	}
	if g, _ := e.postponedGang(w); g != nil && cause.Reason != "" && e.ground.held[w] == nil {
		if misfit := g.nodes.Explain(g.requests, placement.AtOnce, true); misfit != nil {
			cause.Message += ". " + misfit.Detail
		}
	}
	return cause
}

// replaceNodes moves the pods of w off its unhealthy nodes, or evicts it. It never preempts.
func (e *Engine) replaceNodes(w *entry) {
	wl, admission := w.obj, w.obj.Status.Admission
	var failed []string
	for _, node := range wl.Status.UnhealthyNodes {
		failed = append(failed, node.Name)
	}
	// A single pod is not created again, so it has no use for another node.
	single := workload.OfOnePod(wl)
	var requests []placement.Request
	var bookings []*placement.Booking
	for _, p := range e.partsOf(wl, admission, func(a kueue.PodSetAssignment) bool {
		return !single && assigned(a) && workload.ByHost(a.TopologyAssignment.Levels)
	}, failed) {
		// Without the Topology the nodes may not be known, and an eviction would be rash.
		if p.Scope == nil || !workload.ByHost(p.Scope.Levels) || p.Check(p.Scope) != nil {
			return
		}
		requests, bookings = append(requests, p.Request), append(bookings, p.booking(admission))
	}
	replaced, err := e.ground.nodes.Replace(requests, bookings, failed)
	if err != nil {
		e.issue(w, Decision{Action: Evict, Cause: Cause{
			Reason: workload.ReasonNodeFailures, Message: fmt.Sprintf("Node %s has failed, and %v", strings.Join(failed, ", "), err),
		}})
		return
	}
	e.issue(w, Decision{Action: Place, Admission: withSites(admission, replaced)})
}
