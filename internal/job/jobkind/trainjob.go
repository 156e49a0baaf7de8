package jobkind

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// patchManager names the entry of a TrainJob's runtimePatches that belongs to its queue.
const patchManager = "kueue.x-k8s.io/manager"

// largestPatches bounds the merge into one pod template, which costs the square of a list's length.
const largestPatches = 64 << 10

// trainJob renders pod sets from a TrainJob and the runtime that it names. A start adds a runtime patch.
type trainJob struct{ described }

// NeedsRuntime reports whether the job's pod sets are in another object, so that only Complete finds them.
func (j *Job) NeedsRuntime() bool { return j.Kind.hook == trainJob{} }

// Complete returns job with the pod sets that follow from its runtime, which is read live. A running job
// does not follow edits of its runtime, so it keeps those of wl, its Workload, which may be nil.
func (r *Registry) Complete(ctx context.Context, job *Job, wl *kueue.Workload) (*Job, error) {
	get := func(kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
		resource := kind.GroupVersion().WithResource(strings.ToLower(kind.Kind) + "s")
		doc, err := r.clients.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return doc, err
	}
	if wl != nil && workload.HasQuota(wl) && (job.Started() || !job.Suspended) {
		return job.running(wl, get), nil
	}
	return job.Complete(get)
}

// runtimeGetter returns nil for a runtime that does not exist.
type runtimeGetter = func(kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error)

// running returns the job with the pod sets of wl. Only the order of their start is taken from the runtime.
func (j *Job) running(wl *kueue.Workload, get runtimeGetter) *Job {
	job := j.withPodSetsOf(wl)
	if len(job.PodSets) > 1 && !job.PodsReady && !job.Suspended && workload.MayRun(wl) {
		found, _, _ := j.runtime(get) // A job must go on, and be stoppable, whatever has become of its runtime.
		job.setTrainingProgress(found)
	}
	return job
}

// Complete returns the job with the pod sets that follow from its runtime. get returns nil for one that does not exist.
func (j *Job) Complete(get runtimeGetter) (*Job, error) {
	found, what, err := j.runtime(get)
	if err != nil {
		return nil, err
	}
	return j.withRuntime(found, what), nil
}

// runtime returns the runtime that the job names, or nil, and what to call it.
func (j *Job) runtime(get runtimeGetter) (found object, what string, err error) {
	ref := jsondoc.At[object](j.decode(), "spec", "runtimeRef")
	kind, name, namespace := cmp.Or(jsondoc.At[string](ref, "kind"), "ClusterTrainingRuntime"), jsondoc.At[string](ref, "name"), ""
	if kind == "TrainingRuntime" {
		namespace = j.Namespace
	}
	if checkName("", name) == nil && name != "" && (namespace != "" || kind == "ClusterTrainingRuntime") {
		doc, err := get(j.Kind.GVK.GroupVersion().WithKind(kind), namespace, name)
		if err != nil {
			return nil, "", fmt.Errorf("reading %s %s: %w", kind, name, err)
		}
		if doc != nil {
			found = withoutNulls(doc.Object)
		}
	}
	return found, fmt.Sprintf("%s %q", kind, name), nil
}

func (j *Job) withPodSetsOf(wl *kueue.Workload) *Job {
	job, body, r := *j, j.decode(), new(reader)
	for _, asked := range wl.Spec.PodSets {
		replicas := ptr.Deref(ptr.Deref(asked.TopologyRequest, kueue.PodSetTopologyRequest{}).SubGroupCount, 1)
		job.PodSets = append(job.PodSets, r.replicatedJob(body, asked.Name, int64(asked.Count), int64(replicas), asked.Template.Raw))
	}
	return &job
}

func (j *Job) withRuntime(found object, what string) *Job {
	job, body, r := *j, withoutNulls(j.decode()), new(reader)
	if found == nil {
		r.fail("it does not exist")
	}
	list, policy := Pointer{"spec", "template", "spec", "replicatedJobs"}, jsondoc.At[object](found, "spec", "mlPolicy")
	for _, key := range r.keys(list, found) {
		if r.err == nil && len(job.PodSets) <= maxPodSets {
			job.PodSets = append(job.PodSets, r.render(body, policy, jsondoc.At[object](found, list.child(key)...)))
		}
	}
	if job.PodSets = r.checked(job.PodSets); r.err != nil && job.Unreadable == nil {
		job.Unreadable = fmt.Errorf("spec.runtimeRef names %s: %w", what, r.err)
	}
	return &job
}

// render works out what the trainer's controller makes of one replicated job of a runtime.
func (r *reader) render(body, policy, replicated object) PodSet {
	name, replicas := jsondoc.At[string](replicated, "name"), cmp.Or(jsondoc.At[int64](replicated, "replicas"), 1)
	count := replicas * cmp.Or(jsondoc.At[int64](replicated, "template", "spec", "parallelism"), 1)
	trains := jsondoc.At[string](replicated, "template", "metadata", "labels", "trainer.kubeflow.org/trainjob-ancestor-step") == "trainer"
	if trains && policy != nil {
		count = cmp.Or(jsondoc.At[int64](policy, "numNodes"), 1)
	}
	isNode, sized := trains, trains && policy != nil
	nodes, hasNodes := Pointer{"spec", "trainer", "numNodes"}.get(body).(int64)
	if mpi := jsondoc.At[object](policy, "mpi"); mpi != nil {
		launcherIsNode := jsondoc.At[bool](mpi, "runLauncherAsNode")
		if isNode, sized = name == "node", name == "node" || trains && launcherIsNode; launcherIsNode {
			nodes = max(nodes-1, 1)
		}
	}
	if isNode && hasNodes {
		count = nodes
	}

	template := jsondoc.At[object](replicated, "template", "spec", "template")
	var patches []object
	for _, entry := range jsondoc.At[[]any](body, "spec", "runtimePatches") {
		if patch := patchFor(entry, name); patch != nil && jsondoc.At[string](entry, "manager") != patchManager {
			patches = append(patches, patch)
		}
	}
	if encoded := jsondoc.Encode(patches); len(encoded) > largestPatches {
		r.fail("spec.runtimePatches has %d bytes for its replicated job %q, but may have at most %d", len(encoded), name, largestPatches)
		return PodSet{}
	}
	if resources := jsondoc.At[object](body, "spec", "trainer", "resourcesPerNode"); sized && resources != nil &&
		named(jsondoc.At[[]any](template, "spec", "containers"), "name", "node") >= 0 {
		patches = append(patches, podOf("node", resources))
	}
	for _, patch := range patches {
		var err error
		if template, err = mergeTemplate(template, patch); err != nil {
			r.fail("applying spec.runtimePatches and spec.trainer to its replicated job %q: %w", name, err)
		}
	}
	if template == nil {
		r.fail("its replicated job %q has no pod template", name)
	}
	p := r.replicatedJob(body, name, count, replicas, jsondoc.Encode(template))
	p.priorityClass = jsondoc.At[string](template, "spec", "priorityClassName")
	return p
}

// mergeTemplate applies a strategic merge patch. The library panics on some lists, such as one with a null item.
func mergeTemplate(template, patch object) (merged object, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			merged, err = nil, fmt.Errorf("a list has an item that is null or of the wrong shape (%v)", cause)
		}
	}()
	return strategicpatch.StrategicMergeMapPatch(template, runtime.DeepCopyJSON(patch), corev1.PodTemplateSpec{})
}

func (r *reader) replicatedJob(body object, name string, count, replicas int64, template []byte) PodSet {
	remaining, statuses := count, jsondoc.At[[]any](body, "status", "jobsStatus")
	if i := named(statuses, "name", name); i >= 0 && replicas > 0 {
		remaining -= min(jsondoc.At[int64](statuses[i], "succeeded"), replicas) * (count / replicas)
	}
	p := r.newPodSet(name, Pointer{"replicatedJobs", name}, count, remaining)
	p.made, p.indexes = template, indexes("batch.kubernetes.io/job-completion-index", "jobset.sigs.k8s.io/job-index", replicas)
	return p
}

// patchFor returns the pod template that an entry of runtimePatches has for a replicated job, or nil.
func patchFor(entry any, name string) object {
	jobs := jsondoc.At[[]any](entry, "trainingRuntimeSpec", "template", "spec", "replicatedJobs")
	if i := named(jobs, "name", name); i >= 0 {
		return jsondoc.At[object](jobs[i], "template", "spec", "template")
	}
	return nil
}

func (trainJob) template(_ object, p PodSet) (object, error) { return decode(p.made), nil }

func (t trainJob) inject(body object, p PodSet, add Injection) (injected, error) {
	whole, patch := decode(p.made), object{}
	if _, err := inject(whole, add); err != nil {
		return injected{}, err
	}
	_, _ = inject(patch, add) // Nothing conflicts with an empty object.
	if len(add.Tolerations) > 0 {
		// A patch replaces the whole list.
		copyKeys(jsondoc.At[object](patch, "spec"), jsondoc.At[object](whole, "spec"), "tolerations")
	}
	if samePatch(patch, t.started(body, p)) {
		return injected{}, nil
	}
	spec := jsondoc.At[object](body, "spec")
	entries, err := open(new(injected), spec, "runtimePatches", []any{})
	if err != nil {
		return injected{}, err
	}
	var jobs []any
	if i := named(entries, "manager", patchManager); i >= 0 {
		jobs = jsondoc.At[[]any](entries[i], "trainingRuntimeSpec", "template", "spec", "replicatedJobs")
		jobs = slices.DeleteFunc(jobs, func(job any) bool { return jsondoc.At[string](job, "name") == p.Name })
		entries = slices.Delete(entries, i, i+1)
	}
	jobs = append(jobs, object{"name": p.Name, "template": object{"spec": object{"template": patch}}})
	// Ours comes last, so that it has the last word.
	spec["runtimePatches"] = append(entries, object{
		"manager": patchManager, "trainingRuntimeSpec": object{"template": object{"spec": object{"replicatedJobs": jobs}}},
	})
	return injected{}, nil
}

// samePatch compares two pod templates as the trainer sees them, since its webhook and its CRD drop what
// they do not know, and a start would otherwise be prepared for ever.
func samePatch(a, b object) bool {
	var typed [2]corev1.PodTemplateSpec
	for i, template := range []object{a, b} {
		if json.Unmarshal(jsondoc.Encode(template), &typed[i]) != nil {
			return false
		}
	}
	return equality.Semantic.DeepEqual(typed[0], typed[1])
}

func (trainJob) undo(body object, _ PodSet, _ injected) {
	spec := jsondoc.At[object](body, "spec")
	entries := jsondoc.At[[]any](spec, "runtimePatches")
	if i := named(entries, "manager", patchManager); i >= 0 && len(entries) == 1 {
		delete(spec, "runtimePatches")
	} else if i >= 0 {
		spec["runtimePatches"] = slices.Delete(entries, i, i+1)
	}
}

func (trainJob) started(body object, p PodSet) object {
	entries := jsondoc.At[[]any](body, "spec", "runtimePatches")
	if i := named(entries, "manager", patchManager); i >= 0 {
		return patchFor(entries[i], p.Name)
	}
	return nil
}

func (t trainJob) additions(body object, p PodSet, _ injected) Injection {
	return allOf(t.started(body, p))
}

// patchedPodSets returns the pod sets that the patch of a start names. Without the runtime their templates are empty.
func (r *reader) patchedPodSets(body object) (podSets []PodSet) {
	entries := jsondoc.At[[]any](body, "spec", "runtimePatches")
	if i := named(entries, "manager", patchManager); i >= 0 {
		for _, job := range jsondoc.At[[]any](entries[i], "trainingRuntimeSpec", "template", "spec", "replicatedJobs") {
			podSets = append(podSets, r.replicatedJob(body, jsondoc.At[string](job, "name"), 1, 1, []byte("{}")))
		}
	}
	return podSets
}
