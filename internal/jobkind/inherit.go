package jobkind

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/write"
)

// Inherit returns the operations that record a start made by Kueue, which keeps the original templates in
// wl instead. It returns nil for any other job.
func (j *Job) Inherit(wl *kueue.Workload) []write.Op {
	if j.Started() || j.Unreadable != nil || !workload.HoldsQuota(wl) || len(j.PodSets) != len(wl.Spec.PodSets) ||
		!bytes.Contains(j.body, []byte(workload.NameAnnotation)) {
		return nil
	}
	if j.Suspended && j.NeedsRuntime() {
		// It is between the two writes of a start.
		return nil
	}
	body, records := j.decode(), map[string]injected{}
	for i, podSet := range j.PodSets {
		var original object
		asked := wl.Spec.PodSets[i]
		if kjson.Unmarshal(asked.Template.Raw, &original) != nil {
			return nil
		}
		record := addedSince(j.Kind.hook.started(body, podSet), original, j.Kind.ownLabels)
		if !slices.Contains(record.Annotations, workload.NameAnnotation) {
			return nil
		}
		if asked.MinCount != nil && podSet.Count < asked.Count {
			record.Count, record.Sizes = asked.Count, map[string]int64{}
			for _, path := range j.shrinkPaths() {
				record.Sizes[path] = int64(asked.Count)
			}
		}
		records[podSet.Name] = record
	}
	return []write.Op{j.setRecords(records)}
}

// addedSince returns what template has, in the places that a start writes, and original has not.
func addedSince(template, original object, ownLabels []string) injected {
	var record injected
	newKeys := func(section, field string, own []string) []string {
		cur, _ := Pointer{section, field}.get(template).(object)
		old, _ := Pointer{section, field}.get(original).(object)
		if old == nil {
			record.Absent = append(record.Absent, field)
		}
		return slices.DeleteFunc(slices.Sorted(maps.Keys(cur)), func(key string) bool { return old[key] != nil || slices.Contains(own, key) })
	}
	record.Labels = newKeys("metadata", "labels", ownLabels)
	record.Annotations = newKeys("metadata", "annotations", nil)
	record.NodeSelector = newKeys("spec", "nodeSelector", nil)

	if record.Gated = hasTopologyGate(template) && !hasTopologyGate(original); record.Gated && at[[]any](original, "spec", "schedulingGates") == nil {
		record.Absent = append(record.Absent, "schedulingGates")
	}

	old, _ := Pointer{"spec", "tolerations"}.get(original).([]any)
	if old == nil {
		record.Absent = append(record.Absent, "tolerations")
	}
	var cur []corev1.Toleration
	encoded, _ := json.Marshal(at[[]any](template, "spec", "tolerations")) // What was decoded from JSON encodes.
	_ = json.Unmarshal(encoded, &cur)                                      // A toleration that cannot be read is none that a start added.
	had := toleratedIn(old)
	record.Tolerations = slices.DeleteFunc(cur, func(t corev1.Toleration) bool { return had.Has(toleratedBy(t)) })
	return record
}
