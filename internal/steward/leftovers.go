package steward

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// PodsLeft asks the API server whether any pod that was started under wl has not ended.
func PodsLeft(ctx context.Context, client metadata.Interface, wl *kueue.Workload) (bool, error) {
	pods, err := client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(wl.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: workload.PodSetLabel,
		FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
	})
	if err != nil {
		return false, fmt.Errorf("listing the pods of Workload %s/%s: %w", wl.Namespace, wl.Name, err)
	}
	return slices.ContainsFunc(pods.Items, func(pod metav1.PartialObjectMetadata) bool {
		return pod.Annotations[workload.NameAnnotation] == wl.Name
	}), nil
}
