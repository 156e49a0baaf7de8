package webhook

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// templateHolders are Kubernetes' own kinds that pods are made from, with the path of the template.
var templateHolders = []struct {
	resource schema.GroupVersionResource
	template jsondoc.Pointer
}{
	{schema.GroupVersionResource{Version: "v1", Resource: "pods"}, nil},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "cronjobs"}, jsondoc.Pointer{"spec", "jobTemplate", "spec", "template"}},
	{schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, jsondoc.Pointer{"spec", "template"}},
}

// optionalEntry returns a mutating entry that fails open, for the writes of some resources that meet a condition.
func optionalEntry(model entry, name, path string, resources []schema.GroupVersionResource, operations []registrationv1.OperationType, condition string) entry {
	e := redirected(model, mutatePath, path)
	e.Name, e.Rules, e.ObjectSelector = name+addedSuffix, nil, new(metav1.LabelSelector)
	e.FailurePolicy, e.TimeoutSeconds = new(registrationv1.Ignore), new(int32(adviceTimeout))
	for i, resource := range resources {
		if !slices.Contains(resources[:i], resource) {
			e.Rules = append(e.Rules, ruleFor(resource.Group, resource.Version, []string{resource.Resource}, operations...))
		}
	}
	e.MatchConditions = []registrationv1.MatchCondition{{Name: name, Expression: condition}}
	return e
}

func resourcesOf(kinds []subject) (resources []schema.GroupVersionResource) {
	for _, kind := range kinds {
		resources = append(resources, kind.resource)
	}
	return resources
}

// copiesEntry matches what may be a copy of a started job or pod, and is not queued. Its pods would otherwise pass for
// those of the old Workload. What has an owner is left alone, since that is how a started job's own pods come.
func copiesEntry(model entry, kinds []subject) entry {
	resources := resourcesOf(kinds)
	for _, holder := range templateHolders {
		resources = append(resources, holder.resource)
	}
	showsStart := func(version string) string {
		return fmt.Sprintf("[dyn(%[1]s), %[1]s.?spec.?template.orValue({}), %[1]s.?spec.?jobTemplate.?spec.?template.orValue({})]"+
			".exists(t, t.?metadata.?annotations[?%q].hasValue())", version, workload.NameAnnotation)
	}
	// A custom resource may have its templates anywhere.
	condition := fmt.Sprintf(`%s && (request.resource.group.contains(".") ? oldObject == null || object.?spec != oldObject.?spec : %s && (oldObject == null || !%s))`,
		byPeople, showsStart("object"), showsStart("oldObject"))
	e := optionalEntry(model, "copies", stripPath, resources, []registrationv1.OperationType{registrationv1.Create, registrationv1.Update}, condition)
	e.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: workload.QueueLabel, Operator: metav1.LabelSelectorOpDoesNotExist}}
	return e
}

// stripCopy takes a start out of an object that is not queued. One that is stored with a start keeps it, since
// a new template would be refused, or cause a rollout.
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
	for _, holder := range templateHolders {
		if holder.resource == resource {
			templates = append(templates, holder.template)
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

// mayBelongTo reports whether an object of that kind, which has no owner, may be part of the job of a running Workload.
// Spark's driver can be, and so can whatever the controller of a kind that is not built in makes.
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
