package workload

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// KindAnnotation, on a Workload whose job a JobKind describes, names that JobKind. It distinguishes
// such a Workload from another controller's after the JobKind has gone.
const KindAnnotation = "sluice.dev/job-kind"

// Source says how the template of a pod set relates to its pods.
type Source byte

const (
	// Template means that the pods will be created from it, and the API server will default and validate them.
	Template Source = iota
	// ExistingPod means that it was copied from a pod, which the API server has defaulted and accepted already.
	ExistingPod
	// Placeholder means that it may serve only to state amounts, and need not be valid as a pod.
	Placeholder
)

// builtinGroups are the API groups of the built-in kinds of job.
var builtinGroups = []string{
	"apps", "batch", "jobset.x-k8s.io", "kubeflow.org", "leaderworkerset.x-k8s.io", "ray.io",
	"sparkoperator.k8s.io", "trainer.kubeflow.org", "workload.codeflare.dev",
}

// SourceOf returns what the owners of wl say about its templates. Controllers that make Workloads for their own kinds
// often put a dummy container in them, whose requests are just what they want of the quota.
func SourceOf(wl *kueue.Workload) Source {
	owner := metav1.GetControllerOfNoCopy(wl)
	noPod := func(ref metav1.OwnerReference) bool { return ref.APIVersion != "v1" || ref.Kind != "Pod" }
	switch {
	case OfOnePod(wl) || OfGroup(wl) && len(wl.OwnerReferences) > 0 && !slices.ContainsFunc(wl.OwnerReferences, noPod):
		return ExistingPod
	case owner == nil && FromManager(wl):
		// It is a worker's copy, whose job comes only once it has quota and may be of any kind.
		return Placeholder
	case owner == nil || wl.Annotations[KindAnnotation] != "":
		return Template
	}
	if group, _, _ := strings.Cut(owner.APIVersion, "/"); slices.Contains(builtinGroups, group) {
		return Template
	}
	return Placeholder
}

// NamesImage reports whether a template says what to run. One that does not is a Placeholder, whoever owns it.
func NamesImage(template []byte) bool {
	return jsondoc.Peek[string](template, "spec", "containers", "0", "image") != ""
}
