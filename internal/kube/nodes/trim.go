package nodes

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/engine/placement"
)

// trimmer returns an informer's transform. trim gets the cached version of the object, or nil, so that it can share memory with it.
// Otherwise the data would be kept twice, since the engine keeps the first of the versions that look the same to it.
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

// Pod is what is kept of one version of a foreign pod, which is a pod that no Workload has started. It is never changed.
type Pod struct {
	// ObjectMeta has the pod's identity and version.
	metav1.ObjectMeta
	// Usage is what the engine is shown, and nil until the pod is bound.
	Usage *placement.Pod
}

// NewPod trims a pod.
func NewPod(whole *corev1.Pod) *Pod { return trimPod(whole, nil) }

func trimPod(whole *corev1.Pod, cached *Pod) *Pod {
	pod := &Pod{ObjectMeta: metav1.ObjectMeta{Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion}}
	switch usage := placement.NewPod(whole); {
	case usage.NodeName == "":
	case cached != nil && cached.Usage != nil && cached.Usage.Equal(usage):
		pod.Usage, pod.Namespace, pod.Name, pod.UID = cached.Usage, cached.Namespace, cached.Name, cached.UID
	default:
		pod.Usage = usage
	}
	return pod
}
