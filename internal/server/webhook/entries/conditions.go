package entries

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

const created = `request.operation == "CREATE"`

// createdUnsafely is true for a new batch Job that could run without being queued. Any other is checked only at the secret
// path, which spares the most common kind a third call.
const createdUnsafely = created + " && (!object.spec.?suspend.orValue(false) || has(object.metadata.ownerReferences))"

// gainsController is true for an edit that gives an object another controller. The garbage collector's edits
// only remove references, or are to objects that are being deleted, so they never need the operator.
const gainsController = "!has(object.metadata.deletionTimestamp) && object.metadata.?ownerReferences.orValue([]).exists(owner, " +
	"owner.?controller.orValue(false) && !(owner in oldObject.metadata.?ownerReferences.orValue([])))"

// childChanges is true for an edit of the spec of a job that may run under its owner's Workload.
const childChanges = "has(object.metadata.ownerReferences) && !has(object.metadata.deletionTimestamp) && object.?spec != oldObject.?spec"

// subject is a resource that the webhooks check, with the CEL conditions under which the API server calls them.
type subject struct {
	resource schema.GroupVersionResource
	// subresources, such as pods/resize, are validated too.
	subresources []string
	// An update goes to the mutating webhook if one of mutated is true, and to the validating one if one of checked is.
	mutated, checked []string
	// only, unless it is empty, must be true as well.
	only string
	// alsoIfLabelled, unless it is empty, may be true in place of only for an object with the queue label.
	alsoIfLabelled string
}

func jobSubject(kind *jobkind.Kind) subject {
	checked := append(anyChanges(kind.Checked.Fields), keyChanges("labels", kind.Checked.Labels), keyChanges("annotations", kind.Checked.Annotations), gainsController)
	// A batch Job needs no such condition, since every field by which it can grow is among its checked fields.
	if kind.GVR.Group != "batch" {
		checked = append(checked, childChanges)
	}
	reapplied := fmt.Sprintf("oldObject.metadata.?annotations[?%q].hasValue() && (%s)", jobkind.InjectedAnnotation, strings.Join(anyChanges(kind.StartFields()), " || "))
	mutated := []string{fieldChanges(kind.Suspend), keyChanges("annotations", []string{jobkind.InjectedAnnotation}), reapplied, userRecordChanges()}
	return subject{resource: kind.GVR, mutated: mutated, checked: checked}
}

// userRecordChanges returns a condition that is true for an edit after which a job's record of its user may have to be set right.
func userRecordChanges() string {
	return keyChanges("annotations", workload.UserAnnotations) + " || " + keyChanges("labels", []string{workload.QueueLabel, workload.PriorityClassLabel})
}

func parentSubject(kind *gatedpods.ParentKind) subject {
	labels, annotations := gatedpods.CheckedKeys()
	mutated := append(anyChanges(kind.Templates), keyChanges("labels", labels))
	checked := slices.Concat(mutated, anyChanges(kind.Sizes), []string{keyChanges("annotations", annotations), gainsController})
	return subject{resource: kind.GVR, mutated: append(mutated, keyChanges("annotations", workload.UserAnnotations)), checked: checked}
}

var podResource = corev1.SchemeGroupVersion.WithResource("pods")

func isGated(version string) string {
	return fmt.Sprintf("%s.spec.?schedulingGates.orValue([]).exists(gate, gate.name == %q)", version, gatedpods.Gate)
}

// podCreatedUnsafely is createdUnsafely for a pod. One that names a parent could run on that parent's quota.
func podCreatedUnsafely() string {
	return fmt.Sprintf(`%s && (!%s || object.metadata.?labels[?%q].orValue("") != "true" || %s)`, created, isGated("object"), gatedpods.ManagedLabel, hasParent())
}

func podSubject(only string) subject {
	labels, annotations := gatedpods.CheckedKeys()
	return subject{
		resource: podResource, subresources: []string{"pods/resize"}, only: only,
		// Kubernetes refuses nearly all of these edits anyway, so little is lost if they fail while the operator is down.
		mutated: []string{fmt.Sprintf("oldObject.metadata.?annotations[?%q].hasValue() && (object.spec.?nodeSelector != oldObject.spec.?nodeSelector || "+
			"oldObject.spec.?tolerations.orValue([]).exists(t, !(t in object.spec.?tolerations.orValue([]))))", jobkind.AddedAnnotation), userRecordChanges()},
		checked: []string{
			`request.?subResource.orValue("") == "resize"`, isGated("object") + " != " + isGated("oldObject"),
			keyChanges("labels", labels), keyChanges("annotations", annotations),
		},
	}
}

// hasParent returns a condition that is true for the pods of queued parents.
func hasParent() string {
	return fmt.Sprintf("[object, oldObject].exists(pod, pod != null && pod.metadata.?annotations[?%q].hasValue())", gatedpods.ParentAnnotation)
}

// standsAlone returns a condition that is true for pods that may have to be queued by themselves. It is false for the pods of
// queued parents, and for those of a started job, so that creating these never depends on the operator.
func standsAlone() string {
	return fmt.Sprintf("!%s && (!has(object.metadata.ownerReferences) || !object.metadata.?labels[?%q].hasValue() || "+
		"[object, oldObject].exists(pod, pod != null && pod.metadata.?labels[?%q].hasValue()))", hasParent(), workload.PodSetLabel, gatedpods.ManagedLabel)
}

func anyChanges(paths []jsondoc.Pointer) []string {
	terms := make([]string, len(paths))
	for i, path := range paths {
		terms[i] = fieldChanges(path)
	}
	return terms
}

var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)

func fieldChanges(path jsondoc.Pointer) string {
	return fmt.Sprintf("object%[1]s != oldObject%[1]s", selectorOf(path))
}

// selectorOf returns the CEL that follows a variable to select an optional field of it.
func selectorOf(path jsondoc.Pointer) string {
	var selector strings.Builder
	for _, key := range path {
		if identifier.MatchString(key) {
			selector.WriteString(".?" + key)
		} else {
			selector.WriteString("[?" + strconv.Quote(key) + "]")
		}
	}
	return selector.String()
}

func keyChanges(field string, keys []string) string {
	quoted := make([]string, len(keys))
	for i, key := range keys {
		quoted[i] = strconv.Quote(key)
	}
	return fmt.Sprintf("[%s].exists(key, object.metadata.?%[2]s[?key] != oldObject.metadata.?%[2]s[?key])", strings.Join(quoted, ", "), field)
}
