package lint

import (
	"bytes"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// unbuiltKeys are the labels and annotations of Kueue's features that Sluice lacks, and which do no harm when they are ignored.
var unbuiltKeys = [...]struct{ key, lack string }{
	{"kueue.x-k8s.io/concurrent-admission-parent", "support concurrent admission"},
	{"kueue.x-k8s.io/workload-allowed-resource-flavors", "support concurrent admission"},
}

// gatedKeys are those that have an effect only with a feature gate.
var gatedKeys = [...]struct{ key, gate string }{
	{workload.ForceDeleteAnnotation, config.FailureRecoveryPolicy},
	{workload.BoostAnnotation, config.PriorityBoost},
}

// UnbuiltKeys takes an object as compact JSON. It warns of each of the unbuiltKeys anywhere in it, of each of the gatedKeys whose gate is
// off, and of each annotation for pods that is on their job instead.
func UnbuiltKeys(object []byte, enabled func(gate string) bool) (warnings []string) {
	for _, gated := range gatedKeys {
		if bytes.Contains(object, []byte(`"`+gated.key+`":`)) && !enabled(gated.gate) {
			warnings = append(warnings, gated.key+" has no effect: the feature gate "+gated.gate+" is off")
		}
	}
	for _, unbuilt := range unbuiltKeys {
		if bytes.Contains(object, []byte(`"`+unbuilt.key+`":`)) {
			warnings = append(warnings, unbuilt.key+" has no effect: Sluice does not "+unbuilt.lack)
		}
	}
	if enabled(config.PriorityBoost) && bytes.Contains(object, []byte(`"`+workload.BoostAnnotation+`":`)) && jsondoc.Peek[string](object, "kind") != "Workload" {
		warnings = append(warnings, workload.BoostAnnotation+" has no effect here: an administrator can set it on the Workload")
	}
	forPods := bytes.Contains(object, []byte(`"kueue.x-k8s.io/podset-`)) || bytes.Contains(object, []byte(workload.ForceDeleteAnnotation))
	if !forPods || jsondoc.Peek[string](object, "kind") == jobkind.PodKind.Kind {
		return warnings
	}
	own := jsondoc.Peek[map[string]string](object, "metadata", "annotations")
	for _, key := range append(jobkind.TopologyAnnotations(), workload.ForceDeleteAnnotation) {
		if _, set := own[key]; set {
			warnings = append(warnings, key+" has no effect in metadata.annotations: move it to the pod template")
		}
	}
	return warnings
}
