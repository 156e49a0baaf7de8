package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ResourceFlavor is one kind of node, such as a GPU model or spot capacity, in which quota can be given.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster,shortName=flavor;flavors;rf
type ResourceFlavor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec ResourceFlavorSpec `json:"spec"`
}

// ResourceFlavorList is a list of ResourceFlavors.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type ResourceFlavorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ResourceFlavor `json:"items"`
}

// ResourceFlavorSpec says which nodes belong to a flavor and who may use them.
// +kubebuilder:validation:XValidation:rule="!has(self.topologyName) || (has(self.nodeLabels) && size(self.nodeLabels) > 0)",fieldPath=".nodeLabels",message="needs at least one label when topologyName is set"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.topologyName) || (has(self.topologyName) && self.topologyName == oldSelf.topologyName)",fieldPath=".topologyName",message="is immutable"
type ResourceFlavorSpec struct {
	// The labels of the flavor's nodes. A pod set gets the flavor only if its node selector and affinity
	// allow them, and they are added to its node selector when it starts.
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=8
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="each key must be a label name, such as zone or example.com/zone"
	NodeLabels map[string]LabelValue `json:"nodeLabels,omitempty"`

	// The taints of the flavor's nodes. A pod set gets the flavor only if it tolerates those with effect
	// NoSchedule or NoExecute.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.key == b.key && a.effect == b.effect))",message="must not repeat a key with the same effect"
	NodeTaints []corev1.Taint `json:"nodeTaints,omitempty"`

	// Tolerations that are added to the pods that get this flavor.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// The Topology of the flavor's nodes. Once it is set, it is immutable.
	TopologyName ObjectName `json:"topologyName,omitempty"`
}
