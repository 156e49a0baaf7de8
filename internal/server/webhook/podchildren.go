package webhook

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

// A pod can make pods of its own, as a Spark driver makes executors. No template describes those, so no admission pays
// for them, and each is queued by itself. The exception is one that has been given a pod set, like the executors of a
// SparkApplication.

// owningPod returns the controller of a pod if that is a pod, and nothing pays for the two together.
func owningPod(pod *gatedpods.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.APIVersion != "v1" || owner.Kind != "Pod" || live.Labelled(pod) {
		return nil
	}
	return owner
}

// inheritedQueue returns the LocalQueue in which the pod that owns a pod was started, if it was.
func (h *Hooks) inheritedQueue(pod *gatedpods.Pod) string {
	ref := owningPod(pod)
	if ref == nil || pod.Labels[workload.QueueLabel] != "" {
		return ""
	}
	owner := loop.Cached[live.Pod](h.startedPods, cache.NewObjectName(pod.Namespace, ref.Name))
	if owner == nil || owner.UID != ref.UID || owner.Workload().Name == "" {
		return ""
	}
	return owner.LocalQueue
}
