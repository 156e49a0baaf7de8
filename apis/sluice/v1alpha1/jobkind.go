package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// JobKind makes a kind of job queueable by saying where it keeps its suspend switch and its pods, and how
// to read its state. Its name is that of the kind's CRD, such as widgets.example.com.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=".spec.kind"
// +kubebuilder:printcolumn:name="Active",type=string,JSONPath=".status.conditions[?(@.type=='Active')].status"
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=".status.conditions[?(@.type=='Active')].message"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:validation:XValidation:rule="self.metadata.name.endsWith('.' + self.spec.group)",message="metadata.name must be the kind's plural, a dot and spec.group, such as widgets.example.com"
type JobKind struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   JobKindSpec   `json:"spec"`
	Status JobKindStatus `json:"status,omitempty"`
}

// JobKindList is a list of JobKinds.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type JobKindList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []JobKind `json:"items"`
}

// Path is a JSON pointer, such as /spec/suspend.
// +kubebuilder:validation:MinLength=2
// +kubebuilder:validation:MaxLength=256
type Path string

// Expression is CEL over the variable job, which is the whole object. Optional syntax is available.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=4096
type Expression string

// JobKindSpec describes a kind of job.
type JobKindSpec struct {
	// The kind's API group. Immutable.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	Group string `json:"group"`

	// The API version that the paths and expressions are written for.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Version string `json:"version"`

	// The kind's name, such as Widget. Immutable.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable"
	Kind string `json:"kind"`

	// The path of the switch that keeps the job from running: a boolean, unless suspendValues is set.
	Suspend Path `json:"suspend"`

	// The values of a switch that is a string.
	SuspendValues *SuspendValues `json:"suspendValues,omitempty"`

	// The job's groups of equal pods, in order. One job may have at most 18.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=18
	PodSets []PodSetSource `json:"podSets"`

	// Reads whether the job has ended well. Without it, no job of this kind does.
	Succeeded Expression `json:"succeeded,omitempty"`

	// Reads whether the job has ended badly. Without it, no job of this kind does.
	Failed Expression `json:"failed,omitempty"`

	// Reads a sentence on how the job ended. It is evaluated only for a job that has.
	Message Expression `json:"message,omitempty"`

	// Reads whether the job has pods. A job that is being stopped keeps its quota until this is false.
	Active Expression `json:"active"`

	// Reads whether all of the job's pods are up. Defaults to true.
	PodsReady Expression `json:"podsReady,omitempty"`

	// Reads the name of the job's PriorityClass. If it is empty, the first that a pod template names counts.
	PriorityClass Expression `json:"priorityClass,omitempty"`

	// Reads whether the job is to be left alone, because it makes no pods of its own. Defaults to false.
	Skip Expression `json:"skip,omitempty"`

	// Reads whether the job cannot run for now. It is then stopped and kept out of its queue. Defaults to false.
	Hold Expression `json:"hold,omitempty"`

	// The jobs of this kind that cannot be queued.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Refuse []Refusal `json:"refuse,omitempty"`

	// The path of the string that names the job's controller. With it, jobs of this kind can run on worker
	// clusters. Their own controller must leave a job alone if this says kueue.x-k8s.io/multikueue.
	ManagedBy Path `json:"managedBy,omitempty"`

	// The name of the kind's own controller. Like an empty managedBy, it is replaced in a queue that has workers.
	// +kubebuilder:validation:MaxLength=253
	OwnController string `json:"ownController,omitempty"`

	// The paths of fields in the spec that a worker cluster is not sent, beside managedBy.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	NotCopied []Path `json:"notCopied,omitempty"`
}

// SuspendValues are the values of a switch that is a string.
// +kubebuilder:validation:XValidation:rule="!has(self.running) || self.running != self.suspended",fieldPath=".running",message="must differ from suspended"
// +kubebuilder:validation:XValidation:rule="!has(self.cancelled) || self.cancelled != self.suspended && (!has(self.running) || self.cancelled != self.running)",fieldPath=".cancelled",message="must differ from suspended and running"
type SuspendValues struct {
	// The value that keeps the job from running.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Suspended string `json:"suspended"`

	// The value that lets the job run. Defaults to the empty string.
	// +kubebuilder:validation:MaxLength=63
	Running string `json:"running,omitempty"`

	// For a kind that cannot be suspended again once it has started, the value that ends a job. An evicted
	// job is then cancelled, and not queued again.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Cancelled string `json:"cancelled,omitempty"`
}

// PodSetSource describes one group of equal pods or, with each, one for every item of a list or map. The other
// paths then start at the item, and expressions can use the variables item and podSet, which is the name.
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.each)",message="set exactly one of name and each"
// +kubebuilder:validation:XValidation:rule="!has(self.nameFrom) || has(self.each)",fieldPath=".nameFrom",message="needs each"
// +kubebuilder:validation:XValidation:rule="has(self.template) != has(self.requests)",message="set exactly one of template and requests"
// +kubebuilder:validation:XValidation:rule="has(self.requests) == has(self.placement)",fieldPath=".placement",message="must be set together with requests"
// +kubebuilder:validation:XValidation:rule="!has(self.elastic) || has(self.template)",fieldPath=".elastic",message="needs template, since the pods are gated"
type PodSetSource struct {
	// The pod set's name.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name,omitempty"`

	// The path of a list or map. If a job has nothing there, it has none of these pod sets.
	Each Path `json:"each,omitempty"`

	// The path of the item's name, which is put in lower case. Defaults to the item's key in a map.
	NameFrom Path `json:"nameFrom,omitempty"`

	// Reads whether the job has this pod set. Defaults to true.
	When Expression `json:"when,omitempty"`

	// The path of the pod template.
	Template Path `json:"template,omitempty"`

	// For a kind with no pod template, reads what one pod needs, as a map such as {"cpu": 2, "memory": "1Gi"}.
	Requests Expression `json:"requests,omitempty"`

	// For a kind with no pod template, the path of the object whose nodeSelector and tolerations its pods get.
	Placement Path `json:"placement,omitempty"`

	// Reads how many pods run at once. Defaults to 1.
	Count Expression `json:"count,omitempty"`

	// Reads how many pods are still to end. Once that is below count, the quota of the rest is given back.
	Remaining Expression `json:"remaining,omitempty"`

	// Reads whether the pods should exist now. Defaults to true.
	Due Expression `json:"due,omitempty"`

	// The pod label that holds each pod's index, for placement by topology.
	// +kubebuilder:validation:MaxLength=317
	IndexLabel string `json:"indexLabel,omitempty"`

	// Reads the index of the first pod. Defaults to 0.
	FirstIndex Expression `json:"firstIndex,omitempty"`

	// How the pods are divided, if their indexes start again in each part.
	SubGroups *SubGroups `json:"subGroups,omitempty"`
	// Says that the number of these pods may change while the job runs. Only a kind with such a pod set takes the
	// annotation kueue.x-k8s.io/elastic-job.
	Elastic *ElasticPods `json:"elastic,omitempty"`
}

// ElasticPods describes pods that a running job can gain and lose. Its controller must make a pod again that has been deleted.
type ElasticPods struct {
	// Reads whether this pod set is one of those. Defaults to true.
	When Expression `json:"when,omitempty"`
	// Reads the fewest pods that a preemptor leaves the job. Without it, that is the job's annotation sluice.dev/min-pods,
	// and a job that has none is not shrunk.
	MinCount Expression `json:"minCount,omitempty"`
	// Reads how many pods make up one replica, and so come and go together. Defaults to 1.
	Step Expression `json:"step,omitempty"`
	// The pod label that holds the index of each pod's replica. Defaults to indexLabel.
	// +kubebuilder:validation:MaxLength=317
	ReplicaLabel string `json:"replicaLabel,omitempty"`
	// The paths of the fields that set the number of pods. Their edits reach a job that runs on a worker cluster.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	SizeFields []Path `json:"sizeFields,omitempty"`
}

// SubGroups are equal parts of a pod set, such as the Jobs made from one template of a JobSet.
type SubGroups struct {
	// The pod label that holds the index of each pod's part.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	IndexLabel string `json:"indexLabel"`

	// Reads the number of parts.
	Count Expression `json:"count"`
}

// Refusal is a condition under which a job cannot be queued.
type Refusal struct {
	// Reads whether the job is refused.
	When Expression `json:"when"`

	// What to tell the job's author.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message"`
}

// JobKindStatus says whether jobs of the kind are being queued.
type JobKindStatus struct {
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
