package gatedpods

import (
	"encoding/json"
	"maps"
	"slices"

	kjson "k8s.io/apimachinery/pkg/util/json"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// enlargedAnnotation, in a Workload's template, means that it has the containers of a pod which requested more than its
// parent's template. The value is the shapeDigest of the latter. It is a stored format.
const enlargedAnnotation = "sluice.dev/enlarged-from"

// Enlarged returns the pod sets of a parent, each as large as the largest of the pods that podsOf gives for it. A pod
// may be of an older revision, or have a container that a webhook added. A pod set that has no pods yet is expected to
// get the containers that the others got.
func Enlarged(podSets []kueue.PodSet, podsOf func(podSet string) []*Pod) []kueue.PodSet {
	podSets = slices.Clone(podSets)
	added := object{}
	for i, podSet := range podSets {
		for _, pod := range podsOf(podSet.Name) {
			if Covers(podSets[i].Template.Raw, pod.Template) {
				continue
			}
			actual := specOf(pod.Template)
			podSets[i].Template.Raw = enlarge(podSet.Template.Raw, func(spec object) {
				for _, list := range containerLists() {
					containers := reduced(actual, list)
					added[list], spec[list] = without(containers, jsondoc.At[[]any](spec, list)), containers
				}
				for _, key := range []string{"resources", "overhead", "runtimeClassName", "resourceClaims"} {
					spec[key] = actual[key]
				}
			})
		}
	}
	for i, podSet := range podSets {
		if len(added) == 0 || len(podsOf(podSet.Name)) > 0 {
			continue
		}
		podSets[i].Template.Raw = enlarge(podSet.Template.Raw, func(spec object) {
			for _, list := range containerLists() {
				own := jsondoc.At[[]any](spec, list)
				spec[list] = append(own, without(jsondoc.At[[]any](added, list), own)...)
			}
		})
	}
	return podSets
}

// EnlargedFrom reports whether Enlarged has made a Workload's template of a parent's, or of one that is Alike.
func EnlargedFrom(enlarged, template []byte) bool {
	var head struct {
		Metadata struct{ Annotations map[string]string }
	}
	if json.Unmarshal(enlarged, &head) != nil || head.Metadata.Annotations[enlargedAnnotation] == "" {
		return false
	}
	digest, err := shapeDigest(template)
	return err == nil && digest == head.Metadata.Annotations[enlargedAnnotation]
}

func containerLists() []string { return []string{"containers", "initContainers"} }

func specOf(template []byte) object {
	var doc object
	_ = kjson.Unmarshal(template, &doc) // We encoded it.
	return jsondoc.At[object](doc, "spec")
}

// enlarge returns a template with its spec changed.
func enlarge(template []byte, change func(spec object)) []byte {
	var doc object
	digest, err := shapeDigest(template)
	if err != nil || kjson.Unmarshal(template, &doc) != nil || jsondoc.At[object](doc, "spec") == nil {
		return template // Check reports it.
	}
	spec := jsondoc.At[object](doc, "spec")
	change(spec)
	// A merge patch could not store a null.
	maps.DeleteFunc(spec, func(_ string, value any) bool {
		list, isList := value.([]any)
		return value == nil || isList && len(list) == 0
	})
	jsondoc.Put(doc, digest, "metadata", "annotations", enlargedAnnotation)
	return jsondoc.Encode(doc)
}

// reduced returns a list of a pod's containers without what may refer to the rest of that pod, such as its volumes.
func reduced(spec object, list string) (containers []any) {
	for _, item := range jsondoc.At[[]any](spec, list) {
		container := object{}
		for _, key := range []string{"name", "image", "ports", "resources", "restartPolicy"} {
			if value := jsondoc.At[any](item, key); value != nil {
				container[key] = value
			}
		}
		containers = append(containers, container)
	}
	return containers
}

// without returns the containers that have no namesake among others.
func without(containers, others []any) []any {
	return slices.DeleteFunc(slices.Clone(containers), func(container any) bool {
		return slices.ContainsFunc(others, func(other any) bool {
			return jsondoc.At[string](other, "name") == jsondoc.At[string](container, "name")
		})
	})
}
