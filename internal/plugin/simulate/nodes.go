package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/workload"
)

// nodesAndPods returns what the engine is shown of nodes and pods. Without a Topology it needs only the pods of Workloads.
func (w *world) nodesAndPods(ctx context.Context) (objects []metav1.Object, _ error) {
	if !slices.ContainsFunc(w.documents, func(doc *document) bool { _, is := doc.typed.(*kueue.Topology); return is }) {
		return w.clusterPods(ctx, workload.PodSetLabel, "Each job is charged its admission")
	}
	var problems []error
	nodes := 0
	for _, doc := range w.documents {
		if node, ok := doc.typed.(*corev1.Node); ok {
			objects, nodes = append(objects, placement.NewNode(withKubeletDefaults(node, doc.fromCluster))), nodes+1
		} else if doc.GroupVersionKind().GroupKind() == jobkind.PodKind {
			obj := doc.DeepCopy()
			if !doc.fromCluster {
				_ = w.applyPodDefaults(obj) // The file says that the pod is on its node, so it takes its room in any case.
			}
			pod, err := w.readPod(jsondoc.Encode(obj.Object))
			objects, problems = append(objects, pod...), append(problems, doc.fail(err))
		}
	}
	if nodes == 0 {
		w.report.Assumptions = append(w.report.Assumptions, "No Node is in the files or can be listed, so no pod can be placed by topology")
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	// The cluster's pods come last and so replace those of the files, since applying a file does not move a pod.
	pods, err := w.clusterPods(ctx, "", "Each job is charged its admission, and pods that were not placed by topology take no room on the nodes")
	return append(objects, pods...), err
}

// clusterPods returns the pods that match a label selector and have not ended. If the user may not list them, it adds assumed to the
// report's assumptions instead.
func (w *world) clusterPods(ctx context.Context, labels, assumed string) (pods []metav1.Object, _ error) {
	if w.opts.Cluster == nil {
		return nil, nil
	}
	selection := metav1.ListOptions{LabelSelector: labels, FieldSelector: livepods.NotEnded}
	var err error
	if _, listed := w.listedPods[labels]; !listed {
		var texts [][]byte
		err = w.list(ctx, corev1.SchemeGroupVersion.WithResource("pods"), selection, func(text []byte) error {
			texts = append(texts, text)
			return nil
		})
		if err == nil {
			w.listedPods[labels] = texts
		}
	}
	for _, text := range w.listedPods[labels] {
		pod, err := w.readPod(text)
		if err != nil {
			return nil, fmt.Errorf("reading a pod: %w", err)
		}
		pods = append(pods, pod...)
	}
	if apierrors.IsForbidden(err) {
		w.report.Assumptions = append(w.report.Assumptions, assumed+": counting pods takes the right to list them in all namespaces")
	} else if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return pods, nil
}

// withKubeletDefaults completes a Node that was written by hand, as its kubelet would when it registers.
func withKubeletDefaults(node *corev1.Node, fromCluster bool) *corev1.Node {
	if fromCluster {
		return node
	}
	node = node.DeepCopy()
	node.Labels = withDefaults(node.Labels, map[string]string{corev1.LabelHostname: node.Name})
	node.Status.Allocatable = withDefaults(withDefaults(node.Status.Allocatable, node.Status.Capacity), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")})
	if len(node.Status.Conditions) == 0 {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return node
}

// readPod returns what the engine is shown of a pod, which is nothing if it does not count.
func (w *world) readPod(text []byte) ([]metav1.Object, error) {
	whole := new(corev1.Pod)
	if err := unmarshal(text, whole, false); err != nil {
		return nil, err
	}
	if !live.Labelled(whole) {
		return []metav1.Object{placement.NewPod(whole)}, nil
	}
	ended := whole.Status.Phase == corev1.PodSucceeded || whole.Status.Phase == corev1.PodFailed
	if pod := live.NewPod(whole); !ended && pod.Live(w.opts.Now) && !w.stopped.Has(pod.Workload()) {
		return []metav1.Object{pod}, nil
	}
	return nil, nil
}
