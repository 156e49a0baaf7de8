package lifecycle

import (
	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// AppliedValueAnnotation on a WorkloadPriorityClass is its value once all its Workloads have that value, and is absent
// while they are being given it. It distinguishes a change of the class, even one made while the operator was down,
// from a priority that somebody set by hand.
const AppliedValueAnnotation = "sluice.dev/applied-value"

// ClassName returns the name of the WorkloadPriorityClass of wl, or "".
func ClassName(wl *kueue.Workload) string {
	if ref := wl.Spec.PriorityClassRef; ref != nil && ref.Kind == workload.WorkloadPriorityClassKind {
		return ref.Name
	}
	return ""
}

// TakesClassValue reports whether the priority of wl has to become the value of its class.
func TakesClassValue(wl *kueue.Workload, class *kueue.WorkloadPriorityClass) bool {
	if class == nil || workload.Priority(wl) == class.Value || workload.Is(wl, workload.Finished) {
		return false
	}
	_, applied := class.Annotations[AppliedValueAnnotation]
	// A job's Workload that nobody has edited can differ only because it was made while the class changed.
	// A later slice has the priority of its predecessor.
	return !applied || wl.Generation == 1 && wl.Labels[workload.JobUIDLabel] != "" && workload.Predecessor(wl) == ""
}
