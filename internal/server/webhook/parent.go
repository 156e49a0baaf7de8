package webhook

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// claimedParent is one version of a Deployment, StatefulSet or LeaderWorkerSet, and whether it is ours.
type claimedParent struct {
	*gatedpods.Parent
	registry.Ownership
}

func (h *Hooks) readParent(ctx context.Context, kind *gatedpods.ParentKind, request *admissionv1.AdmissionRequest, raw []byte) (claimedParent, error) {
	doc, err := decode(request, raw)
	if err != nil {
		return claimedParent{}, err
	}
	parent := kind.Read(doc)
	claim, err := h.kinds.OwnershipOf(ctx, parent)
	return claimedParent{parent, claim}, err
}

func (h *Hooks) reviewParent(ctx context.Context, kind *gatedpods.ParentKind, request *admissionv1.AdmissionRequest, mutating bool) (verdict, error) {
	parent, err := h.readParent(ctx, kind, request, request.Object.Raw)
	if err != nil || parent.Foreign {
		return verdict{}, err
	}
	if v, err := h.checkOwner(ctx, request, parent, parent.Ownership); v.refusal != nil || err != nil {
		return v, err
	}
	if mutating {
		return h.mark(ctx, parent, request)
	}
	var old claimedParent
	var onWorker bool
	if request.Operation == admissionv1.Update {
		if old, err = h.readParent(ctx, kind, request, request.OldObject.Raw); err != nil {
			return verdict{}, err
		}
		if onWorker, err = h.runsOnWorker(ctx, old.Parent); err != nil {
			return verdict{}, err
		}
	}
	v := checkParent(old, parent, onWorker)
	if parent.Managed && (!old.Managed || old.Labels[workload.QueueLabel] != parent.Labels[workload.QueueLabel]) {
		v = h.receive(ctx, request, v, parent.arrival())
	}
	return v, nil
}

// mark gives a new parent the default queue, if it is due one, and has its pods gated if it is ours.
func (h *Hooks) mark(ctx context.Context, parent claimedParent, request *admissionv1.AdmissionRequest) (v verdict, err error) {
	var queue string
	if request.Operation == admissionv1.Create {
		queue, err = h.queueToAdd(ctx, parent, parent.Ownership)
	}
	if err == nil && (parent.Managed || queue != "") {
		v.ops, err = parent.Kind.Mark(request.Object.Raw, queue)
	}
	return v, err
}

// checkParent judges a parent. For a new one, old is empty.
func checkParent(old, parent claimedParent, onWorker bool) verdict {
	if !old.Managed && !parent.Managed {
		return warnIfUnselected(parent, parent.Ownership)
	}
	var problems []error
	if old.Parent != nil {
		problems = append(problems, parent.CheckEdit(old.Parent, onWorker))
	}
	// What got in earlier, or before its kind was queued, must not block every later edit.
	if parent.Managed && (!old.Managed || old.Check() == nil) {
		problems = append(problems, parent.Check())
	}
	if parent.Managed && !parent.Marked && (!old.Managed || old.Marked) {
		problems = append(problems, fmt.Errorf("the pods would run without being queued: a webhook that runs after %s added the label %s or removed the annotation %s",
			entries.MutatingName, workload.QueueLabel, gatedpods.ParentAnnotation))
	}
	return verdict{refusal: errors.Join(problems...), warnings: parent.Warnings()}
}
