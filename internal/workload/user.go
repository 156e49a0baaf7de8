package workload

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// The webhooks write these annotations on a job, and its Workloads get a copy. They are a stored format.
const (
	// UserAnnotation names who submitted the job.
	UserAnnotation = "sluice.dev/user"
	// PriorityByAnnotation is a PriorityChoice as JSON. Only a job that names a priority class has it.
	PriorityByAnnotation = "sluice.dev/priority-by"
)

// UserAnnotations are both of them.
var UserAnnotations = []string{UserAnnotation, PriorityByAnnotation}

// User returns who submitted a job or Workload, or "" if that is not known.
func User(obj metav1.Object) string { return obj.GetAnnotations()[UserAnnotation] }

// DefaultClass is the WorkloadPriorityClass of the jobs that name none, under the feature gate WorkloadPriorityClassDefaulting.
const DefaultClass = "default"

// PriorityChoice says who gave a job its priority class. It is stored because only the request itself shows a person's groups.
type PriorityChoice struct {
	Class  string   `json:"class"`
	User   string   `json:"user"`
	Groups []string `json:"groups,omitempty"`
}

func (c PriorityChoice) String() string {
	text, _ := json.Marshal(c) // Strings always encode.
	return string(text)
}

// Submitter is what a job's annotations say about the people behind it, with the priority class that it has now.
type Submitter struct{ User, Class, priorityBy string }

// SubmitterIn reads the annotations of a job that has that class.
func SubmitterIn(annotations map[string]string, class string) Submitter {
	return Submitter{User: annotations[UserAnnotation], Class: class, priorityBy: annotations[PriorityByAnnotation]}
}

// SubmitterOf is SubmitterIn for a Workload.
func SubmitterOf(wl *kueue.Workload) Submitter {
	return SubmitterIn(wl.Annotations, ptr.Deref(wl.Spec.PriorityClassRef, kueue.PriorityClassRef{}).Name)
}

// Choice returns who answers for the class. If the record is missing, or is about another class, that is the job's user without any group.
// Any record counts for DefaultClass, since a job that is given that may have the record of its CronJob or gateway, which is about its pods' class.
func (s Submitter) Choice() (choice PriorityChoice) {
	if json.Unmarshal([]byte(s.priorityBy), &choice) != nil || choice.Class != s.Class && s.Class != DefaultClass {
		return PriorityChoice{Class: s.Class, User: s.User}
	}
	return choice
}

// Key returns a text that only an equal Submitter has.
func (s Submitter) Key() string {
	if s == (Submitter{}) {
		return ""
	}
	return fmt.Sprintf("%q%q%q", s.User, s.Class, s.priorityBy)
}

// PodClassOf returns the PriorityClass that a pod template names, or "".
func PodClassOf(template []byte) string {
	return jsondoc.Peek[string](template, "spec", "priorityClassName")
}
