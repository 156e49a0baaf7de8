// Package insight tells people where their jobs stand. It has the answers, and a client that gets them from
// the operator or else from what is stored.
//
// The JSON of the answers is a promise: fields and values may be added, but none is removed or changes its
// meaning. What is not known is absent, and sentences are for people and may change.
package insight

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Object names a job or a queue.
type Object struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	// Part tells apart the pods or groups of a job that are queued separately.
	Part string `json:"part,omitempty"`
}

// Basis says what an answer rests on.
type Basis struct {
	// Time is when the queues were looked at.
	Time metav1.Time `json:"time"`
	// Unanswered says why the operator gave no answer. All else is then what is stored, with no position,
	// estimate or free quota, and no job is Never.
	Unanswered string `json:"unanswered,omitempty"`
	// OnlyNamespace is set if all namespaces were asked for, and the one who asks may see only this one.
	OnlyNamespace string `json:"onlyNamespace,omitempty"`
	// Assumptions are what the estimates rest on.
	Assumptions []string `json:"assumptions,omitempty"`
}

// State is where a job stands.
type State string

const (
	// Waiting starts by itself, but not yet.
	Waiting State = "Waiting"
	// Blocked is on hold, gated, or behind a job that never starts.
	Blocked State = "Blocked"
	// Never would not start even if nothing else ran.
	Never State = "Never"
	// Starting has quota, and waits for admission checks or for its admission to be stored.
	Starting State = "Starting"
	// Running is admitted, and Stopping has been told to give its quota back.
	Running  State = "Running"
	Stopping State = "Stopping"
	// Leftover has ended, and is charged for pods that it has left running.
	Leftover State = "Leftover"

	// The rest are given only by Why. PodsPending is admitted, but not all its pods run.
	PodsPending State = "PodsPending"
	Finished    State = "Finished"
	NotQueued   State = "NotQueued"
)

// Job is one Workload, under the name of its job.
type Job struct {
	Object `json:"job,omitzero"`
	// Hidden stands in for all names of a job that the one who asks may not read.
	Hidden   bool      `json:"hidden,omitempty"`
	Workload string    `json:"workload,omitempty"`
	UID      types.UID `json:"workloadUID,omitempty"`

	LocalQueue   string `json:"localQueue,omitempty"`
	ClusterQueue string `json:"clusterQueue,omitempty"`
	Priority     *int32 `json:"priority,omitempty"`
	// Requests are for all its pods, and Flavors are those that it holds.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Flavors  []string            `json:"flavors,omitempty"`
	Worker   string              `json:"worker,omitempty"`
	// Pods are the first few of its PodCount live pods. They are given if it is stopping, has ended, or is charged for
	// more than its admission.
	Pods     []string `json:"pods,omitempty"`
	PodCount int      `json:"podCount,omitempty"`

	State State  `json:"state"`
	Cause string `json:"cause,omitempty"`
	// Position is its place in the order of its ClusterQueue, from 1.
	Position int `json:"position,omitempty"`

	// QueuedAt is when it was created, or last lost its quota.
	QueuedAt *metav1.Time `json:"queuedAt,omitempty"`
	// Start is when it was admitted, and End when it reaches its time limit.
	Start *metav1.Time `json:"start,omitempty"`
	End   *metav1.Time `json:"end,omitempty"`
	// EstimatedStart and EstimatedEnd are those of its next run.
	EstimatedStart *metav1.Time `json:"estimatedStart,omitempty"`
	EstimatedEnd   *metav1.Time `json:"estimatedEnd,omitempty"`
}

// Why is all that is known of one job.
type Why struct {
	Basis
	Job
	// UnknownStart says why a job that does not run has no EstimatedStart, and Blocker is the job without a
	// time limit whose end it waits for.
	UnknownStart string `json:"unknownStart,omitempty"`
	Blocker      *Job   `json:"blocker,omitempty"`
	NextStep     string `json:"nextStep,omitempty"`

	Needs []Need `json:"needs,omitempty"`
	// Ahead come before it in its ClusterQueue. Holders have quota that it could use, and are in the order of their ends.
	Ahead   Sample `json:"ahead,omitzero"`
	Holders Sample `json:"holders,omitzero"`

	// PodTroubles say why pods of an admitted job do not run.
	PodTroubles []PodTrouble `json:"podTroubles,omitempty"`
	// Notes are likely mistakes, and whatever else is worth knowing.
	Notes []string `json:"notes,omitempty"`
}

// Need is one resource that a job asks for, in one flavor that has it.
type Need struct {
	// Flavor is absent if the ClusterQueue has no quota for the resource.
	Flavor   string              `json:"flavor,omitempty"`
	Resource corev1.ResourceName `json:"resource"`
	Asked    resource.Quantity   `json:"asked"`
	// Free is what the job could have now, and Allowed if nothing else ran. Both include borrowing, and
	// respect the caps of a QueuePolicy.
	Free    resource.Quantity `json:"free"`
	Allowed resource.Quantity `json:"allowed"`
	// Unusable says why the job's pods cannot run on the flavor.
	Unusable string `json:"unusable,omitempty"`
}

// Sample is the first few of Count jobs.
type Sample struct {
	Count int   `json:"count"`
	Items []Job `json:"items,omitempty"`
}

// PodTrouble is one reason for which Count pods do not run.
type PodTrouble struct {
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	Count   int    `json:"count"`
	// Pod is one of them, if they exist.
	Pod string `json:"pod,omitempty"`
}

// Jobs are in the order of their ClusterQueues' names. In each, those that hold quota come first, and then
// the others by position.
type Jobs struct {
	Basis
	Items []Job `json:"items"`
	// Omitted counts those beyond the limit, and Hidden those that the one who asks may not read.
	Omitted int `json:"omitted,omitempty"`
	Hidden  int `json:"hidden,omitempty"`
}

// Queues are a forest: each cohort or ClusterQueue is followed by all that is below it.
type Queues struct {
	Basis
	Items []Queue `json:"items"`
}

// The kinds of Queue.
const (
	Cohort       = "Cohort"
	ClusterQueue = "ClusterQueue"
	LocalQueue   = "LocalQueue"
)

// Queue is a cohort, a ClusterQueue or a LocalQueue.
type Queue struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Parent is the cohort, or for a LocalQueue the ClusterQueue. Depth is 0 at a root.
	Parent string `json:"parent,omitempty"`
	Depth  int    `json:"depth"`
	// Inactive says why it admits nothing.
	Inactive string `json:"inactive,omitempty"`
	// Running counts the jobs below it that hold quota, and Waiting all others.
	Running int     `json:"running"`
	Waiting int     `json:"waiting"`
	Quotas  []Quota `json:"quotas,omitempty"`
}

// Quota is one resource in one flavor. A LocalQueue has only Used. A cohort counts its own quota and what
// its members lend, and what they use of that.
type Quota struct {
	Flavor   string              `json:"flavor"`
	Resource corev1.ResourceName `json:"resource"`
	Used     resource.Quantity   `json:"used"`
	Nominal  *resource.Quantity  `json:"nominal,omitempty"`
	Borrowed *resource.Quantity  `json:"borrowed,omitempty"`
	// Free is what more it could use now, and Allowed what it could use if nothing else ran. Both include borrowing.
	Free    *resource.Quantity `json:"free,omitempty"`
	Allowed *resource.Quantity `json:"allowed,omitempty"`
}

// Queued says whether the operator makes Workloads for a kind of job in a namespace.
type Queued struct {
	Kind      bool `json:"kind"`
	Namespace bool `json:"namespace"`
	Pods      bool `json:"pods"`
}
