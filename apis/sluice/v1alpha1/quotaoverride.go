package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// QuotaOverride replaces the nominalQuota of some ClusterQueues for a while. It begins and ends by itself, and edits no
// ClusterQueue. Of two that overlap, the one that begins later counts, or else the one whose name sorts last.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="From",type=string,JSONPath=".spec.from"
// +kubebuilder:printcolumn:name="Until",type=string,JSONPath=".spec.until"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type QuotaOverride struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec QuotaOverrideSpec `json:"spec"`
}

// QuotaOverrideList is a list of QuotaOverrides.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type QuotaOverrideList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []QuotaOverride `json:"items"`
}

// Window is a stretch of time. Its times are written like 2027-03-01T08:00:00Z or 2027-03-01T09:00:00+01:00.
type Window struct {
	// When it begins. Unset means when the object is created.
	From *metav1.Time `json:"from,omitempty"`

	// When it ends.
	Until metav1.Time `json:"until"`
}

// QuotaOverrideSpec says which quotas hold when.
type QuotaOverrideSpec struct {
	Window `json:",inline"`

	// The quotas, which all change at the same instant.
	// +listType=map
	// +listMapKey=clusterQueue
	// +listMapKey=flavor
	// +listMapKey=resource
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=2000
	Quotas []OverriddenQuota `json:"quotas"`
}

// OverriddenQuota is the quota of one resource in one flavor of a ClusterQueue, which must list that resource and flavor.
type OverriddenQuota struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClusterQueue string `json:"clusterQueue"`

	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Flavor string `json:"flavor"`

	Resource corev1.ResourceName `json:"resource"`

	// What takes the place of the ClusterQueue's nominalQuota. Its borrowingLimit and lendingLimit stay.
	NominalQuota resource.Quantity `json:"nominalQuota"`
}
