package workloadsync

import (
	"cmp"
	"fmt"
	"slices"

	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/internal/workload"
)

// needsClass reports whether job names another class than wl has, and wl can take it now. While quota is
// reserved, only one WorkloadPriorityClass can replace another.
func needsClass(job Desired, wl *kueue.Workload) bool {
	ref := wl.Spec.PriorityClassRef
	ours := ref != nil && ref.Kind == workload.WorkloadPriorityClassKind
	if class := job.Labels[workload.PriorityClassLabel]; class != "" {
		return ours && ref.Name != class || !ours && !workload.HasQuota(wl)
	}
	class := job.PodClass
	return class != "" && !ours && !workload.HasQuota(wl) && (ref == nil || ref.Name != class)
}

// Classes are the priority classes that exist.
type Classes struct {
	Workload kueuelisters.WorkloadPriorityClassLister
	Pod      schedulinglisters.PriorityClassLister
}

// NewClasses must be called before the factories start.
func NewClasses(factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory) Classes {
	return Classes{Workload: factory.Kueue().V1beta2().WorkloadPriorityClasses().Lister(), Pod: kubeFactory.Scheduling().V1().PriorityClasses().Lister()}
}

// setPriority gives spec the class of job and its value. It fails if the class is missing.
func (c Classes) setPriority(job Desired, spec *kueue.WorkloadSpec) error {
	if name := job.Labels[workload.PriorityClassLabel]; name != "" {
		class, err := c.Workload.Get(name)
		if err != nil {
			return missingClass(workload.WorkloadPriorityClassKind, name, names(c.Workload.List(labels.Everything())))
		}
		spec.Priority = new(class.Value)
		spec.PriorityClassRef = &kueue.PriorityClassRef{Group: kueue.SchemeGroupVersion.Group, Kind: workload.WorkloadPriorityClassKind, Name: name}
		return nil
	}
	name := job.PodClass
	if name == "" {
		name = c.defaultPodClass()
		if name == "" {
			spec.Priority = new(int32(0))
			return nil
		}
	}
	class, err := c.Pod.Get(name)
	if err != nil {
		return missingClass(workload.PodPriorityClassKind, name, names(c.Pod.List(labels.Everything())))
	}
	spec.Priority = new(class.Value)
	spec.PriorityClassRef = &kueue.PriorityClassRef{Group: schedulingv1.GroupName, Kind: workload.PodPriorityClassKind, Name: name}
	return nil
}

// defaultPodClass returns the lowest of the global default classes, if there is any.
func (c Classes) defaultPodClass() string {
	classes, _ := c.Pod.List(labels.Everything()) // A lister never fails to list.
	classes = slices.DeleteFunc(classes, func(class *schedulingv1.PriorityClass) bool { return !class.GlobalDefault })
	if len(classes) == 0 {
		return ""
	}
	return slices.MinFunc(classes, func(a, b *schedulingv1.PriorityClass) int {
		return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Name, b.Name))
	}).Name
}

// TakesDefaultClass reports whether a new job with that metadata leaves room for workload.DefaultClass. A prebuilt Workload has a
// priority of its own, and so has a job that a manager cluster has sent.
func TakesDefaultClass(labels, annotations map[string]string) bool {
	return cmp.Or(labels[workload.PriorityClassLabel], labels[jobkind.PrebuiltKey], annotations[jobkind.PrebuiltKey], labels[workload.OriginLabel]) == ""
}

func missingClass(kind, name string, known []string) error {
	return fmt.Errorf("%s %q does not exist%s", kind, name, spelling.Hint(name, known))
}

func warnOfClass(job Desired, missing error) Warn {
	reason := "PriorityClassNotFound"
	if job.Labels[workload.PriorityClassLabel] != "" {
		reason = "WorkloadPriorityClassNotFound"
	}
	return Warn{job.Ref, reason, missing.Error() + ". A job that has no quota yet waits for it"}
}

func names[T metav1.Object](objects []T, _ error) []string {
	names := make([]string, len(objects))
	for i, obj := range objects {
		names[i] = obj.GetName()
	}
	return names
}
