package gatedpods

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// healthOf judges a pod. Decoding is slow, so it is left out where the phase or the Ready condition decides.
func healthOf(pod *Pod, doc object, ready bool) live.Health {
	switch {
	case pod.DeletionTimestamp != nil || pod.Ended():
		return live.Unhealthy
	case ready:
		return live.Healthy
	case pod.Phase != corev1.PodRunning && jsondoc.At[[]any](doc, "status", "initContainerStatuses") == nil:
		return live.Unhealthy
	}
	var typed corev1.Pod
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object{"spec": doc["spec"], "status": doc["status"]}, &typed) != nil {
		return live.Unhealthy
	}
	return live.HealthOf(&typed)
}
