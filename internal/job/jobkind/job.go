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

// Job is the view of one version of a job. Caches share it, so it must not be changed.
type Job struct {
	// ObjectMeta has no managed fields, and only the annotations that Sluice reads.
	metav1.ObjectMeta
	Kind      *Kind
	Suspended bool

	// Whole is false for a view from ReadBrief, which has no labels, no annotations and none of the fields below.
	Whole bool
	// Outcome is the reason of the Workload's Finished condition, or empty if the job has not ended.
	Outcome, Message  string
	Active, PodsReady bool
	// ActiveUnknown means that Active is true only because it cannot be read.
	ActiveUnknown bool
	// Skipped means that the job needs no quota, and Held that HoldAnnotation or its kind's hold expression pauses it.
	Skipped, Held bool
	// PodSets is empty once the job has ended, and if it cannot be read.
	PodSets []PodSet
	// Provisional means that PodSets may ask for too much, and that the job's controller is about to settle that.
	Provisional bool
	// Warning is for the job's author, and mostly empty.
	Warning string
	// Unreadable says why the job does not have the shape that its descriptor expects.
	Unreadable error

	// body is the job without its metadata and, unless Complete needs it, its status.
	body            []byte
	cancelled       bool
	ignoresSwitch   bool
	suspendParents  int
	annotationCount int
	statusToClear   []jsondoc.Pointer
	records         map[string]Record
	priorityClass   string
	refusal         string
	// sizes has the value of each field that partial admission may write, by path.
	sizes map[string]int64
	// checked is nil for a job that NeedsRuntime, since each copy of it may get other pod sets.
	checked *checkResult
}

// ReadBrief returns only a job's identity and suspend switch, which is all that is cached of a job that is not queued.
func (k *Kind) ReadBrief(doc *unstructured.Unstructured) *Job {
	position := k.Suspend.Get(doc.Object)
	job := &Job{Kind: k, cancelled: k.cancelledValue != nil && position == k.cancelledValue, suspendParents: k.Suspend.Parents(doc.Object)}
	// A job that is cancelled before any start has never been allowed to run, so it counts as suspended.
	job.Suspended = position == k.suspendedValue || job.cancelled && jsondoc.At[any](doc.Object, "metadata", "annotations", InjectedAnnotation) == nil
	job.ObjectMeta = metav1.ObjectMeta{
		Namespace: doc.GetNamespace(), Name: doc.GetName(), UID: doc.GetUID(),
		ResourceVersion: doc.GetResourceVersion(), OwnerReferences: doc.GetOwnerReferences(),
		DeletionTimestamp: doc.GetDeletionTimestamp(), Finalizers: doc.GetFinalizers(),
	}
	return job
}

// Read returns the whole view of a job. If a part cannot be read, the view says why in Unreadable.
func (k *Kind) Read(doc *unstructured.Unstructured) *Job {
	job := k.ReadBrief(doc)
	job.Whole, job.Labels, job.Annotations = true, doc.GetLabels(), doc.GetAnnotations()
	job.CreationTimestamp, job.Generation = doc.GetCreationTimestamp(), doc.GetGeneration()
	job.annotationCount = len(job.Annotations)
	// The other annotations can be large: kubectl keeps a copy of the whole job in one.
	maps.DeleteFunc(job.Annotations, func(key, _ string) bool {
		return !slices.Contains(k.Checked.Annotations, key) && !slices.Contains(workload.UserAnnotations, key) && !strings.HasPrefix(key, ProvisioningPrefix) &&
			key != workload.HeldByAnnotation && key != workload.HoldReasonAnnotation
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
		job.Warning = cmp.Or(job.gangWarning(), job.Warning)
	}
	job.Unreadable = r.Err
	if !job.NeedsRuntime() {
		job.checked = new(checkResult)
	}
	return job
}

func (j *Job) readState(r *Reader, doc object) {
	k := j.Kind
	// If the expression fails, the job counts as active, so that it keeps its quota while it may have pods.
	activity := &Reader{variables: r.variables}
	j.Active = evaluate(activity, k.active, true)
	j.ActiveUnknown, r.Err = activity.Err != nil, cmp.Or(r.Err, activity.Err)
	j.PodsReady = !j.Suspended && evaluate(r, k.podsReady, true)
	j.Skipped, j.Held = evaluate(r, k.skip, false), evaluate(r, k.hold, false) || j.Annotations[HoldAnnotation] == "true"
	j.priorityClass = evaluate(r, k.priorityClass, "")
	j.ignoresSwitch = k.SwitchIgnoredIn != nil && k.SwitchIgnoredIn.Path.Get(doc) == k.SwitchIgnoredIn.From
	for _, path := range k.ClearOnStop {
		if path.Get(doc) != nil {
			j.statusToClear = append(j.statusToClear, path)
		}
	}
	if j.Started() {
		if err := json.Unmarshal([]byte(j.Annotations[InjectedAnnotation]), &j.records); err != nil {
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
	for _, warning := range k.warnings {
		if j.Elastic() && evaluate(r, warning.when, false) {
			j.Warning = warning.message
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
	// A skipped or held job asks for no quota, so its pod sets are needed only if there is a start to undo.
	if j.NeedsRuntime() || (j.Skipped || j.Held) && !j.Started() {
		return
	}
	r := &Reader{variables: state.variables}
	j.PodSets = r.Checked(j.Kind.hook.PodSets(r, j.Kind, r.variables["job"].(object)))
	// An error in the pod sets comes first, since it names a path and often causes the error in the state.
	state.Err = cmp.Or(r.Err, state.Err)
}

// Body returns a decoded copy of the job without its metadata. It has the status only if the job NeedsRuntime.
func (j *Job) Body() object { return jsondoc.Decode(j.body) }

// GroupVersionKind names the kind of the job, as for any API object.
func (j *Job) GroupVersionKind() schema.GroupVersionKind { return j.Kind.GVK }

// Queue returns the LocalQueue that the job names, if any.
func (j *Job) Queue() string { return j.Labels[workload.QueueLabel] }

// Prebuilt returns the name of the Workload that the job is to adopt, if any.
func (j *Job) Prebuilt() string { return cmp.Or(j.Annotations[PrebuiltKey], j.Labels[PrebuiltKey]) }

// WhyHeld says why a job that is Held gets no quota.
func (j *Job) WhyHeld() string {
	return cmp.Or(WhyOwnerHolds(j.Annotations), "The job is kept out of its queue until its status says that it can run")
}

// WhyOwnerHolds describes the hold of a job with these annotations. It returns "" unless they have HoldAnnotation.
func WhyOwnerHolds(annotations map[string]string) string {
	const annotation = "its annotation " + HoldAnnotation
	switch {
	case annotations[HoldAnnotation] != "true":
		return ""
	case annotations[workload.HeldByAnnotation] == "" && annotations[workload.HoldReasonAnnotation] == "":
		return workload.PlainHoldOpening + annotation + " is removed"
	}
	return workload.HoldNote(annotations, annotation)
}

// Started reports whether the job has the record of a start that has not been undone yet.
func (j *Job) Started() bool {
	_, started := j.Annotations[InjectedAnnotation]
	return started
}

// Stopped reports whether the job is suspended, has no pods and is as it was before its start.
func (j *Job) Stopped() bool {
	return j.Suspended && !j.Active && len(j.statusToClear) == 0 && !j.restorable()
}

// restorable reports whether a start can be undone now. While the job's pod sets cannot be read, its record is kept.
func (j *Job) restorable() bool { return j.Started() && (len(j.PodSets) > 0 || j.records == nil) }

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

// WorkloadName returns the name of the Workload that is made for an object. The slices of an elastic job differ in version.
func WorkloadName(kind schema.GroupKind, name string, uid types.UID, version ...string) string {
	const longestPrefix = 247
	prefix := strings.ToLower(kind.Kind) + "-" + name
	// A cut just after a dot would leave a name that is not valid.
	prefix = strings.TrimSuffix(prefix[:min(len(prefix), longestPrefix)], ".")
	digest := sha1.Sum([]byte(strings.Join(append([]string{kind.Kind, kind.Group, name, string(uid)}, version...), "\n")))
	return prefix + "-" + fmt.Sprintf("%x", digest)[:5]
}
