package webhook

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/server/webhook/entries"
	"github.com/sluice/sluice/internal/workload"
)

// stripCopy removes from an unqueued copy of a job or pod what Sluice added when it started the original. An object
// that is already stored with those additions keeps them, since a changed template would be refused or cause a rollout.
func (h *Hooks) stripCopy(ctx context.Context, request *admissionv1.AdmissionRequest) (v verdict, err error) {
	if !jobkind.MentionsStart(request.Object.Raw) {
		return v, nil
	}
	doc, stored, err := decodeBoth(request)
	if err != nil || len(doc.GetOwnerReferences()) > 0 ||
		stored != nil && (jobkind.StartedUnder(stored.Object) != "" || stored.GetAnnotations()[jobkind.InjectedAnnotation] != "") {
		return v, err
	}
	kind, resource := schema.GroupVersionKind(request.Kind).GroupKind(), schema.GroupVersionResource(request.Resource)
	if belongs, err := h.mayBelongTo(ctx, request.Namespace, jobkind.StartedUnder(doc.Object), kind); belongs || err != nil {
		return v, err
	}
	if store := h.kinds.Store(kind); store != nil {
		_, v.ops, err = store.Reapply(doc, nil)
		return v, err
	}
	var templates []jsondoc.Pointer
	if kind == jobkind.LeaderWorkerSetKind {
		templates = gatedpods.LeaderWorkerSet.Templates
	}
	for _, source := range entries.PodSources {
		if source.Resource == resource {
			templates = append(templates, source.Template)
		}
	}
	v.ops, err = jsondoc.Edit(request.Object.Raw, func(doc map[string]any) error {
		if kind == jobkind.PodKind {
			jobkind.StripPod(doc)
			delete(jsondoc.At[map[string]any](doc, "metadata", "labels"), gatedpods.ManagedLabel)
		}
		for _, path := range templates {
			jobkind.StripTemplate(jsondoc.At[map[string]any](doc, path...), jsondoc.At[map[string]any](doc, "spec", "selector", "matchLabels"))
		}
		return nil
	})
	return v, err
}

// mayBelongTo reports whether an object without an owner may be a part of a running Workload's job, and not a copy.
// Spark's driver pod can be such a part, and so can anything that the controller of a custom kind makes.
func (h *Hooks) mayBelongTo(ctx context.Context, namespace, name string, kind schema.GroupKind) (bool, error) {
	if name == "" {
		return false, nil
	}
	wl, err := h.client.KueueV1beta2().Workloads(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading Workload %s/%s: %w", namespace, name, err)
	}
	if !workload.HasQuota(wl) || workload.OfGroup(wl) {
		return false, nil
	}
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil {
		return true, nil
	}
	ownerKind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
	return ownerKind != kind && (h.kinds.Listing(ownerKind).Framework == "" || ownerKind.Kind == "SparkApplication" && kind == jobkind.PodKind), nil
}
