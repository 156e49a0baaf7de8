package jobkind

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// MentionsStart reports whether an encoded object has any key that a start writes. If not, Reapply would change nothing.
func MentionsStart(encoded []byte) bool {
	return slices.ContainsFunc([]string{workload.NameAnnotation, workload.ChainAnnotation, workload.PodSetLabel, AddedAnnotation, InjectedAnnotation}, func(key string) bool {
		return bytes.Contains(encoded, []byte(`"`+key+`"`))
	})
}

// Reapply returns the job that is to be stored when someone writes doc over stored, which is nil for a new job, and the
// operations that turn doc into it. It removes every start that doc shows, and then repeats the start of stored, if that
// has one. So a copy of a running job loses that job's start, and a running job keeps its own when its file is applied
// again. Reapply fails if doc cannot be combined with that start.
func (k *Kind) Reapply(doc, stored *unstructured.Unstructured) (*unstructured.Unstructured, []write.Op, error) {
	result, old := runtime.DeepCopyJSON(doc.Object), new(jobVersion)
	if stored != nil {
		old = k.readVersion(stored.Object, stored.Object["status"])
	}
	sent := k.readVersion(doc.Object, old.doc["status"])
	if sent.NeedsRuntime() && old.Started() {
		sent.PodSets = old.PodSets
	}
	// CheckEdit refuses a damaged or forged record, so it must see the job as it was sent.
	damaged := sent.Started() && sent.records == nil
	forged := stored != nil && sent.Started() && sent.record() != old.record() && StartedUnder(doc.Object) == StartedUnder(old.doc)
	if damaged || forged {
		return doc, nil, nil
	}
	// Kueue and the first release left no record. Such a start belongs to this job, and its template may be immutable.
	if stored != nil && !sent.Started() && !old.Started() {
		if name := StartedUnder(old.doc); name != "" && name == StartedUnder(doc.Object) {
			return doc, nil, nil
		}
	}
	starts := old.startsOf(sent)
	sent.removeStarts(result, old, starts)
	if old.Started() {
		if err := sent.repeatStart(result, old, starts); err != nil {
			return doc, nil, err
		}
	}
	// The field managedBy is immutable, and the webhook set it to MultiKueue when the job was created.
	if k.ManagedByPath != nil && k.ManagedBy(old.doc) == workload.MultiKueue && k.ManagedByPath.Get(result) == nil {
		jsondoc.Put(result, workload.MultiKueue, k.ManagedByPath...)
	}
	return &unstructured.Unstructured{Object: result}, jsondoc.Diff(doc.Object, result), nil
}

// jobVersion is one version of a job. Unlike Read's view it always has pod sets, since an ended job can be edited too.
type jobVersion struct {
	Job
	doc object
}

// readVersion reads doc as if it had that status, since a write of the whole job need not include the status.
func (k *Kind) readVersion(doc object, status any) *jobVersion {
	v := &jobVersion{Job: Job{Kind: k}, doc: doc}
	v.Annotations = (&unstructured.Unstructured{Object: doc}).GetAnnotations()
	if json.Unmarshal([]byte(v.record()), &v.records) != nil {
		v.records = nil
	}
	whole := maps.Clone(doc)
	whole["status"] = status
	whole = jsondoc.WithoutNulls(whole)
	r := &Reader{variables: object{"job": whole}}
	v.PodSets = r.Checked(k.hook.PodSets(r, k, whole))
	return v
}

func (v *jobVersion) record() string { return v.Annotations[InjectedAnnotation] }

// podSetStart is what a stored job's start did to one pod set.
type podSetStart struct {
	record Record
	add    Injection
}

// startsOf returns the start of each pod set of sent, the version that is to replace v. It is nil for a pod set that has none.
func (v *jobVersion) startsOf(sent *jobVersion) []*podSetStart {
	starts := make([]*podSetStart, len(sent.PodSets))
	indexIn := func(podSets []PodSet, name string) int {
		return slices.IndexFunc(podSets, func(p PodSet) bool { return p.Name == name })
	}
	for i, podSet := range sent.PodSets {
		was := indexIn(v.PodSets, podSet.Name)
		if was < 0 {
			was = indexIn(v.PodSets, sent.startedAs(sent.doc, podSet))
		}
		// The pod set has been renamed in a file that never had the pod set label, so it is matched by position.
		if was < 0 && i < len(v.PodSets) && indexIn(sent.PodSets, v.PodSets[i].Name) < 0 {
			was = i
		}
		if was < 0 {
			continue
		}
		if record, started := v.recordOf(v.doc, v.PodSets[was]); started {
			template, written := v.Kind.hook.Started(v.doc, v.PodSets[was]), record
			if v.Kind.StartsApart {
				written = addedSince(template, nil, nil)
			}
			starts[i] = &podSetStart{record, written.Additions(template)}
		}
	}
	return starts
}

// removeStarts removes every start from result, which is a copy of v: the start of old, and any that was copied from another job.
func (v *jobVersion) removeStarts(result object, old *jobVersion, starts []*podSetStart) {
	hook, copied := v.Kind.hook, v.Started() && v.record() != old.record()
	foreign := copied
	for i, podSet := range slices.Backward(v.PodSets) {
		template, own := hook.Started(v.doc, podSet), starts[i]
		if record, started := v.recordOf(v.doc, podSet); started && copied {
			note, _ := addedTo(template)
			hook.Undo(result, podSet, record.exceptEdited(template, note.NodeSelector))
			for _, field := range v.Kind.ShrinkFields {
				if size, lowered := record.Sizes[field.Path.String()]; lowered {
					jsondoc.Put(result, size, field.Path...)
				}
			}
		}
		if own != nil {
			record := own.record.exceptEdited(template, own.add.NodeSelector)
			if !showsStart(template) {
				// The write has replaced the whole job, so if it lacks a job-wide selector, the user removed that.
				record.Moved = nil
			}
			hook.Undo(result, podSet, record)
		}
		if record, found := shownStart(template); found && (own == nil || !own.add.isShownBy(template)) {
			hook.Undo(result, podSet, record)
			foreign = true
		}
		// An AppWrapper's start is written beside its templates, which may themselves be copies from started jobs.
		if podSet.Generated == nil && own == nil {
			StripTemplate(jsondoc.At[object](result, podSet.Path...), nil)
		}
	}
	// As after a stop, the record is kept for as long as the job's pod sets cannot be read.
	if copied && (len(v.PodSets) > 0 || v.NeedsRuntime()) {
		delete(jsondoc.At[object](result, "metadata", "annotations"), InjectedAnnotation)
	}
	if !foreign {
		return
	}
	// Kubernetes gives a Job without labels those of its template.
	for _, key := range startLabels() {
		delete(jsondoc.At[object](result, "metadata", "labels"), key)
	}
	// The copy is handed to MultiKueue only if its own queue leads there.
	if v.Kind.ManagedByPath != nil && v.Kind.ManagedBy(result) == workload.MultiKueue {
		unstructured.RemoveNestedField(result, v.Kind.ManagedByPath...)
	}
}

// isShownBy reports whether the start that template shows is the one that made this injection.
func (add Injection) isShownBy(template object) bool {
	return !slices.ContainsFunc([]string{workload.NameAnnotation, workload.ChainAnnotation, AddedAnnotation}, func(key string) bool {
		return annotationOf(template, key) != add.Annotations[key]
	})
}

// repeatStart repeats the start of old in result, which is v without any start.
func (v *jobVersion) repeatStart(result object, old *jobVersion, starts []*podSetStart) error {
	hook, stripped := v.Kind.hook, runtime.DeepCopyJSON(result)
	for i, podSet := range v.PodSets {
		if starts[i] == nil {
			continue
		}
		if _, err := hook.Inject(result, podSet, starts[i].add); err != nil {
			return fmt.Errorf("in %s, %w", podSet.Path.Field(), err)
		}
		for _, field := range v.Kind.ShrinkFields {
			if size, lowered := starts[i].record.Sizes[field.Path.String()]; lowered && field.Path.Get(result) == size {
				jsondoc.Put(result, field.Path.Get(old.doc), field.Path...)
			}
		}
	}
	keepUnedited(result, stripped, old.undoStart(runtime.DeepCopyJSON(old.doc)), old.doc)
	old.restoreMetadata(result, !v.Started())
	old.restoreSwitches(result)

	// The record stays as it is, so it must still undo the start exactly. Otherwise the Workload would not show the edit.
	kept := Job{Kind: v.Kind, PodSets: v.PodSets, records: old.records}
	undone, stripped := jsondoc.WithoutNulls(kept.undoStart(runtime.DeepCopyJSON(result))), jsondoc.WithoutNulls(stripped)
	for i, podSet := range v.PodSets {
		if starts[i] != nil && !maps.EqualFunc(v.selectorOf(undone, podSet), v.selectorOf(stripped, podSet), reflect.DeepEqual) {
			return fmt.Errorf("the node selector of %s cannot change in this way while the job runs", podSet.Path.Field())
		}
	}
	return nil
}

func (v *jobVersion) selectorOf(body object, podSet PodSet) object {
	template, _ := v.Kind.hook.Template(body, podSet) // Check reports it.
	return jsondoc.At[object](template, "spec", "nodeSelector")
}

// keepUnedited gives result the stored value of each field that the user has not edited, which is each that is the same in
// sent and original. Others may have sorted or added to what the start wrote, and many fields must not change at all.
func keepUnedited(result, sent, original, stored object) {
	for key, value := range result {
		if was, present := stored[key]; present && reflect.DeepEqual(sent[key], original[key]) {
			result[key] = runtime.DeepCopyJSONValue(was)
		} else if fields, isObject := value.(object); isObject {
			keepUnedited(fields, jsondoc.At[object](sent, key), jsondoc.At[object](original, key), jsondoc.At[object](stored, key))
		}
	}
}

// restoreMetadata gives result the record of v. If the write has replaced all metadata, result also gets the queue label
// back, since a webhook may have added that to a file which lacks it.
func (v *jobVersion) restoreMetadata(result object, replaced bool) {
	jsondoc.Put(result, v.record(), "metadata", "annotations", InjectedAnnotation)
	if queue := (jsondoc.Pointer{"metadata", "labels", workload.QueueLabel}); replaced && queue.Get(result) == nil && queue.Get(v.doc) != nil {
		jsondoc.Put(result, queue.Get(v.doc), queue...)
	}
}

// restoreSwitches keeps a running job running if result lacks the suspend switch, and keeps its second switch in step.
func (v *jobVersion) restoreSwitches(result object) {
	k := v.Kind
	if k.Suspend.Get(v.doc) != k.runningValue {
		return
	}
	jsondoc.Put(result, cmp.Or(k.Suspend.Get(result), k.runningValue), k.Suspend...)
	if k.SecondSwitch != nil && k.SecondSwitch.Get(v.doc) != nil && k.Suspend.Get(result) == k.runningValue {
		jsondoc.Put(result, k.SecondSwitch.Get(v.doc), k.SecondSwitch...)
	}
}

// StartFields returns fields that contain all that a start writes, apart from the switch and the record.
func (k *Kind) StartFields() []jsondoc.Pointer {
	if k.hook != (Templates{}) {
		return []jsondoc.Pointer{{"spec"}}
	}
	var fields []jsondoc.Pointer
	for _, s := range k.sources {
		path := s.path
		if s.each != nil {
			path = s.each
		}
		if i := slices.IndexFunc(path, jsondoc.IsIndex); i > 0 {
			path = path[:i]
		}
		fields = append(fields, path)
	}
	for _, field := range k.ShrinkFields {
		fields = append(fields, field.Path)
	}
	return fields
}
