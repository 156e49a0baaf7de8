package jobkind

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Hook finds and changes the pods of a kind's jobs. Most hooks embed Templates, and replace the methods that differ.
type Hook interface {
	// PodSets finds the pod sets of a job, which has no nulls and must not be changed.
	PodSets(r *Reader, k *Kind, job object) []PodSet
	// Template returns the pod template of p. The body has no nulls, and the result may share memory with it.
	Template(body object, p PodSet) (object, error)
	// Inject changes body so that the pods of p get add.
	Inject(body object, p PodSet, add Injection) (Record, error)
	// Undo reverses Inject. It is called for the last pod set first.
	Undo(body object, p PodSet, record Record)
	// Started returns the part of body that Inject changes, in the form of a pod template.
	Started(body object, p PodSet) object
}

// Templates is the Hook of a kind whose pods are just as its descriptor says.
type Templates struct{}

func (Templates) PodSets(r *Reader, k *Kind, job object) []PodSet {
	podSets := r.DescribedPodSets(k, job)
	r.NeedTemplates(job, podSets)
	return podSets
}

// DescribedPodSets returns the pod sets that the descriptor of k finds in a job.
func (r *Reader) DescribedPodSets(k *Kind, job object) (podSets []PodSet) {
	for _, s := range k.sources {
		if r.Err == nil && len(podSets) <= MaxPodSets {
			podSets = append(podSets, r.podSetsOf(s, job)...)
		}
	}
	if i := slices.IndexFunc(k.sources, func(s podSetSource) bool { return s.each != nil }); i >= 0 && len(podSets) == 0 {
		r.Fail("the job has no pod sets in %s", k.sources[i].each.Field())
	}
	return podSets
}

// NeedTemplates fails if the job lacks the pod template of one of the pod sets.
func (r *Reader) NeedTemplates(job object, podSets []PodSet) {
	for _, p := range podSets {
		if p.Generated == nil && jsondoc.At[object](job, p.Path...) == nil {
			r.Fail("%s is not a pod template", p.Path.Field())
		}
	}
}

func (Templates) Template(body object, p PodSet) (object, error) {
	if p.Generated == nil {
		return jsondoc.At[object](body, p.Path...), nil
	}
	template := jsondoc.Decode(p.Generated)
	jsondoc.CopyKeys(jsondoc.At[object](template, "spec"), jsondoc.At[object](body, p.Path...), "nodeSelector", "tolerations")
	return template, nil
}

func (d Templates) Inject(body object, p PodSet, add Injection) (Record, error) {
	if p.Generated == nil {
		return Inject(d.Started(body, p), add)
	}
	if add.Placed {
		return Record{}, errors.New("there is no pod template, without which pods cannot be placed in a topology: use a flavor that has no topologyName")
	}
	if len(add.NodeSelector)+len(add.Tolerations) == 0 {
		return Record{}, nil
	}
	// The objects on the way to the placement field may be missing. Each one that is made is recorded by its whole path.
	var made Record
	for i, key := range p.Path {
		_, _ = openAs(&made, jsondoc.At[object](body, p.Path[:i]...), key, p.Path[:i+1].String(), object{}) // It is checked below.
	}
	if jsondoc.At[object](body, p.Path...) == nil {
		return made, errors.New("there is no object to put a node selector in")
	}
	record, err := Inject(d.Started(body, p), Injection{NodeSelector: add.NodeSelector, Tolerations: add.Tolerations})
	record.Absent, record.Null = append(record.Absent, made.Absent...), append(record.Null, made.Null...)
	return record, err
}

func (d Templates) Undo(body object, p PodSet, record Record) {
	record.Undo(d.Started(body, p))
	for i, key := range slices.Backward(p.Path) {
		parent, path := jsondoc.At[object](body, p.Path[:i]...), p.Path[:i+1].String()
		switch child := jsondoc.At[object](parent, key); {
		case child == nil || len(child) > 0:
		case slices.Contains(record.Absent, path):
			delete(parent, key)
		case slices.Contains(record.Null, path):
			parent[key] = nil
		}
	}
}

func (Templates) Started(body object, p PodSet) object {
	if p.Generated != nil {
		return object{"spec": jsondoc.At[object](body, p.Path...)}
	}
	return jsondoc.At[object](body, p.Path...)
}

// invalidKind is the Hook of a kind whose JobKind is invalid. Its jobs are suspended, and never get a Workload.
type invalidKind struct{ Templates }

func (invalidKind) PodSets(r *Reader, k *Kind, _ object) []PodSet {
	r.Fail("the JobKind %s is invalid, and its status says why", k.Name())
	return nil
}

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
