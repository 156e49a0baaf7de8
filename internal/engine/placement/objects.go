// Package placement decides which nodes the pods of a Workload go to. Like the engine that uses it, it has no
// client, lock or clock, and its answers follow from the nodes, pods and bookings, in whatever order they came.
//
// A domain is the nodes that share the values of a Topology's labels down to some level. Room is always counted
// on single nodes, in pods of one size, and summed upwards.
package placement

import (
	"cmp"
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresources "k8s.io/component-helpers/resource"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// A pod that was started with a topology assignment has one of these annotations.
var topologyAnnotations = []string{
	"kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology", "kueue.x-k8s.io/podset-unconstrained-topology",
	"kueue.x-k8s.io/podset-slice-required-topology", "kueue.x-k8s.io/podset-slice-required-topology-constraints",
}

// amounts are sorted by name, and none is zero.
type amounts []amount

type amount struct {
	name  corev1.ResourceName
	value quota.Amount
}

func amountsOf(list corev1.ResourceList) amounts {
	as := make(amounts, 0, len(list))
	for name, quantity := range list {
		as = append(as, amount{unique.Make(name).Value(), quota.AmountOf(name, quantity)})
	}
	return as.tidy()
}

func (as amounts) tidy() amounts {
	slices.SortFunc(as, func(a, b amount) int { return cmp.Compare(a.name, b.name) })
	return slices.DeleteFunc(as, func(a amount) bool { return a.value == 0 })
}

func (as amounts) of(name corev1.ResourceName) quota.Amount {
	for _, a := range as {
		if a.name == name {
			return a.value
		}
	}
	return 0
}

// Node is what placement reads of a node. Of the metadata it has the name, UID, version and labels.
type Node struct {
	metav1.ObjectMeta
	// Ready is empty if the node has no such condition.
	Ready         corev1.ConditionStatus
	Unschedulable bool
	// Taints are those that keep pods off, without their times.
	Taints      []corev1.Taint
	allocatable amounts
}

// NewNode trims a node. The two share their labels.
func NewNode(node *corev1.Node) *Node {
	n := &Node{
		ObjectMeta:    metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Unschedulable: node.Spec.Unschedulable, allocatable: amountsOf(node.Status.Allocatable),
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			n.Ready = condition.Status
		}
	}
	for _, taint := range node.Spec.Taints {
		if taint.TimeAdded = nil; taint.Effect != corev1.TaintEffectPreferNoSchedule {
			n.Taints = append(n.Taints, taint)
		}
	}
	return n
}

// Equal reports whether two versions of a node are the same to placement, as they are after a heartbeat.
func (n *Node) Equal(other *Node) bool {
	return n.UID == other.UID && n.Ready == other.Ready && n.Unschedulable == other.Unschedulable &&
		slices.Equal(n.Taints, other.Taints) && slices.Equal(n.allocatable, other.allocatable) && maps.Equal(n.Labels, other.Labels)
}

// Hostname returns the value by which topology assignments name the node. It need not be the node's name.
func (n *Node) Hostname() string { return n.Labels[corev1.LabelHostname] }

// Pod is what placement reads of a pod. Of the metadata it has the namespace, name, UID and version.
type Pod struct {
	metav1.ObjectMeta
	// NodeName is empty if the pod does not count: it is not bound, has ended, or has an assignment that names its node.
	NodeName string
	// Workload names the one under which the pod was started, if any.
	Workload string
	// podSet is set if an assignment pays for the pod without naming its node. Otherwise the pod is foreign, and has requests.
	podSet   string
	requests amounts
}

// NewPod trims a pod.
func NewPod(pod *corev1.Pod) *Pod {
	p := &Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}}
	name, podSet := pod.Annotations[workload.NameAnnotation], pod.Labels[workload.PodSetLabel]
	// An annotation alone would hide a pod that no queue has seen.
	assigned := name != "" && podSet != "" && slices.ContainsFunc(topologyAnnotations, func(key string) bool { return metav1.HasAnnotation(pod.ObjectMeta, key) })
	switch {
	case pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
	case !assigned:
		requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{UseStatusResources: true})
		delete(requests, corev1.ResourcePods)
		p.NodeName, p.Workload, p.requests = pod.Spec.NodeName, name, append(amountsOf(requests), amount{corev1.ResourcePods, 1}).tidy()
	case pod.Spec.NodeSelector[corev1.LabelHostname] == "":
		p.NodeName, p.Workload, p.podSet = pod.Spec.NodeName, name, podSet
	}
	return p
}

// Equal reports whether two versions of a pod are the same to placement.
func (p *Pod) Equal(other *Pod) bool {
	return p.UID == other.UID && p.NodeName == other.NodeName && p.Workload == other.Workload && p.podSet == other.podSet && slices.Equal(p.requests, other.requests)
}
