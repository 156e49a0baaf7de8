package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalQueue is the queue that jobs in a namespace name. It leads to a ClusterQueue.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=queue;queues;lq
// +kubebuilder:printcolumn:name="ClusterQueue",type=string,JSONPath=".spec.clusterQueue"
// +kubebuilder:printcolumn:name="Pending Workloads",type=integer,JSONPath=".status.pendingWorkloads"
// +kubebuilder:printcolumn:name="Admitted Workloads",type=integer,JSONPath=".status.admittedWorkloads"
type LocalQueue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec   LocalQueueSpec   `json:"spec"`
	Status LocalQueueStatus `json:"status,omitempty"`
}

// LocalQueueList is a list of LocalQueues.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type LocalQueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LocalQueue `json:"items"`
}

// LocalQueueSpec says where a LocalQueue leads.
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.clusterQueue) || (has(self.clusterQueue) && self.clusterQueue == oldSelf.clusterQueue)",fieldPath=".clusterQueue",message="is immutable"
type LocalQueueSpec struct {
	// The ClusterQueue whose quota this queue's Workloads use. Immutable once set.
	ClusterQueue ObjectName `json:"clusterQueue,omitempty"`

	// Hold admits nothing new and lets admitted Workloads finish. HoldAndDrain evicts them too.
	// +kubebuilder:default=None
	StopPolicy StopPolicy `json:"stopPolicy,omitempty"`

	// This queue's claim against the other LocalQueues of its ClusterQueue.
	FairSharing *FairSharing `json:"fairSharing,omitempty"`
}

// LocalQueueStatus is what a LocalQueue holds now.
type LocalQueueStatus struct {
	// The Active condition says whether the queue admits Workloads, and if not, why.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// How many Workloads wait for quota.
	// +optional
	PendingWorkloads int32 `json:"pendingWorkloads"`

	// How many Workloads have quota, admitted or not.
	// +optional
	ReservingWorkloads int32 `json:"reservingWorkloads"`

	// How many Workloads are admitted and not finished.
	// +optional
	AdmittedWorkloads int32 `json:"admittedWorkloads"`

	// The quota of Workloads with a reservation, admitted or not.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	FlavorsReservation []LocalQueueFlavorUsage `json:"flavorsReservation,omitempty"`

	// The quota of admitted Workloads.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	FlavorsUsage []LocalQueueFlavorUsage `json:"flavorsUsage,omitempty"`

	// Set only while admission fair sharing is on.
	FairSharing *LocalQueueFairSharingStatus `json:"fairSharing,omitempty"`
}

// LocalQueueFlavorUsage is a LocalQueue's use of one flavor.
type LocalQueueFlavorUsage struct {
	// The name of the flavor.
	Name ObjectName `json:"name"`

	// The use of each resource.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Resources []LocalQueueResourceUsage `json:"resources"`
}

// LocalQueueResourceUsage is a LocalQueue's use of one resource in one flavor.
type LocalQueueResourceUsage struct {
	// The name of the resource.
	Name corev1.ResourceName `json:"name"`

	// The amount in use.
	// +optional
	Total resource.Quantity `json:"total"`
}

// LocalQueueFairSharingStatus is the standing of a LocalQueue under fair sharing.
type LocalQueueFairSharingStatus struct {
	// The queue's share, divided by its weight.
	WeightedShare int64 `json:"weightedShare"`

	// The usage that orders this queue against the others of its ClusterQueue.
	AdmissionFairSharingStatus *AdmissionFairSharingStatus `json:"admissionFairSharingStatus,omitempty"`
}

// AdmissionFairSharingStatus is a LocalQueue's past usage.
type AdmissionFairSharingStatus struct {
	// A moving average of the usage, in which old samples fade.
	ConsumedResources corev1.ResourceList `json:"consumedResources"`

	// When the last sample was taken.
	LastUpdate metav1.Time `json:"lastUpdate"`
}
