package jobkind

import (
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/kube/jsondoc"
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
	// ActiveUnknown means that Active is true only because it cannot be read.
	ActiveUnknown bool
	// Skipped is true for a job that needs no quota, and Held for one that must not have any for now.
	Skipped, Held bool
	// PodSets is empty once the job has ended, and if it cannot be read.
	PodSets []PodSet
	// Unreadable says why the job does not have the shape that its descriptor expects.
	Unreadable error

	// body is the job without its metadata and, unless Complete needs it, its status.
	body            []byte
	cancelled       bool
	suspendParents  int
	annotationCount int
	uncleared       []jsondoc.Pointer
	injected        map[string]Record
	priorityClass   string
	refusal         string
	// sizes has the value of each field that partial admission may write, by path.
	sizes map[string]int64
	// checked is nil for a job whose pod sets come later, in a copy.
	checked *checked
}

// ReadBrief returns the little that we keep of a job that is not queued.
func (k *Kind) ReadBrief(doc *unstructured.Unstructured) *Job {
	position := k.Suspend.Get(doc.Object)
	job := &Job{Kind: k, cancelled: k.cancel != nil && position == k.cancel, suspendParents: k.Suspend.Parents(doc.Object)}
	// A waiting job that its author cancels has not been let run.
	job.Suspended = position == k.off || job.cancelled && jsondoc.At[any](doc.Object, "metadata", "annotations", InjectedAnnotation) == nil
	job.ObjectMeta = metav1.ObjectMeta{
		Namespace: doc.GetNamespace(), Name: doc.GetName(), UID: doc.GetUID(),
		ResourceVersion: doc.GetResourceVersion(), OwnerReferences: doc.GetOwnerReferences(),
		DeletionTimestamp: doc.GetDeletionTimestamp(), Finalizers: doc.GetFinalizers(),
	}
	return job
}

// Read returns the whole view of a job. What cannot be read is reported in the view.
func (k *Kind) Read(doc *unstructured.Unstructured) *Job {
	job := k.ReadBrief(doc)
	job.Whole, job.Labels, job.Annotations = true, doc.GetLabels(), doc.GetAnnotations()
	job.CreationTimestamp, job.Generation = doc.GetCreationTimestamp(), doc.GetGeneration()
	job.annotationCount = len(job.Annotations)
	// Others can be large: kubectl keeps a copy of the whole job in one.
	maps.DeleteFunc(job.Annotations, func(key, _ string) bool {
		return !slices.Contains(k.Checked.Annotations, key) && !strings.HasPrefix(key, ProvisioningPrefix)
	})

	r := &Reader{variables: object{"job": jsondoc.WithoutNulls(doc.Object)}}
	switch {
	case evaluate(r, k.failed, false):
		job.Outcome, job.Message = workload.ReasonFailed, evaluate(r, k.message, "")
	case evaluate(r, k.succeeded, false):
		job.Outcome, job.Message = workload.ReasonSucceeded, evaluate(r, k.message, "")
	case job.cancelled && !evaluate(r, k.active, true):
		job.Outcome, job.Message = workload.ReasonFailed, "The job was cancelled"
	default:
		job.readState(r, doc.Object)
		job.readPods(r, doc.Object)
	}
	job.Unreadable = r.Err
	if !job.NeedsRuntime() {
		job.checked = new(checked)
	}
	return job
}

func (j *Job) readState(r *Reader, doc object) {
	k := j.Kind
	// A job that may have pods keeps its quota.
	activity := &Reader{variables: r.variables}
	j.Active = evaluate(activity, k.active, true)
	j.ActiveUnknown, r.Err = activity.Err != nil, cmp.Or(r.Err, activity.Err)
	j.PodsReady = !j.Suspended && evaluate(r, k.podsReady, true)
	j.Skipped, j.Held = evaluate(r, k.skip, false), evaluate(r, k.hold, false) || j.Annotations[HoldAnnotation] == "true"
	j.priorityClass = evaluate(r, k.priorityClass, "")
	for _, path := range k.ClearOnStop {
		if path.Get(doc) != nil {
			j.uncleared = append(j.uncleared, path)
		}
	}
	if j.Started() {
		if err := json.Unmarshal([]byte(j.Annotations[InjectedAnnotation]), &j.injected); err != nil {
			r.Fail("the annotation %s is damaged: %w", InjectedAnnotation, err)
		}
	}
	if _, shrinks := j.Annotations[k.MinCountAnnotation]; shrinks {
		j.sizes = map[string]int64{}
		for _, field := range k.ShrinkFields {
			if size, ok := field.Path.Get(doc).(int64); ok {
				j.sizes[field.Path.String()] = size
			}
		}
	}
	for _, refusal := range k.refusals {
		if evaluate(r, refusal.when, false) {
			j.refusal = refusal.message
		}
	}
}

func (j *Job) readPods(state *Reader, doc object) {
	body := maps.Clone(doc)
	delete(body, "metadata")
	if !j.NeedsRuntime() {
		delete(body, "status")
	}
	j.body = jsondoc.Encode(body)
	// A job that waits for nothing is read only to undo its start.
	if j.NeedsRuntime() || (j.Skipped || j.Held) && !j.Started() {
		return
	}
	r := &Reader{variables: state.variables}
	j.PodSets = r.Checked(j.Kind.hook.PodSets(r, j.Kind, r.variables["job"].(object)))
	// This failure names a path, and is often the cause of the other.
	state.Err = cmp.Or(r.Err, state.Err)
}

// Body returns a copy of the job's body that may be changed.
func (j *Job) Body() object { return jsondoc.Decode(j.body) }

// GroupVersionKind names the kind of the job, as for any API object.
func (j *Job) GroupVersionKind() schema.GroupVersionKind { return j.Kind.GVK }

// Queue returns the LocalQueue that the job names, if any.
func (j *Job) Queue() string { return j.Labels[workload.QueueLabel] }

// Prebuilt returns the name of the Workload that the job is to adopt, if any.
func (j *Job) Prebuilt() string { return cmp.Or(j.Annotations[PrebuiltKey], j.Labels[PrebuiltKey]) }

// WhyHeld says why a job that is Held gets no quota.
func (j *Job) WhyHeld() string {
	if j.Annotations[HoldAnnotation] == "true" {
		return "The job is on hold until its annotation " + HoldAnnotation + " is removed"
	}
	return "The job is kept out of its queue until its status says that it can run"
}

// Started reports whether the job carries what a start added.
func (j *Job) Started() bool {
	_, started := j.Annotations[InjectedAnnotation]
	return started
}

// Stopped reports whether the job is suspended, has no pods and is as it was before its start.
func (j *Job) Stopped() bool {
	return j.Suspended && !j.Active && len(j.uncleared) == 0 && !j.restorable()
}

// restorable reports whether there is a start to undo. The record of one is kept for as long as the pod
// sets that it speaks of cannot be found.
func (j *Job) restorable() bool { return j.Started() && (len(j.PodSets) > 0 || j.injected == nil) }

// PodPriorityClass returns the job's own priority class, or else the first that a pod template names.
func (j *Job) PodPriorityClass() string {
	name := j.priorityClass
	for _, podSet := range j.PodSets {
		name = cmp.Or(name, podSet.PriorityClass)
	}
	return name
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
