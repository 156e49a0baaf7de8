package multicluster

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// Annotations on the copy of a Workload. They are a stored format.
const (
	// workerAnnotation names the MultiKueueCluster through which the copy was made, as two may lead to one cluster.
	workerAnnotation = "sluice.dev/worker"
	// priorityAnnotation is the priority that was last sent, so that a change made on the worker is not overwritten again and again.
	priorityAnnotation = "sluice.dev/sent-priority"
)

// portable builds every remote object, from the only fields that may cross. Anything else means nothing in another
// cluster, or does harm there: with an owner reference, the worker's garbage collector would delete the copy.
func portable(source object, origin string) object {
	copied := new(unstructured.Unstructured)
	copied.SetGroupVersionKind(source.GroupVersionKind())
	copied.SetNamespace(source.GetNamespace())
	copied.SetName(source.GetName())
	copied.SetLabels(source.GetLabels())
	copied.SetAnnotations(source.GetAnnotations())
	if spec, present := source.Object["spec"]; present {
		copied.Object["spec"] = runtime.DeepCopyJSONValue(spec)
	}
	// A worker may run Kueue, which reads a time limit only as seconds.
	if seconds := jobkind.TimeLimit(source.GetLabels()); seconds != nil {
		jsondoc.Put(copied.Object, fmt.Sprint(*seconds), "metadata", "labels", workload.MaxExecTimeLabel)
	}
	jsondoc.Put(copied.Object, origin, "metadata", "labels", workload.OriginLabel)
	return copied
}

// copyJob returns what a worker gets for one object of the job of wl.
func copyJob(original object, j job, wl *kueue.Workload, origin string) object {
	copied := portable(original, origin)
	j.kind.Strip(copied.Object)
	if j.gvk.GroupKind() != jobkind.LeaderWorkerSetKind {
		jsondoc.Put(copied.Object, wl.Name, "metadata", "annotations", jobkind.PrebuiltKey)
	}
	// A parent's Workloads are named after it. A member of a group may be replaced under the same name.
	if isParent(j.gvk) || j.group {
		jsondoc.Put(copied.Object, string(original.GetUID()), "metadata", "annotations", workload.OriginUIDAnnotation)
	}
	return copied
}

// copyWorkload returns what a worker is offered.
func copyWorkload(wl *kueue.Workload, worker, origin string) (*kueue.Workload, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wl)
	copied := new(kueue.Workload)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(portable(&unstructured.Unstructured{Object: fields}, origin).Object, copied)
	}
	if err != nil {
		return nil, fmt.Errorf("copying Workload %s/%s: %w", wl.Namespace, wl.Name, err)
	}
	delete(copied.Labels, workload.JobUIDLabel)
	// No controller on the worker would open them.
	copied.Spec.PreemptionGates = nil
	metav1.SetMetaDataAnnotation(&copied.ObjectMeta, workload.AttemptAnnotation, attemptOf(wl))
	metav1.SetMetaDataAnnotation(&copied.ObjectMeta, workerAnnotation, worker)
	metav1.SetMetaDataAnnotation(&copied.ObjectMeta, priorityAnnotation, priorityOf(wl))
	return copied, nil
}

// attemptOf changes with each eviction, and for a new Workload of the same name.
func attemptOf(wl *kueue.Workload) string {
	attempt := int32(1)
	if stats := wl.Status.SchedulingStats; stats != nil {
		for _, evictions := range stats.Evictions {
			attempt += evictions.Count
		}
	}
	return fmt.Sprintf("%s/%d", wl.UID, attempt)
}

func priorityOf(wl *kueue.Workload) string {
	if class := wl.Spec.PriorityClassRef; class != nil {
		return fmt.Sprintf("%s/%d", class.Name, workload.Priority(wl))
	}
	return fmt.Sprint(workload.Priority(wl))
}

// isCurrent reports whether a copy, which may be nil, was made for this worker and this attempt. Kueue marks neither,
// so an unmarked copy counts on the worker that Kueue has dispatched the job to.
func isCurrent(copied, wl *kueue.Workload, worker string) bool {
	if copied == nil {
		return false
	}
	attempt, marked := copied.Annotations[workload.AttemptAnnotation]
	return attempt == attemptOf(wl) && copied.Annotations[workerAnnotation] == worker || !marked && wl.Status.ClusterName == worker
}

// differs reports whether admitting a copy is no longer the same as admitting wl.
func differs(copied, wl *kueue.Workload) bool {
	lowered := *copied
	lowered.Spec.PodSets = withCountsOf(wl, copied)
	return copied.Spec.QueueName != wl.Spec.QueueName || !workloadsync.Fits(wl.Spec, &lowered, jobkind.SameToAdmission)
}
