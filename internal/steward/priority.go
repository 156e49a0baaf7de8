package steward

import (
	"cmp"
	"fmt"
	"slices"

	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/internal/workload"
)

// needsClass reports whether job names another class than wl has, and wl can take it now. While quota is
// reserved, only one WorkloadPriorityClass can replace another.
func needsClass(job Ask, wl *kueue.Workload) bool {
	ref := wl.Spec.PriorityClassRef
	ours := ref != nil && ref.Kind == workload.WorkloadPriorityClassKind
	if class := job.Labels[workload.PriorityClassLabel]; class != "" {
		return ours && ref.Name != class || !ours && !workload.HoldsQuota(wl)
	}
	class := job.PodClass
	return class != "" && !ours && !workload.HoldsQuota(wl) && (ref == nil || ref.Name != class)
}

// setPriority gives spec the class of job and its value. If the class is missing it says so on the job,
// and returns false.
func (s *Steward) setPriority(job Ask, spec *kueue.WorkloadSpec) bool {
	if name := job.Labels[workload.PriorityClassLabel]; name != "" {
		class, err := s.classes.Get(name)
		if err != nil {
			s.warnOfClass(job, workload.WorkloadPriorityClassKind, name, names(s.classes.List(labels.Everything())))
			return false
		}
		spec.Priority = new(class.Value)
		spec.PriorityClassRef = &kueue.PriorityClassRef{Group: kueue.SchemeGroupVersion.Group, Kind: workload.WorkloadPriorityClassKind, Name: name}
		return true
	}
	name := job.PodClass
	if name == "" {
		if name = s.defaultPodClass(); name == "" {
			spec.Priority = new(int32(0))
			return true
		}
	}
	class, err := s.podClasses.Get(name)
	if err != nil {
		s.warnOfClass(job, workload.PodPriorityClassKind, name, names(s.podClasses.List(labels.Everything())))
		return false
	}
	spec.Priority = new(class.Value)
	spec.PriorityClassRef = &kueue.PriorityClassRef{Group: schedulingv1.GroupName, Kind: workload.PodPriorityClassKind, Name: name}
	return true
}

// defaultPodClass returns the lowest of the global default classes, if there is any.
func (s *Steward) defaultPodClass() string {
	classes, _ := s.podClasses.List(labels.Everything()) // A lister never fails to list.
	classes = slices.DeleteFunc(classes, func(class *schedulingv1.PriorityClass) bool { return !class.GlobalDefault })
	if len(classes) == 0 {
		return ""
	}
	return slices.MinFunc(classes, func(a, b *schedulingv1.PriorityClass) int {
		return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Name, b.Name))
	}).Name
}

func (s *Steward) warnOfClass(job Ask, kind, name string, known []string) {
	s.Writer.Warn(job.Ref, "PriorityClassNotFound", fmt.Sprintf("%s %q does not exist%s. A job that has no quota yet waits for it", kind, name, spelling.Hint(name, known)))
}

func names[T metav1.Object](objects []T, _ error) []string {
	names := make([]string, len(objects))
	for i, obj := range objects {
		names[i] = obj.GetName()
	}
	return names
}
