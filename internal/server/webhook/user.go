package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// This file records on a job who submitted it, and who chose its priority class. Only the mutating webhook writes that, and it fails
// closed, so whatever a request itself says there counts only if it comes from a gateway.

// mostGroups bounds the groups that are recorded with a priority class. Beyond it, only those that a QueuePolicy names are.
const mostGroups = 32

// podUIDKey is where the API server names the pod whose token made a request.
const podUIDKey = "authentication.kubernetes.io/pod-uid"

// submission is a write to a job, a pod, or an object that makes those.
type submission struct {
	// owner is its controller, if it has one, and ancestor the job whose Workload covers it.
	owner    *metav1.OwnerReference
	ancestor *jobkind.Job
	// oldClasses are those of its stored version.
	classes, oldClasses classes
	// recorded means that the stored version has been through this webhook, or has no user because it is older than that.
	recorded bool
}

// record is the values of workload.UserAnnotations.
type record struct{ user, priorityBy string }

func recordIn(annotations map[string]string) record {
	return record{annotations[workload.UserAnnotation], annotations[workload.PriorityByAnnotation]}
}

func annotationsIn(raw []byte) map[string]string {
	return jsondoc.Peek[map[string]string](raw, "metadata", "annotations")
}

// needsRecord reports whether an object is queued, or could come to be by an edit that the mutating webhook does not see.
func needsRecord(obj metav1.Object, ownership registry.Ownership) bool {
	return ownership.Managed || ownership.Selected && obj.GetLabels()[workload.QueueLabel] != ""
}

// recordUser adds to a verdict the operations that set the record right.
func (h *Hooks) recordUser(ctx context.Context, request *admissionv1.AdmissionRequest, v verdict, s submission) (verdict, error) {
	if v.refusal != nil {
		return v, nil
	}
	annotations := annotationsIn(request.Object.Raw)
	sent := recordIn(annotations)
	want, err := h.recordFor(ctx, request, s, sent)
	if err != nil || want == sent {
		return v, err
	}
	if sent.user != "" && sent.user != want.user {
		v.warnings = append(v.warnings, fmt.Sprintf("the annotation %s is %q and not %q: it names who submitted the job", workload.UserAnnotation, want.user, sent.user))
	}
	v.ops = withMap(v.ops, "annotations", len(annotations) > 0)
	for i, value := range []string{want.user, want.priorityBy} {
		key := workload.UserAnnotations[i]
		switch path := (jsondoc.Pointer{"metadata", "annotations", key}).String(); value {
		case annotations[key]:
		case "":
			v.ops = append(v.ops, write.Op{Op: "remove", Path: path})
		default:
			v.ops = append(v.ops, write.Op{Op: "add", Path: path, Value: value})
		}
	}
	return v, nil
}

// withMap returns operations after which an object has the map of its labels or annotations. One of ops may have added or removed it whole.
func withMap(ops []write.Op, field string, exists bool) []write.Op {
	path := "/metadata/" + field
	for _, op := range ops {
		if op.Path == path {
			exists = op.Op != "remove"
		}
	}
	if exists {
		return ops
	}
	return append(ops, write.Op{Op: "add", Path: path, Value: map[string]string{}})
}

func (h *Hooks) recordFor(ctx context.Context, request *admissionv1.AdmissionRequest, s submission, sent record) (record, error) {
	// A child that loses its owner is queued by itself, and is then still the job of the same user.
	if s.ancestor != nil {
		return recordIn(s.ancestor.Annotations), nil
	}
	// A Deployment passes a new record on to a ReplicaSet that exists, when it goes back to an earlier template.
	if !s.recorded || request.Kind.Kind == entries.ReplicaSets.Kind {
		if inherited, known, err := h.recordOfOwner(ctx, request, s.owner); known || err != nil {
			return inherited, err
		}
	}
	requester := request.UserInfo
	if s.recorded {
		stored := recordIn(annotationsIn(request.OldObject.Raw))
		if !slices.Equal(s.classes, s.oldClasses) {
			stored.priorityBy = h.choiceBy(requester, s.classes.effective())
		}
		return stored, nil
	}
	// The copy that a manager cluster sends of a job without a user has none either.
	copied := jsondoc.Peek[string](request.Object.Raw, "metadata", "labels", workload.OriginLabel) != ""
	if copied || sent.user != "" && sent.user != requester.Username {
		isGateway, err := h.rights.Allow(ctx, requester, authorizationv1.ResourceAttributes{
			Verb: "submit", Namespace: request.Namespace, Group: sluice.GroupName, Resource: "users", Name: sent.user,
		})
		if isGateway || err != nil {
			return sent, err
		}
	}
	return record{requester.Username, h.choiceBy(requester, s.classes.effective())}, nil
}

// choiceBy returns the value of workload.PriorityByAnnotation.
func (h *Hooks) choiceBy(user authenticationv1.UserInfo, class string) string {
	if class == "" {
		return ""
	}
	groups := user.Groups
	if len(groups) > mostGroups {
		named := sets.New[string]()
		policies, _ := h.policies.List(labels.Everything()) // A lister never fails to list.
		for _, policy := range policies {
			for _, restriction := range policy.Spec.RestrictedPriorities {
				named.Insert(restriction.Groups...)
			}
		}
		groups = sets.List(named.Intersection(sets.New(groups...)))
	}
	return workload.PriorityChoice{Class: class, User: user.Username, Groups: groups}.String()
}

// recordOfOwner returns the record of an owner, if the owner itself makes the request and its record cannot have been forged. That
// record is empty for an owner from before users were recorded.
func (h *Hooks) recordOfOwner(ctx context.Context, request *admissionv1.AdmissionRequest, ref *metav1.OwnerReference) (_ record, known bool, err error) {
	if ref == nil {
		return record{}, false, nil
	}
	var resource schema.GroupVersionResource
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	maker := entries.MakerOf(kind)
	switch {
	case maker != nil && (maker == entries.CronJobs || h.queuesPods()):
		resource = maker.Resource
	case kind == jobkind.PodKind && h.kinds.Queues(kind) && slices.Contains(request.UserInfo.Extra[podUIDKey], string(ref.UID)):
		resource = corev1.SchemeGroupVersion.WithResource("pods")
	default:
		return record{}, false, nil
	}
	if kind != jobkind.PodKind {
		if controls, err := h.controls(ctx, request, resource.GroupResource()); !controls || err != nil {
			return record{}, false, err
		}
	}
	owner, err := h.metadata.Resource(resource).Namespace(request.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || err == nil && owner.UID != ref.UID:
		return record{}, false, nil
	case err != nil:
		return record{}, false, fmt.Errorf("reading the owner %s %s: %w", ref.Kind, ref.Name, err)
	case maker != nil:
		return recordIn(owner.Annotations), true, nil
	}
	// The webhooks see a pod only if it is queued.
	ownership, err := h.kinds.OwnershipOf(ctx, owner)
	return recordIn(owner.Annotations), ownership.Managed, err
}

// queuesPods reports whether there are webhook entries for the makers of pods.
func (h *Hooks) queuesPods() bool {
	return h.kinds.Queues(jobkind.PodKind) || slices.ContainsFunc(gatedpods.ParentKinds, func(kind *gatedpods.ParentKind) bool { return h.kinds.Queues(kind.GVK.GroupKind()) })
}

// reviewMaker records the user of an object for the jobs or pods that it will make, or checks their priority, since nobody would see those refused.
func (h *Hooks) reviewMaker(ctx context.Context, request *admissionv1.AdmissionRequest, maker *entries.Maker, mutating bool) (verdict, error) {
	doc, stored, err := decodeBoth(request)
	if err != nil {
		return verdict{}, err
	}
	read := func(doc *unstructured.Unstructured) (queue string, _ classes) {
		labels, _, _ := unstructured.NestedStringMap(doc.Object, maker.Labels...) // The API server has decoded it.
		return labels[workload.QueueLabel], classesIn(labels, jsondoc.At[string](doc.Object, maker.PodClass...))
	}
	var queue, oldQueue string
	s := submission{owner: metav1.GetControllerOf(doc)}
	queue, s.classes = read(doc)
	if stored != nil {
		oldQueue, s.oldClasses = read(stored)
		s.recorded = oldQueue != "" || queue == "" || workload.User(stored) != ""
	}
	if mutating {
		return h.recordUser(ctx, request, verdict{}, s)
	}
	if queue != oldQueue {
		s.oldClasses = nil
	}
	return h.checkPriority(ctx, request, verdict{}, cmp.Or(queue, entries.DefaultQueue), s.oldClasses, s.classes), nil
}
