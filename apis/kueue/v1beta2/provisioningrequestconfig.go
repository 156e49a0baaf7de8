package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ProvisioningRequestConfig says how an admission check asks the cluster autoscaler for nodes.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster,shortName=prc
type ProvisioningRequestConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ProvisioningRequestConfigSpec `json:"spec"`
}

// ProvisioningRequestConfigList is a list of ProvisioningRequestConfigs.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type ProvisioningRequestConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ProvisioningRequestConfig `json:"items"`
}

// ProvisioningRequestConfigSpec describes the ProvisioningRequests to create.
type ProvisioningRequestConfigSpec struct {
	// The provisioning class to ask for.
	// +kubebuilder:validation:MinLength=1
	ProvisioningClassName ObjectName `json:"provisioningClassName"`

	// Settings of that class, copied to each request.
	// +kubebuilder:validation:MaxProperties=100
	Parameters map[string]ProvisioningParameter `json:"parameters,omitempty"`

	// Only pod sets that use one of these resources need provisioning. Empty means all pod sets.
	// +listType=set
	// +kubebuilder:validation:MaxItems=100
	ManagedResources []corev1.ResourceName `json:"managedResources,omitempty"`

	// How often and how soon a failed request is repeated.
	// +kubebuilder:default={backoffLimitCount:3,backoffBaseSeconds:60,backoffMaxSeconds:1800}
	RetryStrategy *ProvisioningRetryStrategy `json:"retryStrategy,omitempty"`

	// Changes that steer the pods to the provisioned nodes.
	PodSetUpdates *ProvisioningPodSetUpdates `json:"podSetUpdates,omitempty"`

	// Which pod sets are merged into one entry of the request. Unset merges none.
	PodSetMergePolicy PodSetMergePolicy `json:"podSetMergePolicy,omitempty"`
}

// ProvisioningParameter is the value of one setting of a provisioning class.
// +kubebuilder:validation:MaxLength=255
type ProvisioningParameter = string

// ProvisioningRetryStrategy is an exponential backoff.
type ProvisioningRetryStrategy struct {
	// How many retries are made before the Workload is deactivated.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	BackoffLimitCount *int32 `json:"backoffLimitCount,omitempty"`

	// The wait before the first retry. It doubles each time.
	// +kubebuilder:default=60
	// +kubebuilder:validation:Minimum=0
	BackoffBaseSeconds *int32 `json:"backoffBaseSeconds,omitempty"`

	// The longest wait.
	// +kubebuilder:default=1800
	// +kubebuilder:validation:Minimum=0
	BackoffMaxSeconds *int32 `json:"backoffMaxSeconds,omitempty"`
}

// ProvisioningPodSetUpdates derives changes to pods from a fulfilled request.
type ProvisioningPodSetUpdates struct {
	// Entries to add to the pods' node selector.
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=8
	NodeSelector []ProvisioningNodeSelector `json:"nodeSelector,omitempty"`
}

// ProvisioningNodeSelector is a node selector entry whose value comes from a fulfilled request.
type ProvisioningNodeSelector struct {
	// The node label.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$`
	Key string `json:"key"`

	// The key in the request's status.provisioningClassDetails that holds the value.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=32768
	ValueFromProvisioningClassDetail string `json:"valueFromProvisioningClassDetail"`
}

// PodSetMergePolicy says how alike pod sets must be to be merged.
// +kubebuilder:validation:Enum=IdenticalPodTemplates;IdenticalWorkloadSchedulingRequirements
type PodSetMergePolicy string

// The merge policies.
const (
	IdenticalPodTemplates                   PodSetMergePolicy = "IdenticalPodTemplates"
	IdenticalWorkloadSchedulingRequirements PodSetMergePolicy = "IdenticalWorkloadSchedulingRequirements"
)
