package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Topology describes how nodes are grouped, such as into blocks and racks.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster,shortName=topo
type Topology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TopologySpec `json:"spec"`
}

// TopologyList is a list of Topologies.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type TopologyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Topology `json:"items"`
}

// TopologySpec lists the levels of a Topology.
type TopologySpec struct {
	// The levels, from the widest to the narrowest. They can change only if the last is kubernetes.io/hostname, before and after.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self == oldSelf || [self, oldSelf].all(levels, levels.exists(l, l.nodeLabel == 'kubernetes.io/hostname'))",message="can change only if the last level is kubernetes.io/hostname, before and after"
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))",message="must not repeat a nodeLabel"
	// +kubebuilder:validation:XValidation:rule="self.all(i, l, l.nodeLabel != 'kubernetes.io/hostname' || i == size(self) - 1)",message="kubernetes.io/hostname can only be the last level"
	Levels []TopologyLevel `json:"levels"`
}

// TopologyLevel is one level of a Topology.
type TopologyLevel struct {
	// The node label whose value says which domain of this level a node is in.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$`
	NodeLabel string `json:"nodeLabel"`
}
