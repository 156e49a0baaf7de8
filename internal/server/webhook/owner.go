package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/workload"
)

// A controller makes many children, so the API server's yes is kept for a while.
const controllersMaxAge = time.Minute

// checkOwner refuses a reference that would keep obj out of the queue, unless it comes from the owner's
// controller. Anyone can write such a reference, and what it covers is charged to nobody.
func (h *Hooks) checkOwner(ctx context.Context, request *admissionv1.AdmissionRequest, obj metav1.Object, claim registry.Ownership) (verdict, error) {
	missesDefault := claim.Selected && !claim.Managed && obj.GetLabels()[workload.QueueLabel] == "" && h.kinds.OwnerIsQueued(obj)
	if claim.Ancestor == nil && !missesDefault {
		return verdict{}, nil
	}
	owner := metav1.GetControllerOfNoCopy(obj)
	var old metav1.PartialObjectMetadata
	if request.Operation == admissionv1.Update && json.Unmarshal(request.OldObject.Raw, &old) == nil {
		if was := metav1.GetControllerOfNoCopy(&old); was != nil && was.UID == owner.UID && was.APIVersion == owner.APIVersion && was.Kind == owner.Kind && was.Name == owner.Name {
			return verdict{}, nil
		}
	}
	return h.needControllerOf(ctx, request, owner, fmt.Sprintf("metadata.ownerReferences names %s %s as the controller, so this would not be queued by itself", owner.Kind, owner.Name))
}

func (h *Hooks) needControllerOf(ctx context.Context, request *admissionv1.AdmissionRequest, owner *metav1.OwnerReference, reason string) (verdict, error) {
	resource, err := h.kinds.ResourceOf(owner)
	if err != nil {
		return verdict{}, fmt.Errorf("looking up the kind of the owner %s %s: %w", owner.Kind, owner.Name, err)
	}
	return h.needController(ctx, request, resource, reason)
}

// needController refuses, for a reason, unless the author of a request has a right that only the controller of
// a resource has.
func (h *Hooks) needController(ctx context.Context, request *admissionv1.AdmissionRequest, resource schema.GroupResource, reason string) (verdict, error) {
	user := request.UserInfo
	right := func(verb, subresource string) authorizationv1.ResourceAttributes {
		return authorizationv1.ResourceAttributes{Verb: verb, Namespace: request.Namespace, Group: resource.Group, Resource: resource.Resource, Subresource: subresource}
	}
	if allowed, err := h.rights.Allow(ctx, user, right("update", "status"), right("patch", "status"), right("update", "finalizers")); allowed || err != nil {
		return verdict{}, err
	}
	return verdict{refusal: fmt.Errorf("%s: only the controller of %s may say so, and %s may write neither their status nor their finalizers", reason, resource, user.Username)}, nil
}
