package gatedpods

import (
	"bytes"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/workload"
)

// Size is what a pod of some template needs quota for. Reading one is slow, and comparing two is not. It is never changed.
type Size struct {
	// Err says why the template cannot be read.
	Err error
	// requests are without the overhead.
	requests, overhead corev1.ResourceList
	runtimeClass       string
	claims             []workload.PodClaim
}

// SizeOf reads the size of a template.
func SizeOf(template []byte) *Size {
	pod, err := workload.ReadPod(template)
	if err != nil {
		return &Size{Err: err}
	}
	requests, rest, err := shapeOfPod(pod)
	if err != nil {
		return &Size{Err: err}
	}
	return &Size{requests: requests, overhead: rest.Overhead, runtimeClass: pod.RuntimeClassName, claims: pod.ResourceClaims}
}

// Size returns the size of the pod, which is read only once for each version.
func (p *Pod) Size() *Size {
	if p.size.Load() == nil {
		p.size.Store(SizeOf(p.Template))
	}
	return p.size.Load()
}

// Covers reports whether quota for a pod of one template is enough for a pod of another.
func Covers(reserved, other []byte) bool {
	return bytes.Equal(reserved, other) || SizeOf(reserved).Covers(SizeOf(other))
}

// Covers reports whether quota for a pod of this size is enough for a pod of the other.
func (s *Size) Covers(other *Size) bool {
	if s.Err != nil || other.Err != nil || other.ClaimsMore(s) {
		return false
	}
	has, needs := s.requests, other.requests
	// A template that names a RuntimeClass is charged its overhead, although only a pod spells that out.
	if len(s.overhead) > 0 || s.runtimeClass != other.runtimeClass {
		has, needs = s.Requests(), other.Requests()
	}
	for name, amount := range needs {
		if amount.Cmp(has[name]) > 0 {
			return false
		}
	}
	return true
}

// Requests returns the requests with the overhead, in a new list.
func (s *Size) Requests() corev1.ResourceList {
	sum := corev1.ResourceList{}
	maps.Copy(sum, s.requests.DeepCopy())
	for name, amount := range s.overhead {
		amount = amount.DeepCopy()
		amount.Add(sum[name])
		sum[name] = amount
	}
	return sum
}

// ClaimsMore reports whether a pod of this size claims devices that the reserved one does not.
func (s *Size) ClaimsMore(reserved *Size) bool {
	unused := slices.Clone(reserved.claims)
	for _, claim := range s.claims {
		i := slices.Index(unused, claim)
		if i < 0 {
			return true
		}
		unused = slices.Delete(unused, i, i+1)
	}
	return false
}
