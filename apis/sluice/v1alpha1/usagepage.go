package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// UsagePage has days or ended jobs that the operator has moved out of a UsageLedger, to keep that small. It never
// changes, and the operator deletes it when it is old. Read it with kubectl sluice usage and kubectl sluice history.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:printcolumn:name="LocalQueue",type=string,JSONPath=".localQueue"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type UsagePage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The name of the LocalQueue and of its ledger.
	LocalQueue string `json:"localQueue"`

	// JSON in gzip. The label sluice.dev/content says whether it has days or jobs.
	Data []byte `json:"data"`
}

// UsagePageList is a list of UsagePages.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type UsagePageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []UsagePage `json:"items"`
}
