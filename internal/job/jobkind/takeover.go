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

// RecordKueueStart returns the operations that add the record which a start made by Kueue lacks. Kueue keeps the original
// templates in wl instead. It returns nil for any other job.
func (j *Job) RecordKueueStart(wl *kueue.Workload) []write.Op {
	if j.Started() || j.Unreadable != nil || !workload.Is(wl, workload.QuotaReserved) || len(j.PodSets) != len(wl.Spec.PodSets) ||
		!bytes.Contains(j.body, []byte(workload.NameAnnotation)) {
		return nil
	}
	if j.Suspended && j.NeedsRuntime() {
		// The TrainJob is between the two writes of a start by Sluice.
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

// RecordTakeover is RecordKueueStart for a migration, which knows that Kueue started every running job. It also records
// that wl covers the job as it is now, even if Kueue described its pods differently than Sluice would. It returns nil if
// the job does not run, or has more pods than wl and is not elastic. If wl is a later slice, first is the first
// of its chain, or nil if that has gone.
func (j *Job) RecordTakeover(wl, first *kueue.Workload) []write.Op {
	if j.Started() || j.Suspended || j.Unreadable != nil || len(j.PodSets) == 0 {
		return nil
	}
	theirs := make([]kueue.PodSet, len(j.PodSets))
	for i, podSet := range j.PodSets {
		same := slices.IndexFunc(wl.Spec.PodSets, func(p kueue.PodSet) bool { return p.Name == podSet.Name })
		if same < 0 || podSet.Count > wl.Spec.PodSets[same].Count && !j.Elastic() {
			return nil
		}
		theirs[i] = beforeStart(wl.Spec.PodSets[same], first)
	}
	adopted := *j
	adopted.records = j.recordsSince(wl, theirs)
	if adopted.records == nil {
		return nil
	}
	record := adopted.records[j.PodSets[0].Name]
	record.TakeoverDigest = takeoverDigest(adopted.Request(), wl)
	adopted.records[j.PodSets[0].Name] = record
	return []write.Op{j.setRecords(adopted.records)}
}

// beforeStart returns a pod set with its template as it was before the job started. Kueue makes a later slice from the running job,
// so only the first has that. Without the first, the flavor's node selector and tolerations cannot be told from the job's own, and stay.
func beforeStart(podSet kueue.PodSet, first *kueue.Workload) kueue.PodSet {
	if first != nil {
		if same := slices.IndexFunc(first.Spec.PodSets, func(p kueue.PodSet) bool { return p.Name == podSet.Name }); same >= 0 {
			podSet.Template = first.Spec.PodSets[same].Template
		}
	}
	if template := jsondoc.Decode(podSet.Template.Raw); showsStart(template) {
		StripTemplate(template, nil)
		podSet.Template.Raw = jsondoc.Encode(template)
	}
	return podSet
}

// TakenOver reports whether the job has been running since RecordTakeover.
func (j *Job) TakenOver() bool {
	return !j.Suspended && len(j.PodSets) > 0 && j.records[j.PodSets[0].Name].TakeoverDigest != ""
}

// CoveredBy reports whether RecordTakeover found the job running under wl, and neither has changed since.
func (j *Job) CoveredBy(wl *kueue.Workload, request kueue.WorkloadSpec) bool {
	return j.TakenOver() && j.records[j.PodSets[0].Name].TakeoverDigest == takeoverDigest(request, wl)
}

// takeoverDigest covers all that admission reads of a request, and all that can change in a Workload while it has quota. For an
// elastic job it leaves out the size, and so is true of every slice.
func takeoverDigest(request kueue.WorkloadSpec, wl *kueue.Workload) string {
	parts, counted := []any{wl.UID, request.MaximumExecutionTimeSeconds}, wl.Spec.PodSets
	if workload.Elastic(wl) {
		parts[0], counted = workload.RunName(wl), nil
	}
	for _, podSet := range request.PodSets {
		if workload.Elastic(wl) {
			podSet.Count, parts = 0, append(parts, podSet.Name)
		}
		spec, _ := PodSpec(podSet.Template.Raw) // Check reports it.
		parts = append(parts, podSet.Count, podSet.MinCount, topologyConstraints(podSet), spec)
	}
	for _, podSet := range counted {
		parts = append(parts, podSet.Count)
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(jsondoc.Encode(parts)))
}

// recordsSince returns what each pod set has gained over the one at the same index in asked, or nil if that is unreadable.
func (j *Job) recordsSince(wl *kueue.Workload, asked []kueue.PodSet) map[string]Record {
	body, records := j.Body(), map[string]Record{}
	for i, podSet := range j.PodSets {
		var original object
		if kjson.Unmarshal(asked[i].Template.Raw, &original) != nil {
			return nil
		}
		record := addedSince(j.Kind.hook.Started(body, podSet), original, j.Kind.OwnLabels)
		// A prebuilt Workload may lack the job's own labels. They were not added by a start, and may be immutable.
		foreign := func(key string) bool { return !startMayAdd(wl, key) }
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

// startMayAdd reports whether a start under wl can have added that label or annotation.
func startMayAdd(wl *kueue.Workload, key string) bool {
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

// addedSince returns what template has and original lacks, in the fields that a start writes.
func addedSince(template, original object, ownLabels []string) Record {
	// A Workload does not show whether a Spark role had a template of its own.
	record := Record{Absent: []string{"template"}}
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
	had := tolerationKeys(old)
	record.Tolerations = slices.DeleteFunc(cur, func(t corev1.Toleration) bool { return had.Has(keyOf(t)) })
	return record
}
