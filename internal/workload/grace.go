package workload

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// longestGrace keeps sums of times from overflowing. Kubernetes itself sets no bound.
const longestGrace = 10 * 365 * 24 * 60 * 60

// PodCleanupTimeout is how long a job's controller and the garbage collector may make no progress in deleting a
// Workload's pods before Sluice does it for them.
const PodCleanupTimeout = 30 * time.Second

// GraceOf returns how long a pod of a template may take to stop once it is deleted.
func GraceOf(template []byte) time.Duration {
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if set := jsondoc.Peek[*int64](template, "spec", "terminationGracePeriodSeconds"); set != nil {
		seconds = min(max(*set, 0), longestGrace)
	}
	return time.Duration(seconds) * time.Second
}

// Grace returns how long wl may keep its quota after its job was told to stop: the longest grace period of its pods.
func Grace(wl *kueue.Workload) (longest time.Duration) {
	for _, podSet := range wl.Spec.PodSets {
		longest = max(longest, GraceOf(podSet.Template.Raw))
	}
	return longest
}
