package jobkind

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// AddedAnnotation, on a pod or a pod template, lists what a start added beyond the keys that every start adds. Unlike
// InjectedAnnotation it follows the template into copies and children, so they can be cleaned. It is a stored format.
const AddedAnnotation = "sluice.dev/added"

// addedNote is the content of AddedAnnotation.
type addedNote struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// NodeSelector has the values too, since the author of a copy may choose another one on purpose.
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
	// Levels are the node selector keys that a placed pod later gets, to bind it to its topology domain.
	Levels []string `json:"levels,omitempty"`
}

// startLabels returns the labels that a start adds to every pod set.
func startLabels() []string {
	return []string{workload.PodSetLabel, workload.LocalQueueLabel, workload.ClusterQueueLabel, workload.WorkerPodLabel}
}

func annotationOf(template object, key string) string {
	return jsondoc.At[string](template, "metadata", "annotations", key)
}

// addedTo returns the AddedAnnotation of a template, and whether it has one that can be read.
func addedTo(template object) (note addedNote, found bool) {
	text := annotationOf(template, AddedAnnotation)
	if text == "" || json.Unmarshal([]byte(text), &note) != nil {
		return addedNote{}, false
	}
	return note, true
}

// noteFor returns what the injection would add to template, apart from the keys that every start adds.
func (add Injection) noteFor(template object) addedNote {
	missing := func(keys []string, usual []string, path ...string) []string {
		present := jsondoc.At[object](template, path...)
		return slices.DeleteFunc(keys, func(key string) bool { return present[key] != nil || slices.Contains(usual, key) })
	}
	note := addedNote{
		Labels:       missing(slices.Sorted(maps.Keys(add.Labels)), startLabels(), "metadata", "labels"),
		Annotations:  missing(slices.Sorted(maps.Keys(add.Annotations)), []string{workload.NameAnnotation, workload.ChainAnnotation}, "metadata", "annotations"),
		NodeSelector: map[string]string{},
		Tolerations:  missingTolerations(jsondoc.At[[]any](template, "spec", "tolerations"), add.Tolerations),
		Levels:       missing(slices.Clone(add.Levels), nil, "spec", "nodeSelector"),
	}
	for _, key := range missing(slices.Collect(maps.Keys(add.NodeSelector)), nil, "spec", "nodeSelector") {
		note.NodeSelector[key] = add.NodeSelector[key]
	}
	return note
}

func (note addedNote) empty() bool {
	return len(note.Labels)+len(note.Annotations)+len(note.NodeSelector)+len(note.Tolerations)+len(note.Levels) == 0
}

// hasOnlyUsualKeys reports whether the injection has only the keys that every start adds.
func (add Injection) hasOnlyUsualKeys() bool { return !add.Placed && add.noteFor(nil).empty() }

// withAddedAnnotation returns the injection with the AddedAnnotation that pods like template need, if any.
func (add Injection) withAddedAnnotation(template object) Injection {
	if note := add.noteFor(template); !note.empty() && add.Annotations[workload.NameAnnotation] != "" {
		add.Annotations = maps.Clone(add.Annotations)
		add.Annotations[AddedAnnotation] = string(jsondoc.Encode(note))
	}
	return add
}

// showsStart reports whether a template has keys that only a start writes.
func showsStart(template object) bool {
	labels := jsondoc.At[object](template, "metadata", "labels")
	return annotationOf(template, workload.NameAnnotation) != "" || annotationOf(template, workload.ChainAnnotation) != "" || annotationOf(template, AddedAnnotation) != "" ||
		labels[workload.PodSetLabel] != nil && labels[workload.LocalQueueLabel] != nil
}

// shownStart returns a Record that undoes whatever start a template shows, judging only by the template itself.
func shownStart(template object) (record Record, found bool) {
	if !showsStart(template) {
		return Record{}, false
	}
	note, isNoted := addedTo(template)
	record = Record{
		Labels:       append(startLabels(), note.Labels...),
		Annotations:  append(note.Annotations, workload.NameAnnotation, workload.ChainAnnotation, AddedAnnotation),
		NodeSelector: slices.Collect(maps.Keys(note.NodeSelector)), Tolerations: note.Tolerations, Gated: true,
		// Any of these may have been made by the start, so each is removed if nothing else is in it.
		Absent: []string{"labels", "annotations", "nodeSelector", "tolerations", "schedulingGates", "template", "podSetInfos", "submitterPodTemplate"},
	}
	if !isNoted && HasGate(template, TopologyGate) {
		record.Annotations = append(record.Annotations, unconstrainedAnnotation)
	}
	return record.exceptEdited(template, note.NodeSelector), true
}

// exceptEdited leaves out of the record the node selector keys whose value a user has changed since the start.
func (record Record) exceptEdited(template object, started map[string]string) Record {
	record.NodeSelector = slices.DeleteFunc(slices.Clone(record.NodeSelector), func(key string) bool {
		value, known := started[key]
		return known && jsondoc.At[string](template, "spec", "nodeSelector", key) != value
	})
	return record
}

// StripTemplate removes from a decoded pod template whatever a start has left in it, except for labels that selector needs.
func StripTemplate(template, selector map[string]any) {
	if record, found := shownStart(template); found {
		record.Labels = slices.DeleteFunc(record.Labels, func(key string) bool { return selector[key] != nil })
		record.Elastic = true
		record.Undo(template)
	}
}

// StripPod is StripTemplate for a new pod. A copy of a placed pod also loses the selector for that pod's domain.
func StripPod(pod map[string]any) {
	note, _ := addedTo(pod)
	if record, found := shownStart(pod); found {
		// Nobody would lift the gate of an elastic job from a pod that is not that job's.
		record.NodeSelector, record.Elastic = append(record.NodeSelector, note.Levels...), true
		record.Undo(pod)
	}
}

// RestorePod gives an edited pod the node selector keys and tolerations that a start added to stored, its previous version.
// An apply replaces these two fields whole, and Kubernetes would refuse the edit for removing entries from them.
func RestorePod(pod, stored map[string]any) error {
	note, _ := addedTo(stored)
	selector := Record{NodeSelector: slices.AppendSeq(note.Levels, maps.Keys(note.NodeSelector))}.Additions(stored).NodeSelector
	_, err := Inject(pod, Injection{NodeSelector: selector, Tolerations: note.Tolerations})
	return err
}

// StartedUnder returns the name of a Workload that a start has written anywhere in a decoded object, or "".
func StartedUnder(value any) string {
	children := jsondoc.At[[]any](value)
	if fields, isObject := value.(object); isObject {
		if name := jsondoc.At[string](fields, "annotations", workload.NameAnnotation); name != "" {
			return name
		}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			children = append(children, fields[key])
		}
	}
	for _, child := range children {
		if name := StartedUnder(child); name != "" {
			return name
		}
	}
	return ""
}

// NextStrip returns the next write that removes an earlier start from a child Job that was kept while its parent was
// stopped. next has the injections of the coming start by pod set; if that would add the same again, the child is not
// stale. A stale child that still runs gets no write yet. Kueue's starts leave no AddedAnnotation, so such a child loses
// all that any of flavors would add. Whatever of that was the job's own is merged back in when the child is resumed.
func (j *Job) NextStrip(next map[string]Injection, flavors []Injection) (part write.Part, ops []write.Op, stale bool) {
	body := j.Body()
	template := j.Kind.hook.Started(body, j.PodSets[0])
	record, found := shownStart(template)
	if !found {
		return write.Spec, nil, false
	}
	if _, isNoted := addedTo(template); !isNoted {
		for _, flavor := range flavors {
			matching := Record{NodeSelector: slices.Collect(maps.Keys(flavor.NodeSelector))}.exceptEdited(template, flavor.NodeSelector)
			record.NodeSelector, record.Tolerations = append(record.NodeSelector, matching.NodeSelector...), append(record.Tolerations, flavor.Tolerations...)
		}
	}
	add := next[jsondoc.At[string](template, "metadata", "labels", workload.PodSetLabel)]
	earlier := record.Additions(template)
	record.Undo(template)
	switch {
	case add.forPods(template).includes(earlier):
		return write.Spec, nil, false
	case !j.Suspended || j.Active:
		return write.Spec, nil, true
	case len(j.statusToClear) > 0:
		return write.Status, j.clearStatus(), true
	default:
		return write.Spec, jsondoc.Diff(j.Body(), body), true
	}
}

// includes reports whether the injection adds all that other does.
func (add Injection) includes(other Injection) bool {
	template := object{}
	_, _ = Inject(template, add) // Nothing conflicts with an empty object.
	more, err := Inject(template, other)
	return err == nil && len(more.Labels)+len(more.Annotations)+len(more.NodeSelector)+len(more.Tolerations) == 0 && !more.Gated
}
