// Package samples holds a job of each built-in kind that has a CRD, with what its controller would write
// and what Sluice should make of it. Unit tests and those on a real API server share them.
package samples

import (
	_ "embed"
	"log"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Sample is a job that waits. Its first pod set has the node selector disk=ssd, and no other has.
type Sample struct {
	Framework string         `json:"framework"`
	Job       map[string]any `json:"job"`
	// Runtime is the object that a TrainJob names.
	Runtime map[string]any `json:"runtime"`
	PodSets []PodSet       `json:"podSets"`
	// Status has what the kind's controller writes, for a job that is starting, ready, stopped and, if
	// it can end, succeeded and failed. A failure's message contains "failed".
	Status map[string]map[string]any `json:"status"`
}

// PodSet is a pod set that a sample's Workload should have.
type PodSet struct {
	Name  string `json:"name"`
	Count int32  `json:"count"`
	// CPU is what one pod requests.
	CPU string `json:"cpu"`
	// At is the JSON pointer of the object whose nodeSelector a start writes.
	At string `json:"at"`
}

//go:embed samples.yaml
var text []byte

// All returns fresh copies of the samples.
func All() (all []Sample) {
	encoded, err := yaml.YAMLToJSON(text)
	if err == nil {
		err = kjson.Unmarshal(encoded, &all)
	}
	if err != nil {
		log.Fatalf("reading the samples: %v", err)
	}
	return all
}

// Of returns the sample of a kind, such as RayJob.
func Of(kind string) Sample {
	for _, sample := range All() {
		if sample.Kind() == kind {
			return sample
		}
	}
	panic("no sample is a " + kind)
}

// Kind returns the name of the sample's kind.
func (s Sample) Kind() string { return s.Job["kind"].(string) }

// New returns the job, named "job" and labelled for the queue "main".
func (s Sample) New() *unstructured.Unstructured {
	job := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(s.Job)}
	job.SetName("job")
	job.SetLabels(map[string]string{"kueue.x-k8s.io/queue-name": "main"})
	return job
}

// FromTheFuture returns the job with fields that no release knows: at the top, in its spec, in every list
// item and in every pod template. They hold nulls, and an integer that a float cannot.
func (s Sample) FromTheFuture() *unstructured.Unstructured {
	job := s.New()
	inventBelow(job.Object["spec"], true)
	invent(job.Object)
	return job
}

func invent(object map[string]any) {
	object["invented"], object["inventedNull"] = map[string]any{"big": int64(1<<53 + 1), "list": []any{nil}}, nil
}

func inventBelow(value any, here bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			inventBelow(item, true)
		}
	case map[string]any:
		for _, child := range value {
			inventBelow(child, false)
		}
		spec, _ := value["spec"].(map[string]any)
		if here || value["containers"] != nil || spec["containers"] != nil {
			invent(value)
		}
	}
}
