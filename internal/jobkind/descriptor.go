// Package jobkind knows jobs only as JSON. A descriptor says where a kind keeps its suspend switch and pod
// templates and how to read its state. Compiled, it turns a job into a compact view, and the view gives
// the patch operations that start and stop the job, so no job is ever decoded into a type and written back.
package jobkind

import (
	"embed"
	"fmt"
	"io/fs"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Descriptor describes a kind of job. Its name is the resource and group, such as jobs.batch.
type Descriptor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              DescriptorSpec `json:"spec"`
}

// DescriptorSpec has paths, which are JSON pointers, and reads, which are CEL over the variable job.
type DescriptorSpec struct {
	// Framework is the name that enables the kind in the configuration.
	Framework string `json:"framework"`
	Group     string `json:"group"`
	Version   string `json:"version"`
	Kind      string `json:"kind"`
	// Suspend is the path of the boolean that keeps the job from running.
	Suspend string `json:"suspend"`
	// ClearOnStop has the paths of status fields that must go before a template can be changed.
	ClearOnStop []string           `json:"clearOnStop,omitempty"`
	PodSets     []PodSetDescriptor `json:"podSets"`
	Succeeded   string             `json:"succeeded"`
	Failed      string             `json:"failed"`
	// Message reads how a job ended. It is evaluated only for one that did.
	Message string `json:"message,omitempty"`
	// Active reads whether the job still has pods.
	Active string `json:"active"`
	// PodsReady reads whether all pods are up. It defaults to true.
	PodsReady string `json:"podsReady,omitempty"`
	// Refuse lists the jobs of this kind that cannot be queued.
	Refuse []Refusal `json:"refuse,omitempty"`
}

// PodSetDescriptor describes a group of equal pods.
type PodSetDescriptor struct {
	Name string `json:"name"`
	// Template is the path of the pod template.
	Template string `json:"template"`
	// OwnLabels are template labels by which the job finds its pods. They stay out of the Workload.
	OwnLabels []string `json:"ownLabels,omitempty"`
	// Count reads how many pods run at once. It defaults to 1.
	Count string `json:"count,omitempty"`
	// Remaining reads how many pods are still to end. Without it, no quota is given back early.
	Remaining string  `json:"remaining,omitempty"`
	Shrink    *Shrink `json:"shrink,omitempty"`
}

// Shrink says how a pod set is started with fewer pods than it asks for.
type Shrink struct {
	// MinCountAnnotation is the annotation with which a job names the fewest pods that it accepts.
	MinCountAnnotation string `json:"minCountAnnotation"`
	// Fields receive the admitted count.
	Fields []ShrinkField `json:"fields"`
}

// ShrinkField is an integer field that follows the admitted count.
type ShrinkField struct {
	Path string `json:"path"`
	// IfAnnotation, when set, names an annotation that must be true for the field to be written.
	IfAnnotation string `json:"ifAnnotation,omitempty"`
}

// Refusal is a condition under which a job cannot be queued, and what to tell its author.
type Refusal struct {
	When    string `json:"when"`
	Message string `json:"message"`
}

//go:embed builtin/*.yaml
var builtinFiles embed.FS

// builtin returns the descriptors that ship with the operator. They are part of the program, so one
// that cannot be read is a bug.
func builtin() []Descriptor {
	names, _ := fs.Glob(builtinFiles, "builtin/*.yaml") // Only a malformed pattern fails.
	descriptors := make([]Descriptor, len(names))
	for i, name := range names {
		text, err := builtinFiles.ReadFile(name)
		if err == nil {
			err = yaml.UnmarshalStrict(text, &descriptors[i])
		}
		if err != nil {
			panic(fmt.Sprintf("reading %s: %v", name, err))
		}
	}
	return descriptors
}

// Frameworks returns the names of the built-in kinds.
func Frameworks() []string {
	var names []string
	for _, descriptor := range builtin() {
		names = append(names, descriptor.Spec.Framework)
	}
	return names
}

// Builtin compiles the built-in kind that has that framework name.
func Builtin(framework string) (*Kind, error) {
	for _, descriptor := range builtin() {
		if descriptor.Spec.Framework == framework {
			return Compile(descriptor)
		}
	}
	return nil, fmt.Errorf("unknown framework %q: the known ones are %q", framework, Frameworks())
}
