package topology

import (
	"context"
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
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// health is what a domain is worth to a pod set, from best to worst. Only single nodes are ever not sound.
type health int

const (
	sound health = iota
	// closed is ready, but cordoned or tainted.
	closed
	// unready has a Ready condition that is not True.
	unready
	// gone is deleted, or has no Ready condition.
	gone
)

// unfit reports whether a node takes no new pods, although those that it has may run on.
func (h health) unfit() bool { return h == closed || h == unready }

// tolerationsOf returns all that the pods of a pod set get, from wherever.
func (c *Controller) tolerationsOf(wl *kueue.Workload, s *podSet) []corev1.Toleration {
	spec, err := jobkind.PodSpec(s.Template.Raw)
	if err != nil {
		spec = &corev1.PodSpec{}
	}
	// A lister fails only for what is not there.
	class, _ := c.runtimeClasses.Get(ptr.Deref(spec.RuntimeClassName, ""))
	var flavors []*kueue.ResourceFlavor
	for _, name := range s.assignment.Flavors {
		if flavor, _ := c.flavors.Get(name); flavor != nil {
			flavors = append(flavors, flavor)
		}
	}
	return placement.Started(*spec, class, placement.UpdatesFor(wl, s.Name), flavors...).Tolerations
}

func healthOf(node *placement.Node, tolerated func() []corev1.Toleration) health {
	keepsOff := func(taint corev1.Taint) bool { return !placement.Tolerates(tolerated(), &taint) }
	switch {
	case node.Ready == "":
		return gone
	case node.Ready != corev1.ConditionTrue:
		return unready
	case slices.ContainsFunc(node.Taints, keepsOff),
		// kube-scheduler does not wait for the taint of a cordon.
		node.Unschedulable && keepsOff(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}):
		return closed
	}
	return sound
}

// examine finds the health of each domain.
func (s *podSet) examine(named func(hostname string) []*placement.Node, tolerated func() []corev1.Toleration) {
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

// failedHosts returns, in order, the hosts without which wl cannot go on.
//
// A pod that has succeeded leaves the cache well before its job says so, and the absence of a pod proves nothing.
// So a host whose pods may be done, because it is only closed or the pod set has begun to finish, fails only once
// a pod misses it. It then stays failed until it is replaced or recovers.
func failedHosts(wl *kueue.Workload, podSets []*podSet, promised promises) []string {
	inUse, failed := sets.New[string](), sets.New[string]()
	for _, s := range podSets {
		for _, pod := range s.pods {
			if host, _ := pod.Selects(corev1.LabelHostname); pod.NodeName != "" && pod.DeletionTimestamp == nil {
				inUse.Insert(host)
			}
		}
	}
	for _, s := range podSets {
		missed := sync.OnceValue(func() sets.Set[int] { return s.missed(wl, promised) })
		finishing := workload.Reclaimable(wl, s.Name) > 0
		for i, h := range s.health {
			if h == sound || h.unfit() && inUse.Has(s.host(i)) {
				continue
			}
			listed := slices.Contains(wl.Status.UnhealthyNodes, kueue.UnhealthyNode{Name: s.host(i)})
			if h != closed && !finishing || listed || missed().Has(i) {
				failed.Insert(s.host(i))
			}
		}
	}
	return sets.List(failed)
}

// missed returns the domains that pods were sent to, and those for lack of which pods stay gated.
func (s *podSet) missed(wl *kueue.Workload, promised promises) sets.Set[int] {
	missed := sets.New[int]()
	for _, pod := range s.pods {
		if at, assigned := s.places[s.selected(pod)]; assigned && !pod.AwaitsDomain() {
			missed.Insert(at)
		}
	}
	offset, _ := offsetOf(wl, s) // Ungating reports a malformed one.
	mended := *s
	mended.health = make([]health, len(s.health))
	if moves := mended.plan(offset, promised); len(moves) > len(s.plan(offset, promised)) {
		for _, m := range moves {
			missed.Insert(m.domain)
		}
	}
	return missed
}

// reportFailures lists one failed node for admission to replace, and evicts a Workload that has more.
func (c *Controller) reportFailures(ctx context.Context, wl *kueue.Workload, podSets []*podSet, promised promises) error {
	var failed []string
	if !workload.OfOnePod(wl) {
		failed = failedHosts(wl, podSets, promised)
	}
	if slices.EqualFunc(failed, wl.Status.UnhealthyNodes, func(host string, listed kueue.UnhealthyNode) bool { return host == listed.Name }) {
		return nil
	}
	want := workload.EditStatus(wl)
	var effects []write.Effect
	switch want.Status.UnhealthyNodes = nil; {
	case len(failed) == 1:
		want.Status.UnhealthyNodes = []kueue.UnhealthyNode{{Name: failed[0]}}
	case len(failed) > 1:
		message := fmt.Sprintf("%d of its nodes have failed, and only one at a time is replaced: %s", len(failed), strings.Join(failed, ", "))
		workload.Evict(want, workload.ReasonNodeFailures, "", message, time.Now())
		effects = append(effects, write.Detail(write.Normal(write.WorkloadRef(wl), "EvictedDueTo"+workload.ReasonNodeFailures, workload.Condition(want, workload.Evicted).Message)))
	}
	_, err := c.writes.Status(ctx, wl, want, effects...)
	return err
}

// stranded returns the pods that are confined to a host on which they will never be bound.
func (s *podSet) stranded(alone bool) []*live.Pod {
	return slices.DeleteFunc(slices.Clone(s.pods), func(pod *live.Pod) bool {
		switch at, assigned := s.places[s.selected(pod)]; {
		case pod.NodeName != "" || pod.DeletionTimestamp != nil || !workload.ByHost(s.levels):
			return true
		case alone:
			return slices.Contains(s.health, sound)
		case pod.AwaitsDomain() || s.selected(pod) == "":
			return true
		default:
			// A node that is gone may yet come back before it is replaced.
			return assigned && !s.health[at].unfit()
		}
	})
}

// failStranded ends those pods, so that their owners make others.
func (c *Controller) failStranded(ctx context.Context, wl *kueue.Workload, podSets []*podSet) error {
	const message = "The pod cannot be scheduled on the node that it was assigned to"
	var patches []patch
	for _, s := range podSets {
		for _, pod := range s.stranded(workload.OfOnePod(wl)) {
			condition := corev1.PodCondition{
				Type: "TerminatedByKueue", Status: corev1.ConditionTrue, Reason: "UnschedulableOnAssignedNode", Message: message, LastTransitionTime: metav1.Now(),
			}
			explain := write.Op{Op: "add", Path: "/status/conditions/-", Value: condition}
			if !pod.HasConditions {
				explain = write.Op{Op: "add", Path: "/status/conditions", Value: []corev1.PodCondition{condition}}
			}
			ops := []write.Op{explain, {Op: "add", Path: "/status/phase", Value: corev1.PodFailed}}
			patches = append(patches, patch{pod, ops, write.Normal(refOf(pod), "PodTerminatedByKueue", message)})
		}
	}
	return c.send(ctx, write.Status, patches)
}
