// Package jobkind knows jobs only as JSON. A descriptor says where a kind keeps its suspend switch and pod
// templates and how to read its state. Compiled, it turns a job into a compact view, and the view gives
// the patch operations that start and stop the job, so no job is ever decoded into a type and written back.
package jobkind

import (
	"github.com/sluice/sluice/apis/sluice/v1alpha1"
)

// Descriptor is a built-in kind: a JobKind, and what a JobKind cannot say.
type Descriptor struct {
	v1alpha1.JobKind `json:",inline"`
	Builtin          Extras `json:"builtin"`
}

type Extras struct {
	// Framework is the name that enables the kind in the configuration.
	Framework string `json:"framework"`
	// Hook names the Go code for a kind whose pods are not simply made from templates in the job.
	Hook string `json:"hook"`
	// SecondSwitch is the path of a field that is always set like the suspend switch.
	SecondSwitch v1alpha1.Path `json:"secondSwitch"`
	// ClearOnStop has the paths of status fields that must go before a template can be changed.
	ClearOnStop []v1alpha1.Path `json:"clearOnStop"`
	// OwnLabels are template labels by which the job finds its pods. They stay out of the Workload.
	OwnLabels []string `json:"ownLabels"`
	// KeptChildLabel has the job's name on the batch Jobs that its controller keeps through a stop.
	KeptChildLabel string `json:"keptChildLabel"`
	// Forwarded has the paths of fields whose edits reach a job that runs on a worker cluster.
	Forwarded []v1alpha1.Path `json:"forwarded"`
	// Growing has the paths of status counters that the API server does not let go down.
	Growing []v1alpha1.Path `json:"growing"`
	// SaysSuspended is whether a job needs the condition Suspended before its template can be changed.
	SaysSuspended bool `json:"saysSuspended"`
	// CountsSucceededPods is whether remaining goes down with each single pod that succeeds.
	CountsSucceededPods bool `json:"countsSucceededPods"`
	// MinCountAnnotation is the annotation with which a job of one pod set names the fewest pods that it
	// accepts. The ShrinkFields then receive the admitted count.
	MinCountAnnotation string `json:"minCountAnnotation"`
	ShrinkFields       []struct {
		Path v1alpha1.Path `json:"path"`
		// IfAnnotation, when set, names an annotation that must be true for the field to be written.
		IfAnnotation string `json:"ifAnnotation"`
	} `json:"shrinkFields"`
}
