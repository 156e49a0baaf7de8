package lint

import (
	"iter"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// InLabels checks where an object of any kind has Sluice's labels. podsQueued says whether the integration for plain pods is on.
func InLabels(doc *unstructured.Unstructured, kind jobkind.Listing, podsQueued bool) []Mistake {
	found := findings(InKeys(doc))
	switch {
	case doc.GetLabels()[workload.QueueLabel] == "":
		found.inTemplates(doc, kind, podsQueued)
		found.inTemplateKeys(doc)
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
		queue := jsondoc.At[string](template, "metadata", "labels", workload.QueueLabel)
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

// inTemplateKeys finds misspelt labels in the templates of an object that names no queue.
func (f *findings) inTemplateKeys(doc *unstructured.Unstructured) {
	rightField, labels := "metadata.labels", doc.GetLabels()
	if doc.GetKind() == "CronJob" {
		rightField = "spec.jobTemplate.metadata.labels"
		labels = jsondoc.Strings(doc.Object, "spec", "jobTemplate", "metadata", "labels")
		f.inSpelling(rightField, labels, rightField, labels)
	}
	for path, template := range Templates(doc) {
		written := jsondoc.Strings(template, "metadata", "labels")
		// A Job without labels is given those of its template, which then need no second warning.
		if len(path) > 0 && !maps.Equal(written, labels) {
			f.inSpelling(path.Field()+".metadata.labels", written, rightField, labels)
		}
	}
}

// Templates yields everything in an object that looks like a pod or pod template, the object itself included, with its path.
func Templates(doc *unstructured.Unstructured) iter.Seq2[jsondoc.Pointer, map[string]any] {
	return func(yield func(jsondoc.Pointer, map[string]any) bool) { findTemplates(nil, doc.Object, yield) }
}

func findTemplates(path jsondoc.Pointer, value any, yield func(jsondoc.Pointer, map[string]any) bool) bool {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if !findTemplates(append(slices.Clip(path), strconv.Itoa(i)), item, yield) {
				return false
			}
		}
	case map[string]any:
		if jsondoc.At[any](value, "spec", "containers") != nil {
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

// InPriority finds a missing priority class, which would keep a job from getting a Workload.
func (c Cluster) InPriority(job workloadsync.Desired) []Mistake {
	var found findings
	if name := job.Labels[workload.PriorityClassLabel]; name != "" {
		mustExist(c, &found, c.Classes.Workload, workload.WorkloadPriorityClassKind, name)
	} else if job.PodClass != "" {
		mustExist(c, &found, c.Classes.Pod, workload.PodPriorityClassKind, job.PodClass)
	}
	return found
}
