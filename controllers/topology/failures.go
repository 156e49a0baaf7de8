package topology

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// health says whether a domain can take the pods of a pod set, from best to worst. A domain above a single node is always healthy.
type health int

const (
	healthy health = iota
	// unschedulable is ready, but cordoned or tainted so that no new pod is bound.
	unschedulable
	// evicting is ready, but has a taint for which its pods are deleted, now or later.
	evicting
	// notReady has a Ready condition that is not True.
	notReady
	// gone is deleted, or has no Ready condition.
	gone
)

// unfit reports whether a node takes no new pods, although those that it has may run on.
func (h health) unfit() bool { return h != healthy && h != gone }

// tolerationsOf returns those of a pod set's template, with what its RuntimeClass, flavors and admission checks add.
func (c *Controller) tolerationsOf(wl *kueue.Workload, s *podSet) []corev1.Toleration {
	spec, err := jobkind.PodSpec(s.Template.Raw)
	if err != nil {
		spec = &corev1.PodSpec{}
	}
	// A lister fails only for what is not there.
	class, _ := c.runtimeClasses.Get(ptr.Deref(spec.RuntimeClassName, ""))
	return placement.Started(*spec, class, placement.UpdatesFor(wl, s.Name), c.flavorsOf(s)...).Tolerations
}

// flavorsOf returns the flavors of a pod set that exist, as they are now.
func (c *Controller) flavorsOf(s *podSet) (flavors []*kueue.ResourceFlavor) {
	for _, name := range s.assignment.Flavors {
		if flavor, _ := c.flavors.Get(name); flavor != nil {
			flavors = append(flavors, flavor)
		}
	}
	return flavors
}

func healthOf(node *placement.Node, tolerated func() []corev1.Toleration) health {
	keepsOff := func(taint corev1.Taint) bool { return !placement.Tolerates(tolerated(), &taint) }
	switch {
	case node.Ready == "":
		return gone
	case node.Ready != corev1.ConditionTrue:
		return notReady
	case slices.ContainsFunc(node.Taints, func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute && keepsOff(taint) }):
		return evicting
	case slices.ContainsFunc(node.Taints, keepsOff),
		// kube-scheduler does not wait for the taint of a cordon.
		node.Unschedulable && keepsOff(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}):
		return unschedulable
	}
	return healthy
}

// readHealth finds the health of each domain.
func (s *podSet) readHealth(named func(hostname string) []*placement.Node, tolerated func() []corev1.Toleration) {
	if !workload.ByHost(s.levels) {
		return
	}
	for i := range s.domains {
		s.health[i] = gone
		for _, node := range named(s.host(i)) {
			s.health[i] = min(s.health[i], healthOf(node, tolerated))
		}
	}
}

// findConflict looks for a pod that was sent to a node which it cannot be bound to, because the two have different values for a
// label of the flavor. That is so if the flavor or the node has changed since the admission, and only a new admission mends it.
func (s *podSet) findConflict(named func(hostname string) []*placement.Node, flavors []*kueue.ResourceFlavor) {
	for _, pod := range s.pods {
		if pod.NodeName != "" || pod.Terminating() || pod.AwaitsDomain() || !workload.ByHost(s.levels) {
			continue
		}
		at, assigned := s.domainIndex[s.selected(pod)]
		if !assigned || s.health[at] != healthy {
			continue
		}
		nodes := named(s.host(at))
		for _, flavor := range flavors {
			for key := range flavor.Spec.NodeLabels {
				value, selects := pod.Selects(key)
				if selects && flavor.Spec.TopologyName != "" && len(nodes) > 0 &&
					!slices.ContainsFunc(nodes, func(node *placement.Node) bool { return node.Labels[key] == value }) {
					s.conflict = fmt.Sprintf("Pod %s selects %s=%s, which its node %s does not have: ResourceFlavor %s or the node has changed", pod.Name, key, value, s.host(at), flavor.Name)
					return
				}
			}
		}
	}
}

// failedHosts returns, in order, the hosts without which wl cannot go on.
//
// A pod that has succeeded leaves the cache well before its job says so, so a host without pods may simply be done.
// If a host is merely unschedulable, or some pods of the pod set are done, the host therefore fails only once a pod
// needs it. It then stays failed until it is replaced or recovers.
func failedHosts(wl *kueue.Workload, podSets []*podSet, unconfirmed sentDomains) []string {
	inUse, failed := sets.New[string](), sets.New[string]()
	for _, s := range podSets {
		for _, pod := range s.pods {
			if host, _ := pod.Selects(corev1.LabelHostname); pod.NodeName != "" && pod.DeletionTimestamp == nil {
				inUse.Insert(host)
			}
		}
	}
	for _, s := range podSets {
		needed := sync.OnceValue(func() sets.Set[int] { return s.needed(wl, unconfirmed) })
		partlyDone := s.gaveBackPods(wl)
		for i, h := range s.health {
			if h == healthy || h.unfit() && inUse.Has(s.host(i)) {
				continue
			}
			listed := slices.Contains(wl.Status.UnhealthyNodes, kueue.UnhealthyNode{Name: s.host(i)})
			if h != unschedulable && !partlyDone || listed || needed().Has(i) {
				failed.Insert(s.host(i))
			}
		}
	}
	return sets.List(failed)
}

// needed returns the domains that pods were sent to, and those for lack of which pods stay gated.
func (s *podSet) needed(wl *kueue.Workload, unconfirmed sentDomains) sets.Set[int] {
	needed := sets.New[int]()
	for _, pod := range s.pods {
		if at, assigned := s.domainIndex[s.selected(pod)]; assigned && !pod.AwaitsDomain() {
			needed.Insert(at)
		}
	}
	offset, _ := offsetOf(wl, s) // ungate reports a malformed offset.
	allHealthy := *s
	allHealthy.health = make([]health, len(s.health))
	if moves := allHealthy.plan(offset, unconfirmed); len(moves) > len(s.plan(offset, unconfirmed)) {
		for _, m := range moves {
			needed.Insert(m.domain)
		}
	}
	return needed
}

// failureReport returns the status to store, or nil if the stored one is right. It lists one failed node for admission
// to replace, and evicts a Workload that has more, or has a conflict.
func failureReport(wl *kueue.Workload, podSets []*podSet, unconfirmed sentDomains, now time.Time) (want *kueue.Workload, effects []write.Effect) {
	var failed []string
	if !workload.OfOnePod(wl) {
		failed = failedHosts(wl, podSets, unconfirmed)
	}
	var whyEvict string
	if i := slices.IndexFunc(podSets, func(s *podSet) bool { return s.conflict != "" }); i >= 0 {
		whyEvict = podSets[i].conflict
	} else if slices.EqualFunc(failed, wl.Status.UnhealthyNodes, func(host string, listed kueue.UnhealthyNode) bool { return host == listed.Name }) {
		return nil, nil
	} else if len(failed) > 1 {
		whyEvict = fmt.Sprintf("%d of its nodes have failed, and only one at a time is replaced: %s", len(failed), strings.Join(failed, ", "))
	}
	want = workload.EditStatus(wl)
	want.Status.UnhealthyNodes = nil
	switch {
	case whyEvict != "":
		workload.Evict(want, workload.ReasonNodeFailures, "", whyEvict, now)
		effects = append(effects, write.Detail(write.Normal(write.WorkloadRef(wl), "EvictedDueTo"+workload.ReasonNodeFailures, workload.Condition(want, workload.Evicted).Message)))
	case len(failed) == 1:
		want.Status.UnhealthyNodes = []kueue.UnhealthyNode{{Name: failed[0]}}
	}
	return want, effects
}

// stranded returns the pods that are confined to a host on which they will never be bound. With alone, the
// Workload has only one pod, and its host is never replaced.
func (s *podSet) stranded(alone bool) []*live.Pod {
	return slices.DeleteFunc(slices.Clone(s.pods), func(pod *live.Pod) bool {
		switch at, assigned := s.domainIndex[s.selected(pod)]; {
		case pod.NodeName != "" || pod.DeletionTimestamp != nil || !workload.ByHost(s.levels):
			return true
		case alone:
			return slices.Contains(s.health, healthy)
		case pod.AwaitsDomain() || s.selected(pod) == "":
			return true
		default:
			// A node that is gone may yet come back before it is replaced.
			return assigned && !s.health[at].unfit()
		}
	})
}

// failStranded returns the patches that end those pods, so that their owners make others.
func failStranded(wl *kueue.Workload, podSets []*podSet, now time.Time) (patches []patch) {
	const message = "The pod cannot be scheduled on the node that it was assigned to"
	for _, s := range podSets {
		for _, pod := range s.stranded(workload.OfOnePod(wl)) {
			condition := corev1.PodCondition{
				Type: "TerminatedByKueue", Status: corev1.ConditionTrue, Reason: "UnschedulableOnAssignedNode", Message: message, LastTransitionTime: metav1.NewTime(now),
			}
			ops := []write.Op{livepods.SetCondition(pod, condition), {Op: "add", Path: "/status/phase", Value: corev1.PodFailed}}
			patches = append(patches, patch{pod, ops, write.Normal(refOf(pod), "PodTerminatedByKueue", message)})
		}
	}
	return patches
}
