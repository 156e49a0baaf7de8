package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cohort is a group of ClusterQueues and other Cohorts that lend each other unused quota.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=co
type Cohort struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec   CohortSpec   `json:"spec"`
	Status CohortStatus `json:"status,omitempty"`
}

// CohortList is a list of Cohorts.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type CohortList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Cohort `json:"items"`
}

// CohortSpec places a Cohort in its tree and gives it quota of its own.
// +kubebuilder:validation:XValidation:rule="has(self.parentName) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))",fieldPath=".resourceGroups",message="borrowingLimit and lendingLimit need a parentName"
type CohortSpec struct {
	// The cohort that this one belongs to. Unset makes it the root of a tree.
	ParentName ObjectName `json:"parentName,omitempty"`

	// Quota that the members share on top of their own. Its limits apply to all members together.
	ResourceGroups ResourceGroups `json:"resourceGroups,omitempty"`

	// This cohort's claim on the unused quota of its parent.
	FairSharing *FairSharing `json:"fairSharing,omitempty"`
}

// CohortStatus is the standing of a Cohort.
type CohortStatus struct {
	// Set only while fair sharing is on.
	FairSharing *FairSharingStatus `json:"fairSharing,omitempty"`
}
