package entries

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// FailOpenTimeout is the most, in seconds, that a hanging operator can delay a write whose entry fails open.
const FailOpenTimeout = 2

// PodSources are pods and the kinds of Kubernetes itself that pods are made from, with the path of the template.
var PodSources = []struct {
	Resource schema.GroupVersionResource
	Template jsondoc.Pointer
}{
	{schema.GroupVersionResource{Version: "v1", Resource: "pods"}, nil},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}, jsondoc.Pointer{"spec", "template"}},
	{schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "cronjobs"}, jsondoc.Pointer{"spec", "jobTemplate", "spec", "template"}},
	{schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, jsondoc.Pointer{"spec", "template"}},
}

// failOpenEntry returns a mutating entry that fails open, for the writes of some resources that meet a condition.
func failOpenEntry(model Entry, name, path string, resources []schema.GroupVersionResource, operations []registrationv1.OperationType, condition string) Entry {
	e := redirected(model, MutatePath, path)
	e.Name, e.Rules, e.ObjectSelector = name+addedSuffix, nil, new(metav1.LabelSelector)
	e.FailurePolicy, e.TimeoutSeconds = new(registrationv1.Ignore), new(int32(FailOpenTimeout))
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

// copiesEntry matches an object without a queue label that may have been copied from a started job or pod. Its pods
// would be taken for those of the original's Workload. Objects with an owner are skipped, since a job's own pods have one.
func copiesEntry(model Entry, kinds []subject) Entry {
	resources := resourcesOf(kinds)
	for _, source := range PodSources {
		resources = append(resources, source.Resource)
	}
	showsStart := func(version string) string {
		return fmt.Sprintf("[dyn(%[1]s), %[1]s.?spec.?template.orValue({}), %[1]s.?spec.?jobTemplate.?spec.?template.orValue({})]"+
			".exists(t, t.?metadata.?annotations[?%q].hasValue())", version, workload.NameAnnotation)
	}
	// A custom resource may have its templates anywhere.
	condition := fmt.Sprintf(`%s && (request.resource.group.contains(".") ? oldObject == null || object.?spec != oldObject.?spec : %s && (oldObject == null || !%s))`,
		byPeople, showsStart("object"), showsStart("oldObject"))
	e := failOpenEntry(model, "copies", StripPath, resources, []registrationv1.OperationType{registrationv1.Create, registrationv1.Update}, condition)
	e.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: workload.QueueLabel, Operator: metav1.LabelSelectorOpDoesNotExist}}
	return e
}

// fieldOwnersEntry matches the operator's own writes to jobs and pods that are kept by server-side apply.
//
// By adding an item to a list such as tolerations, the operator would become the field manager of the whole list. The
// API server would then refuse the user's next apply as a conflict, before it calls any webhook. A write cannot decline
// to own the fields that it changes, but a webhook on that write can restore the earlier owners.
func fieldOwnersEntry(model Entry, kinds []subject) Entry {
	condition := fmt.Sprintf(`request.?options.?fieldManager.orValue("") == %q && oldObject.metadata.?managedFields.orValue([]).exists(`+
		`entry, entry.operation == "Apply" && !has(entry.subresource))`, write.FieldManager)
	resources := append(resourcesOf(kinds), corev1.SchemeGroupVersion.WithResource("pods"))
	return failOpenEntry(model, "field-owners", DisownPath, resources, []registrationv1.OperationType{registrationv1.Update}, condition)
}

// keptStoppedEntry matches the edits of child jobs that Sluice has had to suspend.
func keptStoppedEntry(model Entry, kinds []subject) Entry {
	e := failOpenEntry(model, "kept-stopped", KeepPath, resourcesOf(kinds), []registrationv1.OperationType{registrationv1.Update}, "object.?spec != oldObject.?spec")
	e.ObjectSelector.MatchLabels = map[string]string{jobkind.KeptStoppedLabel: "true"}
	return e
}

// presetEntry matches the writes of our own kinds that a controller would follow with one to the metadata. It fails open, since the
// controller then does.
func presetEntry(model Entry) Entry {
	ours := kueue.SchemeGroupVersion
	e := failOpenEntry(model, "preset", PresetPath, nil, nil, `request.operation == "CREATE" || object.?value != oldObject.?value`)
	e.Rules = []registrationv1.RuleWithOperations{
		ruleFor(ours.Group, ours.Version, []string{"admissionchecks", "clusterqueues", "resourceflavors", "topologies"}, registrationv1.Create),
		ruleFor(ours.Group, ours.Version, []string{"workloadpriorityclasses"}, registrationv1.Create, registrationv1.Update),
	}
	return e
}

// podChildrenEntry matches the pods that are owned by a pod and name no queue. It fails open, since their owner may not
// be queued at all.
func podChildrenEntry(model Entry) Entry {
	const ownedByAPod = `object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == "v1" && owner.kind == "Pod" && owner.?controller.orValue(false))`
	e := failOpenEntry(model, "pod-children", MutatePath, []schema.GroupVersionResource{corev1.SchemeGroupVersion.WithResource("pods")},
		[]registrationv1.OperationType{registrationv1.Create}, fmt.Sprintf("%s && !%s", ownedByAPod, hasParent()))
	for _, key := range []string{workload.QueueLabel, workload.PodSetLabel} {
		e.ObjectSelector.MatchExpressions = append(e.ObjectSelector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist})
	}
	return e
}
