package jobkind

import (
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/workload"
)

// Job is what we keep of one version of a job. It is never changed.
type Job struct {
	// ObjectMeta has no managed fields, and only the annotations that mean something to us.
	metav1.ObjectMeta
	Kind      *Kind
	Suspended bool

	// Whole is false for a glance, which has none of the fields below.
	Whole bool
	// Outcome is the reason of the Workload's Finished condition, or empty if the job has not ended.
	Outcome, Message  string
	Active, PodsReady bool
	// PodSets is empty once the job has ended.
	PodSets []PodSet
	// Unreadable says why the job does not have the shape that its descriptor expects.
	Unreadable error

	suspendParents  int
	annotationCount int
	uncleared       []Pointer
	injected        map[string]injected
	refusal         string
}

// PodSet is a group of equal pods as the job has it now.
type PodSet struct {
	Name string
	// Count pods run at once, and Remaining are still to end.
	Count, Remaining int32
	// PriorityClassName is that of the pod template.
	PriorityClassName string

	kind     *podSetKind
	template []byte
	// sizes has the value of each field that partial admission may write, by path.
	sizes map[string]int64
}

// Glance returns the little that we keep of a job that is not queued.
func (k *Kind) Glance(doc *unstructured.Unstructured) *Job {
	job := &Job{Kind: k, Suspended: k.Suspend.get(doc.Object) == true, suspendParents: k.Suspend.parents(doc.Object)}
	job.ObjectMeta = metav1.ObjectMeta{
		Namespace: doc.GetNamespace(), Name: doc.GetName(), UID: doc.GetUID(),
		ResourceVersion: doc.GetResourceVersion(), OwnerReferences: doc.GetOwnerReferences(),
		DeletionTimestamp: doc.GetDeletionTimestamp(), Finalizers: doc.GetFinalizers(),
	}
	return job
}

// Read returns the whole view of a job. What cannot be read is reported in the view.
func (k *Kind) Read(doc *unstructured.Unstructured) *Job {
	job := k.Glance(doc)
	job.Whole, job.Labels, job.Annotations = true, doc.GetLabels(), doc.GetAnnotations()
	job.CreationTimestamp, job.Generation = doc.GetCreationTimestamp(), doc.GetGeneration()
	job.annotationCount = len(job.Annotations)
	// Others can be large: kubectl keeps a copy of the whole job in one.
	maps.DeleteFunc(job.Annotations, func(key, _ string) bool {
		return !slices.Contains(k.Checked.Annotations, key) && !strings.HasPrefix(key, ProvisioningPrefix)
	})

	r := &reader{variables: object{"job": doc.Object}}
	if evaluate(r, k.failed, false) {
		job.Outcome = workload.ReasonFailed
	} else if evaluate(r, k.succeeded, false) {
		job.Outcome = workload.ReasonSucceeded
	}
	if job.Outcome != "" {
		job.Message = evaluate(r, k.message, "")
	} else {
		job.readUnfinished(r, doc.Object)
	}
	job.Unreadable = r.err
	return job
}

func (j *Job) readUnfinished(r *reader, doc object) {
	k := j.Kind
	// A job that may have pods keeps its quota.
	j.Active = evaluate(r, k.active, true)
	j.PodsReady = !j.Suspended && evaluate(r, k.podsReady, true)
	for _, path := range k.clearOnStop {
		if path.get(doc) != nil {
			j.uncleared = append(j.uncleared, path)
		}
	}
	if j.Started() {
		if err := json.Unmarshal([]byte(j.Annotations[InjectedAnnotation]), &j.injected); err != nil {
			r.fail("the annotation %s is damaged: %w", InjectedAnnotation, err)
		}
	}
	for i := range k.podSets {
		j.PodSets = append(j.PodSets, k.podSets[i].read(r, doc))
	}
	for _, refusal := range k.refusals {
		if evaluate(r, refusal.when, false) {
			j.refusal = refusal.message
		}
	}
}

func (k *podSetKind) read(r *reader, doc object) PodSet {
	count := evaluate(r, k.count, int64(1))
	if count < 0 || count > math.MaxInt32 {
		r.fail("pod set %s has %d pods", k.name, count)
	}
	remaining := min(max(evaluate(r, k.remaining, int64(math.MaxInt32)), 0), math.MaxInt32)
	podSet := PodSet{Name: k.name, Count: int32(count), Remaining: int32(remaining), kind: k}
	template, isObject := k.template.get(doc).(object)
	if !isObject {
		r.fail("%s is not a pod template", k.template.Field())
		return podSet
	}
	podSet.template, _ = json.Marshal(template) // What was decoded from JSON encodes.
	podSet.PriorityClassName, _ = Pointer{"spec", "priorityClassName"}.get(template).(string)
	if k.minCountAnnotation != "" && (Pointer{"metadata", "annotations", k.minCountAnnotation}).get(doc) != nil {
		podSet.sizes = map[string]int64{}
		for _, field := range k.shrinkFields {
			if size, ok := field.path.get(doc).(int64); ok {
				podSet.sizes[field.path.String()] = size
			}
		}
	}
	return podSet
}

// Queue returns the LocalQueue that the job names, if any.
func (j *Job) Queue() string { return j.Labels[workload.QueueLabel] }

// Prebuilt returns the name of the Workload that the job is to adopt, if any.
func (j *Job) Prebuilt() string { return cmp.Or(j.Annotations[PrebuiltKey], j.Labels[PrebuiltKey]) }

// Started reports whether the job carries what a start added.
func (j *Job) Started() bool {
	_, started := j.Annotations[InjectedAnnotation]
	return started
}

// Stopped reports whether the job is suspended, has no pods and is as it was before its start.
func (j *Job) Stopped() bool {
	return j.Suspended && !j.Active && len(j.uncleared) == 0 && !j.Started()
}

// PodPriorityClass returns the first priority class that a pod template names.
func (j *Job) PodPriorityClass() string {
	for _, podSet := range j.PodSets {
		if podSet.PriorityClassName != "" {
			return podSet.PriorityClassName
		}
	}
	return ""
}

// WorkloadName returns the name of the job's Workload, which is the one that Kueue would choose.
func (j *Job) WorkloadName() string {
	if prebuilt := j.Prebuilt(); prebuilt != "" {
		return prebuilt
	}
	return WorkloadName(j.Kind.GVK.GroupKind(), j.Name, j.UID)
}

// WorkloadName returns the name of the Workload that is made for an object.
func WorkloadName(kind schema.GroupKind, name string, uid types.UID) string {
	const longestPrefix = 247
	prefix := strings.ToLower(kind.Kind) + "-" + name
	// A cut just after a dot would leave a name that is not valid.
	prefix = strings.TrimSuffix(prefix[:min(len(prefix), longestPrefix)], ".")
	digest := sha1.Sum([]byte(strings.Join([]string{kind.Kind, kind.Group, name, string(uid)}, "\n")))
	return prefix + "-" + fmt.Sprintf("%x", digest)[:5]
}
