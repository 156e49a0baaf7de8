package provisioning

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

type object = map[string]any

// templateFor returns the pod that the autoscaler is to find room for. Fields that we do not know stay as they are.
func templateFor(raw []byte, stored *corev1.Pod, flavors []*kueue.ResourceFlavor) object {
	template := object{}
	_ = kjson.Unmarshal(raw, &template) // The caller has decoded it once already.
	spec := jsondoc.At[object](template, "spec")
	if spec == nil {
		spec = object{}
		template["spec"] = spec
	}
	// The gates will have been lifted by the time the pods need the nodes.
	delete(spec, "schedulingGates")
	for _, flavor := range flavors {
		for key, value := range flavor.Spec.NodeLabels {
			jsondoc.Put(spec, value, "nodeSelector", key)
		}
		for _, toleration := range flavor.Spec.Tolerations {
			list, item := jsondoc.At[[]any](spec, "tolerations"), jsondoc.Decode(jsondoc.Encode(toleration))
			if !slices.ContainsFunc(list, func(other any) bool { return reflect.DeepEqual(other, item) }) {
				spec["tolerations"] = append(list, item)
			}
		}
	}
	// The API server defaults the requests of a pod, but not those of a template.
	cost.CopyDefaults(spec, stored)
	for _, container := range append(items(spec, "initContainers"), items(spec, "containers")...) {
		makeStorable(container, items(spec, "volumes"))
	}
	return template
}

// makeStorable mends what a job's controller would complete, and without which no PodTemplate is valid: some
// kinds name the image elsewhere, and a StatefulSet mounts volumes that its template lacks.
func makeStorable(container object, volumes []object) {
	if jsondoc.At[string](container, "image") == "" {
		container["image"] = "unspecified"
	}
	for _, field := range []string{"volumeMounts", "volumeDevices"} {
		if uses, ok := container[field].([]any); ok {
			container[field] = slices.DeleteFunc(uses, func(item any) bool {
				return !slices.ContainsFunc(volumes, func(volume object) bool { return reflect.DeepEqual(volume["name"], jsondoc.At[any](item, "name")) })
			})
		}
	}
}

func items(parent object, key string) (objects []object) {
	for _, item := range jsondoc.At[[]any](parent, key) {
		if found, ok := item.(object); ok {
			objects = append(objects, found)
		}
	}
	return objects
}
