package gatedpods

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// WorkloadName returns the name of the Workload of a StatefulSet, or of one group of a LeaderWorkerSet. On a worker
// cluster it is the name that the Workload has on the manager.
func (k *ParentKind) WorkloadName(parent metav1.Object, index int) string {
	name, uid := parent.GetName(), parent.GetUID()
	if origin := parent.GetAnnotations()[workload.OriginUIDAnnotation]; origin != "" && workload.FromManager(parent) {
		uid = types.UID(origin)
	}
	if k == LeaderWorkerSet {
		name = fmt.Sprintf("%s-%d", name, index)
	}
	return jobkind.WorkloadName(k.GVK.GroupKind(), name, uid)
}

// MirrorStatus returns the operations that give a pod, which stays gated on a manager cluster, the status of its copy on a
// worker. With no copy the pod waits again or, if its Workload is over, fails, so that its owner can replace it.
func MirrorStatus(pod, copied *unstructured.Unstructured, over bool) []write.Op {
	here := ReadPod(pod)
	if !here.Waiting() {
		return nil
	}
	var status object
	switch {
	case copied != nil && ReadPod(copied).HasTerminationTarget:
		// The worker is stopping it, and it will run again.
		return nil
	case copied != nil:
		status = maps.Clone(jsondoc.At[object](copied.Object, "status"))
	case over:
		status = object{"phase": string(corev1.PodFailed), "reason": "WorkloadFinished", "message": "The pod no longer exists on its worker cluster"}
	default:
		status = object{"phase": string(corev1.PodPending)}
	}
	if status == nil {
		return nil
	}
	conditions := slices.Clone(jsondoc.At[[]any](status, "conditions"))
	// An autoscaler in the manager cluster would add nodes for a pod that says it is unschedulable.
	if jsondoc.Find(conditions, "type", string(corev1.PodScheduled))["status"] != string(corev1.ConditionTrue) {
		var gated any = object{"type": string(corev1.PodScheduled), "status": string(corev1.ConditionFalse), "reason": corev1.PodReasonSchedulingGated}
		for _, own := range jsondoc.At[[]any](pod.Object, "status", "conditions") {
			if jsondoc.At[string](own, "reason") == corev1.PodReasonSchedulingGated {
				gated = own
			}
		}
		status["conditions"] = append(jsondoc.DeleteWhere(conditions, "type", string(corev1.PodScheduled)), gated)
	}
	// The QoS class is immutable, and a LimitRange on the worker may have given the copy a different one.
	status["qosClass"] = jsondoc.At[string](pod.Object, "status", "qosClass")
	delete(status, "nominatedNodeName")
	return jobkind.SetStatus(pod, status)
}
