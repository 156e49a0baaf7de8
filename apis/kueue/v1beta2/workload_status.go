package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkloadStatus is where a Workload stands.
// +kubebuilder:validation:XValidation:rule="has(self.admission) || !has(self.conditions) || !self.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True')",fieldPath=".admission",reason=FieldValueRequired,message="must be set while QuotaReserved is True"
// +kubebuilder:validation:XValidation:rule="!has(self.clusterName) || !has(self.nominatedClusterNames) || size(self.nominatedClusterNames) == 0",fieldPath=".nominatedClusterNames",message="must be empty when clusterName is set"
type WorkloadStatus struct {
	// QuotaReserved says whether the Workload has quota, and if not, why. Admitted says that its pods may
	// start, Evicted that they must stop, and Finished that the job has ended.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// The quota that is reserved. It is set and removed whole; only its topology fields change in between.
	Admission *Admission `json:"admission,omitempty"`

	// The backoff after an eviction.
	RequeueState *RequeueState `json:"requeueState,omitempty"`

	// Pods that the job no longer needs, whose quota others may use.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=18
	ReclaimablePods []ReclaimablePod `json:"reclaimablePods,omitempty"`

	// The state of each admission check that applies.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	AdmissionChecks []AdmissionCheckState `json:"admissionChecks,omitempty"`

	// What a waiting Workload asks for, after defaults, exclusions and transformations.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=18
	ResourceRequests []PodSetRequest `json:"resourceRequests,omitempty"`

	// How long the Workload was admitted in its earlier runs.
	AccumulatedPastExecutionTimeSeconds *int32 `json:"accumulatedPastExecutionTimeSeconds,omitempty"`

	// Counts of what has happened to the Workload.
	SchedulingStats *SchedulingStats `json:"schedulingStats,omitempty"`

	// The worker clusters to which the Workload is offered.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:items:MaxLength=256
	NominatedClusterNames []string `json:"nominatedClusterNames,omitempty"`

	// The worker cluster that admitted the Workload.
	// +kubebuilder:validation:MaxLength=256
	ClusterName string `json:"clusterName,omitempty"`

	// Nodes of the topology assignment that have failed and need a replacement.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	UnhealthyNodes []UnhealthyNode `json:"unhealthyNodes,omitempty"`

	// The position of each of spec.preemptionGates.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	PreemptionGates []PreemptionGateState `json:"preemptionGates,omitempty"`
}

// Admission is a reservation of quota.
// +kubebuilder:validation:XValidation:rule="(has(self.clusterQueue) ? has(oldSelf.clusterQueue) && self.clusterQueue == oldSelf.clusterQueue : !has(oldSelf.clusterQueue))",fieldPath=".clusterQueue",message="cannot change; remove the admission first"
// +kubebuilder:validation:XValidation:rule="has(self.podSetAssignments) && has(oldSelf.podSetAssignments) ? size(self.podSetAssignments) == size(oldSelf.podSetAssignments) && self.podSetAssignments.all(a, oldSelf.podSetAssignments.exists(b, a.name == b.name)) : (!has(self.podSetAssignments) || size(self.podSetAssignments) == 0) && (!has(oldSelf.podSetAssignments) || size(oldSelf.podSetAssignments) == 0)",fieldPath=".podSetAssignments",message="cannot gain or lose entries; remove the admission first"
type Admission struct {
	// The ClusterQueue that is charged.
	ClusterQueue ObjectName `json:"clusterQueue,omitempty"`

	// What each of spec.podSets got.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=18
	PodSetAssignments []PodSetAssignment `json:"podSetAssignments,omitempty"`
}

// PodSetAssignment is the quota reserved for one pod set.
// +kubebuilder:validation:XValidation:rule="(has(self.count) ? has(oldSelf.count) && self.count == oldSelf.count : !has(oldSelf.count)) && (has(self.flavors) ? self.flavors : {}) == (has(oldSelf.flavors) ? oldSelf.flavors : {})",message="count and flavors cannot change; remove the admission first"
type PodSetAssignment struct {
	// The name of the pod set.
	// +kubebuilder:default=main
	Name PodSetName `json:"name,omitempty"`

	// The flavor from which each resource is taken.
	Flavors map[corev1.ResourceName]ObjectName `json:"flavors,omitempty"`

	// The quota reserved for all the pods together.
	ResourceUsage corev1.ResourceList `json:"resourceUsage,omitempty"`

	// The number of pods admitted. Unset means the pod set's count.
	// +kubebuilder:validation:Minimum=0
	Count *int32 `json:"count,omitempty"`

	// Where the pods are to run.
	TopologyAssignment *TopologyAssignment `json:"topologyAssignment,omitempty"`

	// Pending while the topology assignment waits for nodes to be provisioned.
	DelayedTopologyRequest DelayedTopologyState `json:"delayedTopologyRequest,omitempty"`
}

// RequeueState is the backoff of an evicted Workload.
type RequeueState struct {
	// How many times the Workload was requeued because its pods were not ready in time.
	// +kubebuilder:validation:Minimum=0
	Count *int32 `json:"count,omitempty"`

	// When the Workload returns to its queue.
	RequeueAt *metav1.Time `json:"requeueAt,omitempty"`
}

// ReclaimablePod counts the pods of one pod set that no longer need quota.
type ReclaimablePod struct {
	// The name of the pod set.
	Name PodSetName `json:"name"`

	// The number of pods.
	// +kubebuilder:validation:Minimum=0
	Count int32 `json:"count"`
}

// AdmissionCheckState is the verdict of one admission check on a Workload.
type AdmissionCheckState struct {
	// The name of the AdmissionCheck.
	Name CheckName `json:"name"`

	// Ready lets the Workload start, Retry sends it back to its queue, and Rejected deactivates it.
	State CheckState `json:"state"`

	// When state last changed.
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`

	// The reason for the state, for people to read. It may be empty.
	// +kubebuilder:validation:MaxLength=32768
	Message string `json:"message"`

	// With Retry, how long after lastTransitionTime the Workload returns to its queue.
	// +kubebuilder:validation:Minimum=0
	RequeueAfterSeconds *int32 `json:"requeueAfterSeconds,omitempty"`

	// How many times in a row the check has answered Retry.
	// +kubebuilder:validation:Minimum=0
	RetryCount *int32 `json:"retryCount,omitempty"`

	// Additions to the pod templates, made when the job starts.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=18
	PodSetUpdates []PodSetUpdate `json:"podSetUpdates,omitempty"`
}

// CheckState is the verdict of an admission check.
// +kubebuilder:validation:Enum=Pending;Ready;Retry;Rejected
type CheckState string

// The verdicts.
const (
	CheckPending  CheckState = "Pending"
	CheckReady    CheckState = "Ready"
	CheckRetry    CheckState = "Retry"
	CheckRejected CheckState = "Rejected"
)

// PodSetUpdate is what an admission check adds to one pod template. It cannot replace a value.
type PodSetUpdate struct {
	// The name of the pod set.
	Name PodSetName `json:"name"`

	// Labels to add.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="each key must be a name such as zone or example.com/zone"
	Labels map[string]LabelValue `json:"labels,omitempty"`

	// Annotations to add.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k.lowerAscii()).hasValue())",message="each key must be a name such as zone or example.com/zone"
	Annotations map[string]string `json:"annotations,omitempty"`

	// Node selector entries to add.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="each key must be a name such as zone or example.com/zone"
	NodeSelector map[string]LabelValue `json:"nodeSelector,omitempty"`

	// Tolerations to add.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// PodSetRequest is what one pod set asks for.
type PodSetRequest struct {
	// The name of the pod set.
	Name PodSetName `json:"name"`

	// The requests of all its pods together.
	Resources corev1.ResourceList `json:"resources,omitempty"`
}

// SchedulingStats counts what has happened to a Workload.
type SchedulingStats struct {
	// The evictions, by cause.
	// +listType=map
	// +listMapKey=reason
	// +listMapKey=underlyingCause
	// +kubebuilder:validation:MaxItems=256
	Evictions []EvictionCount `json:"evictions,omitempty"`
}

// EvictionCount counts the evictions that had one cause.
type EvictionCount struct {
	// The reason of the Evicted condition.
	// +kubebuilder:validation:MaxLength=316
	Reason string `json:"reason"`

	// A finer cause. It may be empty.
	// +kubebuilder:validation:MaxLength=316
	UnderlyingCause string `json:"underlyingCause"`

	// The number of evictions.
	// +kubebuilder:validation:Minimum=0
	Count int32 `json:"count"`
}

// UnhealthyNode is a failed node.
type UnhealthyNode struct {
	// The name of the node.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
}

// PreemptionGateState is the position of one preemption gate.
type PreemptionGateState struct {
	// The name of the gate.
	Name GateName `json:"name"`

	// A closed gate keeps the Workload from preempting.
	Position GatePosition `json:"position"`

	// When position last changed.
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
}

// GatePosition says whether a preemption gate is open.
// +kubebuilder:validation:Enum=Closed;Open
type GatePosition string

// The positions of a gate.
const (
	GateClosed GatePosition = "Closed"
	GateOpen   GatePosition = "Open"
)
