package jobkind

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/sluice/sluice/internal/workload"
)

// PodSpec returns the part of a pod template that admission reads. The error names a field that is wrong.
func PodSpec(template []byte) (*corev1.PodSpec, error) {
	pod, err := workload.ReadPod(template)
	if err != nil {
		return nil, err
	}
	return pod.Spec()
}

// SameToAdmission reports whether pods of two templates cost the same and may run in the same places.
func SameToAdmission(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	specA, errA := PodSpec(a)
	specB, errB := PodSpec(b)
	return errA == nil && errB == nil && equality.Semantic.DeepEqual(specA, specB)
}
