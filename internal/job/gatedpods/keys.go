// Package gatedpods reads and checks the jobs that have no suspend switch, whose pods wait behind a scheduling gate
// instead: plain Pods, pod groups, and the "parents" Deployment, StatefulSet and LeaderWorkerSet. The webhooks and the pods
// controller share it. Objects stay JSON, and a change to one is a list of patch operations.
package gatedpods

import "github.com/sluice/sluice/internal/workload"

// What Sluice puts on pods.
const (
	// Gate is the scheduling gate that keeps a pod from being scheduled until it is admitted.
	Gate = workload.AdmissionGate
	// ManagedLabel marks the pods that were given the gate. No others are cached.
	ManagedLabel = "kueue.x-k8s.io/managed"
	// ParentAnnotation names the framework of the queued object from whose template a pod was made.
	ParentAnnotation = "kueue.x-k8s.io/pod-suspending-parent"
	// RoleAnnotation names the pod set of a group's member.
	RoleAnnotation = "kueue.x-k8s.io/role-hash"
	// TerminationTarget is the condition that says why a pod is about to be deleted.
	TerminationTarget = "TerminationTarget"
)

// What users put on the members of a pod group.
const (
	// GroupKey is an annotation or a label.
	GroupKey            = "kueue.x-k8s.io/pod-group-name"
	TotalAnnotation     = "kueue.x-k8s.io/pod-group-total-count"
	FastAnnotation      = "kueue.x-k8s.io/pod-group-fast-admission"
	ServingAnnotation   = "kueue.x-k8s.io/pod-group-serving"
	RetriableAnnotation = "kueue.x-k8s.io/retriable-in-group"
	// rankLabel is a member's index, and rankAnnotation names another label to take that from.
	rankLabel      = "kueue.x-k8s.io/pod-group-pod-index"
	rankAnnotation = "kueue.x-k8s.io/pod-group-pod-index-label"
)

// KueueFinalizer is on the pods that were created under Kueue.
const KueueFinalizer = "kueue.x-k8s.io/managed"

// What LeaderWorkerSet's own controller and webhook put on pods.
const (
	// SetLabel names the LeaderWorkerSet of a pod, and IndexLabel its group.
	SetLabel         = "leaderworkerset.sigs.k8s.io/name"
	IndexLabel       = "leaderworkerset.sigs.k8s.io/group-index"
	leaderAnnotation = "leaderworkerset.sigs.k8s.io/leader-name"
)

// Names of pod sets.
const (
	MainRole   = "main"
	leaderRole = "leader"
	workerRole = "worker"
)

const (
	// maxGroupSize keeps a Workload, which names every member as an owner, within the size that etcd stores.
	maxGroupSize = 2000
	// MaxGroups is how many replicas a LeaderWorkerSet may have. Each is a Workload.
	MaxGroups = 10000
)
