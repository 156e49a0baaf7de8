package jobkind

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/google/cel-go/cel"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// MinPodsAnnotation is the fewest pods that a preemptor leaves to each elastic pod set of a job whose kind has no field for that.
const MinPodsAnnotation = "sluice.dev/min-pods"

// elasticSource is a compiled ElasticPods.
type elasticSource struct {
	when, minCount, step expression
	indexLabel           string
	sizeFields           []jsondoc.Pointer
}

func (c *compiler) elastic(prefix string, podSet v1alpha1.PodSetSource) *elasticSource {
	declared := podSet.Elastic
	if declared == nil {
		return nil
	}
	s := &elasticSource{
		when: c.expression(prefix+"when", declared.When, cel.BoolType), minCount: c.expression(prefix+"minCount", declared.MinCount, cel.IntType),
		step: c.expression(prefix+"step", declared.Step, cel.IntType), indexLabel: cmp.Or(declared.ReplicaLabel, podSet.IndexLabel),
	}
	for _, path := range declared.SizeFields {
		if podSet.Each != "" {
			s.sizeFields = append(s.sizeFields, c.pointer(prefix+"sizeFields", path))
		} else {
			s.sizeFields = append(s.sizeFields, c.specField(prefix+"sizeFields", path))
		}
	}
	return s
}

// readElasticity is for a job that has asked to be elastic. Any other is spared these expressions.
func (r *Reader) readElasticity(s *elasticSource, p *PodSet, job object) {
	annotations := jsondoc.At[object](job, "metadata", "annotations")
	if s == nil || annotations[workload.ElasticAnnotation] != "true" || !evaluate(r, s.when, true) {
		return
	}
	p.Elastic = &workload.ElasticPodSet{IndexLabel: s.indexLabel, Min: parsePositive(jsondoc.At[string](annotations, MinPodsAnnotation))}
	if s.minCount.program != nil {
		p.Elastic.Min = new(toCount(evaluate(r, s.minCount, int64(0))))
	}
	p.Elastic.Min = p.Gang.fewestLeft(p.Elastic.Min)
	if step := toCount(evaluate(r, s.step, int64(1))); step > 1 {
		p.Elastic.Step = step
	}
	for _, field := range s.sizeFields {
		p.sizeFields = append(p.sizeFields, r.item.Child(field...))
	}
}

// CanBeElastic reports whether the kind declares an elastic pod set.
func (k *Kind) CanBeElastic() bool {
	return slices.ContainsFunc(k.sources, func(s podSetSource) bool { return s.elastic != nil })
}

// Elastic reports whether the job may change its size while it runs.
func (j *Job) Elastic() bool { return workload.Elastic(j) && j.Kind.CanBeElastic() }

// checkElasticity says why the job cannot be elastic as it asks to, or returns nil.
func (j *Job) checkElasticity() error {
	var problems Problems
	least, hasLeast := j.Annotations[MinPodsAnnotation]
	_, partial := j.Annotations[j.Kind.MinCountAnnotation]
	problems.AddIf(workload.Elastic(j) && !j.Elastic(), "%w", NotElastic(j.Kind.GVK.Kind))
	problems.AddIf(j.Elastic() && partial, "the annotations %s and %s cannot be used together", workload.ElasticAnnotation, j.Kind.MinCountAnnotation)
	problems.AddIf(hasLeast && !workload.Elastic(j), "the annotation %s needs the annotation %s: \"true\"", MinPodsAnnotation, workload.ElasticAnnotation)
	problems.AddIf(hasLeast && parsePositive(least) == nil, "the annotation %s is %.64q, but must be a whole number above 0", MinPodsAnnotation, least)
	usesAnnotation := func(s podSetSource) bool { return s.elastic != nil && s.elastic.minCount.program == nil }
	problems.AddIf(hasLeast && j.Elastic() && !slices.ContainsFunc(j.Kind.sources, usesAnnotation),
		"the annotation %s has no effect on a %s, whose spec has its own minimum", MinPodsAnnotation, j.Kind.GVK.Kind)
	return errors.Join(problems...)
}

// NotElastic is the refusal of the annotation for a kind that cannot have it.
func NotElastic(kind string) error {
	return fmt.Errorf("the annotation %s is set, but a %s cannot be elastic", workload.ElasticAnnotation, kind)
}

// Gate adds ElasticGate to those pod templates of doc that lack it or, unless elastic, removes it. It returns the operations that do the same.
// The gate stays in an elastic job's templates for its whole life, where Kueue expects it too.
func (k *Kind) Gate(doc *unstructured.Unstructured, elastic bool) []write.Op {
	before := runtime.DeepCopyJSON(doc.Object)
	for _, podSet := range k.readVersion(before, before["status"]).PodSets {
		template := jsondoc.At[object](doc.Object, podSet.Path...)
		switch gated := HasGate(template, workload.ElasticGate); {
		case elastic && !gated && len(jsondoc.At[[]any](template, "spec", "containers")) > 0:
			_, _ = new(Record).addGate(template, workload.ElasticGate) // Check reports a template that is malformed.
		case !elastic && gated:
			Record{Absent: []string{"schedulingGates"}}.removeGate(jsondoc.At[object](template, "spec"), workload.ElasticGate)
		}
	}
	return jsondoc.Diff(before, doc.Object)
}

// Elasticity returns what the slices of the job say of its elastic pod sets.
func (j *Job) Elasticity() map[string]workload.ElasticPodSet {
	podSets := map[string]workload.ElasticPodSet{}
	for _, podSet := range j.PodSets {
		if podSet.Elastic != nil {
			declared := *podSet.Elastic
			declared.AnyFlavor = j.records[podSet.Name].AnyFlavor
			podSets[podSet.Name] = declared
		}
	}
	return podSets
}

// Sizes returns how many pods of each pod set the job would run now. One for a worker cluster counts pods that are done too, as the worker may.
func (j *Job) Sizes() workload.Counts {
	sizes, delegated := workload.Counts{}, j.Delegated()
	for _, podSet := range j.PodSets {
		sizes[podSet.Name] = podSet.Count
		if !delegated {
			sizes[podSet.Name] = min(podSet.Count, podSet.Remaining)
		}
	}
	return sizes
}

// SliceName returns a name for a new slice that is not taken. The first that it tries is the one that Kueue would choose.
func (j *Job) SliceName(taken func(string) bool) string {
	return SliceName(j.Kind.GVK.GroupKind(), j, taken)
}

// SliceName is the method of that name, for an object of any kind.
func SliceName(kind schema.GroupKind, job metav1.Object, taken func(string) bool) string {
	version := strconv.FormatInt(job.GetGeneration(), 10)
	name := WorkloadName(kind, job.GetName(), job.GetUID(), version)
	for n := 1; taken(name); n++ {
		name = WorkloadName(kind, job.GetName(), job.GetUID(), version, strconv.Itoa(n))
	}
	return name
}

// Autoscaled reports whether something beside the job's pods edits its size, in the cluster in which those run.
func (j *Job) Autoscaled() bool {
	return j.Kind.Autoscaler != nil && j.Kind.Autoscaler.Get(j.Body()) == true
}

// CopySize returns the operations that give the job the size of another, which may be of another kind with the same pod sets. If the
// job is Autoscaled, the first size field of each pod set is the autoscaler's. Then only that is copied from a worker, and only the others to one.
func (j *Job) CopySize(from *Job, toWorker bool) (ops []write.Op) {
	ours, theirs, autoscaled := j.Body(), from.Body(), j.Autoscaled()
	for _, podSet := range j.PodSets {
		i := slices.IndexFunc(from.PodSets, func(other PodSet) bool { return other.Name == podSet.Name })
		if i < 0 || len(from.PodSets[i].sizeFields) != len(podSet.sizeFields) {
			continue
		}
		for n, field := range podSet.sizeFields {
			if fromWorker := autoscaled && n == 0; fromWorker != toWorker {
				ops = append(ops, copyField(field, ours, from.PodSets[i].sizeFields[n].Get(theirs))...)
			}
		}
	}
	return ops
}
