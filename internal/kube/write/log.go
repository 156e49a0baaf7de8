package write

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// logJob writes one of the lines by which an administrator follows a job at the default level.
func logJob(ctx context.Context, message string, wl *kueue.Workload, keysAndValues ...any) {
	job := JobRef(wl)
	if job.Kind == "Pod" && workload.OfGroup(wl) {
		job.Name = wl.Name // The Workload has the name of the group, and its owners are the members.
	}
	keys := []any{"job", klog.KRef(job.Namespace, job.Name), "kind", job.Kind, "workload", klog.KObj(wl), "queue", wl.Spec.QueueName}
	klog.FromContext(ctx).WithCallDepth(1).Info(message, append(keys, keysAndValues...)...)
}

// logStatus logs a stored change of status that moves a job on. Other changes, such as a new cause for waiting or
// pods that become ready, are left out, so that a run costs a fixed number of lines.
func logStatus(ctx context.Context, before, after *kueue.Workload) {
	became := func(conditionType string) bool {
		return !workload.Is(before, conditionType) && workload.Is(after, conditionType)
	}
	logCondition := func(message, conditionType string) {
		condition := workload.Condition(after, conditionType)
		logJob(ctx, message, after, "reason", condition.Reason, "cause", condition.Message)
	}
	if lost := workload.PodsTaken(before, after); lost > 0 {
		logJob(ctx, "Job shrunk", after, "podsTaken", lost, "reason", workload.Condition(after, workload.Shrunk).Reason)
	}
	if workload.Superseded(after) {
		if became(workload.Finished) {
			logCondition("Slice finished", workload.Finished)
		}
		return
	}
	if became(workload.Admitted) && workload.Is(after, workload.Grown) {
		logJob(ctx, "Growth admitted", after, "pods", workload.Granted(after).Total())
		return
	}
	if became(workload.Finished) {
		logCondition("Job finished", workload.Finished)
		return
	}
	if admission := after.Status.Admission; admission != nil && became(workload.Admitted) {
		logJob(ctx, "Job admitted", after, "clusterQueue", admission.ClusterQueue)
	} else if admission != nil && became(workload.QuotaReserved) {
		logJob(ctx, "Quota reserved", after, "clusterQueue", admission.ClusterQueue)
	}
	if became(workload.Dispatched) {
		logJob(ctx, "Job dispatched", after, "worker", workload.Worker(after))
	}
	// A deactivation replaces the reason of an earlier eviction, or is recorded as one although the job was only waiting.
	if reason := evictionReason(after); reason != "" && reason != evictionReason(before) {
		logCondition("Job evicted", workload.Evicted)
	}
	released := workload.HasQuota(before) && !workload.HasQuota(after)
	if released {
		logJob(ctx, "Quota released", after, "reason", workload.Condition(after, workload.QuotaReserved).Reason)
	}
	// Requeued stays True from one preemption to the next, so the release is then the only sign of the return.
	requeued := became(workload.Requeued) || released && workload.Is(after, workload.Requeued) && workload.Is(after, workload.Evicted)
	switch {
	case !workload.Waits(after):
	case requeued:
		logJob(ctx, "Job requeued", after, "reason", workload.Condition(after, workload.Requeued).Reason)
	case workload.OnHold(before):
		logJob(ctx, "Job requeued", after, "reason", workload.ReasonHoldLifted)
	}
}

func evictionReason(wl *kueue.Workload) string {
	if !workload.Is(wl, workload.Evicted) {
		return ""
	}
	return workload.Condition(wl, workload.Evicted).Reason
}

// logRemoval logs that a write has removed a Workload which had not finished, as happens when its job is deleted.
func logRemoval(ctx context.Context, removed metav1.Object) {
	switch wl, ok := removed.(*kueue.Workload); {
	case !ok || workload.Is(wl, workload.Finished):
	case workload.FromManager(wl):
		logJob(ctx, "Workload removed from a worker", wl)
	default:
		logJob(ctx, "Workload deleted", wl)
	}
}

// startAndStopLines has the log message for each reason of an event that reports the start or stop of a job.
var startAndStopLines = map[string]string{"Started": "Job started", "Stopped": "Job stopped"}

// logStartOrStop logs such an event. Pods have these events too, but get no line, because a job may have thousands.
func logStartOrStop(about *corev1.ObjectReference, reason, message string) {
	if line := startAndStopLines[reason]; line != "" && about.Kind != "Pod" {
		klog.Background().Info(line, "job", klog.KRef(about.Namespace, about.Name), "kind", about.Kind, "cause", message)
	}
}

// logWrite logs any write at -v=2. It gives neither the body nor the text of an error, since either may quote a Secret.
func logWrite(ctx context.Context, verb string, obj any, part Part, changed bool, err error) {
	logger := klog.FromContext(ctx).V(2)
	if !logger.Enabled() {
		return
	}
	kind, name := identify(obj)
	var result, subresource string
	switch {
	case changed:
		result = "Stored"
	case err == nil:
		result = "Unchanged"
	case errors.Is(err, ErrStale) || errors.Is(err, ErrNotLeading):
		result = "NotSent"
	case Refused(err):
		result = cmp.Or(string(apierrors.ReasonForError(err)), "Refused")
	default:
		result = "Unknown"
	}
	if part == Status {
		subresource = "status"
	}
	logger.Info("Write", "verb", verb, "kind", kind, "object", name, "subresource", subresource, "result", result)
}

// identify returns the kind and name of obj. A client's reply to a failed create is empty, or a nil pointer.
func identify(obj any) (kind string, name klog.ObjectRef) {
	value := reflect.Indirect(reflect.ValueOf(obj))
	if !value.IsValid() {
		return "", name
	}
	if meta, ok := obj.(metav1.Object); ok {
		name = klog.KObj(meta)
	}
	if typed, ok := obj.(interface {
		GroupVersionKind() schema.GroupVersionKind
	}); ok {
		kind = typed.GroupVersionKind().Kind
	}
	// Typed clients clear the kind of an object, but its Go type has that name.
	return cmp.Or(kind, value.Type().Name()), name
}
