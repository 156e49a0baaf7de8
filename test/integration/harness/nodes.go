package harness

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// The levels of the tests' topologies, as node labels.
const (
	Block = "example.com/block"
	Rack  = "example.com/rack"
	Host  = corev1.LabelHostname
)

// poolKey is both a label and a taint, which keeps the pods of other tests off a flavor's nodes.
const poolKey = "example.com/pool"

// TopologyFlavor creates a Topology with those levels and a ResourceFlavor that names it, both of the
// given name. The flavor has no nodes but those that Node gives it. The closing checks gain that
// no domain was overbooked or sent too many pods, and that nothing with a place is left waiting.
func (e *Env) TopologyFlavor(name string, levels ...string) {
	e.T.Helper()
	meta := metav1.ObjectMeta{Name: e.Name(name)}
	e.watchPlacement(meta.Name, levels)
	topology := &kueue.Topology{ObjectMeta: meta}
	for _, level := range levels {
		topology.Spec.Levels = append(topology.Spec.Levels, kueue.TopologyLevel{NodeLabel: level})
	}
	Create(e, e.Kueue.Topologies(), topology)
	Create(e, e.Kueue.ResourceFlavors(), &kueue.ResourceFlavor{ObjectMeta: meta, Spec: kueue.ResourceFlavorSpec{
		TopologyName: meta.Name, NodeLabels: map[string]string{poolKey: meta.Name}, Tolerations: []corev1.Toleration{e.PoolToleration(name)},
	}})
}

// PoolToleration lets a pod that is not queued run on the nodes of a TopologyFlavor.
func (e *Env) PoolToleration(flavor string) corev1.Toleration {
	return corev1.Toleration{Key: poolKey, Operator: corev1.TolerationOpEqual, Value: e.Name(flavor), Effect: corev1.TaintEffectNoSchedule}
}

// Node adds a node to a TopologyFlavor, with room such as "cpu=4" and for 110 pods. Its path is
// "block/rack/host", "rack/host" or "host". Its name and hostname label are e.Name(host).
func (e *Env) Node(flavor, path, room string, edits ...func(*corev1.Node)) {
	e.T.Helper()
	parts, allocatable := strings.Split(path, "/"), Resources("pods=110 "+room)
	name := e.Name(parts[len(parts)-1])
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{poolKey: e.Name(flavor), Host: name}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: poolKey, Value: e.Name(flavor), Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Capacity: allocatable, Allocatable: allocatable,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for i, level := range []string{Block, Rack}[3-len(parts):] {
		node.Labels[level] = parts[i]
	}
	for _, edit := range edits {
		edit(node)
	}
	Create(e, e.Kube.CoreV1().Nodes(), node)
}

// TopologyQueue is Queue for a TopologyFlavor.
func (e *Env) TopologyQueue(name, flavor, quota string, opts ...QueueOption) {
	e.T.Helper()
	e.ClusterQueue(name, append([]QueueOption{e.Quota(flavor, quota)}, opts...)...)
	e.LocalQueue(name, name)
	e.Eventually("LocalQueue "+name+" to be active", func() error {
		return Condition{Type: "Active", Status: metav1.ConditionTrue}.In(Get(e, e.Kueue.LocalQueues(e.Namespace), name).Status.Conditions)
	})
}

// Required asks for all of a Job's pods to be in one domain of a level.
func Required(level string) JobOption {
	return PodAnnotation("kueue.x-k8s.io/podset-required-topology", level)
}

// WantHosts waits until the pods that a label selector matches run on those hosts, named as in Node,
// and no others are left but those that have ended or are being deleted. Pods are told apart by the
// value of a label, such as their index. With no such label, want gives the number of pods on each host.
func (e *Env) WantHosts(selector, label string, want map[string]string) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("the pods %q to run on %v", selector, want), func() error {
		pods, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: selector})
		e.Must(err)
		got, counts := map[string]string{}, map[string]int{}
		for _, pod := range pods.Items {
			switch host := strings.TrimPrefix(pod.Spec.NodeName, e.Name("")); {
			case podEnded(&pod) || pod.DeletionTimestamp != nil:
			case pod.Status.Phase != corev1.PodRunning:
				return fmt.Errorf("pod %s is pending, with gates %v and node selector %v", pod.Name, pod.Spec.SchedulingGates, pod.Spec.NodeSelector)
			case label != "":
				got[pod.Labels[label]] += host
			default:
				counts[host]++
				got[host] = fmt.Sprint(counts[host])
			}
		}
		return Differ(got, want)
	})
}

func podEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
