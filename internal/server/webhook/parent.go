package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// parentVersion is one version of a Deployment, StatefulSet or LeaderWorkerSet, and whether it is ours.
type parentVersion struct {
	*gatedpods.Parent
	registry.Ownership
}

func (h *Hooks) readParent(ctx context.Context, kind *gatedpods.ParentKind, request *admissionv1.AdmissionRequest, raw []byte) (parentVersion, error) {
	doc, err := decode(request, raw)
	if err != nil {
		return parentVersion{}, err
	}
	parent := kind.Read(doc)
	ownership, err := h.kinds.OwnershipOf(ctx, parent)
	return parentVersion{parent, ownership}, err
}

func (h *Hooks) reviewParent(ctx context.Context, kind *gatedpods.ParentKind, request *admissionv1.AdmissionRequest, mutating bool) (verdict, error) {
	parent, err := h.readParent(ctx, kind, request, request.Object.Raw)
	if err != nil || parent.Foreign {
		return verdict{}, err
	}
	if v, err := h.checkOwner(ctx, request, parent, parent.Ownership); v.refusal != nil || err != nil {
		return v, err
	}
	var old parentVersion
	var onWorker bool
	if request.Operation == admissionv1.Update {
		old, err = h.readParent(ctx, kind, request, request.OldObject.Raw)
		if err == nil && !mutating {
			onWorker, err = h.runsOnWorker(ctx, old.Parent)
		}
		if err != nil {
			return verdict{}, err
		}
	}
	if mutating {
		return h.mutateParent(ctx, old, parent, request)
	}
	v := checkParent(old, parent, onWorker)
	if parent.Managed && (!old.Managed || old.Labels[workload.QueueLabel] != parent.Labels[workload.QueueLabel]) {
		v = h.checkArrival(ctx, request, v, parent.arrival())
	} else if parent.Managed {
		v = h.checkClassEdit(ctx, request, v, parent.Labels, old.classes(), parent.classes())
	}
	return v, nil
}

// mutateParent gives a new parent the default queue if it should get one. If the parent is ours, it marks the pod
// templates so that its pods will be gated, and records its user.
func (h *Hooks) mutateParent(ctx context.Context, old, parent parentVersion, request *admissionv1.AdmissionRequest) (v verdict, err error) {
	var queue string
	if request.Operation == admissionv1.Create {
		queue, err = h.defaultQueueFor(ctx, parent, parent.Ownership)
	}
	if err == nil && (parent.Managed || queue != "") {
		v.ops, err = parent.Kind.Mark(request.Object.Raw, queue)
	}
	switch {
	case err != nil:
		return v, err
	case queue != "" || needsRecord(parent, parent.Ownership):
	case parent.Kind == gatedpods.Deployment:
		// Its template may still name a queue.
		return h.reviewMaker(ctx, request, entries.Deployments, true)
	default:
		return v, nil
	}
	s := submission{owner: metav1.GetControllerOfNoCopy(parent), ancestor: parent.Ancestor, classes: parent.classes()}
	if old.Parent != nil {
		s.oldClasses, s.recorded = old.classes(), needsRecord(old, old.Ownership)
	} else if parent.Managed || queue != "" {
		n := newcomer{Object: parent, queue: cmp.Or(queue, parent.Labels[workload.QueueLabel])}
		if parent.Kind == gatedpods.Deployment && len(parent.PodSets) > 0 {
			n.template = parent.Kind.Templates[0]
		}
		return h.recordNewcomer(ctx, request, v, s, n)
	}
	return h.recordUser(ctx, request, v, s)
}

// checkParent validates a parent. For a new one, old is empty.
func checkParent(old, parent parentVersion, onWorker bool) verdict {
	if !old.Managed && !parent.Managed {
		return warnIfUnselected(parent, parent.Ownership)
	}
	var problems []error
	if old.Parent != nil {
		problems = append(problems, parent.CheckEdit(old.Parent, onWorker))
	}
	// A parent that was already stored with such a fault, perhaps before its kind was queued, must stay editable.
	if parent.Managed && (!old.Managed || old.Check() == nil) {
		problems = append(problems, parent.Check())
	}
	if parent.Managed && !parent.Marked && (!old.Managed || old.Marked) {
		problems = append(problems, fmt.Errorf("the pods would run without being queued: a webhook that runs after %s added the label %s or removed the annotation %s",
			entries.MutatingName, workload.QueueLabel, gatedpods.ParentAnnotation))
	}
	return verdict{refusal: errors.Join(problems...), warnings: parent.Warnings()}
}
