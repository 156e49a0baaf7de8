// Package jobkind reads and patches jobs of any kind that has a suspend switch. It knows them only as JSON, and has no
// client.
//
// A Descriptor says where a kind keeps its switch and pod templates, and how to read its state. It is compiled to a Kind,
// which reads a job into a Job, a compact view. The view gives the patch operations that start and stop the job, so no
// field is lost by decoding a job into a type and writing it back. A "start" is the write that resumes a job and adds an
// Injection to each pod template. It also stores a Record of what it added, which a stop uses to undo it.
package jobkind

import (
	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Descriptor describes a kind of job. A user's kind has only the JobKind.
type Descriptor struct {
	v1alpha1.JobKind `json:",inline"`
	Builtin          Extras `json:"builtin"`
}

// Extras are the settings that only a built-in kind can have.
type Extras struct {
	// Framework is the name that enables the kind in the configuration.
	Framework string `json:"framework"`
	// HookName names the Go code for a kind whose pods are not simply made from templates in the job.
	HookName string `json:"hook"`
	// StartsApart is whether a start is written beside the pod templates, in a part of the job that has nothing else.
	StartsApart bool `json:"startsApart"`
	// SecondSwitch is a field that is always given the same value as the suspend switch.
	SecondSwitch jsondoc.Pointer `json:"secondSwitch"`
	// ClearOnStop lists the status fields that must be removed before the API server lets a template change.
	ClearOnStop []jsondoc.Pointer `json:"clearOnStop"`
	// SwitchIgnoredIn is a state in which the kind's controller does not look at the switch. A stop moves the job on from it.
	SwitchIgnoredIn *struct {
		Path jsondoc.Pointer `json:"path"`
		From string          `json:"from"`
		To   string          `json:"to"`
	} `json:"switchIgnoredIn"`
	// OwnLabels are template labels by which the job finds its pods. They are not copied to the Workload.
	OwnLabels []string `json:"ownLabels"`
	// KeptChildLabel is the label with the job's name on the batch Jobs that its controller keeps while it is suspended.
	KeptChildLabel string `json:"keptChildLabel"`
	// ResetsKeptChildren is whether Sluice clears the start time of those Jobs, which their controller may lack the right to.
	ResetsKeptChildren bool `json:"resetsKeptChildren"`
	// Forwarded has the paths of fields whose edits reach a job that runs on a worker cluster.
	Forwarded []jsondoc.Pointer `json:"forwarded"`
	// Growing lists the status counters that the API server does not allow to decrease.
	Growing []jsondoc.Pointer `json:"growing"`
	// SaysSuspended is whether a job needs the condition Suspended before its template can be changed.
	SaysSuspended bool `json:"saysSuspended"`
	// CountsSucceededPods is whether remaining goes down with each single pod that succeeds.
	CountsSucceededPods bool `json:"countsSucceededPods"`
	// SizedByChild is the kind of the child job whose size an elastic job has while that exists.
	SizedByChild string `json:"sizedByChild"`
	// SizedByPods is whether an elastic job may make more pods than its spec says, so that only they tell its size.
	SizedByPods bool `json:"sizedByPods"`
	// Autoscaler is the path of the boolean that gives a job an autoscaler of its own.
	Autoscaler jsondoc.Pointer `json:"autoscaler"`
	// ElasticWarnings are told to the author of an elastic job, which is queued all the same.
	ElasticWarnings []v1alpha1.Refusal `json:"elasticWarnings"`
	// Scheduling is the path of the settings from which Kubernetes makes a PodGroup for a job of one pod set.
	Scheduling jsondoc.Pointer `json:"scheduling"`
	// MinCountAnnotation is the annotation with which a job of one pod set names the fewest pods that it
	// accepts. The ShrinkFields then receive the admitted count.
	MinCountAnnotation string `json:"minCountAnnotation"`
	ShrinkFields       []struct {
		Path jsondoc.Pointer `json:"path"`
		// IfAnnotation, when set, names an annotation that must be true for the field to be written.
		IfAnnotation string `json:"ifAnnotation"`
	} `json:"shrinkFields"`
}
