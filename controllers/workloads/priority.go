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
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

// classDelay gathers the changes of a class's Workloads into one sync of the class, which has to look at all of them.
const classDelay = 500 * time.Millisecond

// recheckClass asks for a sync of the class of a Workload that has changed or gone, if the class may be waiting for it.
func (c *Controller) recheckClass(wl *kueue.Workload) {
	name := lifecycle.ClassName(wl)
	if name == "" || !c.running.Load() {
		return
	}
	if class, _ := c.classes.Get(name); class != nil && !metav1.HasAnnotation(class.ObjectMeta, lifecycle.AppliedValueAnnotation) {
		c.classLoop.AddAfter(name, classDelay)
	}
}

// syncClass removes the annotation of a class whose value has changed, and sets it again once all the class's Workloads
// have the new value. The Workloads are written by their own syncs.
func (c *Controller) syncClass(ctx context.Context, name string) error {
	class, _ := c.classes.Get(name)
	if class == nil {
		return nil
	}
	want, value := class.DeepCopy(), strconv.Itoa(int(class.Value))
	behind := func(wl *kueue.Workload) bool { return lifecycle.TakesClassValue(wl, class) }
	switch applied, ok := class.Annotations[lifecycle.AppliedValueAnnotation]; {
	case applied == value:
		return nil
	case ok:
		delete(want.Annotations, lifecycle.AppliedValueAnnotation)
	case slices.ContainsFunc(loop.Indexed[*kueue.Workload](c.workloadIndex, byClass, name), behind):
		return nil // recheckClass asks again when that Workload changes.
	default:
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, lifecycle.AppliedValueAnnotation, value)
	}
	if _, err := write.Update(ctx, c.writes.Writer, c.classClient.WorkloadPriorityClasses(), write.Spec, class, want); err != nil {
		return fmt.Errorf("annotating WorkloadPriorityClass %s: %w", name, err)
	}
	return nil
}
