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
	if j.Started() || j.Unreadable != nil || !workload.HoldsQuota(wl) || len(j.PodSets) != len(wl.Spec.PodSets) {
		return nil
	}
	records := map[string]injected{}
	for i, podSet := range j.PodSets {
		var original object
		asked := wl.Spec.PodSets[i]
		if !bytes.Contains(podSet.template, []byte(workload.NameAnnotation)) || kjson.Unmarshal(asked.Template.Raw, &original) != nil {
			return nil
		}
		record := podSet.addedSince(original)
		if !slices.Contains(record.Annotations, workload.NameAnnotation) {
			return nil
		}
		if asked.MinCount != nil && podSet.Count < asked.Count {
			record.Count, record.Sizes = asked.Count, map[string]int64{}
			for _, path := range j.shrinkPaths(podSet) {
				record.Sizes[path] = int64(asked.Count)
			}
		}
		records[podSet.Name] = record
	}
	return []write.Op{j.setRecords(records)}
}

// addedSince returns what the template has, in the places that a start writes, and original has not.
func (p PodSet) addedSince(original object) injected {
	var record injected
	template := p.decode()
	newKeys := func(section, field string, own []string) []string {
		cur, _ := Pointer{section, field}.get(template).(object)
		old, _ := Pointer{section, field}.get(original).(object)
		if old == nil {
			record.Absent = append(record.Absent, field)
		}
		return slices.DeleteFunc(slices.Sorted(maps.Keys(cur)), func(key string) bool { return old[key] != nil || slices.Contains(own, key) })
	}
	record.Labels = newKeys("metadata", "labels", p.kind.ownLabels)
	record.Annotations = newKeys("metadata", "annotations", nil)
	record.NodeSelector = newKeys("spec", "nodeSelector", nil)

	old, _ := Pointer{"spec", "tolerations"}.get(original).([]any)
	if old == nil {
		record.Absent = append(record.Absent, "tolerations")
	}
	var cur struct {
		Spec struct{ Tolerations []corev1.Toleration }
	}
	_ = json.Unmarshal(p.template, &cur) // A toleration that cannot be read is none that a start added.
	record.Tolerations = slices.DeleteFunc(cur.Spec.Tolerations, func(t corev1.Toleration) bool { return indexOf(old, t) >= 0 })
	return record
}
