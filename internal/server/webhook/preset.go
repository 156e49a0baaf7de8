package webhook

import (
	"encoding/json"
	"slices"
	"strconv"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

// preset gives one of our cluster-wide objects the metadata that a controller would write a moment later. That write would make
// a client's next update fail with a conflict, if the client sends the object that it got in reply.
func (h *Hooks) preset(request *admissionv1.AdmissionRequest) verdict {
	// The other kinds have no value, and only their metadata is read.
	var obj kueue.WorkloadPriorityClass
	if json.Unmarshal(request.Object.Raw, &obj) != nil {
		return verdict{} // The schema will refuse it, with a better message.
	}
	if request.Kind.Kind == workload.WorkloadPriorityClassKind {
		return h.presetAppliedValue(&obj)
	}
	if slices.Contains(obj.Finalizers, workload.Finalizer) {
		return verdict{}
	}
	return verdict{ops: []write.Op{{Op: "add", Path: "/metadata/finalizers", Value: append(obj.Finalizers, workload.Finalizer)}}}
}

// presetAppliedValue records that the value of a class has been applied, if no Workload has yet to get it.
func (h *Hooks) presetAppliedValue(class *kueue.WorkloadPriorityClass) verdict {
	all, _ := h.workloads.List(labels.Everything()) // A lister never fails to list.
	if slices.ContainsFunc(all, func(wl *kueue.Workload) bool {
		return lifecycle.ClassName(wl) == class.Name && workload.Priority(wl) != class.Value && !workload.Is(wl, workload.Finished)
	}) {
		return verdict{}
	}
	metav1.SetMetaDataAnnotation(&class.ObjectMeta, lifecycle.AppliedValueAnnotation, strconv.Itoa(int(class.Value)))
	return verdict{ops: []write.Op{{Op: "add", Path: "/metadata/annotations", Value: class.Annotations}}}
}
