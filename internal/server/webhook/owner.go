package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// A controller makes many children, so its rights are cached for this long.
const controllerRightsMaxAge = time.Minute

// checkOwner refuses an owner reference that would keep obj from being queued, unless the owner's controller wrote it.
// Otherwise any user could add such a reference, and run a job that is charged to nobody.
func (h *Hooks) checkOwner(ctx context.Context, request *admissionv1.AdmissionRequest, obj metav1.Object, ownership registry.Ownership) (verdict, error) {
	missesDefault := ownership.Selected && !ownership.Managed && obj.GetLabels()[workload.QueueLabel] == "" && h.kinds.OwnerIsQueued(obj)
	if ownership.Ancestor == nil && !missesDefault {
		return verdict{}, nil
	}
	owner := metav1.GetControllerOfNoCopy(obj)
	var old metav1.PartialObjectMetadata
	if request.Operation == admissionv1.Update && json.Unmarshal(request.OldObject.Raw, &old) == nil {
		if was := metav1.GetControllerOfNoCopy(&old); was != nil && was.UID == owner.UID && was.APIVersion == owner.APIVersion && was.Kind == owner.Kind && was.Name == owner.Name {
			return verdict{}, nil
		}
	}
	return h.requireControllerOf(ctx, request, owner, fmt.Sprintf("metadata.ownerReferences names %s %s as the controller, so this would not be queued by itself", owner.Kind, owner.Name))
}

func (h *Hooks) requireControllerOf(ctx context.Context, request *admissionv1.AdmissionRequest, owner *metav1.OwnerReference, reason string) (verdict, error) {
	resource, err := h.kinds.ResourceOf(owner)
	if err != nil {
		return verdict{}, fmt.Errorf("looking up the kind of the owner %s %s: %w", owner.Kind, owner.Name, err)
	}
	return h.requireController(ctx, request, resource, reason)
}

// requireController refuses a request unless it comes from the controller of a resource. reason says what in the request needs that.
func (h *Hooks) requireController(ctx context.Context, request *admissionv1.AdmissionRequest, resource schema.GroupResource, reason string) (verdict, error) {
	if allowed, err := h.controls(ctx, request, resource); allowed || err != nil {
		return verdict{}, err
	}
	return verdict{refusal: fmt.Errorf("%s: only the controller of %s may say so, and %s may write neither their status nor their finalizers", reason, resource, request.UserInfo.Username)}, nil
}

// controls reports whether the user of a request may write the status or the finalizers of a resource, which only that resource's controller should.
func (h *Hooks) controls(ctx context.Context, request *admissionv1.AdmissionRequest, resource schema.GroupResource) (bool, error) {
	right := func(verb, subresource string) authorizationv1.ResourceAttributes {
		return authorizationv1.ResourceAttributes{Verb: verb, Namespace: request.Namespace, Group: resource.Group, Resource: resource.Resource, Subresource: subresource}
	}
	return h.rights.Allow(ctx, request.UserInfo, right("update", "status"), right("patch", "status"), right("update", "finalizers"))
}

// checkGrowth lets only its owner's controller enlarge a child job. The child has no Workload of its own, so nothing
// else would notice that it takes more. Anybody may add pods to the child of an elastic job, as its autoscaler does, since those wait for quota.
func (h *Hooks) checkGrowth(ctx context.Context, request *admissionv1.AdmissionRequest, old, job *jobkind.Job, elastic bool) (verdict, error) {
	if !grows(old, job, elastic) {
		return verdict{}, nil
	}
	owner := metav1.GetControllerOfNoCopy(job)
	return h.requireControllerOf(ctx, request, owner, fmt.Sprintf("the job runs on the quota of %s %s, and this edit lets it take more", owner.Kind, owner.Name))
}

func grows(old, job *jobkind.Job, elastic bool) bool {
	switch {
	case job.Refusal() != nil && old.Refusal() == nil:
		return true
	case job.Unreadable != nil || old.Unreadable != nil:
		return job.Unreadable != nil && old.Unreadable == nil
	}
	before := old.Request().PodSets
	return slices.ContainsFunc(job.Request().PodSets, func(now kueue.PodSet) bool {
		return now.Count > 0 && !slices.ContainsFunc(before, func(was kueue.PodSet) bool {
			waits := elastic && jobkind.HasGate(jsondoc.Decode(now.Template.Raw), workload.ElasticGate)
			return was.Name == now.Name && (was.Count >= now.Count || waits) && gatedpods.Covers(was.Template.Raw, now.Template.Raw)
		})
	})
}
