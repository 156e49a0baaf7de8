package gatedpods

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	kjson "k8s.io/apimachinery/pkg/util/json"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// roleHash returns the name that Kueue gives the pod set of such pods, so that either can admit the
// replacements of a group that the other has started.
func roleHash(template []byte) (string, error) {
	var pod corev1.PodTemplateSpec
	if err := kjson.Unmarshal(template, &pod); err != nil {
		return "", err
	}
	reduce := func(containers []corev1.Container) (reduced []object) {
		for _, container := range containers {
			reduced = append(reduced, object{"ports": container.Ports, "resources": object{"requests": container.Resources.Requests}})
		}
		return reduced
	}
	spec := pod.Spec
	shape := object{
		"affinity": spec.Affinity, "containers": reduce(spec.Containers), "initContainers": reduce(spec.InitContainers),
		"nodeSelector": spec.NodeSelector, "overhead": spec.Overhead, "priority": spec.Priority, "resourceClaims": spec.ResourceClaims,
		"runtimeClassName": spec.RuntimeClassName, "tolerations": spec.Tolerations, "topologySpreadConstraints": spec.TopologySpreadConstraints,
	}
	if spec.Resources != nil {
		shape["resources"] = spec.Resources.Requests
	}
	return fmt.Sprintf("%x", sha256.Sum256(jsondoc.Encode(object{"spec": shape})))[:8], nil
}

// shapeOf splits what admission reads of a template into what a pod requests without its overhead, and all else.
// The defaults of LimitRanges are not known here.
func shapeOf(template []byte) (requests corev1.ResourceList, rest *corev1.PodSpec, err error) {
	spec, err := jobkind.PodSpec(template)
	if err != nil {
		return nil, nil, err
	}
	pod, _ := cost.StoredPod(spec, cost.Surroundings{Lenient: true}) // Admission reports a pod that would be refused.
	requests = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	spec.Containers, spec.InitContainers, spec.Resources = nil, nil, nil
	return requests, spec, nil
}

// SameShape reports whether pods of two templates request the same and may run in the same places.
func SameShape(a, b []byte) bool {
	requestsA, placementA, errA := shapeOf(a)
	requestsB, placementB, errB := shapeOf(b)
	return errA == nil && errB == nil && equality.Semantic.DeepEqual(requestsA, requestsB) && equality.Semantic.DeepEqual(placementA, placementB)
}

// shapeDigest returns a digest of what Alike compares.
func shapeDigest(template []byte) (string, error) {
	requests, placement, err := shapeOf(template)
	if err != nil {
		return "", err
	}
	// A quantity keeps the notation that it was written in, so 1Ki and 1024 would encode differently.
	for _, list := range []corev1.ResourceList{requests, placement.Overhead} {
		for name, amount := range list {
			list[name] = *resource.NewDecimalQuantity(*amount.AsDec(), resource.DecimalExponent)
		}
	}
	sum := sha256.Sum256(jsondoc.Encode(object{"requests": requests, "placement": placement}))
	return fmt.Sprintf("%x", sum[:8]), nil
}

// Covers reports whether quota for a pod of one template is enough for a pod of another.
func Covers(reserved, other []byte) bool {
	has, paid, errReserved := shapeOf(reserved)
	needs, wanted, errOther := shapeOf(other)
	if errReserved != nil || errOther != nil || ClaimsMore(reserved, other) {
		return false
	}
	// A template that names a RuntimeClass is charged its overhead, although only a pod spells that out.
	if len(paid.Overhead) > 0 || !ptr.Equal(paid.RuntimeClassName, wanted.RuntimeClassName) {
		addTo(has, paid.Overhead)
		addTo(needs, wanted.Overhead)
	}
	for name, amount := range needs {
		if amount.Cmp(has[name]) > 0 {
			return false
		}
	}
	return true
}

func addTo(sum, more corev1.ResourceList) {
	for name, amount := range more {
		amount.Add(sum[name])
		sum[name] = amount
	}
}

// ClaimsMore reports whether a pod of the other template claims devices that the reserved one does not.
func ClaimsMore(reserved, other []byte) bool {
	count := func(template []byte) int {
		return len(jsondoc.Peek[[]json.RawMessage](template, "spec", "resourceClaims"))
	}
	return count(other) > count(reserved)
}
