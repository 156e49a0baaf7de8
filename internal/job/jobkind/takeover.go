package jobkind

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// RecordKueueStart returns the operations that record a start made by Kueue, which keeps the original templates in
// wl instead. It returns nil for any other job.
func (j *Job) RecordKueueStart(wl *kueue.Workload) []write.Op {
	if j.Started() || j.Unreadable != nil || !workload.Is(wl, workload.QuotaReserved) || len(j.PodSets) != len(wl.Spec.PodSets) ||
		!bytes.Contains(j.body, []byte(workload.NameAnnotation)) {
		return nil
	}
	if j.Suspended && j.NeedsRuntime() {
		// It is between the two writes of a start.
		return nil
	}
	records := j.recordsSince(wl, wl.Spec.PodSets)
	if records == nil {
		return nil
	}
	for _, record := range records {
		if !slices.Contains(record.Annotations, workload.NameAnnotation) {
			return nil
		}
	}
	return []write.Op{j.setRecords(records)}
}

// RecordTakeover is Inherit for a takeover, which knows that Kueue started every job that runs. It also records that
// wl pays for the job as it is now, however differently Kueue has described its pods. It returns nil if the job
// does not run, or has more pods than wl.
func (j *Job) RecordTakeover(wl *kueue.Workload) []write.Op {
	if j.Started() || j.Suspended || j.Unreadable != nil || len(j.PodSets) == 0 {
		return nil
	}
	theirs := make([]kueue.PodSet, len(j.PodSets))
	for i, podSet := range j.PodSets {
		same := slices.IndexFunc(wl.Spec.PodSets, func(p kueue.PodSet) bool { return p.Name == podSet.Name })
		if same < 0 || podSet.Count > wl.Spec.PodSets[same].Count {
			return nil
		}
		theirs[i] = wl.Spec.PodSets[same]
	}
	adopted := *j
	adopted.injected = j.recordsSince(wl, theirs)
	if adopted.injected == nil {
		return nil
	}
	first := adopted.injected[j.PodSets[0].Name]
	first.Paid = digest(adopted.Request(), wl)
	adopted.injected[j.PodSets[0].Name] = first
	return []write.Op{j.setRecords(adopted.injected)}
}

// TakenOver reports whether the job still runs as a takeover found it.
func (j *Job) TakenOver() bool {
	return !j.Suspended && len(j.PodSets) > 0 && j.injected[j.PodSets[0].Name].Paid != ""
}

// CoveredBy reports whether a takeover found the job running under wl, and neither has changed since.
func (j *Job) CoveredBy(wl *kueue.Workload, request kueue.WorkloadSpec) bool {
	return j.TakenOver() && j.injected[j.PodSets[0].Name].Paid == digest(request, wl)
}

// digest covers all that admission reads of a request, and what can change in a Workload that holds quota.
func digest(request kueue.WorkloadSpec, wl *kueue.Workload) string {
	parts := []any{wl.UID, request.MaximumExecutionTimeSeconds}
	for _, podSet := range request.PodSets {
		spec, _ := PodSpec(podSet.Template.Raw) // Check reports it.
		parts = append(parts, podSet.Count, podSet.MinCount, asked(podSet), spec)
	}
	for _, podSet := range wl.Spec.PodSets {
		parts = append(parts, podSet.Count)
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(jsondoc.Encode(parts)))
}

// recordsSince returns what each pod set has gained over the one at its place in asked, or nil if those cannot be read.
func (j *Job) recordsSince(wl *kueue.Workload, asked []kueue.PodSet) map[string]Record {
	body, records := j.Body(), map[string]Record{}
	for i, podSet := range j.PodSets {
		var original object
		if kjson.Unmarshal(asked[i].Template.Raw, &original) != nil {
			return nil
		}
		record := addedSince(j.Kind.hook.Started(body, podSet), original, j.Kind.OwnLabels)
		// A prebuilt Workload need not have the job's own labels, which the job may not even lose.
		foreign := func(key string) bool { return !mayAdd(wl, key) }
		record.Labels, record.Annotations = slices.DeleteFunc(record.Labels, foreign), slices.DeleteFunc(record.Annotations, foreign)
		if asked[i].MinCount != nil && podSet.Count < asked[i].Count {
			record.Count, record.Sizes = asked[i].Count, map[string]int64{}
			for _, path := range j.shrinkPaths() {
				record.Sizes[path] = int64(asked[i].Count)
			}
		}
		records[podSet.Name] = record
	}
	return records
}

// mayAdd reports whether a start under wl can have added that label or annotation.
func mayAdd(wl *kueue.Workload, key string) bool {
	for _, check := range wl.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			_, label := update.Labels[key]
			if _, annotation := update.Annotations[key]; label || annotation {
				return true
			}
		}
	}
	return strings.HasPrefix(key, kueue.GroupName+"/") || key == AddedAnnotation
}

// addedSince returns what template has, in the places that a start writes, and original has not.
func addedSince(template, original object, ownLabels []string) Record {
	var record Record
	newKeys := func(section, field string, own []string) []string {
		cur, old := jsondoc.At[object](template, section, field), jsondoc.At[object](original, section, field)
		if old == nil {
			record.Absent = append(record.Absent, field)
		}
		return slices.DeleteFunc(slices.Sorted(maps.Keys(cur)), func(key string) bool { return old[key] != nil || slices.Contains(own, key) })
	}
	record.Labels = newKeys("metadata", "labels", ownLabels)
	record.Annotations = newKeys("metadata", "annotations", nil)
	record.NodeSelector = newKeys("spec", "nodeSelector", nil)

	record.Gated = HasGate(template, TopologyGate) && !HasGate(original, TopologyGate)
	if record.Gated && jsondoc.At[[]any](original, "spec", "schedulingGates") == nil {
		record.Absent = append(record.Absent, "schedulingGates")
	}

	old := jsondoc.At[[]any](original, "spec", "tolerations")
	if old == nil {
		record.Absent = append(record.Absent, "tolerations")
	}
	var cur []corev1.Toleration
	_ = json.Unmarshal(jsondoc.Encode(jsondoc.At[[]any](template, "spec", "tolerations")), &cur) // A toleration that cannot be read is none that a start added.
	had := toleratedIn(old)
	record.Tolerations = slices.DeleteFunc(cur, func(t corev1.Toleration) bool { return had.Has(toleratedBy(t)) })
	return record
}
