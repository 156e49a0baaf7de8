package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MultiKueueConfig is the set of worker clusters behind a MultiKueue admission check.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster,shortName=mkconf
type MultiKueueConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec MultiKueueConfigSpec `json:"spec"`
}

// MultiKueueConfigList is a list of MultiKueueConfigs.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type MultiKueueConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []MultiKueueConfig `json:"items"`
}

// MultiKueueConfigSpec lists worker clusters.
type MultiKueueConfigSpec struct {
	// The names of MultiKueueClusters.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a == b))",message="must not name a cluster twice"
	Clusters []string `json:"clusters"`

	// Whether the manager's quota is set by hand or follows the quota of the workers.
	QuotaManagement QuotaManagement `json:"quotaManagement,omitempty"`
}

// QuotaManagement says who sets the quota of a manager cluster.
// +kubebuilder:validation:Enum=Manual;Automated
type QuotaManagement string

// The ways to manage quota.
const (
	QuotaManagementManual    QuotaManagement = "Manual"
	QuotaManagementAutomated QuotaManagement = "Automated"
)
