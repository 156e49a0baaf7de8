package workloads

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// appliedAnnotation on a WorkloadPriorityClass is its value once all its Workloads have it, and is
	// absent while they are being given it. It tells a change of the class, even one made while the
	// operator was down, from a priority that somebody set by hand.
	appliedAnnotation = "sluice.dev/applied-value"

	classPoll = 500 * time.Millisecond
)

// takesClassValue reports whether the priority of wl has to become the value of its class.
func takesClassValue(wl *kueue.Workload, class *kueue.WorkloadPriorityClass) bool {
	if class == nil || workload.Priority(wl) == class.Value || workload.Is(wl, workload.Finished) {
		return false
	}
	_, applied := class.Annotations[appliedAnnotation]
	// A job's Workload that nobody has edited can differ only because it was made as the class changed.
	return !applied || wl.Generation == 1 && wl.Labels[workload.JobUIDLabel] != ""
}

// className returns the name of the WorkloadPriorityClass of wl, or "".
func className(wl *kueue.Workload) string {
	if ref := wl.Spec.PriorityClassRef; ref != nil && ref.Kind == workload.WorkloadPriorityClassKind {
		return ref.Name
	}
	return ""
}

// syncClass keeps the annotation of a class true. The Workloads are written by their own syncs.
func (c *Controller) syncClass(ctx context.Context, name string) error {
	class, _ := c.classes.Get(name)
	if class == nil {
		return nil
	}
	want, value := class.DeepCopy(), strconv.Itoa(int(class.Value))
	behind := func(wl *kueue.Workload) bool { return takesClassValue(wl, class) }
	switch applied, ok := class.Annotations[appliedAnnotation]; {
	case applied == value:
		return nil
	case ok:
		delete(want.Annotations, appliedAnnotation)
	case slices.ContainsFunc(loop.Indexed[*kueue.Workload](c.workloadIndex, byClass, name), behind):
		c.classLoop.AddAfter(name, classPoll)
		return nil
	default:
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, appliedAnnotation, value)
	}
	if _, err := write.Update(ctx, c.writes.Writer, c.classClient.WorkloadPriorityClasses(), write.Spec, class, want); err != nil {
		return fmt.Errorf("annotating WorkloadPriorityClass %s: %w", name, err)
	}
	return nil
}
