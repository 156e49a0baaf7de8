package harness

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func waits(workload *kueue.Workload) bool {
	return !is(workload, quotaReserved) && !is(workload, finished) && workload.DeletionTimestamp == nil
}

func deactivated(workload *kueue.Workload) bool {
	return workload.Spec.Active != nil && !*workload.Spec.Active
}

func checkCause(workload *kueue.Workload) error {
	cause := meta.FindStatusCondition(workload.Status.Conditions, quotaReserved)
	if deactivated(workload) {
		cause = meta.FindStatusCondition(workload.Status.Conditions, evicted)
	}
	if cause == nil || cause.Message == "" {
		return fmt.Errorf("no cause: Workload %s waits, with conditions %s", workload.Name, describe(workload.Status.Conditions))
	}
	return nil
}

// checkDoesNotFit reports a waiting Workload that plainly fits. It gives the operator
// the benefit of any doubt that is not a matter of quota alone.
func (w *world) checkDoesNotFit(workload *kueue.Workload) error {
	queue := w.queueOf(workload)
	request, plain := plainRequest(workload)
	if queue == nil || !plain || w.limited(workload.Namespace) || heldBack(workload) || !w.open(workload, queue) {
		return nil
	}
	if predecessorIn(w.workloads, workload) != nil {
		// A growth takes a single pod if that is all that fits, but only in its job's flavor and domain.
		if groups := queue.Spec.ResourceGroups; len(groups) != 1 || len(groups[0].Flavors) != 1 || asksForTopology(workload.Spec.PodSets[0]) {
			return nil
		}
		for name := range request {
			request[name] /= float64(workload.Spec.PodSets[0].Count)
		}
	}
	mayTake, mayBorrow := w.unopposed(workload, queue)
	if !mayTake {
		return nil
	}
	uncovered := len(request)
	for _, group := range queue.Spec.ResourceGroups {
		for _, name := range group.CoveredResources {
			if _, ok := request[name]; ok {
				uncovered--
			}
		}
		if !slices.ContainsFunc(group.Flavors, func(f kueue.FlavorQuotas) bool { return w.fits(workload, request, queue, f, mayBorrow) }) {
			return nil
		}
	}
	if uncovered > 0 {
		return nil
	}
	return fmt.Errorf("left waiting: Workload %s fits in %s, yet has conditions %s", workload.Name, queue.Name, describe(workload.Status.Conditions))
}

func (w *world) queueOf(workload *kueue.Workload) *kueue.ClusterQueue {
	if local := w.localQueues[cache.NewObjectName(workload.Namespace, workload.Spec.QueueName)]; local != nil {
		return w.clusterQueues[local.Spec.ClusterQueue]
	}
	return nil
}

// heldBack says whether something on the Workload itself keeps it out of its queue.
func heldBack(workload *kueue.Workload) bool {
	status := workload.Status
	cause := meta.FindStatusCondition(status.Conditions, quotaReserved)
	return deactivated(workload) ||
		workload.Annotations["kueue.x-k8s.io/admission-gated-by"] != "" ||
		meta.IsStatusConditionFalse(status.Conditions, "sluice.dev/DependenciesMet") ||
		meta.IsStatusConditionFalse(status.Conditions, "Requeued") ||
		is(workload, "WaitingForReplacementPods") ||
		status.RequeueState != nil && status.RequeueState.RequeueAt != nil ||
		cause != nil && (cause.Reason == "Waiting" || cause.Reason == "OnHold") ||
		slices.ContainsFunc(status.AdmissionChecks, func(check kueue.AdmissionCheckState) bool {
			return check.State == kueue.CheckRetry || check.State == kueue.CheckRejected
		})
}

// open says whether a Workload's queues admit, and admit from every namespace.
func (w *world) open(workload *kueue.Workload, queue *kueue.ClusterQueue) bool {
	local := w.localQueues[cache.NewObjectName(workload.Namespace, workload.Spec.QueueName)]
	selector := queue.Spec.NamespaceSelector
	return meta.IsStatusConditionTrue(local.Status.Conditions, "Active") && local.DeletionTimestamp == nil &&
		meta.IsStatusConditionTrue(queue.Status.Conditions, "Active") &&
		selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

// unopposed says whether no other Workload may have first claim to the queue's own
// free quota, and to what it could borrow.
func (w *world) unopposed(workload *kueue.Workload, queue *kueue.ClusterQueue) (own, borrowed bool) {
	parents := w.parents()
	root, _ := rootOf(parents, node{name: queue.Name})
	own, borrowed = true, true
	for _, other := range w.workloads {
		otherQueue := w.queueOf(other)
		if other == workload || otherQueue == nil {
			continue
		}
		switch otherRoot, _ := rootOf(parents, node{name: otherQueue.Name}); {
		case otherRoot != root:
		case holdsQuota(other) && is(other, evicted): // Free quota may be held for its preemptor.
			own = false
		case waits(other) && otherQueue != queue:
			borrowed = false
		case waits(other) && queue.Spec.QueueingStrategy == kueue.StrictFIFO && !clearlyAhead(workload, other):
			own = false
		}
	}
	return own, borrowed
}

// clearlyAhead says whether one Workload comes before another under any settings.
func clearlyAhead(workload, other *kueue.Workload) bool {
	priority := func(w *kueue.Workload) int32 {
		if w.Spec.Priority == nil {
			return 0
		}
		return *w.Spec.Priority
	}
	if workload.Namespace != other.Namespace || workload.Spec.QueueName != other.Spec.QueueName {
		return false
	}
	return priority(workload) > priority(other) ||
		priority(workload) == priority(other) && !is(workload, evicted) && workload.CreationTimestamp.Before(&other.CreationTimestamp)
}

func (w *world) fits(workload *kueue.Workload, request map[corev1.ResourceName]float64, queue *kueue.ClusterQueue, quotas kueue.FlavorQuotas, mayBorrow bool) bool {
	flavor := w.flavors[quotas.Name]
	if flavor == nil || len(flavor.Spec.NodeTaints) > 0 || !w.mayPlace(workload.Spec.PodSets[0], queue, flavor) {
		return false
	}
	for _, quota := range quotas.Resources {
		amount := request[quota.Name]
		if quota.Name == corev1.ResourcePods {
			amount = float64(neededPods(workload, workload.Spec.PodSets[0]))
		}
		t, n := w.tree(flavorResource{flavor.Name, quota.Name}), node{name: queue.Name}
		nominal, _, used := t.totals(n)
		if _, rooted := rootOf(t.parents, n); !rooted || amount > t.free(n) || amount > 0 && !mayBorrow && used+amount > nominal {
			return false
		}
	}
	return true
}

// mayPlace says whether a flavor's topology, or its lack of one, is plainly no obstacle.
func (w *world) mayPlace(podSet kueue.PodSet, queue *kueue.ClusterQueue, flavor *kueue.ResourceFlavor) bool {
	if flavor.Spec.TopologyName == "" {
		return !asksForTopology(podSet)
	}
	groups := queue.Spec.ResourceGroups
	return len(groups) == 1 && w.site.hasPlace(podSet, flavor.Name, len(groups[0].Flavors) == 1)
}

// plainRequest returns what a Workload requests if it has one pod set, whose pods say
// nothing about where to run and have only ordinary containers with requests.
func plainRequest(workload *kueue.Workload) (request map[corev1.ResourceName]float64, plain bool) {
	if len(workload.Spec.PodSets) != 1 {
		return nil, false
	}
	podSet := workload.Spec.PodSets[0]
	var template corev1.PodTemplateSpec
	if err := json.Unmarshal(podSet.Template.Raw, &template); err != nil {
		return nil, false
	}
	pod := template.Spec
	if len(pod.InitContainers)+len(pod.NodeSelector)+len(pod.Overhead)+len(pod.ResourceClaims) > 0 ||
		pod.Affinity != nil || pod.RuntimeClassName != nil || pod.Resources != nil {
		return nil, false
	}
	request = map[corev1.ResourceName]float64{}
	for _, container := range pod.Containers {
		for name, limit := range container.Resources.Limits {
			if !limit.Equal(container.Resources.Requests[name]) {
				return nil, false
			}
		}
		for name, quantity := range container.Resources.Requests {
			// An exponent may be one that the operator refuses, which parsing has rounded away.
			if quantity.Sign() < 0 || quantity.Format == resource.DecimalExponent {
				return nil, false
			}
			request[name] += number(name, quantity) * float64(neededPods(workload, podSet))
		}
	}
	// The operator's settings can change what a pod costs; it then publishes the cost.
	for _, published := range workload.Status.ResourceRequests {
		for name, quantity := range published.Resources {
			if number(name, quantity) != request[name] {
				return nil, false
			}
		}
	}
	return request, len(request) > 0
}

func asksForTopology(podSet kueue.PodSet) bool {
	request := podSet.TopologyRequest
	return request != nil && (request.Required+request.Preferred+request.PodSetSliceRequiredTopology != "" ||
		request.Unconstrained != nil || request.PodsetSliceRequiredTopologyConstraints != nil)
}

// limited says whether a LimitRange may change or forbid what a namespace's pods request.
func (w *world) limited(namespace string) bool {
	for name := range w.limitRanges {
		if name.Namespace == namespace {
			return true
		}
	}
	return false
}
