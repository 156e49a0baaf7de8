// Package api has the answers to a QueueReview, which tell people where their jobs and queues stand. The operator's responder writes them,
// and the plugin's client reads them.
//
// The JSON of the answers is stable: fields and values may be added, but none is removed or changes its meaning. A field whose value is not
// known is absent. Sentences are meant for people and may change.
package api

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

// ReceivedAnnotation is on a QueueReview that the operator has seen, whether or not it has answered.
const ReceivedAnnotation = "sluice.dev/received"

// Object names a job or a queue.
type Object struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	// Part tells apart the pods, groups or growth of a job that are queued separately.
	Part string `json:"part,omitempty"`
}

// Basis says when and from what an answer was made.
type Basis struct {
	// Time is when the queues were looked at.
	Time metav1.Time `json:"time"`
	// Unanswered says why the operator gave no answer. The rest then comes from stored objects alone, so it has no position, estimate or
	// free quota, and no job has the state Never.
	Unanswered string `json:"unanswered,omitempty"`
	// OnlyNamespace is set if the user asked for all namespaces but may see only this one.
	OnlyNamespace string `json:"onlyNamespace,omitempty"`
	// Assumptions are what the forecast assumed in order to make the estimates.
	Assumptions []string `json:"assumptions,omitempty"`
}

// State is where a job stands.
type State string

const (
	// Waiting means that the job will start by itself.
	Waiting State = "Waiting"
	// Blocked means that it is on hold, gated, or behind a job that never starts.
	Blocked State = "Blocked"
	// Never means that it would not start even if nothing else ran.
	Never State = "Never"
	// Starting means that it has quota, and waits for admission checks or for its admission to be stored.
	Starting State = "Starting"
	// Running means that it is admitted, and Stopping that it has been told to give its quota back.
	Running  State = "Running"
	Stopping State = "Stopping"
	// Leftover means that it has ended, but is still charged for pods that it left running.
	Leftover State = "Leftover"

	// Only a Why has the remaining states. PodsPending means that the job is admitted, but not all its pods run.
	PodsPending State = "PodsPending"
	Finished    State = "Finished"
	NotQueued   State = "NotQueued"
)

// Job is one Workload or one chain of slices, under the name of its job.
type Job struct {
	Object `json:"job,omitzero"`
	// Hidden is set, and all names are left out, if the user may not read the job.
	Hidden   bool      `json:"hidden,omitempty"`
	Workload string    `json:"workload,omitempty"`
	UID      types.UID `json:"workloadUID,omitempty"`

	// User is who submitted it, if that is known.
	User         string `json:"user,omitempty"`
	LocalQueue   string `json:"localQueue,omitempty"`
	ClusterQueue string `json:"clusterQueue,omitempty"`
	Priority     *int32 `json:"priority,omitempty"`
	// Requests are the total of all its pods, and Flavors are those in which it has quota.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Flavors  []string            `json:"flavors,omitempty"`
	// PossibleFlavors are those in which a job without quota could get it. Only a list has them.
	PossibleFlavors []string `json:"possibleFlavors,omitempty"`
	Worker          string   `json:"worker,omitempty"`
	// Pods are the first few of its PodCount live pods. They are given if it is stopping, has ended, or is charged for
	// more than its admission.
	Pods     []string `json:"pods,omitempty"`
	PodCount int      `json:"podCount,omitempty"`

	State State `json:"state"`
	// Reason is the Cause in one word, such as Quota, Nodes or Budget. A job that simply runs has none.
	Reason string `json:"reason,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Position is its position in the order of its ClusterQueue, counted from 1.
	Position int `json:"position,omitempty"`

	// QueuedAt is when it was created, or last lost its quota.
	QueuedAt *metav1.Time `json:"queuedAt,omitempty"`
	// Start is when it was admitted, and End when it reaches its time limit.
	Start *metav1.Time `json:"start,omitempty"`
	End   *metav1.Time `json:"end,omitempty"`
	// StopsAt is when a NodeReservation cuts its present run short.
	StopsAt *metav1.Time `json:"stopsAt,omitempty"`
	// EstimatedStart and EstimatedEnd are those of its next run.
	EstimatedStart *metav1.Time `json:"estimatedStart,omitempty"`
	EstimatedEnd   *metav1.Time `json:"estimatedEnd,omitempty"`
	// RoughEstimate means that those are too far ahead to work out in full, and leave out preemption and backfill.
	RoughEstimate bool `json:"roughEstimate,omitempty"`

	// Growth is set while a running job waits for quota for more pods.
	Growth *Growth `json:"growth,omitempty"`
}

// Growth is the pods that an elastic job or a StatefulSet wants beyond those that it has quota for.
type Growth struct {
	Workload string `json:"workload"`
	// Pods have quota, of the WantedPods.
	Pods       int64 `json:"pods"`
	WantedPods int64 `json:"wantedPods"`
	// The rest is as for a Job.
	State          State        `json:"state"`
	Cause          string       `json:"cause,omitempty"`
	Position       int          `json:"position,omitempty"`
	EstimatedStart *metav1.Time `json:"estimatedStart,omitempty"`
	RoughEstimate  bool         `json:"roughEstimate,omitempty"`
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

	// Preemptor is the job that last preempted it, for as long as that has the same Workload or, unless it is elastic, a record.
	Preemptor *Job `json:"preemptor,omitempty"`
	// Nodes are those of its pods that have not ended, by name.
	Nodes []string `json:"nodes,omitempty"`

	Needs []Need `json:"needs,omitempty"`
	// Ahead are the jobs before it in its ClusterQueue. Holders are the jobs that have quota which it could use, the first to end first.
	Ahead   Sample `json:"ahead,omitzero"`
	Holders Sample `json:"holders,omitzero"`

	// PodTroubles say why pods of an admitted job do not run.
	PodTroubles []PodTrouble `json:"podTroubles,omitempty"`
	// Ended is the record of a job that no longer exists.
	Ended *EndedJob `json:"ended,omitempty"`
	// Notes are likely mistakes, and whatever else is worth knowing.
	Notes []string `json:"notes,omitempty"`
}

// EndedJob is one record of the history.
type EndedJob struct {
	Object       `json:"job"`
	Workload     string   `json:"workload"`
	User         string   `json:"user,omitempty"`
	LocalQueue   string   `json:"localQueue"`
	ClusterQueue string   `json:"clusterQueue,omitempty"`
	Priority     int32    `json:"priority"`
	Flavors      []string `json:"flavors,omitempty"`

	// Outcome is Succeeded, Failed, TimedOut, Deleted or Requeued.
	Outcome string `json:"outcome"`
	Message string `json:"message,omitempty"`

	// Start is that of its first run. WaitSeconds is all the time from QueuedAt to End in which it did not run.
	QueuedAt    time.Time `json:"queuedAt"`
	Start       time.Time `json:"start,omitzero"`
	End         time.Time `json:"end"`
	WaitSeconds int64     `json:"waitSeconds"`
	RunSeconds  int64     `json:"runSeconds"`
	Runs        int32     `json:"runs"`
	// Evictions are counted by their cause.
	Evictions     map[string]int32                `json:"evictions,omitempty"`
	ResourceHours map[corev1.ResourceName]float64 `json:"resourceHours"`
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

// Jobs are sorted by the name of their ClusterQueue. Within a queue, the jobs that have quota come first, and the others follow by
// position.
type Jobs struct {
	Basis
	Items []Job `json:"items"`
	// Omitted counts the jobs beyond the limit, and Hidden those that the user may not read.
	Omitted int `json:"omitted,omitempty"`
	Hidden  int `json:"hidden,omitempty"`
}

// Queues are in tree order: each cohort or ClusterQueue is followed by all that is below it.
type Queues struct {
	Basis
	Items []Queue `json:"items"`
	// Budgets are those of these queues, and those of users that the one who asks may know of.
	Budgets []Budget `json:"budgets,omitempty"`
	// Overrides and Reservations are those of these queues that have not ended.
	Overrides    []Override    `json:"overrides,omitempty"`
	Reservations []Reservation `json:"reservations,omitempty"`
}

// Override is one quota of a QuotaOverride.
type Override struct {
	Name string `json:"name"`
	sluice.OverriddenQuota
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// InForce is false before it begins, and while another takes its place.
	InForce bool `json:"inForce"`
}

// Reservation is a NodeReservation.
type Reservation struct {
	Name         string    `json:"name"`
	NodeSelector string    `json:"nodeSelector"`
	From         time.Time `json:"from"`
	Until        time.Time `json:"until"`
	// ClusterQueues are those in the answer that have a flavor with some of the nodes.
	ClusterQueues []string `json:"clusterQueues,omitempty"`
	// LocalQueues are those that may use the nodes and are in the answer, and Others counts the rest. With neither it is for maintenance.
	LocalQueues []string `json:"localQueues,omitempty"`
	Others      int      `json:"others,omitempty"`
}

// Budget is what is left of one holder's budget in the present period. Its amounts are resource-hours.
type Budget struct {
	ClusterQueue string `json:"clusterQueue"`
	// Budget names the holder. Per LocalQueue or user and without a name, it stands for each one that has used nothing yet.
	sluice.Budget
	// Committed is what the jobs that have quota may still use.
	Spent     float64   `json:"spent"`
	Committed float64   `json:"committed"`
	Left      float64   `json:"left"`
	Renewal   time.Time `json:"renewal"`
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
	// Running counts the jobs below it that have quota, and Waiting all others.
	Running int     `json:"running"`
	Waiting int     `json:"waiting"`
	Quotas  []Quota `json:"quotas,omitempty"`
	// WeightedShare is as in the status of a ClusterQueue or cohort. It is absent without fair sharing.
	WeightedShare *int64 `json:"weightedShare,omitempty"`
	// PerUser has the caps of a ClusterQueue's QueuePolicy.
	PerUser *sluice.UserCaps `json:"perUser,omitempty"`
}

// Quota is one resource in one flavor. For a LocalQueue only Used is set. For a cohort, Nominal is its own quota plus what its members
// lend, and Used is how much of that they use.
type Quota struct {
	Flavor   string              `json:"flavor"`
	Resource corev1.ResourceName `json:"resource"`
	Used     resource.Quantity   `json:"used"`
	Nominal  *resource.Quantity  `json:"nominal,omitempty"`
	Borrowed *resource.Quantity  `json:"borrowed,omitempty"`
	// Free is what more it could use now, and Allowed what it could use if nothing else ran. Both include borrowing.
	Free    *resource.Quantity `json:"free,omitempty"`
	Allowed *resource.Quantity `json:"allowed,omitempty"`
	// OnHold means that the flavor admits nothing.
	OnHold bool `json:"onHold,omitempty"`
}

// Queued says whether the operator makes Workloads for a kind of job in a namespace.
type Queued struct {
	Kind      bool `json:"kind"`
	Namespace bool `json:"namespace"`
	Pods      bool `json:"pods"`
}
