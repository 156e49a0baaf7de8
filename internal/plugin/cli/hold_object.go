package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/workload"
)

// This file holds or releases one object, in the way that its kind allows.

type fields = map[string]any

// mergePatch includes the object's UID, so that the patch fails on a new object that has taken the name meanwhile.
func mergePatch(obj metav1.Object, annotations, spec fields) []byte {
	metadata := fields{"uid": obj.GetUID()}
	patch := fields{"metadata": metadata}
	if annotations != nil {
		metadata["annotations"] = annotations
	}
	if spec != nil {
		patch["spec"] = spec
	}
	encoded, _ := json.Marshal(patch) // Strings and booleans always encode.
	return encoded
}

func patch(info *resource.Info, annotations, spec fields, options metav1.PatchOptions) error {
	_, err := resource.NewHelper(info.Client, info.Mapping).Patch(info.Namespace, info.Name, types.MergePatchType, mergePatch(info.Object.(metav1.Object), annotations, spec), &options)
	return err
}

func (h *holder) set(ctx context.Context, info *resource.Info, obj *unstructured.Unstructured) (changed bool, err error) {
	switch kind := obj.GroupVersionKind().GroupKind(); {
	case kind == jobkind.DeploymentKind:
		return false, errors.New("its pods are queued one by one and would be replaced: scale it to 0, or hold its queue")
	case kind.Group != kueue.GroupName || kind.Kind == "Workload":
		return h.setJob(ctx, info, obj)
	case kind.Kind == "ResourceFlavor":
		want, differs := h.stopPolicy(obj.GetAnnotations()[workload.StopPolicyAnnotation])
		annotations := h.noteWith(workload.StopPolicyAnnotation, want)
		if !differs && !h.hasNewReason(obj) {
			return false, nil
		} else if !h.hold {
			annotations[workload.StopPolicyAnnotation] = nil
		}
		return true, needsAdmin(patch(info, annotations, nil, h.patchOptions()), "changing a flavor")
	case kind.Kind != "ClusterQueue" && kind.Kind != "LocalQueue":
		return false, errors.New("it is neither a job, a queue nor a flavor")
	}
	want, differs := h.stopPolicy(jsondoc.At[string](obj.Object, "spec", "stopPolicy"))
	if !differs && !h.hasNewReason(obj) {
		return false, nil
	}
	return true, needsAdmin(patch(info, h.note, fields{"stopPolicy": want}, h.patchOptions()), "changing a queue")
}

// stopPolicy returns the one that a queue or flavor is to have instead of the stored one.
func (h *holder) stopPolicy(stored string) (_ kueue.StopPolicy, differs bool) {
	has := kueue.StopPolicy(stored)
	want := kueue.StopPolicyNone
	switch {
	case h.drain, h.hold && has == kueue.HoldAndDrain:
		want = kueue.HoldAndDrain
	case h.hold:
		want = kueue.Hold
	}
	return want, cmp.Or(has, kueue.StopPolicyNone) != want
}

func needsAdmin(err error, what string) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%s takes the role sluice-batch-admin: %w", what, err)
	}
	return err
}

// setJob deactivates or activates the Workloads of a job. A user who may not patch Workloads holds the job with its annotation instead, and
// so cannot undo what an administrator or the operator has done.
func (h *holder) setJob(ctx context.Context, info *resource.Info, job *unstructured.Unstructured) (changed bool, err error) {
	workloads, err := h.cluster.WorkloadsOf(ctx, job)
	if err != nil {
		return false, err
	}
	annotated := job.GetAnnotations()[jobkind.HoldAnnotation] == "true"
	if len(workloads) == 0 && h.hold {
		// Some controllers copy the queue label to the jobs that they make.
		covering, err := h.cluster.CoveringWorkloads(ctx, job)
		if err != nil {
			return false, err
		} else if len(covering) > 0 {
			return false, fmt.Errorf("it is queued as a part of %s: hold that", api.ObjectOf(covering[0]).Address())
		}
	}
	if err := h.check(job, workloads); err != nil && !annotated {
		return false, err
	}
	// The growth of an elastic job ends with its current slice, and may do so at any moment.
	growth := workload.ChainOf(workloads).Growth
	for _, wl := range workloads {
		if h.mustChange(wl) && !workload.Is(wl, workload.Finished) && err == nil && (wl != growth || !h.hold) {
			_, err = h.cluster.Sluice.KueueV1beta2().Workloads(wl.Namespace).
				Patch(ctx, wl.Name, types.MergePatchType, mergePatch(wl, h.note, fields{"active": !h.hold}), h.patchOptions())
			changed = true
		}
	}
	// The annotation is all that keeps a job which Sluice has deactivated from being deleted, so it goes only once that is undone.
	if annotated && !h.hold && (err == nil || !slices.ContainsFunc(workloads, workload.DeactivatedBySluice)) {
		if err := patch(info, h.noteWith(jobkind.HoldAnnotation, nil), nil, h.patchOptions()); err != nil {
			return false, err
		}
		changed = true
	}
	switch {
	case !h.hold:
		return changed, needsAdmin(err, "an administrator or Sluice has deactivated it, and undoing that")
	case !hasSwitch(job) || len(workloads) > 0 && !apierrors.IsForbidden(err):
		return changed, needsAdmin(err, "holding a "+job.GetKind())
	case annotated && !h.hasNewReason(job):
		return false, nil
	}
	return true, patch(info, h.noteWith(jobkind.HoldAnnotation, "true"), nil, h.patchOptions())
}

// hasSwitch reports whether a job's kind has a suspend switch. Only such kinds obey the hold annotation.
func hasSwitch(job *unstructured.Unstructured) bool {
	kind := job.GroupVersionKind().GroupKind()
	return kind.Group != kueue.GroupName && kind != jobkind.PodKind && kind != jobkind.StatefulSetKind && kind != jobkind.LeaderWorkerSetKind
}

// check says why a job cannot be held or released, or returns nil if it can.
func (h *holder) check(job *unstructured.Unstructured, workloads []*kueue.Workload) error {
	owner := metav1.GetControllerOf(job)
	losesPods := func(wl *kueue.Workload) bool {
		return workload.MayRun(wl) && wl.Annotations[gatedpods.OwnerKindAnnotation] == "" &&
			slices.ContainsFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool {
				return ref.APIVersion == "v1" && ref.Kind == jobkind.PodKind.Kind
			})
	}
	switch {
	case len(workloads) > 0 && !slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool { return !workload.Is(wl, workload.Finished) }):
		return errors.New("it has finished")
	case h.hold && !h.drain && slices.ContainsFunc(workloads, losesPods):
		return errors.New("a plain pod that runs cannot be paused: with --drain it is deleted")
	case len(workloads) > 0:
		return nil
	case owner != nil && (!hasSwitch(job) || job.GetLabels()[workload.QueueLabel] == ""):
		return fmt.Errorf("it has no Workload, and belongs to %s/%s", strings.ToLower(owner.Kind), owner.Name)
	case job.GetLabels()[workload.QueueLabel] == "":
		return fmt.Errorf("it is not queued: it has no Workload, and no label %s", workload.QueueLabel)
	case client.HasEnded(job):
		return errors.New("it has finished")
	case !hasSwitch(job):
		return errors.New("it has no Workload yet; its events say why")
	}
	return nil
}
