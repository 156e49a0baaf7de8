package jobkind

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// SetSuspended returns the operations that set the suspend switch.
func (j *Job) SetSuspended(suspended bool) []write.Op {
	position := j.Kind.runningValue
	if suspended {
		position = j.Kind.suspendedValue
	}
	ops := []write.Op{j.Kind.Suspend.AddOp(j.suspendParents, position)}
	if second := j.Kind.SecondSwitch; second != nil {
		ops = append(ops, write.Op{Op: "add", Path: second.String(), Value: position})
	}
	return ops
}

// SuspendOnCreate returns the operations that keep a new job from running until it is admitted.
func (j *Job) SuspendOnCreate() []write.Op {
	if j.Suspended && j.Kind.SecondSwitch == nil {
		return nil
	}
	return j.SetSuspended(true)
}

// SetQueue returns the operation that labels the job with a queue.
func (j *Job) SetQueue(name string) write.Op {
	return setMetadata("labels", len(j.Labels), workload.QueueLabel, name)
}

// KeepStopped returns the operations that suspend a child job, and keep its parent's controller from undoing that.
func (j *Job) KeepStopped() []write.Op {
	return append(j.SetSuspended(true), setMetadata("labels", len(j.Labels), KeptStoppedLabel, "true"))
}

func setMetadata(field string, size int, key, value string) write.Op {
	return jsondoc.Pointer{"metadata", field, key}.AddOp(1+min(size, 1), value)
}

// Start returns the operations that let a stopped job run, given one injection for each pod set. It fails if the job has
// another value for a key. If final is false, the operations only prepare the job, and Start must be called again.
func (j *Job) Start(injections []Injection) (ops []write.Op, final bool, err error) {
	body, records := j.Body(), make(map[string]Record, len(j.PodSets))
	// A TrainJob is started in two writes, and the second must find the first. Its start replaces any earlier one.
	if !j.NeedsRuntime() {
		j.undoStart(body)
	}
	for i, podSet := range j.PodSets {
		add := injections[i]
		if !add.hasOnlyUsualKeys() {
			template, _ := j.Kind.hook.Template(jsondoc.WithoutNulls(j.original()), podSet) // Check reports it.
			add = add.forPods(template)
		}
		record, err := j.Kind.hook.Inject(body, podSet, add)
		if err != nil {
			return nil, false, fmt.Errorf("in %s, %w", podSet.Path.Field(), err)
		}
		if count := add.Count; count > 0 {
			record.Count, record.Sizes = podSet.Count, map[string]int64{}
			for _, path := range j.shrinkPaths() {
				record.Sizes[path] = j.sizes[path]
				ops = append(ops, write.Op{Op: "replace", Path: path, Value: count})
			}
		}
		record.AnyFlavor = add.AnyFlavor
		records[podSet.Name] = record
	}
	// Trainer 2.2 refuses an edit of runtimePatches in the write that resumes the job.
	ops = append(ops, jsondoc.Diff(j.Body(), body)...)
	if len(ops) > 0 && j.NeedsRuntime() {
		// A start that was left half done is removed, not changed, since Trainer's webhook rewrites a job whose patch changes.
		if undo := jsondoc.Diff(j.Body(), j.original()); len(undo) > 0 {
			return undo, false, nil
		}
		return ops, false, nil
	}
	return append(append(ops, j.setRecords(records)), j.SetSuspended(false)...), true, nil
}

// shrinkPaths returns the fields that a partial admission sets to the admitted count.
func (j *Job) shrinkPaths() []string {
	var paths []string
	for _, field := range j.Kind.ShrinkFields {
		asked, _ := strconv.ParseBool(j.Annotations[field.IfAnnotation])
		if _, present := j.sizes[field.Path.String()]; present && (asked || field.IfAnnotation == "") {
			paths = append(paths, field.Path.String())
		}
	}
	return paths
}

func (j *Job) setRecords(records map[string]Record) write.Op {
	return setMetadata("annotations", j.annotationCount, InjectedAnnotation, string(jsondoc.Encode(records)))
}

// NextStop returns the next of the writes that stop a job: suspend it, clear its status, and undo its start. It returns no
// operations while the job's pods are ending, or once the job is Stopped.
func (j *Job) NextStop() (write.Part, []write.Op) {
	var ops []write.Op
	switch {
	case j.cancelled:
	case !j.Suspended && j.Kind.cancelledValue != nil:
		ops = append(ops, j.Kind.Suspend.AddOp(j.suspendParents, j.Kind.cancelledValue))
	case !j.Suspended:
		ops = j.SetSuspended(true)
	case j.ignoresSwitch && j.RunByOwnController():
		return write.Status, []write.Op{{Op: "replace", Path: j.Kind.SwitchIgnoredIn.Path.String(), Value: j.Kind.SwitchIgnoredIn.To}}
	case j.Active:
	case len(j.statusToClear) > 0:
		return write.Status, j.clearStatus()
	case j.restorable():
		ops = j.restore()
	}
	return write.Spec, ops
}

func (j *Job) clearStatus() (ops []write.Op) {
	for _, path := range j.statusToClear {
		ops = append(ops, path.RemoveOp())
	}
	return ops
}

// original returns the job's body without what a start added to it.
func (j *Job) original() object { return j.undoStart(j.Body()) }

// undoStart takes the job's start out of body, and returns body. A job without a record loses any start that its templates
// show, since they were copied from another job by an edit that no webhook saw.
func (j *Job) undoStart(body object) object {
	for _, podSet := range slices.Backward(j.PodSets) {
		record, started := j.recordOf(body, podSet)
		if j.records == nil {
			record, started = shownStart(j.Kind.hook.Started(body, podSet))
		}
		if started {
			j.Kind.hook.Undo(body, podSet, record)
		}
	}
	return body
}

func (j *Job) recordOf(body object, podSet PodSet) (record Record, started bool) {
	record, started = j.records[podSet.Name]
	if !started && j.records != nil {
		record, started = j.records[j.startedAs(body, podSet)]
	}
	return record, started
}

// startedAs returns the name that a pod set had at the start. It may have been renamed or copied since.
func (j *Job) startedAs(body object, podSet PodSet) string {
	return jsondoc.At[string](j.Kind.hook.Started(body, podSet), "metadata", "labels", workload.PodSetLabel)
}

func (j *Job) restore() []write.Op {
	ops := jsondoc.Diff(j.Body(), j.original())
	for _, podSet := range j.PodSets {
		for _, field := range j.Kind.ShrinkFields {
			if size, lowered := j.records[podSet.Name].Sizes[field.Path.String()]; lowered {
				ops = append(ops, write.Op{Op: "add", Path: field.Path.String(), Value: size})
			}
		}
	}
	if j.annotationCount == 1 {
		return append(ops, jsondoc.Pointer{"metadata", "annotations"}.RemoveOp())
	}
	return append(ops, jsondoc.Pointer{"metadata", "annotations", InjectedAnnotation}.RemoveOp())
}
