package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// QueuePolicy adds planning in time, limits on preemption, caps and budgets to the ClusterQueue
// of the same name.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Backfill",type=boolean,JSONPath=".spec.backfill"
// +kubebuilder:printcolumn:name="Active",type=string,JSONPath=".status.conditions[?(@.type=='Active')].status"
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=".status.conditions[?(@.type=='Active')].message"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type QueuePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   QueuePolicySpec   `json:"spec"`
	Status QueuePolicyStatus `json:"status,omitempty"`
}

// QueuePolicyList is a list of QueuePolicies.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type QueuePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []QueuePolicy `json:"items"`
}

// QueuePolicySpec has rules that are each optional. Durations are written like 90s, 10m or 36h.
type QueuePolicySpec struct {
	// The first waiting job that could ever fit gets a slot, at the earliest time that the limits of the
	// running jobs allow. A later job starts only if it ends by then, or uses what that job does not need.
	// This replaces the ClusterQueue's queueingStrategy.
	Backfill bool `json:"backfill,omitempty"`

	// How long each run of a job with no limit of its own may last. It is fixed when the job gets quota.
	// Unset means maxRunTime.
	DefaultRunTime *metav1.Duration `json:"defaultRunTime,omitempty"`

	// A job whose own limit is longer than this is not admitted.
	MaxRunTime *metav1.Duration `json:"maxRunTime,omitempty"`

	// A job of this queue is not preempted until it has been admitted for this long.
	MinRunTime *metav1.Duration `json:"minRunTime,omitempty"`

	// Takes the place of minRunTime when the preemptor is in another ClusterQueue. With 0s, lenders get
	// their quota back at once.
	MinRunTimeBeforeReclaim *metav1.Duration `json:"minRunTimeBeforeReclaim,omitempty"`

	// A job that has been preempted this many times is deactivated instead of queued again.
	// +kubebuilder:validation:Minimum=1
	MaxPreemptions *int32 `json:"maxPreemptions,omitempty"`

	// A job whose pods may take longer than this to stop is not admitted. It bounds how long a preemptor waits.
	MaxGracePeriod *metav1.Duration `json:"maxGracePeriod,omitempty"`

	// Moves a job forward in the queue's order while it waits. Its right to preempt stays as it is.
	Aging *Aging `json:"aging,omitempty"`

	// Caps that hold for each LocalQueue by itself.
	PerLocalQueue *LocalQueueCaps `json:"perLocalQueue,omitempty"`

	// Caps that hold for each user, over all LocalQueues of the ClusterQueue. A job without a user has none.
	PerUser *UserCaps `json:"perUser,omitempty"`

	// The priority classes that only some may use in this queue. All others stay open.
	// +listType=map
	// +listMapKey=priorityClass
	// +kubebuilder:validation:MaxItems=64
	RestrictedPriorities []RestrictedPriority `json:"restrictedPriorities,omitempty"`

	// Within each LocalQueue, the user who has used least goes first. It needs admission fair sharing.
	UsersTakeTurns bool `json:"usersTakeTurns,omitempty"`

	// Allowances of resource-hours. A job starts only if its run time limit fits what each of them has left.
	// +listType=map
	// +listMapKey=per
	// +listMapKey=name
	// +listMapKey=resource
	// +listMapKey=period
	// +kubebuilder:validation:MaxItems=2000
	Budgets []Budget `json:"budgets,omitempty"`
}

// Aging orders the waiting jobs as if the priority of each rose steadily, from when it was submitted.
type Aging struct {
	// The time in which it rises by that much.
	Every metav1.Duration `json:"every"`

	// How much it rises in that time.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	By int32 `json:"by,omitempty"`
}

// Budget is an allowance of one resource, over all flavors, that is renewed with each period.
//
// +kubebuilder:validation:XValidation:rule="self.per != 'ClusterQueue' || size(self.name) == 0",message="a budget per ClusterQueue is for the policy's own, and takes no name"
// +kubebuilder:validation:XValidation:rule="self.per != 'LocalQueue' || self.name.matches('^([a-z0-9-]+/[a-z0-9.-]+)?$')",message="the name of a LocalQueue is written as namespace/name"
type Budget struct {
	// Who has the allowance: the whole ClusterQueue, each LocalQueue, or each user.
	Per BudgetScope `json:"per"`

	// The one LocalQueue, as namespace/name, or the one user that it is for. For those it replaces the budget
	// without a name that has the same per, resource and period.
	// +kubebuilder:default=""
	// +kubebuilder:validation:MaxLength=512
	Name string `json:"name,omitempty"`

	// A resource that the ClusterQueue covers, such as nvidia.com/gpu.
	Resource corev1.ResourceName `json:"resource"`

	// Hours of one core or piece, or of one GiB for memory and storage.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000
	Hours float64 `json:"hours"`

	// The calendar month, quarter or year, in UTC. What is left at its end is not carried over.
	// +kubebuilder:default=Month
	Period BudgetPeriod `json:"period,omitempty"`
}

// BudgetScope says who has a budget.
//
// +kubebuilder:validation:Enum=ClusterQueue;LocalQueue;User
type BudgetScope string

// The scopes of a budget.
const (
	PerClusterQueue BudgetScope = "ClusterQueue"
	PerLocalQueue   BudgetScope = "LocalQueue"
	PerUser         BudgetScope = "User"
)

// BudgetPeriod says how often a budget is renewed.
//
// +kubebuilder:validation:Enum=Month;Quarter;Year
type BudgetPeriod string

// The periods of a budget.
const (
	Month   BudgetPeriod = "Month"
	Quarter BudgetPeriod = "Quarter"
	Year    BudgetPeriod = "Year"
)

// LocalQueueCaps bound the jobs of one LocalQueue together.
type LocalQueueCaps struct {
	// The most jobs that may have quota. Others wait.
	// +kubebuilder:validation:Minimum=1
	MaxRunning *int32 `json:"maxRunning,omitempty"`

	// The most of each resource that they may hold, over all flavors.
	MaxResources corev1.ResourceList `json:"maxResources,omitempty"`

	// The most jobs that may wait for quota. Another is refused when it is submitted.
	// +kubebuilder:validation:Minimum=1
	MaxWaiting *int32 `json:"maxWaiting,omitempty"`
}

// UserCaps bound the jobs of one user together.
type UserCaps struct {
	// The most jobs that may have quota. Others wait.
	// +kubebuilder:validation:Minimum=1
	MaxRunning *int32 `json:"maxRunning,omitempty"`

	// The most of each resource that they may hold, over all flavors.
	MaxResources corev1.ResourceList `json:"maxResources,omitempty"`

	// The most jobs that may wait for quota. Another is refused when it is submitted.
	// +kubebuilder:validation:Minimum=1
	MaxWaiting *int32 `json:"maxWaiting,omitempty"`
}

// RestrictedPriority keeps a priority class for some users and groups. With neither, nobody may use it.
type RestrictedPriority struct {
	// The name of a WorkloadPriorityClass, or of a pod's PriorityClass.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	PriorityClass string `json:"priorityClass"`

	// User names, as kubectl auth whoami shows them.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	Users []string `json:"users,omitempty"`

	// Groups whose members may use the class.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1000
	Groups []string `json:"groups,omitempty"`
}

// QueuePolicyStatus says whether the policy is in force.
type QueuePolicyStatus struct {
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// QueuePolicyActive is the condition that says whether a policy applies to a ClusterQueue.
const QueuePolicyActive = "Active"

// ReasonClusterQueueNotFound is the reason of QueuePolicyActive when it is false.
const ReasonClusterQueueNotFound = "ClusterQueueNotFound"
