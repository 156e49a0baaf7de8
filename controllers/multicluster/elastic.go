package multicluster

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// The growth of an elastic job is offered only to the worker that has the job. Once that has admitted its copy, one patch gives the job there
// its new size and names the growth as its Workload. Only then is the growth admitted here, which ends its predecessor. So from the worker's
// admission until then, the predecessor's copy has finished although the job runs on.

// slicesOf is the index value of the slices of a job.
func slicesOf(job types.UID) string { return "slices/" + string(job) }

// chainOf returns an empty chain unless wl is a slice.
func (c *Controller) chainOf(wl *kueue.Workload) workload.Chain {
	if !workload.Elastic(wl) {
		return workload.Chain{}
	}
	return workload.ChainOf(loop.Indexed[*kueue.Workload](c.workloads, bySet, slicesOf(write.JobRef(wl).UID)))
}

// grows reports whether the Workload is the growth of a job that runs on a worker.
func (f facts) grows() bool {
	return f.chain.Growth != nil && f.chain.Growth.UID == f.wl.UID && workload.Worker(f.chain.Current) != ""
}

// beingReplaced reports whether the worker has replaced the Workload's copy by that of its growth, to which the job is about to move.
func (a assignment) beingReplaced() bool {
	return workload.Replaced(a.copied) && a.chain.Growth != nil && workload.HasQuota(a.chain.Growth) && !workload.Leaving(a.chain.Growth)
}

// withCountsOf returns the pod sets of a copy, lowered to the counts of the original. Only a slice's may fall while it has quota.
func withCountsOf(wl, copied *kueue.Workload) []kueue.PodSet {
	podSets := slices.Clone(copied.Spec.PodSets)
	for i := range min(len(podSets), len(wl.Spec.PodSets)) {
		if workload.Elastic(wl) {
			podSets[i].Count = min(podSets[i].Count, wl.Spec.PodSets[i].Count)
		}
	}
	return podSets
}

// move gives the job on the worker to the growth that is assigned there, and adds it to copies.
func (w *worker) move(ctx context.Context, a assignment, jobs *remote.Jobs, copies map[string]object) error {
	copied, err := liveJob(ctx, jobs, a.job, a.job.Name)
	if err != nil {
		return err
	}
	if copied == nil || !w.ours(copied) || copied.GetDeletionTimestamp() != nil {
		return refusal("it no longer has the job that is to grow")
	}
	if annotationOrLabel(copied, jobkind.PrebuiltKey) == a.wl.Name {
		copies[copied.GetName()] = copied
		return nil
	}
	ops := a.job.kind.Read(copied).CopySize(a.job.kind.Read(a.originals[0]), true)
	for field, keys := range map[string]map[string]string{"annotations": copied.GetAnnotations(), "labels": copied.GetLabels()} {
		if keys[jobkind.PrebuiltKey] != "" {
			ops = append(ops, write.Op{Op: "add", Path: jsondoc.Pointer{"metadata", field, jobkind.PrebuiltKey}.String(), Value: a.wl.Name})
		}
	}
	if _, err = write.Patch(ctx, w.Writer, jobs.Client.Namespace(a.job.Namespace), copied, write.Spec, ops); refused(err) {
		return refusal(err.Error())
	} else if err != nil {
		return fmt.Errorf("patching %s %s: %w", a.job.gvk.Kind, a.job.ObjectName, err)
	}
	return nil
}

// sizeForWorker returns the operations that pass a smaller size on to the copy of an elastic job. A larger one goes with its growth.
func (a assignment) sizeForWorker(copied object) []write.Op {
	if !workload.Elastic(a.wl) || a.job.kind.Suspend == nil {
		return nil
	}
	here := a.job.kind.Read(a.originals[0])
	sizes := here.Sizes()
	if slices.ContainsFunc(a.wl.Spec.PodSets, func(podSet kueue.PodSet) bool { return sizes[podSet.Name] > podSet.Count }) {
		return nil
	}
	return a.job.kind.Read(copied).CopySize(here, true)
}

// followAutoscaler gives an elastic job the size that its autoscaler has set on the worker, in the job's copy or in the child of that.
func (w *worker) followAutoscaler(ctx context.Context, a assignment, copied object) error {
	if !workload.Elastic(a.wl) || a.job.kind.Autoscaler == nil || copied == nil {
		return nil
	}
	here, there := a.job.kind.Read(a.originals[0]), a.job.kind.Read(copied)
	if childKind := a.job.kind.SizedByChild; childKind != "" {
		there = w.childOf(copied, a.job.gvk.GroupVersion().WithKind(childKind))
	}
	if there == nil || !here.Autoscaled() {
		return nil
	}
	if _, err := write.Patch(ctx, w.c.writes.Writer, w.c.opts.Dynamic.Resource(a.job.kind.GVR).Namespace(a.job.Namespace), a.originals[0], write.Spec, here.CopySize(there, false)); err != nil {
		return fmt.Errorf("giving %s %s the size that it has on the worker: %w", a.job.gvk.Kind, a.job.ObjectName, err)
	}
	return nil
}

// childOf returns the newest cached job of that kind which a copy controls, or nil. A child has its parent's origin label, and so is cached.
func (w *worker) childOf(copied object, gvk schema.GroupVersionKind) (newest *jobkind.Job) {
	jobs, err := w.Jobs(gvk)
	kind := w.c.kinds.Dispatchable(gvk.GroupKind())
	if err != nil || kind == nil {
		return nil
	}
	children, _ := jobs.Cached.Namespace(copied.GetNamespace()).List(labels.Everything()) // A lister's List never fails.
	for _, child := range children {
		if created := child.GetCreationTimestamp(); metav1.IsControlledBy(child, copied) && (newest == nil || newest.CreationTimestamp.Before(&created)) {
			newest = kind.Read(child)
		}
	}
	return newest
}
