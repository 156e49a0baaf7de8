package cost

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

type object = map[string]any

// CopyDefaults gives the JSON of a pod's spec the requests, limits and overhead that it lacks and its stored pod has.
// All else stays as it is written, so that a field from a newer release survives.
func CopyDefaults(spec map[string]any, stored *corev1.Pod) {
	for who, resources := range containers(stored) {
		if list := jsondoc.At[[]any](spec, who.list); who.index < len(list) {
			copyResources(jsondoc.At[object](list[who.index]), resources)
		}
	}
	if stored.Spec.Resources != nil {
		copyResources(spec, stored.Spec.Resources)
	}
	for name := range stored.Spec.Overhead {
		setMissing(spec, text(stored.Spec.Overhead, name), "overhead", string(name))
	}
}

func copyResources(parent object, stored *corev1.ResourceRequirements) {
	for name := range stored.Limits {
		setMissing(parent, text(stored.Limits, name), "resources", "limits", string(name))
	}
	for name, request := range stored.Requests {
		var value any = request.String()
		if has(stored.Limits, name) && request.Equal(stored.Limits[name]) {
			// The limit's own spelling is kept, because digests of such templates are stored.
			value = jsondoc.At[object](parent, "resources", "limits")[string(name)]
		}
		setMissing(parent, value, "resources", "requests", string(name))
	}
}

// setMissing stores a value at a path unless one is there, and creates the objects that lead to it.
func setMissing(parent object, value any, path ...string) {
	switch key := path[0]; {
	case parent == nil:
	case len(path) > 1:
		if jsondoc.At[object](parent, key) == nil {
			parent[key] = object{}
		}
		setMissing(jsondoc.At[object](parent, key), value, path[1:]...)
	case parent[key] == nil:
		parent[key] = value
	}
}
