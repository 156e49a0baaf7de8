package workload

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// ElasticityAnnotation, on a slice, is Elasticity as JSON. It is a stored format.
const ElasticityAnnotation = "sluice.dev/elasticity"

// Elasticity is what admission must know of an elastic job beyond its pod sets.
type Elasticity struct {
	// QueuedAt is when the first slice of the chain was created. It is zero on that slice.
	QueuedAt metav1.Time `json:"queuedAt,omitzero"`
	// PodSets has those that the job's kind declares to be elastic.
	PodSets map[string]ElasticPodSet `json:"podSets,omitempty"`
}

// ElasticPodSet says in which ways the size of a pod set may change.
type ElasticPodSet struct {
	// Min is the fewest pods that a preemptor leaves it. If it is nil, none are taken.
	Min *int32 `json:"min,omitempty"`
	// Step is how many pods come and go together, if that is more than one.
	Step int32 `json:"step,omitempty"`
	// IndexLabel is the pod label that numbers those replicas, or the single pods.
	IndexLabel string `json:"indexLabel,omitempty"`
	// AnyFlavor means that the job was started without such pods, so that their template is tied to no flavor.
	AnyFlavor bool `json:"anyFlavor,omitempty"`
}

// ElasticityOf returns that of a slice. It is empty if wl has none that can be read, as one that Kueue has made.
func ElasticityOf(wl *kueue.Workload) (e Elasticity) {
	if text := wl.Annotations[ElasticityAnnotation]; text == "" || json.Unmarshal([]byte(text), &e) != nil {
		return Elasticity{}
	}
	return e
}

// String returns the value of ElasticityAnnotation.
func (e Elasticity) String() string {
	text, _ := json.Marshal(e) // Strings, numbers and times always encode.
	return string(text)
}
