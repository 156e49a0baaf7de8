package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterQueue is a pool of quota, with the rules by which Workloads get it.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=cq
// +kubebuilder:printcolumn:name="Cohort",type=string,JSONPath=".spec.cohortName"
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=".spec.queueingStrategy",priority=1
// +kubebuilder:printcolumn:name="Pending Workloads",type=integer,JSONPath=".status.pendingWorkloads"
// +kubebuilder:printcolumn:name="Admitted Workloads",type=integer,JSONPath=".status.admittedWorkloads",priority=1
type ClusterQueue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec   ClusterQueueSpec   `json:"spec"`
	Status ClusterQueueStatus `json:"status,omitempty"`
}

// ClusterQueueList is a list of ClusterQueues.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type ClusterQueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterQueue `json:"items"`
}

// ClusterQueueSpec is a ClusterQueue's quota and policies.
// +kubebuilder:validation:XValidation:rule="has(self.cohortName) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))",fieldPath=".resourceGroups",message="borrowingLimit and lendingLimit need a cohortName"
// +kubebuilder:validation:XValidation:rule="!has(self.resourceGroups) || self.resourceGroups.map(g, size(g.flavors)).sum() <= 256",fieldPath=".resourceGroups",message="at most 256 flavors in all groups together"
// +kubebuilder:validation:XValidation:rule="!has(self.resourceGroups) || self.resourceGroups.map(g, size(g.coveredResources)).sum() <= 256",fieldPath=".resourceGroups",message="at most 256 coveredResources in all groups together"
// +kubebuilder:validation:XValidation:rule="!has(self.resourceGroups) || self.resourceGroups.all(g, size(g.flavors) * size(g.coveredResources) <= 512)",fieldPath=".resourceGroups",message="at most 512 pairs of flavor and resource in one group"
// +kubebuilder:validation:XValidation:rule="has(self.concurrentAdmissionPolicy) ? has(oldSelf.concurrentAdmissionPolicy) && self.concurrentAdmissionPolicy == oldSelf.concurrentAdmissionPolicy : !has(oldSelf.concurrentAdmissionPolicy)",fieldPath=".concurrentAdmissionPolicy",message="is immutable"
type ClusterQueueSpec struct {
	// The quota. A resource or a flavor may be in only one group.
	ResourceGroups ResourceGroups `json:"resourceGroups,omitempty"`

	// The cohort in which this queue lends and borrows unused quota. No Cohort object needs to exist.
	CohortName ObjectName `json:"cohortName,omitempty"`

	// Workloads are ordered by priority, then by age. With StrictFIFO, one that does not fit blocks those
	// behind it. With BestEffortFIFO, they may pass it.
	// +kubebuilder:default=BestEffortFIFO
	QueueingStrategy QueueingStrategy `json:"queueingStrategy,omitempty"`

	// The namespaces whose Workloads may be admitted. Unset selects none, and {} selects all.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Whether to try the next flavor before borrowing or preempting in this one.
	// +kubebuilder:default={}
	FlavorFungibility *FlavorFungibility `json:"flavorFungibility,omitempty"`

	// Which Workloads may be evicted to make room for one that waits in this queue.
	// +kubebuilder:default={}
	Preemption *ClusterQueuePreemption `json:"preemption,omitempty"`

	// The checks that a Workload must pass, after reserving quota, to be admitted.
	AdmissionChecksStrategy *AdmissionChecksStrategy `json:"admissionChecksStrategy,omitempty"`

	// Hold admits nothing new and lets admitted Workloads finish. HoldAndDrain evicts them too.
	// +kubebuilder:default=None
	StopPolicy StopPolicy `json:"stopPolicy,omitempty"`

	// This queue's claim on the unused quota of its cohort.
	FairSharing *FairSharing `json:"fairSharing,omitempty"`

	// Whether the past usage of each LocalQueue affects the order of admission.
	AdmissionScope *AdmissionScope `json:"admissionScope,omitempty"`

	// Lets a Workload pursue several flavors at once. Immutable.
	ConcurrentAdmissionPolicy *ConcurrentAdmissionPolicy `json:"concurrentAdmissionPolicy,omitempty"`
}

// QueueingStrategy says whether a Workload that does not fit blocks those behind it.
// +kubebuilder:validation:Enum=StrictFIFO;BestEffortFIFO
type QueueingStrategy string

// The queueing strategies.
const (
	StrictFIFO     QueueingStrategy = "StrictFIFO"
	BestEffortFIFO QueueingStrategy = "BestEffortFIFO"
)

// FlavorFungibility says when the search through a group's flavors stops.
// +kubebuilder:validation:XValidation:rule="!has(self.preference) || (self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor')",fieldPath=".preference",message="needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor"
type FlavorFungibility struct {
	// What to do at a flavor in which the Workload fits by borrowing.
	// +kubebuilder:default=MayStopSearch
	WhenCanBorrow FungibilityPolicy `json:"whenCanBorrow,omitempty"`

	// What to do at a flavor in which the Workload fits by preempting.
	// +kubebuilder:default=TryNextFlavor
	WhenCanPreempt FungibilityPolicy `json:"whenCanPreempt,omitempty"`

	// Which to choose when every flavor needs borrowing or preemption. Unset prefers borrowing.
	Preference FungibilityPreference `json:"preference,omitempty"`
}

// FungibilityPolicy says whether to settle for a flavor or look further.
// +kubebuilder:validation:Enum=MayStopSearch;TryNextFlavor
type FungibilityPolicy string

// The fungibility policies.
const (
	MayStopSearch FungibilityPolicy = "MayStopSearch"
	TryNextFlavor FungibilityPolicy = "TryNextFlavor"
)

// FungibilityPreference ranks borrowing against preemption.
// +kubebuilder:validation:Enum=BorrowingOverPreemption;PreemptionOverBorrowing
type FungibilityPreference string

// The fungibility preferences.
const (
	BorrowingOverPreemption FungibilityPreference = "BorrowingOverPreemption"
	PreemptionOverBorrowing FungibilityPreference = "PreemptionOverBorrowing"
)

// ClusterQueuePreemption says which Workloads a waiting one may evict.
// +kubebuilder:validation:XValidation:rule="!has(self.borrowWithinCohort) || self.reclaimWithinCohort != 'Never' || self.borrowWithinCohort.policy == 'Never'",fieldPath=".borrowWithinCohort",message="needs a reclaimWithinCohort other than Never"
type ClusterQueuePreemption struct {
	// Which Workloads of other queues in the cohort may be evicted while those queues borrow.
	// +kubebuilder:default=Never
	// +kubebuilder:validation:Enum=Never;LowerPriority;Any
	ReclaimWithinCohort PreemptionPolicy `json:"reclaimWithinCohort,omitempty"`

	// Whether a Workload that has to borrow may itself evict Workloads of other queues.
	// +kubebuilder:default={}
	BorrowWithinCohort *BorrowWithinCohort `json:"borrowWithinCohort,omitempty"`

	// Which Workloads of this queue may be evicted.
	// +kubebuilder:default=Never
	// +kubebuilder:validation:Enum=Never;LowerPriority;LowerOrNewerEqualPriority
	WithinClusterQueue PreemptionPolicy `json:"withinClusterQueue,omitempty"`
}

// BorrowWithinCohort says which Workloads of other queues a borrower may evict.
type BorrowWithinCohort struct {
	// LowerPriority allows evicting Workloads of lower priority.
	// +kubebuilder:default=Never
	// +kubebuilder:validation:Enum=Never;LowerPriority
	Policy PreemptionPolicy `json:"policy,omitempty"`

	// Workloads with a priority above this are spared.
	MaxPriorityThreshold *int32 `json:"maxPriorityThreshold,omitempty"`
}

// PreemptionPolicy selects the Workloads that may be evicted. Each field allows only some of the values.
type PreemptionPolicy string

// The preemption policies.
const (
	PreemptNever                     PreemptionPolicy = "Never"
	PreemptLowerPriority             PreemptionPolicy = "LowerPriority"
	PreemptLowerOrNewerEqualPriority PreemptionPolicy = "LowerOrNewerEqualPriority"
	PreemptAny                       PreemptionPolicy = "Any"
)

// AdmissionChecksStrategy lists the admission checks of a ClusterQueue.
type AdmissionChecksStrategy struct {
	// The checks, each with the flavors that it applies to.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	AdmissionChecks []AdmissionCheckStrategyRule `json:"admissionChecks"`
}

// AdmissionCheckStrategyRule applies one AdmissionCheck.
type AdmissionCheckStrategyRule struct {
	// The name of the AdmissionCheck.
	Name CheckName `json:"name"`

	// The check applies to Workloads that get one of these flavors. Empty means all of the queue's flavors.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	OnFlavors []ObjectName `json:"onFlavors,omitempty"`
}

// AdmissionScope says how the LocalQueues of a ClusterQueue share it.
type AdmissionScope struct {
	// UsageBasedAdmissionFairSharing puts Workloads of the LocalQueue that has used least first.
	AdmissionMode AdmissionMode `json:"admissionMode"`
}

// AdmissionMode says whether past usage affects the order of admission.
// +kubebuilder:validation:Enum=UsageBasedAdmissionFairSharing;NoAdmissionFairSharing
type AdmissionMode string

// The admission modes.
const (
	UsageBasedAdmissionFairSharing AdmissionMode = "UsageBasedAdmissionFairSharing"
	NoAdmissionFairSharing         AdmissionMode = "NoAdmissionFairSharing"
)

// ConcurrentAdmissionPolicy governs Workloads that pursue several flavors at once.
type ConcurrentAdmissionPolicy struct {
	// Whether a running Workload moves when an earlier flavor frees up.
	Migration Migration `json:"migration"`
}

// Migration says whether and where a running Workload may move.
type Migration struct {
	// TryPreferredFlavors moves it to an earlier flavor. RetainFirstAdmission leaves it where it started.
	Mode MigrationMode `json:"mode"`

	// Limits on the move.
	Constraints *MigrationConstraints `json:"constraints,omitempty"`
}

// MigrationMode says whether a running Workload may move to another flavor.
// +kubebuilder:validation:Enum=TryPreferredFlavors;RetainFirstAdmission
// +kubebuilder:validation:MaxLength=253
type MigrationMode string

// The migration modes.
const (
	TryPreferredFlavors  MigrationMode = "TryPreferredFlavors"
	RetainFirstAdmission MigrationMode = "RetainFirstAdmission"
)

// MigrationConstraints limits where a running Workload may move.
type MigrationConstraints struct {
	// Only this flavor and those before it are worth moving to.
	LastAcceptableFlavorName ObjectName `json:"lastAcceptableFlavorName,omitempty"`
}

// ClusterQueueStatus is what a ClusterQueue holds now.
type ClusterQueueStatus struct {
	// The Active condition says whether the queue admits Workloads, and if not, why.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// The quota of Workloads with a reservation, admitted or not.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	FlavorsReservation []FlavorUsage `json:"flavorsReservation,omitempty"`

	// The quota of admitted Workloads.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	FlavorsUsage []FlavorUsage `json:"flavorsUsage,omitempty"`

	// How many Workloads wait for quota.
	// +optional
	PendingWorkloads int32 `json:"pendingWorkloads"`

	// How many Workloads have quota, admitted or not.
	// +optional
	ReservingWorkloads int32 `json:"reservingWorkloads"`

	// How many Workloads are admitted and not finished.
	// +optional
	AdmittedWorkloads int32 `json:"admittedWorkloads"`

	// Set only while fair sharing is on.
	FairSharing *FairSharingStatus `json:"fairSharing,omitempty"`
}

// FlavorUsage is a ClusterQueue's use of one flavor.
type FlavorUsage struct {
	// The name of the flavor.
	Name ObjectName `json:"name"`

	// The use of each resource.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Resources []ResourceUsage `json:"resources"`
}

// ResourceUsage is a ClusterQueue's use of one resource in one flavor.
type ResourceUsage struct {
	// The name of the resource.
	Name corev1.ResourceName `json:"name"`

	// The amount in use, including what is borrowed.
	// +optional
	Total resource.Quantity `json:"total"`

	// The part of total that is above nominalQuota.
	// +optional
	Borrowed resource.Quantity `json:"borrowed"`
}
