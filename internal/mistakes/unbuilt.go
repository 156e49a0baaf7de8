package mistakes

import "bytes"

// unbuiltKeys are the labels and annotations of Kueue's features that Sluice lacks, and which do no harm when they are ignored.
var unbuiltKeys = [...]struct{ key, lack string }{
	{"kueue.x-k8s.io/safe-to-forcefully-delete", "delete pods by force"},
	{"kueue.x-k8s.io/priority-boost", "boost priorities"},
	{"kueue.x-k8s.io/concurrent-admission-parent", "support concurrent admission"},
	{"kueue.x-k8s.io/workload-allowed-resource-flavors", "support concurrent admission"},
}

// UnbuiltKeys returns a warning for each such key anywhere in an object, which is compact JSON.
func UnbuiltKeys(object []byte) (warnings []string) {
	for _, unbuilt := range unbuiltKeys {
		if bytes.Contains(object, []byte(`"`+unbuilt.key+`":`)) {
			warnings = append(warnings, unbuilt.key+" has no effect: Sluice does not "+unbuilt.lack)
		}
	}
	return warnings
}
