package mistakes

import (
	"iter"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// InAnnotations finds what should be a label. A default queue may have added that with another value.
func InAnnotations(obj metav1.Object) []Mistake {
	var found findings
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	for _, key := range []string{workload.QueueLabel, workload.PriorityClassLabel, workload.MaxExecTimeLabel} {
		if annotations[key] != "" && annotations[key] != labels[key] {
			found.add(AnnotationForLabel, "%s is an annotation, where it has no effect: move it to metadata.labels", key)
		}
	}
	return found
}

// InLabels judges where an object of any kind has Sluice's labels. With podsQueued, the integration for
// plain pods is on.
func InLabels(doc *unstructured.Unstructured, kind jobkind.Listing, podsQueued bool) []Mistake {
	found := findings(InAnnotations(doc))
	switch {
	case doc.GetLabels()[workload.QueueLabel] == "":
		found.inTemplates(doc, kind, podsQueued)
	case kind.Queued || kind.External:
	case kind.Framework != "":
		found.add(KindNotQueued, "the label %s has no effect on a %s until integrations.frameworks in the operator's configuration lists %s",
			workload.QueueLabel, doc.GetKind(), kind.Framework)
	case doc.GetKind() == "CronJob":
		found.add(KindNotQueued, "the label %s has no effect on a CronJob: move it to spec.jobTemplate.metadata.labels", workload.QueueLabel)
	default:
		found.add(KindNotQueued, "the label %s has no effect on a %s until a JobKind describes that kind, unless its controller passes the label on to its pods", workload.QueueLabel, doc.GetKind())
	}
	return found
}

func (f *findings) inTemplates(doc *unstructured.Unstructured, kind jobkind.Listing, podsQueued bool) {
	for path, template := range Templates(doc) {
		queue, _, _ := unstructured.NestedString(template, "metadata", "labels", workload.QueueLabel)
		switch {
		case queue == "" || len(path) == 0:
			continue
		case !podsQueued:
			f.add(LabelOnTemplate, "the label %s has no effect in %s, since plain pods are not queued: move it to metadata.labels", workload.QueueLabel, path.Field())
		case kind.Kind != nil && doc.GroupVersionKind().GroupKind() != jobkind.DeploymentKind:
			f.add(LabelOnTemplate, "the label %s is only in %s, so each pod is queued alone and they will not start together: move it to metadata.labels",
				workload.QueueLabel, path.Field())
		}
		return
	}
}

// Templates yields all in an object that looks like a pod, the object itself included, with its path.
func Templates(doc *unstructured.Unstructured) iter.Seq2[jobkind.Pointer, map[string]any] {
	return func(yield func(jobkind.Pointer, map[string]any) bool) { findTemplates(nil, doc.Object, yield) }
}

func findTemplates(path jobkind.Pointer, value any, yield func(jobkind.Pointer, map[string]any) bool) bool {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if !findTemplates(append(slices.Clip(path), strconv.Itoa(i)), item, yield) {
				return false
			}
		}
	case map[string]any:
		if spec, _ := value["spec"].(map[string]any); spec["containers"] != nil {
			return yield(path, value)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if !findTemplates(append(slices.Clip(path), key), value[key], yield) {
				return false
			}
		}
	}
	return true
}
