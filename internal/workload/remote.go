package workload

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	// MultiKueue is the controller of the admission checks that send jobs to worker clusters, and what such
	// a job has in its managedBy field.
	MultiKueue = "kueue.x-k8s.io/multikueue"
	// OriginLabel names the manager that made an object on a worker.
	OriginLabel = "kueue.x-k8s.io/multikueue-origin"
	// OriginUIDAnnotation is the UID that such an object has on its manager.
	OriginUIDAnnotation = "kueue.x-k8s.io/multikueue-origin-uid"
	// WorkerPodLabel marks the pods that a worker starts for a manager.
	WorkerPodLabel = "kueue.x-k8s.io/multikueue-worker-workload-pod"

	// Dispatched is the condition whose message names the one worker that may have the job. Unlike
	// status.clusterName it outlasts an eviction, until that worker is clean or lost. It is a stored format.
	Dispatched = "sluice.dev/Dispatched"
)

// SetCheckState sets the state of an admission check.
func SetCheckState(check *kueue.AdmissionCheckState, state kueue.CheckState, message string, now time.Time) {
	if check.State != state {
		check.LastTransitionTime = storedTime(now)
	}
	check.State, check.Message = state, strings.ToValidUTF8(message[:min(len(message), longestMessage)], "")
}

// Worker returns the cluster that may have the job of wl, or "".
func Worker(wl *kueue.Workload) string {
	if Is(wl, Dispatched) {
		return Condition(wl, Dispatched).Message
	}
	return ""
}

// LeavingWorker reports whether the job of wl is being taken off a worker. Until that is done it may have pods there,
// whatever its status here says, so wl must neither give up its quota nor be replaced by another Workload.
func LeavingWorker(wl *kueue.Workload) bool { return Worker(wl) != "" && Leaving(wl) }

// Dispatch gives the job of wl to a worker.
func Dispatch(wl *kueue.Workload, worker string, now time.Time) {
	wl.Status.ClusterName, wl.Status.NominatedClusterNames = worker, nil
	removeCondition(wl, PreemptionAllowed)
	SetCondition(wl, Dispatched, true, "WorkerChosen", worker, now)
}

// Undispatch records that no worker is waited for any more. It leaves status.clusterName, without which
// an admitted Workload would be taken for one that may run here.
func Undispatch(wl *kueue.Workload) {
	meta.RemoveStatusCondition(&wl.Status.Conditions, Dispatched)
}

// FromManager reports whether a manager cluster made obj.
func FromManager(obj metav1.Object) bool { return obj.GetLabels()[OriginLabel] != "" }

// Unadopted reports whether wl is a copy that a manager has made on this worker, and no job has adopted yet.
func Unadopted(wl *kueue.Workload) bool {
	return FromManager(wl) && len(wl.OwnerReferences) == 0 && !slices.Contains(wl.Finalizers, Finalizer)
}

// AttemptAnnotation tells the copy that is wanted now from one that a worker has kept while it was lost.
const AttemptAnnotation = "sluice.dev/attempt"
