package nodes

import (
	"slices"
	"strconv"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/gated"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// trimmer returns an informer's transform. The engine keeps the first of many versions that are the same to it,
// so trim is given the cached one, or nil, to share memory with.
func trimmer[Whole, Trimmed any](store cache.Store, trim func(*Whole, *Trimmed) *Trimmed) cache.TransformFunc {
	return func(obj any) (any, error) {
		whole, isWhole := obj.(*Whole)
		if !isWhole {
			return obj, nil
		}
		item, _, _ := store.Get(obj) // An informer's store never fails.
		cached, _ := item.(*Trimmed)
		return trim(whole, cached), nil
	}
}

func trimNode(whole *corev1.Node, cached *placement.Node) *placement.Node {
	node := placement.NewNode(whole)
	if cached != nil && cached.Equal(node) {
		*node = *cached
		node.ResourceVersion = whole.ResourceVersion
	}
	return node
}

// Pod is what is kept of one version of a pod. It is never changed.
type Pod struct {
	// ObjectMeta has the pod's identity, version and deletion.
	metav1.ObjectMeta
	// Usage is what the engine is shown, and nil if the pod is nothing to it.
	Usage *placement.Pod
	// Member is nil unless the pod was started under a Workload, and may have a place in a topology.
	*Member
}

// Member is what ungating reads of a pod.
type Member struct {
	PodSet string
	// Gate is the place of the topology gate among the pod's gates, or -1.
	Gate                 int
	Bound, HasConditions bool

	workload string
	selector []entry[unique.Handle[string]]
	// indexes are the labels whose values are numbers, since only the Workload says which of them rank its pods.
	indexes []entry[int32]
}

// entry stands in for that of a map, which would cost several times the memory.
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

// NewPod trims a pod.
func NewPod(whole *corev1.Pod) *Pod { return trimPod(whole, nil) }

func trimPod(whole *corev1.Pod, cached *Pod) *Pod {
	pod := &Pod{Member: memberOf(whole), ObjectMeta: metav1.ObjectMeta{
		Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion,
		DeletionTimestamp: whole.DeletionTimestamp, DeletionGracePeriodSeconds: whole.DeletionGracePeriodSeconds,
	}}
	switch usage := placement.NewPod(whole); {
	case usage.NodeName == "":
	case cached != nil && cached.Usage != nil && cached.Usage.Equal(usage):
		pod.Usage, pod.Namespace, pod.Name, pod.UID = cached.Usage, cached.Namespace, cached.Name, cached.UID
	default:
		pod.Usage = usage
	}
	return pod
}

func memberOf(pod *corev1.Pod) *Member {
	gate := func(name string) int {
		return slices.Index(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: name})
	}
	name, podSet := pod.Annotations[workload.NameAnnotation], pod.Labels[workload.PodSetLabel]
	// A copy of a started pod names a Workload too, while it waits for its own.
	if name == "" || podSet == "" || gate(gated.Gate) >= 0 {
		return nil
	}
	if !slices.ContainsFunc(jobkind.TopologyAnnotations(), func(key string) bool { return metav1.HasAnnotation(pod.ObjectMeta, key) }) && gate(jobkind.TopologyGate) < 0 &&
		pod.Spec.NodeSelector[corev1.LabelHostname] == "" {
		return nil
	}
	m := &Member{
		workload: name, PodSet: podSet, Gate: gate(jobkind.TopologyGate),
		Bound: pod.Spec.NodeName != "", HasConditions: len(pod.Status.Conditions) > 0,
	}
	for key, value := range pod.Spec.NodeSelector {
		m.selector = append(m.selector, entry[unique.Handle[string]]{unique.Make(key), unique.Make(value)})
	}
	for key, value := range pod.Labels {
		if index, err := strconv.ParseUint(value, 10, 31); err == nil {
			m.indexes = append(m.indexes, entry[int32]{unique.Make(key), int32(index)})
		}
	}
	return m
}

// Workload names the one under which the pod, which must be a Member, was started.
func (p *Pod) Workload() cache.ObjectName { return cache.NewObjectName(p.Namespace, p.workload) }

// Gated reports whether the pod waits for a domain.
func (m *Member) Gated() bool { return m.Gate >= 0 }

// HasSelector reports whether the pod has any node selector.
func (m *Member) HasSelector() bool { return len(m.selector) > 0 }

// Selects returns the value that the pod's node selector has for a label.
func (m *Member) Selects(label string) (value string, set bool) {
	if handle, found := lookUp(m.selector, label); found {
		return handle.Value(), true
	}
	return "", false
}

// Index returns the value of one of the pod's labels, if that is a whole number.
func (m *Member) Index(label string) (index int, valid bool) {
	number, valid := lookUp(m.indexes, label)
	return int(number), valid
}
