package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// watchPlacement adds the closing checks for a TopologyFlavor.
func (e *Env) watchPlacement(flavor string, levels []string) {
	e.T.Helper()
	ctx, cancel := context.WithCancel(e.Ctx)
	seen := &history{}
	e.Must(seen.follow(ctx, coreinformers.NewPodInformer(e.Kube, e.Namespace, 0, nil), coreinformers.NewNodeInformer(e.Kube, 0, nil)))
	e.T.Cleanup(func() {
		defer cancel()
		if !e.T.Failed() {
			e.Eventually("pods to have been placed where there was room", func() error { return checkPlacement(seen.with(e.history), e.owns, flavor, levels) })
		}
	})
}

// site is the nodes of one flavor at one moment, and what is on them.
type site struct {
	flavor string
	levels []string
	// known has the deleted nodes too, since the operator hears of a deletion a moment late.
	nodes, known map[string]*corev1.Node
	pods         map[types.UID]*corev1.Pod
	workloads    map[types.UID]*kueue.Workload
}

// booking is some pods of a pod set in one domain.
type booking struct {
	podSet string
	domain labels.Set
	count  int32
	each   map[corev1.ResourceName]float64
}

// checkPlacement reports each assignment that overbooked a domain, each pod that was sent to a full one, and
// each Workload that is left waiting although it plainly has a place.
func checkPlacement(changes []change, ours scope, flavor string, levels []string) (problem error) {
	s := &site{
		flavor: flavor, levels: levels, nodes: map[string]*corev1.Node{}, known: map[string]*corev1.Node{},
		pods: map[types.UID]*corev1.Pod{}, workloads: map[types.UID]*kueue.Workload{},
	}
	for _, c := range changes {
		switch object := c.object.(type) {
		case *corev1.Node:
			if object.Labels[poolKey] == flavor {
				s.known[object.Name] = object
				store(s.nodes, object.Name, object, c.deleted)
			}
		case *corev1.Pod:
			before := s.pods[object.UID]
			stopped := object.DeletionGracePeriodSeconds != nil && *object.DeletionGracePeriodSeconds == 0
			store(s.pods, object.UID, object, c.deleted || stopped || podEnded(object))
			if before != nil && awaitsDomain(before) && !awaitsDomain(object) {
				problem = errors.Join(problem, s.checkSent(object))
			}
		case *kueue.Workload:
			before := s.workloads[object.UID]
			holds := !c.deleted && holdsQuota(object) && ours(object.Namespace, object.Name)
			store(s.workloads, object.UID, object, !holds)
			if holds && (before == nil || Differ(before.Status.Admission, object.Status.Admission) != nil) {
				problem = errors.Join(problem, s.checkBooked(object))
			}
		}
	}
	w, _ := replay(changes, ours)
	w.site = s
	for _, workload := range w.workloads {
		if ours(workload.Namespace, workload.Name) && waits(workload) {
			problem = errors.Join(problem, w.checkDoesNotFit(workload))
		}
	}
	return problem
}

func awaitsDomain(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: "kueue.x-k8s.io/topology"})
}

func within(domain labels.Set, has map[string]string) bool {
	return domain.AsSelector().Matches(labels.Set(has))
}

// needs returns the least that a pod takes of a node.
func needs(pod corev1.PodSpec) map[corev1.ResourceName]float64 {
	sum := map[corev1.ResourceName]float64{corev1.ResourcePods: 1}
	for _, container := range pod.Containers {
		for name, quantity := range container.Resources.Requests {
			sum[name] += number(name, quantity)
		}
	}
	return sum
}

func needsOf(podSet kueue.PodSet) map[corev1.ResourceName]float64 {
	var template corev1.PodTemplateSpec
	_ = json.Unmarshal(podSet.Template.Raw, &template) // One that cannot be read needs nothing that is plain.
	return needs(template.Spec)
}

// shrunk says whether a slice has quota for fewer pods than it was admitted with.
func shrunk(workload *kueue.Workload) bool {
	for i, assigned := range workload.Status.Admission.PodSetAssignments {
		if min(workload.Spec.PodSets[i].Count, podsLeft(workload, assigned.Name)) < *assigned.Count {
			return true
		}
	}
	return false
}

// bookings leaves out those of a slice whose growth has quota, since that has them too.
func (s *site) bookings(workload *kueue.Workload) (all []booking) {
	for _, other := range s.workloads {
		if IsGrowthOf(other, workload) {
			return nil
		}
	}
	for i, assigned := range workload.Status.Admission.PodSetAssignments {
		if assigned.TopologyAssignment == nil || !slices.Contains(slices.Collect(maps.Values(assigned.Flavors)), s.flavor) {
			continue
		}
		for _, batch := range assigned.TopologyAssignment.Slices {
			for n := range batch.DomainCount {
				b := booking{podSet: assigned.Name, domain: labels.Set{}, each: needsOf(workload.Spec.PodSets[i])}
				if counts := batch.PodCounts; counts.Universal != nil {
					b.count = *counts.Universal
				} else {
					b.count = counts.Individual[n]
				}
				for l, level := range assigned.TopologyAssignment.Levels {
					if values := batch.ValuesPerLevel[l]; values.Universal != nil {
						b.domain[level] = *values.Universal
					} else {
						b.domain[level] = values.Individual.Prefix + values.Individual.Roots[n] + values.Individual.Suffix
					}
				}
				all = append(all, b)
			}
		}
	}
	return all
}

// unbooked returns what the assignments leave of the nodes of a domain.
func (s *site) unbooked(domain labels.Set) map[corev1.ResourceName]float64 {
	left := map[corev1.ResourceName]float64{}
	for _, node := range s.known {
		for name, quantity := range node.Status.Allocatable {
			if within(domain, node.Labels) {
				left[name] += number(name, quantity)
			}
		}
	}
	for _, workload := range s.workloads {
		for _, b := range s.bookings(workload) {
			// Once some pods are done or taken, only the room of the others is sure to be kept.
			if shrunk(workload) || slices.ContainsFunc(workload.Status.ReclaimablePods, func(done kueue.ReclaimablePod) bool { return done.Name == b.podSet }) {
				b.count = min(b.count, s.podsIn(workload, b))
			}
			for name, amount := range b.each {
				if maps.Equal(b.domain, domain) {
					left[name] -= float64(b.count) * amount
				}
			}
		}
	}
	return left
}

func (s *site) checkBooked(workload *kueue.Workload) error {
	for _, b := range s.bookings(workload) {
		left := s.unbooked(b.domain)
		for name := range b.each {
			if left[name] < 0 {
				return fmt.Errorf("overbooked: at version %s, Workload %s took more %s than %s had", workload.ResourceVersion, workload.Name, name, b.domain)
			}
		}
	}
	return nil
}

// has reports whether a pod was sent to the domain of b, which is a booking of that Workload.
func (b booking) has(workload *kueue.Workload, pod *corev1.Pod) bool {
	return !awaitsDomain(pod) && pod.Annotations[workloadAnnotation] == runName(workload) && pod.Labels[podSetLabel] == b.podSet && within(b.domain, pod.Spec.NodeSelector)
}

func (s *site) podsIn(workload *kueue.Workload, b booking) (count int32) {
	for _, pod := range s.pods {
		if b.has(workload, pod) {
			count++
		}
	}
	return count
}

func (s *site) checkSent(pod *corev1.Pod) error {
	for _, workload := range s.workloads {
		for _, b := range s.bookings(workload) {
			if there := s.podsIn(workload, b); b.has(workload, pod) && there > b.count {
				return fmt.Errorf("overfilled: at version %s, pod %s made %d in %s, which was assigned %d", pod.ResourceVersion, pod.Name, there, b.domain, b.count)
			}
		}
	}
	return nil
}

// hasPlace says whether a plain pod set plainly fits the nodes of a flavor. The site may be nil.
func (s *site) hasPlace(podSet kueue.PodSet, flavor string, implied bool) bool {
	var request kueue.PodSetTopologyRequest
	if podSet.TopologyRequest != nil {
		request = *podSet.TopologyRequest
	}
	if s == nil || flavor != s.flavor || s.levels[len(s.levels)-1] != Host || !implied && !asksForTopology(podSet) ||
		request.PodSetSliceRequiredTopology != "" || request.PodsetSliceRequiredTopologyConstraints != nil || request.Unconstrained != nil && !*request.Unconstrained {
		return false
	}
	if level := request.Required + request.Preferred; level != "" && !slices.Contains(s.levels, level) {
		return false
	}
	slots := map[string]float64{}
	for _, node := range s.nodes {
		var domain string
		for _, level := range s.levels[:slices.Index(s.levels, request.Required)+1] {
			domain += "/" + node.Labels[level]
		}
		slots[domain] += s.slots(node, needsOf(podSet))
		if slots[domain] >= float64(podSet.Count) {
			return true
		}
	}
	return false
}

func (s *site) slots(node *corev1.Node, each map[corev1.ResourceName]float64) float64 {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	if !ready || node.Spec.Unschedulable || len(node.Spec.Taints) > 1 || slices.ContainsFunc(s.levels, func(level string) bool { return node.Labels[level] == "" }) {
		return 0
	}
	left, slots := s.unbooked(labels.Set{Host: node.Labels[Host]}), math.Inf(1)
	for name, amount := range each {
		for _, pod := range s.pods {
			if pod.Spec.NodeName == node.Name && (pod.Spec.NodeSelector[Host] == "" || pod.Labels[podSetLabel] == "") {
				left[name] -= needs(pod.Spec)[name]
			}
		}
		if amount > 0 {
			slots = min(slots, math.Floor(left[name]/amount))
		}
	}
	return max(slots, 0)
}
