package live

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Health says whether a pod works as it should. Kubernetes' Ready condition cannot serve for that: it says whether the pod can take
// traffic, and stays false once any of its containers has finished.
type Health uint8

const (
	// Unhealthy pods are pending, failing, not ready or being deleted.
	Unhealthy Health = iota
	// Initializing pods run an init container for the first time. A restarted one does not count, since it may be in a crash loop.
	Initializing
	// Healthy pods are ready, except for containers that have succeeded.
	Healthy
)

// HealthOf judges a pod that has not ended.
func HealthOf(pod *corev1.Pod) Health {
	switch {
	case pod.DeletionTimestamp != nil:
		return Unhealthy
	case hasCondition(pod, corev1.PodReady), pod.Status.Phase == corev1.PodRunning && readyOrDone(pod):
		return Healthy
	case pod.Status.Phase == corev1.PodPending && initializing(pod):
		return Initializing
	}
	return Unhealthy
}

// readyOrDone reports whether containers that have done their work are the only reason why a pod is not Ready.
func readyOrDone(pod *corev1.Pod) bool {
	done := 0
	for _, container := range pod.Spec.Containers {
		status := statusOf(container, pod.Status.ContainerStatuses)
		if ended := status.State.Terminated; ended != nil && ended.ExitCode == 0 && !restartsAfterSuccess(pod, container) {
			done++
		} else if !status.Ready {
			return false
		}
	}
	// If none is done, the pod is unready for another reason, such as a node that does not answer.
	// If all are, the kubelet is stopping the sidecars, and the pod is about to succeed.
	if done == 0 || done == len(pod.Spec.Containers) {
		return done > 0
	}
	for _, container := range pod.Spec.InitContainers {
		if isSidecar(container) && !statusOf(container, pod.Status.InitContainerStatuses).Ready {
			return false
		}
	}
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool { return !hasCondition(pod, gate.ConditionType) })
}

// restartsAfterSuccess decides as the kubelet does: by the container's rules, then its policy, and then the pod's policy.
func restartsAfterSuccess(pod *corev1.Pod, container corev1.Container) bool {
	for _, rule := range container.RestartPolicyRules {
		if codes := rule.ExitCodes; codes != nil && slices.Contains(codes.Values, 0) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return true
		}
	}
	return ptr.Deref(container.RestartPolicy, corev1.ContainerRestartPolicy(pod.Spec.RestartPolicy)) == corev1.ContainerRestartPolicyAlways
}

func initializing(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(container corev1.Container) bool {
		status := statusOf(container, pod.Status.InitContainerStatuses)
		return !isSidecar(container) && status.State.Running != nil && status.RestartCount == 0
	})
}

func isSidecar(initContainer corev1.Container) bool {
	return ptr.Deref(initContainer.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// statusOf returns an empty status for a container that has none yet.
func statusOf(container corev1.Container, statuses []corev1.ContainerStatus) corev1.ContainerStatus {
	if i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == container.Name }); i >= 0 {
		return statuses[i]
	}
	return corev1.ContainerStatus{}
}

func hasCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == conditionType && c.Status == corev1.ConditionTrue
	})
}
