package lint

import (
	"bytes"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// unbuiltKeys are the labels and annotations of Kueue's features that Sluice lacks, and which do no harm when they are ignored.
var unbuiltKeys = [...]struct{ key, lack string }{
	{"kueue.x-k8s.io/safe-to-forcefully-delete", "delete pods by force"},
	{"kueue.x-k8s.io/priority-boost", "boost priorities"},
	{"kueue.x-k8s.io/concurrent-admission-parent", "support concurrent admission"},
	{"kueue.x-k8s.io/workload-allowed-resource-flavors", "support concurrent admission"},
}

// UnbuiltKeys takes an object as compact JSON. It warns of each of the unbuiltKeys anywhere in it, and of each topology annotation that is
// on a job instead of its pods.
func UnbuiltKeys(object []byte) (warnings []string) {
	for _, unbuilt := range unbuiltKeys {
		if bytes.Contains(object, []byte(`"`+unbuilt.key+`":`)) {
			warnings = append(warnings, unbuilt.key+" has no effect: Sluice does not "+unbuilt.lack)
		}
	}
	if !bytes.Contains(object, []byte(`"kueue.x-k8s.io/podset-`)) || jsondoc.Peek[string](object, "kind") == jobkind.PodKind.Kind {
		return warnings
	}
	own := jsondoc.Peek[map[string]string](object, "metadata", "annotations")
	for _, key := range jobkind.TopologyAnnotations() {
		if _, set := own[key]; set {
			warnings = append(warnings, key+" has no effect in metadata.annotations: move it to the pod template")
		}
	}
	return warnings
}
