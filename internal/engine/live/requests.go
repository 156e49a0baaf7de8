package live

import (
	"encoding/json"
	"unique"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/component-helpers/resource"
)

// Requests is what one pod requests. Pods of one size share the memory, and their Requests are equal by ==.
type Requests struct{ encoded unique.Handle[string] }

// requestsOf counts as kube-scheduler does: a pod that is being resized takes the larger of its two sizes.
func requestsOf(pod *corev1.Pod) Requests {
	list := podresources.PodRequests(pod, podresources.PodResourcesOptions{UseStatusResources: true})
	encoded, _ := json.Marshal(list) // Quantities always encode.
	return Requests{unique.Make(string(encoded))}
}

// List returns a list that the caller may change.
func (r Requests) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	_ = json.Unmarshal([]byte(r.encoded.Value()), &list) // We encoded it.
	return list
}
