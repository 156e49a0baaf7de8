package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// CoveringWorkloads returns the Workloads that pay for a job with no Workload of its own: those of a Deployment's pods, that of a pod's
// group in a LeaderWorkerSet, or those of the nearest owner that has any.
func (c *Client) CoveringWorkloads(ctx context.Context, job *unstructured.Unstructured) ([]*kueue.Workload, error) {
	switch job.GroupVersionKind().GroupKind() {
	case jobkind.DeploymentKind:
		return c.replicasOf(ctx, job)
	case jobkind.PodKind:
		if kind, name, index := gatedpods.ReadPod(job).Parent(); kind == gatedpods.LeaderWorkerSet {
			return c.groupOf(ctx, job.GetNamespace(), name, index)
		}
	}
	for _, owner := range c.ownersOf(ctx, job) {
		workloads, err := c.workloads(ctx, job.GetNamespace(), metav1.ListOptions{LabelSelector: workload.JobUIDLabel + "=" + string(owner)})
		if err != nil || len(workloads) > 0 {
			return workloads, err
		}
	}
	return nil, nil
}

// groupOf returns the Workload of one group of a LeaderWorkerSet. Following a pod's owners would not do: they lead through StatefulSets
// that the user may not read, and end at the Workloads of all groups.
func (c *Client) groupOf(ctx context.Context, namespace, name string, index int) ([]*kueue.Workload, error) {
	set, err := c.metadata.Resource(gatedpods.LeaderWorkerSet.GVR).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading its LeaderWorkerSet: %w", err)
	}
	workloads, err := c.workloads(ctx, namespace, metav1.ListOptions{LabelSelector: workload.JobUIDLabel + "=" + string(set.UID)})
	return slices.DeleteFunc(workloads, func(wl *kueue.Workload) bool { return wl.Annotations[gatedpods.IndexAnnotation] != strconv.Itoa(index) }), err
}

func (c *Client) replicasOf(ctx context.Context, deployment *unstructured.Unstructured) ([]*kueue.Workload, error) {
	selector := jsondoc.Strings(deployment.Object, "spec", "selector", "matchLabels")
	pods, err := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(deployment.GetNamespace()).
		List(ctx, metav1.ListOptions{LabelSelector: labels.Set(selector).String()})
	if err != nil {
		return nil, fmt.Errorf("looking for its pods: %w", err)
	}
	replicas := map[string]bool{}
	for _, pod := range pods.Items {
		// Selectors may overlap. A ReplicaSet is named after its Deployment, whose name is cut if it is too long.
		if owner := metav1.GetControllerOf(&pod); owner != nil {
			name := strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
			replicas[string(pod.UID)] = name == deployment.GetName() ||
				len(owner.Name) == validation.DNS1123SubdomainMaxLength && strings.HasPrefix(deployment.GetName(), name)
		}
	}
	workloads, err := c.workloads(ctx, deployment.GetNamespace(), metav1.ListOptions{})
	return slices.DeleteFunc(workloads, func(wl *kueue.Workload) bool { return !replicas[wl.Labels[workload.JobUIDLabel]] }), err
}

// ownersOf returns the controller of obj, and then those above it for as long as the user may read them.
func (c *Client) ownersOf(ctx context.Context, obj metav1.Object) (owners []types.UID) {
	for ref := metav1.GetControllerOf(obj); ref != nil && len(owners) < registry.MaxOwnerDepth; {
		owners = append(owners, ref.UID)
		owner, err := c.read(ctx, ref.APIVersion, ref.Kind, obj.GetNamespace(), ref.Name)
		if err != nil {
			break
		}
		ref = metav1.GetControllerOf(owner)
	}
	return owners
}

func (c *Client) read(ctx context.Context, apiVersion, kind, namespace, name string) (*metav1.PartialObjectMetadata, error) {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, kind))
	return c.metadata.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
}
