package jobkind

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// RuntimeHook is the Hook of a kind whose pod sets are in another object, its runtime. Its PodSets returns only those
// that an earlier start names, and its Undo takes back the whole start whatever pod set it is given.
type RuntimeHook interface {
	Hook
	// Complete and CompleteFrom implement the methods of Job that have these names.
	Complete(j *Job, get RuntimeGetter) (*Job, error)
	CompleteFrom(j *Job, wl *kueue.Workload, get RuntimeGetter) *Job
}

// RuntimeGetter reads a runtime. It returns nil for one that does not exist.
type RuntimeGetter = func(kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error)

// NeedsRuntime reports whether the job's pod sets are in another object, so that only Complete or CompleteFrom finds them.
func (j *Job) NeedsRuntime() bool {
	_, needs := j.Kind.hook.(RuntimeHook)
	return needs
}

// Complete returns a copy of a job that NeedsRuntime, with the pod sets that follow from its runtime.
func (j *Job) Complete(get RuntimeGetter) (*Job, error) {
	return j.Kind.hook.(RuntimeHook).Complete(j, get)
}

// CompleteFrom is Complete for a running job, which has the pod sets of wl whatever its runtime says now.
func (j *Job) CompleteFrom(wl *kueue.Workload, get RuntimeGetter) *Job {
	return j.Kind.hook.(RuntimeHook).CompleteFrom(j, wl, get)
}
