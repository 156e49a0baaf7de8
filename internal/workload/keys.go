// Package workload names the states of a Workload, and has a pure function for each change of state. Controllers
// communicate only through stored Workloads, so they all use this package to agree on what a state means. Package
// lifecycle decides when to make which change.
package workload

// Labels and annotations that users put on jobs.
const (
	QueueLabel         = "kueue.x-k8s.io/queue-name"
	PriorityClassLabel = "kueue.x-k8s.io/priority-class"
	MaxExecTimeLabel   = "kueue.x-k8s.io/max-exec-time-seconds"
	GatesAnnotation    = "kueue.x-k8s.io/admission-gated-by"
	// ForceDeleteAnnotation, on a pod, allows its deletion by force when its node is unreachable.
	ForceDeleteAnnotation = "kueue.x-k8s.io/safe-to-forcefully-delete"
)

// What a start puts on every pod.
const (
	PodSetLabel       = "kueue.x-k8s.io/podset"
	LocalQueueLabel   = "kueue.x-k8s.io/local-queue-name"
	ClusterQueueLabel = "kueue.x-k8s.io/cluster-queue-name"
	// NameAnnotation names the Workload under which the pod was started.
	NameAnnotation = "kueue.x-k8s.io/workload"
)

// The scheduling gates that Sluice puts on pods.
const (
	// AdmissionGate keeps a pod from being scheduled until its Workload is admitted.
	AdmissionGate = "kueue.x-k8s.io/admission"
	// TopologyGate keeps a pod from being scheduled until it has been given a domain of its Workload's topology assignment.
	TopologyGate = "kueue.x-k8s.io/topology"
)

const (
	// JobUIDLabel on a Workload is the UID of the job that it was made for.
	JobUIDLabel = "kueue.x-k8s.io/job-uid"
	// GroupAnnotation marks the Workload of a pod group, a StatefulSet or a group of a LeaderWorkerSet.
	GroupAnnotation = "kueue.x-k8s.io/is-group-workload"
	// WantedAnnotation, on the Workload of a StatefulSet that has given quota back, is the number of pods that it needs
	// now. Admission charges them again once there is room, and evicts nothing. It is a stored format.
	WantedAnnotation = "sluice.dev/wanted-pods"
	// Finalizer keeps a Workload, ClusterQueue, ResourceFlavor or AdmissionCheck while it is in use.
	Finalizer = "kueue.x-k8s.io/resource-in-use"
)

// The kinds that spec.priorityClassRef can name.
const (
	WorkloadPriorityClassKind = "WorkloadPriorityClass"
	PodPriorityClassKind      = "PriorityClass"
)

// Condition types.
const (
	QuotaReserved             = "QuotaReserved"
	Admitted                  = "Admitted"
	Evicted                   = "Evicted"
	Preempted                 = "Preempted"
	Requeued                  = "Requeued"
	DeactivationTarget        = "DeactivationTarget"
	PodsReady                 = "PodsReady"
	Finished                  = "Finished"
	WaitingForReplacementPods = "WaitingForReplacementPods"

	// QuotaHeld marks a preemptor whose victims are still stopping. Its message is an Earmark as JSON.
	QuotaHeld = "sluice.dev/QuotaHeld"
	// PodsWanted marks a Workload whose job restarted and needs its reclaimable pods back. The job's
	// controller sets it. Admission then either charges those pods again or evicts the Workload.
	PodsWanted = "sluice.dev/PodsWanted"
)

// Reasons of QuotaReserved=False.
const (
	ReasonPending        = "Pending"
	ReasonInadmissible   = "Inadmissible"
	ReasonWaiting        = "Waiting"
	ReasonAdmissionGated = "AdmissionGated"
	ReasonOnHold         = "OnHold"
	ReasonRefused        = "DecisionRefused"
)

// Reasons of Evicted=True, which Requeued repeats when the quota is released.
const (
	ReasonPreempted           = "Preempted"
	ReasonPodsReadyTimeout    = "PodsReadyTimeout"
	ReasonAdmissionCheck      = "AdmissionCheck"
	ReasonClusterQueueStopped = "ClusterQueueStopped"
	ReasonLocalQueueStopped   = "LocalQueueStopped"
	ReasonNodeFailures        = "NodeFailures"
	ReasonPodsWanted          = "PodsWanted"
	ReasonBudgetSpent         = "BudgetSpent"
	ReasonNodesReserved       = "NodesReserved"
	ReasonFlavorDrained       = "FlavorDrained"
	ReasonDeactivated         = "Deactivated"
	// DeactivatedDueTo, followed by a cause, is the reason when the operator deactivated the Workload.
	DeactivatedDueTo = "DeactivatedDueTo"
)

// Reasons of Preempted=True.
const (
	ReasonInClusterQueue        = "InClusterQueue"
	ReasonReclamation           = "InCohortReclamation"
	ReasonFairSharing           = "InCohortFairSharing"
	ReasonReclaimWhileBorrowing = "InCohortReclaimWhileBorrowing"
)

// Reasons of PodsReady.
const (
	ReasonWaitForStart    = "WaitForStart"
	ReasonStarted         = "Started"
	ReasonWaitForRecovery = "WaitForRecovery"
	ReasonRecovered       = "Recovered"
	// ReasonProgressing means that nothing is late, though not all pods are up: the job is in an early stage, or is ending.
	ReasonProgressing = "Progressing"
)

// Reasons of Finished=True.
const (
	ReasonSucceeded     = "Succeeded"
	ReasonFailed        = "Failed"
	ReasonFailedToStart = "FailedToStart"
	ReasonOutOfSync     = "OutOfSync"
	ReasonOwnerNotFound = "OwnerNotFound"
)
