package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// UsageLedger adds up what the jobs of the LocalQueue of the same name have used. The operator writes it, and
// it outlives the queue.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:printcolumn:name="Counted Until",type=string,JSONPath=".countedUntil"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type UsageLedger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// No time before this is ever counted again.
	CountedUntil metav1.Time `json:"countedUntil"`

	// The runs that have been counted beyond countedUntil, and how far. A key is a Workload's UID, followed by "/pods" for
	// what its pods took beyond its admission.
	CountedAhead map[string]metav1.Time `json:"countedAhead,omitempty"`

	// The sums, by month and then by flavor.
	// +listType=atomic
	Entries []UsageEntry `json:"entries,omitempty"`

	// The ClusterQueues that spending has sums for.
	// +listType=atomic
	ClusterQueues []string `json:"clusterQueues,omitempty"`

	// What budgets go by: the sums of this month, quarter and year for each ClusterQueue and user, as JSON in gzip.
	Spending []byte `json:"spending,omitempty"`

	// The latest days and ended jobs, as JSON in gzip. Older ones are in UsagePages.
	Recent []byte `json:"recent,omitempty"`

	// Set on a ledger in the operator's namespace that keeps the spending of one whose namespace was deleted.
	KeptFor *KeptLedger `json:"keptFor,omitempty"`
}

// UsageLedgerList is a list of UsageLedgers.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type UsageLedgerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []UsageLedger `json:"items"`
}

// UsageMonthLayout is the time layout of a UsageEntry's Month. Months in this layout sort as text.
const UsageMonthLayout = "2006-01"

// UsageEntry is what was used of one flavor in one month.
type UsageEntry struct {
	// The calendar month in UTC, such as 2026-01.
	// +kubebuilder:validation:Pattern=`^[0-9]{4}-(0[1-9]|1[0-2])$`
	Month string `json:"month"`

	// The name of the ResourceFlavor.
	Flavor string `json:"flavor"`

	// Each resource's amount, in cores, bytes or pieces, times the seconds for which it was held.
	ResourceSeconds corev1.ResourceList `json:"resourceSeconds"`
}

// KeptLedger names a UsageLedger that was deleted with its namespace.
type KeptLedger struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}
