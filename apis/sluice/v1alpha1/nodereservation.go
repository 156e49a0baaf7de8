package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeReservation keeps some nodes for maintenance, or for the jobs of some LocalQueues. Any other job is placed on them only
// if it ends before the window opens, and is stopped and queued again if it is still there then.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="From",type=string,JSONPath=".spec.from"
// +kubebuilder:printcolumn:name="Until",type=string,JSONPath=".spec.until"
// +kubebuilder:printcolumn:name="LocalQueues",type=string,JSONPath=".spec.localQueues"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type NodeReservation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeReservationSpec `json:"spec"`
}

// NodeReservationList is a list of NodeReservations.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type NodeReservationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeReservation `json:"items"`
}

// NodeReservationSpec says which nodes are reserved when, and for whom.
type NodeReservationSpec struct {
	// The nodes, by their labels. With {} it is all nodes.
	NodeSelector metav1.LabelSelector `json:"nodeSelector"`

	Window `json:",inline"`

	// The LocalQueues, as namespace/name, whose jobs may use the nodes meanwhile. None means maintenance.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	LocalQueues []string `json:"localQueues,omitempty"`
}
