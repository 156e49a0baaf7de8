package gatedpods

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	kjson "k8s.io/apimachinery/pkg/util/json"
	resourcehelper "k8s.io/component-helpers/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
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

// shapeOf splits what admission reads of a template into the pod's requests, without its overhead, and the rest of its
// spec. It does not apply the defaults of LimitRanges.
func shapeOf(template []byte) (requests corev1.ResourceList, rest *corev1.PodSpec, err error) {
	pod, err := workload.ReadPod(template)
	if err != nil {
		return nil, nil, err
	}
	return shapeOfPod(pod)
}

func shapeOfPod(read workload.Pod) (requests corev1.ResourceList, rest *corev1.PodSpec, err error) {
	spec, err := read.Spec()
	if err != nil {
		return nil, nil, err
	}
	pod, _ := cost.StoredPod(spec, cost.Surroundings{Lenient: true}) // Admission reports a pod that would be refused.
	requests = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	spec.Containers, spec.InitContainers, spec.Resources = nil, nil, nil
	return requests, spec, nil
}

// SameShape reports whether pods of two templates request the same and may run on the same nodes.
func SameShape(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	requestsA, placementA, errA := shapeOf(a)
	requestsB, placementB, errB := shapeOf(b)
	return errA == nil && errB == nil && equality.Semantic.DeepEqual(requestsA, requestsB) && equality.Semantic.DeepEqual(placementA, placementB)
}

// shapeDigest returns a digest of what SameShape compares.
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

// enlargedAnnotation marks a Workload's template that has the containers of a pod which requested more than its parent's
// template. The value is the shapeDigest of the parent's template. It is a stored format.
const enlargedAnnotation = "sluice.dev/enlarged-from"

// Enlarged returns the pod sets of a parent, each as large as the largest of the pods that podsOf gives for it. A pod
// may be of an older revision, or have a container that a webhook added. A pod set that has no pods yet is expected to
// get the containers that the others got.
func Enlarged(podSets []kueue.PodSet, podsOf func(podSet string) []*Pod) []kueue.PodSet {
	podSets = slices.Clone(podSets)
	added := object{}
	for i, podSet := range podSets {
		size := SizeOf(podSet.Template.Raw)
		for _, pod := range podsOf(podSet.Name) {
			if size.Covers(pod.Size()) {
				continue
			}
			actual := jsondoc.At[object](jsondoc.Decode(pod.Template), "spec")
			podSets[i].Template.Raw = enlarge(podSet.Template.Raw, func(spec object) {
				for _, list := range containerLists() {
					containers := standaloneContainers(actual, list)
					added[list], spec[list] = exceptNamed(containers, jsondoc.At[[]any](spec, list)), containers
				}
				for _, key := range []string{"resources", "overhead", "runtimeClassName", "resourceClaims"} {
					spec[key] = actual[key]
				}
			})
			size = SizeOf(podSets[i].Template.Raw)
		}
	}
	for i, podSet := range podSets {
		if len(added) == 0 || len(podsOf(podSet.Name)) > 0 {
			continue
		}
		podSets[i].Template.Raw = enlarge(podSet.Template.Raw, func(spec object) {
			for _, list := range containerLists() {
				own := jsondoc.At[[]any](spec, list)
				spec[list] = append(own, exceptNamed(jsondoc.At[[]any](added, list), own)...)
			}
		})
	}
	return podSets
}

// EnlargedFrom reports whether Enlarged made a Workload's template from a parent's template of this shape.
func EnlargedFrom(enlarged, template []byte) bool {
	from := jsondoc.Peek[string](enlarged, "metadata", "annotations", enlargedAnnotation)
	if from == "" {
		return false
	}
	digest, err := shapeDigest(template)
	return err == nil && digest == from
}

func containerLists() []string { return []string{"containers", "initContainers"} }

// enlarge returns a template with its spec changed.
func enlarge(template []byte, change func(spec object)) []byte {
	doc := jsondoc.Decode(template)
	spec := jsondoc.At[object](doc, "spec")
	digest, err := shapeDigest(template)
	if err != nil || spec == nil {
		return template // Check reports it.
	}
	change(spec)
	// A merge patch could not store a null.
	maps.DeleteFunc(spec, func(_ string, value any) bool {
		list, isList := value.([]any)
		return value == nil || isList && len(list) == 0
	})
	jsondoc.Put(doc, digest, "metadata", "annotations", enlargedAnnotation)
	return jsondoc.Encode(doc)
}

// standaloneContainers returns a list of a pod's containers without the fields that may refer to the rest of that pod, such as mounts.
func standaloneContainers(spec object, list string) (containers []any) {
	for _, item := range jsondoc.At[[]any](spec, list) {
		container := object{}
		jsondoc.CopyKeys(container, jsondoc.At[object](item), "name", "image", "ports", "resources", "restartPolicy")
		containers = append(containers, container)
	}
	return containers
}

// exceptNamed returns the containers whose names are not among those of others.
func exceptNamed(containers, others []any) []any {
	return slices.DeleteFunc(slices.Clone(containers), func(container any) bool {
		return jsondoc.IndexWhere(others, "name", jsondoc.At[string](container, "name")) >= 0
	})
}
