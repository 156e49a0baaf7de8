package jobkind

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// ManagedBy returns the controller that a job names.
func (k *Kind) ManagedBy(doc object) string { return jsondoc.At[string](doc, k.ManagedByPath...) }

// Delegated reports whether the job names MultiKueue as its controller, so that its kind's controller leaves it alone.
func (j *Job) Delegated() bool {
	return bytes.Contains(j.body, []byte(workload.MultiKueue)) && j.Kind.ManagedBy(j.Body()) == workload.MultiKueue
}

// RunByOwnController reports whether it is the kind's usual controller, in this cluster, that makes the job's pods.
func (j *Job) RunByOwnController() bool {
	named := j.Kind.ManagedBy(j.Body())
	return named == "" || named == j.Kind.ownController
}

// Delegate returns the operations that hand a new job to MultiKueue, unless it names a third controller. They must follow
// those of SuspendOnCreate, which may add the same parent objects.
func (j *Job) Delegate() []write.Op {
	k, body := j.Kind, j.Body()
	if named := k.ManagedBy(body); k.ManagedByPath == nil || named != "" && named != k.ownController {
		return nil
	}
	shared := 0
	for shared < min(len(k.Suspend), len(k.ManagedByPath))-1 && k.Suspend[shared] == k.ManagedByPath[shared] {
		shared++
	}
	return []write.Op{k.ManagedByPath.AddOp(max(k.ManagedByPath.Parents(body), shared), workload.MultiKueue)}
}

// Strip removes from the copy of a job for a worker cluster the fields that are valid only in the manager cluster.
func (k *Kind) Strip(copied object) {
	for _, field := range append(slices.Clip(k.notCopied), k.ManagedByPath) {
		if field != nil {
			unstructured.RemoveNestedField(copied, field...)
		}
	}
	if _, needsRuntime := k.hook.(RuntimeHook); needsRuntime {
		k.hook.Undo(copied, PodSet{}, Record{})
	}
}

// Forward returns the operations that pass on to a worker's copy of a job those edits that it accepts while it runs.
func (k *Kind) Forward(job, copied *unstructured.Unstructured) []write.Op {
	var ops []write.Op
	for _, field := range k.Forwarded {
		ops = append(ops, copyField(field, copied.Object, field.Get(job.Object))...)
	}
	return ops
}

// copyField returns the operation, if any, that gives a field of doc a value, which may be nil.
func copyField(field jsondoc.Pointer, doc object, want any) []write.Op {
	switch {
	case reflect.DeepEqual(want, field.Get(doc)):
		return nil
	case want == nil:
		return []write.Op{field.RemoveOp()}
	default:
		return []write.Op{field.AddOp(field.Parents(doc), want)}
	}
}

// MirrorStatus returns the operations that give a job the status of its copy on a worker cluster. If copied is nil, they
// remove what an earlier copy said about pods, so that the job is seen to have stopped.
func (k *Kind) MirrorStatus(job, copied *unstructured.Unstructured, now time.Time) []write.Op {
	var want object
	if copied != nil {
		want = maps.Clone(jsondoc.At[object](copied.Object, "status"))
	}
	if k.Suspend == nil {
		if copied != nil && want == nil {
			return nil
		}
		return SetStatus(job, want)
	}
	switch here := k.Read(job); {
	case copied != nil && k.Read(copied).Outcome != "":
	case here.Outcome != "":
		return nil
	case !here.Active && (copied == nil || here.Suspended):
		// A suspended job that showed active pods could never be started, so it keeps its own status for now.
		want = k.withSuspendedCondition(job, maps.Clone(jsondoc.At[object](job.Object, "status")), now)
	case copied == nil:
		want = k.withSuspendedCondition(job, nil, now)
	}
	return SetStatus(job, k.keepHistory(job, want))
}

// withSuspendedCondition adds to a status the condition without which Kubernetes 1.36 refuses edits of a Job's template.
func (k *Kind) withSuspendedCondition(job *unstructured.Unstructured, status object, now time.Time) object {
	if !k.SaysSuspended {
		return status
	}
	conditions := slices.Clone(jsondoc.At[[]any](job.Object, "status", "conditions"))
	if jsondoc.Find(conditions, "type", "Suspended")["status"] != "True" {
		conditions = append(jsondoc.DeleteWhere(conditions, "type", "Suspended"), object{
			"type": "Suspended", "status": "True", "reason": "MultiKueueAdapter", "message": "The job waits for a worker cluster",
			"lastTransitionTime": now.UTC().Format(time.RFC3339),
		})
	}
	return withField(status, "conditions", conditions)
}

// keepHistory keeps in status the values that the API server does not let decrease or disappear when a job runs again.
func (k *Kind) keepHistory(job *unstructured.Unstructured, status object) object {
	for _, field := range k.Growing {
		if count := jsondoc.At[int64](job.Object, field...); count > jsondoc.At[int64](status, field[1]) {
			status = withField(status, field[1], count)
		}
	}
	for _, field := range k.ClearOnStop {
		if value := field.Get(job.Object); value != nil && k.Suspend.Get(job.Object) != k.suspendedValue {
			status = withField(status, field[1], value)
		}
	}
	return status
}

func withField(status object, key string, value any) object {
	if status == nil {
		status = object{}
	}
	status[key] = value
	return status
}

// SetStatus returns the operation that replaces the whole status of an object, if it differs.
func SetStatus(doc *unstructured.Unstructured, status object) []write.Op {
	switch have := jsondoc.At[object](doc.Object, "status"); {
	case len(have) == 0 && len(status) == 0, reflect.DeepEqual(have, status):
		return nil
	case status == nil:
		return []write.Op{jsondoc.Pointer{"status"}.RemoveOp()}
	default:
		return []write.Op{{Op: "add", Path: "/status", Value: status}}
	}
}
