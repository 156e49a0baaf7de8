package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// QueueReview is how kubectl sluice puts a question to the operator. It is created as a dry run, a webhook
// fills in the answer, and nothing is stored. Who may create one learns about the jobs and queues of its
// namespace, and about others only as far as they may list them.
//
// +kubebuilder:resource:scope=Namespaced
type QueueReview struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec QueueReviewSpec `json:"spec"`

	// The answer, as JSON in gzip, which spares the API server the decoding of a long list.
	Answer []byte `json:"answer,omitempty"`
}

// Question is what a QueueReview asks for.
//
// +kubebuilder:validation:Enum=Why;Kind;Jobs;Queues;Rules;Trial;Nodes
type Question string

// The questions.
const (
	QuestionWhy    Question = "Why"
	QuestionKind   Question = "Kind"
	QuestionJobs   Question = "Jobs"
	QuestionQueues Question = "Queues"
	QuestionRules  Question = "Rules"
	QuestionTrial  Question = "Trial"
	QuestionNodes  Question = "Nodes"
)

// QueueReviewSpec is one question.
type QueueReviewSpec struct {
	Question Question `json:"question"`

	// For Why: the name of a Workload, and the oldest version of it that the answer may rest on.
	Workload        string `json:"workload,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`

	// For Kind: the kind of job, such as Job.batch, of which to say whether it is queued in this namespace.
	Kind string `json:"kind,omitempty"`

	// For Jobs and Queues: cover every namespace, if the one who asks may list them all.
	AllNamespaces bool `json:"allNamespaces,omitempty"`

	// For Jobs: list only those of this ClusterQueue.
	ClusterQueue string `json:"clusterQueue,omitempty"`

	// For Jobs and Rules: cover only the LocalQueues that have this name.
	LocalQueue string `json:"localQueue,omitempty"`

	// For Jobs: list only this many.
	// +kubebuilder:validation:Minimum=0
	Limit int32 `json:"limit,omitempty"`

	// For Trial: a JSON list of Workloads, of which to say what would become of them if they were created in this namespace now.
	Trial []byte `json:"trial,omitempty"`
}
