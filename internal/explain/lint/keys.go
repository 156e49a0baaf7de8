package lint

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/internal/workload"
)

// AimedAtUs is a regular expression for the keys that were meant for Sluice, even if they are misspelt. The API server calls the webhook
// that warns only for objects with such a key, so it must not match the queue labels of other schedulers.
const AimedAtUs = `(?i)kueue|^sluice[./]|k8s.io/queue.?name$`

var (
	aimedAtUs = regexp.MustCompile(AimedAtUs)
	// keyPrefix ends at the slash or, if that was left out, after the domain.
	keyPrefix    = regexp.MustCompile(`^(.*/|.*k8s.io|kueue)`)
	noSeparators = strings.NewReplacer("-", "", "_", "", ".", "")
)

// labelsByName maps the names of the labels that users write, without separators, and common mistakes for them, to the labels.
var labelsByName = map[string]string{
	"queuename": workload.QueueLabel, "queue": workload.QueueLabel, "localqueue": workload.QueueLabel,
	"priorityclass": workload.PriorityClassLabel, "priority": workload.PriorityClassLabel,
	"priorityclassname": workload.PriorityClassLabel, "workloadpriorityclass": workload.PriorityClassLabel,
	"maxexectimeseconds": workload.MaxExecTimeLabel, "maxexectime": workload.MaxExecTimeLabel,
	"podgroupname": gatedpods.GroupKey, "podgroup": gatedpods.GroupKey,
	"prebuiltworkloadname": jobkind.PrebuiltKey, "prebuiltworkload": jobkind.PrebuiltKey,
}

var labelNames = slices.Sorted(maps.Keys(labelsByName))

// meantLabel returns the label of which key is a misspelling, or "".
func meantLabel(key string) string {
	if key == workload.QueueLabel || key == workload.PriorityByAnnotation || !aimedAtUs.MatchString(key) {
		return ""
	}
	name := noSeparators.Replace(keyPrefix.ReplaceAllString(strings.ToLower(key), ""))
	// With a third edit, keys that Sluice does know would match, such as podset-group-name.
	const maxEdits = 2
	if meant := labelsByName[spelling.Closest(name, labelNames, maxEdits)]; meant != key {
		return meant
	}
	return ""
}

// InKeys finds the labels of an object that are misspelt, or are written as annotations. It compares values, because a default queue may
// have added the right label with another value.
func InKeys(obj metav1.Object) []Mistake {
	var found findings
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	for _, key := range []string{workload.QueueLabel, workload.PriorityClassLabel, workload.MaxExecTimeLabel} {
		if annotations[key] != "" && annotations[key] != labels[key] {
			found.add(AnnotationForLabel, "%s is an annotation, where it has no effect: move it to metadata.labels", key)
		}
	}
	for _, key := range workload.AfterAnnotations {
		if labels[key] != "" && annotations[key] == "" {
			found.add(MisspeltKey, "%s is a label, where it has no effect: move it to metadata.annotations", key)
		}
	}
	found.inSpelling("metadata.labels", labels, "metadata.labels", labels)
	found.inSpelling("metadata.annotations", annotations, "metadata.labels", labels)
	return found
}

// inSpelling finds misspelt keys among those written in field. It passes over one if labels, which are those in rightField, have the right
// key with the same value.
func (f *findings) inSpelling(field string, written map[string]string, rightField string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(written)) {
		if meant := meantLabel(key); meant != "" && labels[meant] != written[key] {
			f.add(MisspeltKey, "%s has no effect in %s: write %s in %s", key, field, meant, rightField)
		}
	}
}
