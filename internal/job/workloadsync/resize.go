package workloadsync

import (
	"cmp"
	"maps"
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// This file has the steps that keep the slices of a job in line with its size. Package workload says what a chain is.

// KeptSlices is how many finished slices a job keeps, for whoever looks at how it has grown.
const KeptSlices = 5

// Size is what a running job wants of its chain.
type Size struct {
	// Wanted are the pods that it would run. Staying are those that it has been let start, and that nobody has deleted.
	Wanted, Staying workload.Counts
	// PodSets is that part of the slices' Elasticity.
	PodSets map[string]workload.ElasticPodSet
	// Grouped names the pod sets whose pods are in a PodGroup.
	Grouped []string
	// NewName returns the name for a growth.
	NewName func() string
}

// ofGrowth returns PodSets for the growth of a slice. The new pods of a PodGroup come in one step, since a part of them would take quota
// without being bound, and get the job evicted for not being ready. The step is the usual one again once the growth is the current slice.
func (s Size) ofGrowth(current *kueue.Workload) map[string]workload.ElasticPodSet {
	// A growth for a worker cluster comes whole anyway, and nobody would mend the step of its copy there.
	if workload.Worker(current) != "" {
		return s.PodSets
	}
	podSets := maps.Clone(s.PodSets)
	for name, declared := range podSets {
		if slices.Contains(s.Grouped, name) {
			declared.Step = math.MaxInt32
			podSets[name] = declared
		}
	}
	return podSets
}

// MarkSlice makes wl, whose annotations it replaces, a slice whose pod sets are elastic in that way.
func MarkSlice(wl *kueue.Workload, podSets map[string]workload.ElasticPodSet) {
	elasticity, chain := workload.ElasticityOf(wl), workload.RunName(wl)
	elasticity.PodSets, wl.Annotations = podSets, maps.Clone(wl.Annotations)
	metav1.SetMetaDataAnnotation(&wl.ObjectMeta, workload.ElasticAnnotation, "true")
	wl.Annotations[workload.ChainAnnotation], wl.Annotations[workload.ElasticityAnnotation] = chain, elasticity.String()
}

// KeepMarked returns the step, if any, that brings the marks of a slice up to date.
func KeepMarked(wl *kueue.Workload, podSets map[string]workload.ElasticPodSet) Step {
	want := *wl
	MarkSlice(&want, podSets)
	if maps.Equal(want.Annotations, wl.Annotations) {
		return nil
	}
	return Update{Read: wl, Want: &want}
}

// WithCounts returns a copy of some pod sets in which each has the count that a function gives it.
func WithCounts(podSets []kueue.PodSet, count func(kueue.PodSet) int32) []kueue.PodSet {
	podSets = slices.Clone(podSets)
	for i, podSet := range podSets {
		podSets[i].Count = count(podSet)
	}
	return podSets
}

// lower returns the step, if any, that lowers the counts of a slice which has quota.
func lower(wl *kueue.Workload, to func(kueue.PodSet) int32) Step {
	want := *wl
	want.Spec.PodSets = WithCounts(wl.Spec.PodSets, func(podSet kueue.PodSet) int32 { return min(podSet.Count, to(podSet)) })
	if workload.SamePodSets(want.Spec.PodSets, wl.Spec.PodSets) {
		return nil
	}
	return Update{Read: wl, Want: &want}
}

// Resize takes the next step towards the size of a job whose current slice may run. It gives quota back only for pods that have been
// deleted, and asks for more with a growth.
func (p Planner) Resize(job Desired, c workload.Chain, size Size) Plan {
	granted, whole := workload.Granted(c.Current), workload.Counts{}
	grows := false
	for name, count := range granted {
		whole[name] = max(size.Wanted[name], min(count, size.Staying[name]))
		grows = grows || whole[name] > count
	}
	// A count above the admission, which a growth has that got only a part, would let Kueue start pods without quota.
	steps := Plan{lower(c.Current, func(podSet kueue.PodSet) int32 {
		return max(min(whole[podSet.Name], granted[podSet.Name]), min(size.Staying[podSet.Name], AdmittedCount(c.Current, podSet))) + workload.Reclaimable(c.Current, podSet.Name)
	})}
	wholeCount := func(podSet kueue.PodSet) int32 { return whole[podSet.Name] }
	job.Spec.PodSets = WithCounts(c.Current.Spec.PodSets, wholeCount)
	if grows || workload.Elastic(c.Current) {
		steps = append(steps, KeepMarked(c.Current, size.PodSets))
	}

	if c.Growth == nil && grows {
		growth := NewGrowth(c.Current, size.NewName(), job.Spec.PodSets)
		MarkSlice(growth, size.ofGrowth(c.Current))
		return append(steps, Aside{Plan{Create{Job: job.Ref, Workload: growth}}})
	}
	growth := c.Growth
	var next Plan
	switch {
	case growth == nil:
		return steps
	case !grows && workload.Worker(c.Current) == "", !grows && !workload.HasQuota(growth), growth.DeletionTimestamp != nil:
		// One for a worker cluster that has quota stays, since the worker may be handing the job to its copy just now.
		next = Plan{p.Drop(growth)}
	case workload.HasQuota(growth) && workload.Is(growth, workload.Evicted) && !workload.LeavingWorker(growth):
		next = Plan{WriteStatus{Read: growth, Want: p.Released(growth, false, workload.WhyLeaving(growth))}}
	case workload.HasQuota(growth):
		next = Plan{lower(growth, wholeCount), p.Align(job, growth), followPriority(growth, c.Current)}
	case !workload.Active(growth) && !workload.SamePodSets(growth.Spec.PodSets, job.Spec.PodSets):
		// A growth that was refused is not asked for again, but one to another size is.
		next = Plan{p.Drop(growth)}
	default:
		next = Plan{p.Align(job, growth), followPriority(growth, c.Current), KeepMarked(growth, size.ofGrowth(c.Current)), WriteStatus{Read: growth, Want: p.QueuedUnless(growth, "")}}
	}
	return append(steps, Aside{next})
}

// followPriority returns the step, if any, that passes on to a growth a priority that somebody has given the current slice by hand.
func followPriority(growth, current *kueue.Workload) Step {
	if workload.Priority(growth) == workload.Priority(current) || !ptr.Equal(growth.Spec.PriorityClassRef, current.Spec.PriorityClassRef) {
		return nil
	}
	want := *growth
	want.Spec.Priority = current.Spec.Priority
	return Update{Read: growth, Want: &want}
}

// NewGrowth returns a slice that is like the current one but for its size.
func NewGrowth(current *kueue.Workload, name string, podSets []kueue.PodSet) *kueue.Workload {
	growth := &kueue.Workload{Spec: current.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: current.Namespace, Name: name, Labels: current.Labels, Annotations: maps.Clone(current.Annotations),
		OwnerReferences: slices.Clone(current.OwnerReferences), Finalizers: []string{workload.Finalizer},
	}}
	for i := range growth.OwnerReferences {
		// Kueue sets this, which takes a right to the job's finalizers that Sluice does not have.
		growth.OwnerReferences[i].BlockOwnerDeletion = nil
	}
	growth.Spec.PodSets = podSets
	elasticity := workload.ElasticityOf(current)
	elasticity.QueuedAt = cmp.Or(elasticity.QueuedAt, current.CreationTimestamp)
	metav1.SetMetaDataAnnotation(&growth.ObjectMeta, workload.ElasticityAnnotation, elasticity.String())
	growth.Annotations[workload.PredecessorAnnotation] = current.Namespace + "/" + current.Name
	delete(growth.Annotations, workload.WantedAnnotation)
	return growth
}

// Drop finishes a slice under which no pod runs.
func (p Planner) Drop(wl *kueue.Workload) Step {
	return p.finish(wl, workload.ReasonOutOfSync, "The job no longer asks for this slice")
}

// Settle returns the steps that must come before any other for the current slice. If there are any, the sync takes no others
// for that slice. So a chain that has stopped running has only one unfinished slice, and is like any job.
func (p Planner) Settle(c workload.Chain, runs bool) (steps []Plan) {
	if c.HandsOver() {
		return []Plan{{Wait{"the current slice to be replaced"}}}
	}
	for _, extra := range c.Extra {
		steps = append(steps, Plan{p.Drop(extra)})
	}
	if c.Growth != nil && (!runs || !workload.MayRun(c.Current)) {
		steps = append(steps, Plan{p.Drop(c.Growth)})
	}
	// The counts are all that is left of the job's size once its admission has gone, and a growth may have got only a part of them.
	if wl := c.Current; wl != nil && workload.HasQuota(wl) && workload.Is(wl, workload.Grown) && !workload.MayRun(wl) && wl.DeletionTimestamp == nil {
		if step := lower(wl, func(podSet kueue.PodSet) int32 { return AdmittedCount(wl, podSet) }); step != nil {
			steps = append(steps, Plan{step})
		}
	}
	return steps
}

// Tidy lets go of the finished slices of a chain, and deletes all but so many.
func Tidy(c workload.Chain, keep int) (steps []Plan) {
	for i, wl := range c.Ended {
		switch {
		case slices.Contains(wl.Finalizers, workload.Finalizer):
			steps = append(steps, Plan{DropFinalizer{wl}})
		case i < len(c.Ended)-keep && wl.DeletionTimestamp == nil && workload.Worker(wl) == "" && !workload.FromManager(wl):
			steps = append(steps, Plan{Delete{Workload: wl}})
		}
	}
	return steps
}
