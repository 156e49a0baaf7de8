package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MultiKueueCluster is a worker cluster to which jobs can be sent.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=mkc
// +kubebuilder:printcolumn:name="Connected",type=string,JSONPath=".status.conditions[?(@.type=='Active')].status"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=".status.conditions[?(@.type=='Active')].message"
type MultiKueueCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   MultiKueueClusterSpec   `json:"spec"`
	Status MultiKueueClusterStatus `json:"status,omitempty"`
}

// MultiKueueClusterList is a list of MultiKueueClusters.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type MultiKueueClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []MultiKueueCluster `json:"items"`
}

// MultiKueueClusterSpec says how to reach a worker cluster.
type MultiKueueClusterSpec struct {
	// Where the address and credentials come from.
	ClusterSource ClusterSource `json:"clusterSource"`
}

// ClusterSource is one of the ways to reach a cluster.
// +kubebuilder:validation:XValidation:rule="has(self.kubeConfig) != has(self.clusterProfileRef)",message="set exactly one of kubeConfig and clusterProfileRef"
type ClusterSource struct {
	// A kubeconfig for the cluster.
	KubeConfig *KubeConfig `json:"kubeConfig,omitempty"`

	// A ClusterProfile that describes the cluster.
	ClusterProfileRef *ClusterProfileRef `json:"clusterProfileRef,omitempty"`
}

// KubeConfig says where a kubeconfig is kept.
type KubeConfig struct {
	// The name of a Secret in the operator's namespace, or the path of a file in its container.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Location string `json:"location"`

	// Which of the two location is.
	// +kubebuilder:default=Secret
	LocationType LocationType `json:"locationType,omitempty"`
}

// LocationType is the kind of place that holds a kubeconfig.
// +kubebuilder:validation:Enum=Secret;Path
type LocationType string

// The location types.
const (
	LocationSecret LocationType = "Secret"
	LocationPath   LocationType = "Path"
)

// ClusterProfileRef refers to a ClusterProfile in the operator's namespace.
type ClusterProfileRef struct {
	// The name of the ClusterProfile.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`
}

// MultiKueueClusterStatus is the state of the connection.
type MultiKueueClusterStatus struct {
	// The Active condition says whether the cluster is connected.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
