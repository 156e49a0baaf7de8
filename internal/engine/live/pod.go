// Package live says what Sluice keeps of a pod that was started under a Workload, and for how long such a pod counts.
// A template says what a job may take, and its live pods say what it has taken. Like the engine, which is shown these
// pods, the package has no client, lock or clock.
package live

import (
	"reflect"
	"slices"
	"strconv"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/workload"
)

// Pod is one version of a pod that has the pod set label and has not ended. It is never changed.
type Pod struct {
	// ObjectMeta has only the pod's identity, version, creation and deletion.
	metav1.ObjectMeta
	// PodSet and LocalQueue are the labels that the start gave the pod.
	PodSet, LocalQueue string
	// NodeName is empty until the pod is bound.
	NodeName string
	Requests Requests
	// Claims are the ResourceClaims that it shares, and those that have been made for it so far.
	Claims []Claim
	// TopologyGate and ElasticGate are the indexes of those gates among the pod's scheduling gates, or -1.
	TopologyGate, ElasticGate int32
	// Disruption is the index of the condition DisruptionTarget, or -1. Disrupted means that it is True.
	Disruption int32
	Disrupted  bool
	// Schedulable means that the pod has no scheduling gate at all, whether Sluice's or another controller's.
	Schedulable                   bool
	HasConditions, HasTolerations bool
	Health                        Health

	workload string
	selector []entry[unique.Handle[string]]
	// indexes are all labels whose values are numbers. Only the Workload says which of them ranks its pods, so all are kept.
	indexes []entry[int32]
}

// Claim names a ResourceClaim in the pod's namespace.
type Claim struct {
	Name string
	// Template is the one that it was made from. A shared claim has none.
	Template string
}

func claimsOf(pod *corev1.Pod) (claims []Claim) {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			claims = append(claims, Claim{Name: *claim.ResourceClaimName})
		}
	}
	for _, made := range pod.Status.ResourceClaimStatuses {
		i := slices.IndexFunc(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.Name == made.Name })
		if i >= 0 && made.ResourceClaimName != nil {
			claims = append(claims, Claim{Name: *made.ResourceClaimName, Template: ptr.Deref(pod.Spec.ResourceClaims[i].ResourceClaimTemplateName, "")})
		}
	}
	return claims
}

// entry is a key and value in a slice that replaces a map, which would take several times the memory.
type entry[V any] struct {
	key   unique.Handle[string]
	value V
}

func lookUp[V any](entries []entry[V], key string) (value V, found bool) {
	for _, e := range entries {
		if e.key.Value() == key {
			return e.value, true
		}
	}
	return value, false
}

// sameEntries compares entries, which are in no order.
func sameEntries[V comparable](a, b []entry[V]) bool {
	inA := make(map[entry[V]]bool, len(a))
	for _, e := range a {
		inA[e] = true
	}
	return len(a) == len(b) && !slices.ContainsFunc(b, func(e entry[V]) bool { return !inA[e] })
}

// Labelled reports whether a pod has the pod set label, as NewPod expects. A pod without it was started by no queue.
func Labelled(pod metav1.Object) bool {
	_, labelled := pod.GetLabels()[workload.PodSetLabel]
	return labelled
}

// NewPod trims a pod.
func NewPod(whole *corev1.Pod) *Pod {
	gate := func(name string) int32 {
		return int32(slices.Index(whole.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: name}))
	}
	disruption := slices.IndexFunc(whole.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	pod := &Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion, CreationTimestamp: whole.CreationTimestamp,
			DeletionTimestamp: whole.DeletionTimestamp, DeletionGracePeriodSeconds: whole.DeletionGracePeriodSeconds,
		},
		PodSet: whole.Labels[workload.PodSetLabel], LocalQueue: whole.Labels[workload.LocalQueueLabel],
		NodeName: whole.Spec.NodeName, Requests: requestsOf(whole), Claims: claimsOf(whole), TopologyGate: gate(workload.TopologyGate),
		Schedulable: len(whole.Spec.SchedulingGates) == 0, HasConditions: len(whole.Status.Conditions) > 0, Health: HealthOf(whole),
		ElasticGate: gate(workload.ElasticGate), HasTolerations: len(whole.Spec.Tolerations) > 0,
		Disruption: int32(disruption), Disrupted: disruption >= 0 && whole.Status.Conditions[disruption].Status == corev1.ConditionTrue,
	}
	// A copy of a started pod inherits the annotation. While it has the admission gate, it does not belong to that Workload.
	if gate(workload.AdmissionGate) < 0 {
		pod.workload = workload.RunNameIn(whole.Annotations)
	}
	for key, value := range whole.Spec.NodeSelector {
		pod.selector = append(pod.selector, entry[unique.Handle[string]]{unique.Make(key), unique.Make(value)})
	}
	for key, value := range whole.Labels {
		if index, err := strconv.ParseUint(value, 10, 31); err == nil {
			pod.indexes = append(pod.indexes, entry[int32]{unique.Make(key), int32(index)})
		}
	}
	return pod
}

// Like reports whether two pods differ in nothing but their version.
func (p *Pod) Like(other *Pod) bool {
	a, b := *p, *other
	a.ResourceVersion, a.selector, a.indexes = b.ResourceVersion, b.selector, b.indexes
	return reflect.DeepEqual(a, b) && sameEntries(p.selector, other.selector) && sameEntries(p.indexes, other.indexes)
}

// Workload names the Workload, or the chain of slices, under which the pod was started. The name is empty if there is none. The namespace is
// always the pod's own, so whatever a user writes on a pod cannot charge another namespace's Workload.
func (p *Pod) Workload() types.NamespacedName {
	return types.NamespacedName{Namespace: p.Namespace, Name: p.workload}
}

// Live reports whether the pod counts at that time: it has been ungated, and has not been written off.
func (p *Pod) Live(now time.Time) bool {
	return p.Schedulable && (!p.Terminating() || now.Before(WrittenOff(&p.ObjectMeta)))
}

// Terminating reports whether the pod has been deleted, and is using its grace period.
func (p *Pod) Terminating() bool { return p.DeletionTimestamp != nil }

// minKillDelay is how long a healthy kubelet may take to report a pod that it had to kill.
const minKillDelay = 10 * time.Second

// WrittenOff returns when a deleted pod counts as stopped although its node has not said so: one more grace period
// after it had to be killed, and at least minKillDelay. A grace period of 0 means that the pod never had a node, that
// its kubelet has confirmed the stop, or that somebody has forced the deletion.
func WrittenOff(pod *metav1.ObjectMeta) time.Time {
	grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	if grace == 0 {
		return pod.DeletionTimestamp.Time
	}
	return pod.DeletionTimestamp.Add(max(grace, minKillDelay))
}

// AwaitsDomain reports whether the pod is still gated until it is given a topology domain.
func (p *Pod) AwaitsDomain() bool { return p.TopologyGate >= 0 }

// AwaitsRoom reports whether the pod is still gated until its elastic job has quota for it.
func (p *Pod) AwaitsRoom() bool { return p.ElasticGate >= 0 }

// HasSelector reports whether the pod has any node selector.
func (p *Pod) HasSelector() bool { return len(p.selector) > 0 }

// Selects returns the value that the pod's node selector has for a label.
func (p *Pod) Selects(label string) (value string, set bool) {
	if handle, found := lookUp(p.selector, label); found {
		return handle.Value(), true
	}
	return "", false
}

// Index returns the value of one of the pod's labels, if that is a whole number.
func (p *Pod) Index(label string) (index int, valid bool) {
	number, valid := lookUp(p.indexes, label)
	return int(number), valid
}
