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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/rawjson"
)

// ground returns the nodes and the pods on them, which matter only if there is a Topology.
func (w *world) ground(ctx context.Context) (objects []metav1.Object, _ error) {
	if !slices.ContainsFunc(w.documents, func(doc *document) bool { _, is := doc.typed.(*kueue.Topology); return is }) {
		return nil, nil
	}
	var problems []error
	nodes := 0
	for _, doc := range w.documents {
		if node, ok := doc.typed.(*corev1.Node); ok {
			objects, nodes = append(objects, placement.NewNode(registered(node, doc.saved))), nodes+1
		} else if doc.GroupVersionKind().GroupKind() == jobkind.PodKind {
			obj := doc.DeepCopy()
			if !doc.saved {
				_ = w.create(obj) // The file says that the pod is on its node, so it takes its room in any case.
			}
			pod, err := boundPod(obj)
			objects, problems = append(objects, pod), append(problems, doc.fail(err))
		}
	}
	if nodes == 0 {
		w.report.Assumptions = append(w.report.Assumptions, "No Node is in the files or can be listed, so no pod can be placed by topology")
	}
	if err := errors.Join(problems...); err != nil || w.opts.Cluster == nil {
		return objects, err
	}
	// The cluster's pods come last and so win, since applying a file does not move a pod.
	const bound = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
	err := w.list(ctx, corev1.SchemeGroupVersion.WithResource("pods"), bound, func(obj *unstructured.Unstructured) error {
		pod, err := boundPod(obj)
		objects = append(objects, pod)
		return err
	})
	if apierrors.IsForbidden(err) {
		w.report.Assumptions = append(w.report.Assumptions, "Pods that were not placed by topology take no room on the nodes: counting them takes the right to list pods in all namespaces")
	} else if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return objects, nil
}

// registered gives a Node that is written by hand what its kubelet would.
func registered(node *corev1.Node, saved bool) *corev1.Node {
	if saved {
		return node
	}
	node = node.DeepCopy()
	node.Labels = orElse(node.Labels, map[string]string{corev1.LabelHostname: node.Name})
	node.Status.Allocatable = orElse(orElse(node.Status.Allocatable, node.Status.Capacity), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")})
	if len(node.Status.Conditions) == 0 {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return node
}

func boundPod(obj *unstructured.Unstructured) (*placement.Pod, error) {
	pod := new(corev1.Pod)
	err := unmarshal(rawjson.Encode(obj.Object), pod, false)
	return placement.NewPod(pod), err
}
