package gatedpods

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

type object = map[string]any

// ErrNodeName is why a pod that names its node cannot be queued: Kubernetes does not let it have a gate.
var ErrNodeName = errors.New("spec.nodeName is set, but a queued pod must be placed by the scheduler: select the node by its label " + corev1.LabelHostname + " instead")

// Pod is the view of one version of a pod. Caches share it, so it must not be changed.
type Pod struct {
	metav1.ObjectMeta
	// Template is the pod's spec as a pod template.
	Template []byte
	Phase    corev1.PodPhase
	// Gated is whether the pod has the Gate, and HasTerminationTarget whether that condition is true.
	Gated, HasTerminationTarget bool
	Health                      live.Health
	NodeName, PriorityClassName string

	conditions int
	size       atomic.Pointer[Size]
}

// ReadPod returns the view of a pod.
func ReadPod(doc *unstructured.Unstructured) *Pod {
	pod := &Pod{
		ObjectMeta: readMetadata(doc), Template: templateOf(doc.Object),
		Phase:    corev1.PodPhase(jsondoc.At[string](doc.Object, "status", "phase")),
		Gated:    jobkind.HasGate(doc.Object, Gate),
		NodeName: jsondoc.At[string](doc.Object, "spec", "nodeName"), PriorityClassName: jsondoc.At[string](doc.Object, "spec", "priorityClassName"),
	}
	pod.conditions, pod.HasTerminationTarget = len(jsondoc.At[[]any](doc.Object, "status", "conditions")), isTrue(doc.Object, TerminationTarget)
	pod.Health = healthOf(pod, doc.Object)
	return pod
}

// isTrue reports whether an object has a condition of that type with the status True.
func isTrue(doc object, conditionType string) bool {
	return slices.ContainsFunc(jsondoc.At[[]any](doc, "status", "conditions"), func(condition any) bool {
		return jsondoc.At[string](condition, "type") == conditionType && jsondoc.At[string](condition, "status") == string(metav1.ConditionTrue)
	})
}

func templateOf(doc object) []byte { return jsondoc.Encode(object{"spec": doc["spec"]}) }

func readMetadata(doc *unstructured.Unstructured) metav1.ObjectMeta {
	var meta metav1.ObjectMeta
	fields := maps.Clone(jsondoc.At[object](doc.Object, "metadata")) // A cache may share doc with other goroutines.
	delete(fields, "managedFields")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &meta) // The API server has decoded it.
	if _, applied := meta.Annotations[corev1.LastAppliedConfigAnnotation]; applied {
		meta.Annotations[corev1.LastAppliedConfigAnnotation] = "" // It is a copy of the whole object.
	}
	return meta
}

// DiffersFrom reports whether the pod and an earlier version differ in anything that a decision rests on. Most of the
// status does not count, and nor do other people's annotations.
func (p *Pod) DiffersFrom(old *Pod) bool {
	changedIn := func(a, b map[string]string) bool {
		for key, value := range a {
			// Kueue's keys and those of LeaderWorkerSet have the first of these domains.
			if other, set := b[key]; (!set || other != value) && (strings.Contains(key, "k8s.io/") || strings.Contains(key, "sluice.dev/")) {
				return true
			}
		}
		return false
	}
	return p.UID != old.UID || p.Phase != old.Phase || p.Health != old.Health || p.HasTerminationTarget != old.HasTerminationTarget ||
		!p.DeletionTimestamp.Equal(old.DeletionTimestamp) || !ptr.Equal(p.DeletionGracePeriodSeconds, old.DeletionGracePeriodSeconds) ||
		!slices.Equal(p.Finalizers, old.Finalizers) || !bytes.Equal(p.Template, old.Template) || !maps.Equal(p.Labels, old.Labels) ||
		changedIn(p.Annotations, old.Annotations) || changedIn(old.Annotations, p.Annotations)
}

// Ref names the pod for an event.
func (p *Pod) Ref() *corev1.ObjectReference { return write.Ref(jobkind.PodKind.WithVersion("v1"), p) }

// Managed reports whether the pod was given the gate when it was created.
func (p *Pod) Managed() bool {
	return p.Labels[ManagedLabel] == "true" && (p.Gated || p.Workload() != "")
}

// Workload returns the name of the Workload under which the pod was started, if it was.
func (p *Pod) Workload() string {
	if p.Gated {
		return ""
	}
	return p.Annotations[workload.NameAnnotation]
}

// Waiting reports whether the pod could be started.
func (p *Pod) Waiting() bool { return p.Gated && p.DeletionTimestamp == nil && !p.Ended() }

// Ended reports whether the pod has succeeded or failed.
func (p *Pod) Ended() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Succeeded reports whether the pod did its work. Exiting cleanly when deleted does not count.
func (p *Pod) Succeeded() bool {
	return p.Phase == corev1.PodSucceeded && p.DeletionTimestamp == nil
}

// ExitedCleanly reports whether the pod ran here, and has the phase Succeeded but was deleted.
func (p *Pod) ExitedCleanly() bool {
	return p.Phase == corev1.PodSucceeded && p.DeletionTimestamp != nil && !p.Gated
}

// Active reports whether the pod may be using a node.
func (p *Pod) Active(now time.Time) bool {
	return !p.Gated && !p.Ended() && (p.DeletionTimestamp == nil || now.Before(p.WrittenOff()))
}

// WrittenOff returns when a deleted pod counts as stopped although its node has not said so.
func (p *Pod) WrittenOff() time.Time { return live.WrittenOff(&p.ObjectMeta) }

func (p *Pod) annotationOrLabel(key string) string { return cmp.Or(p.Annotations[key], p.Labels[key]) }

// Group returns the name of the pod's group, if it is in one.
func (p *Pod) Group() string { return p.annotationOrLabel(GroupKey) }

// Prebuilt returns the name of the Workload that the pod is to adopt, if any.
func (p *Pod) Prebuilt() string { return p.annotationOrLabel(jobkind.PrebuiltKey) }

// Total returns the size of the pod's group, or 0 if it names none that is valid.
func (p *Pod) Total() int {
	total, err := strconv.Atoi(p.Annotations[TotalAnnotation])
	if err != nil || total < 1 || total > maxGroupSize {
		return 0
	}
	return total
}

// Parent returns the object that asks for the pod's quota, and the index of the pod's group in it. The kind is nil for a
// pod that asks for its own. This is read from the pod's name and labels, so it still works once the parent is gone.
func (p *Pod) Parent() (kind *ParentKind, name string, index int) {
	switch p.Annotations[ParentAnnotation] {
	case StatefulSet.framework:
		return StatefulSet, p.Name[:max(strings.LastIndex(p.Name, "-"), 0)], 0
	case LeaderWorkerSet.framework:
		index, _ = strconv.Atoi(p.Labels[IndexLabel]) // Check refuses a pod without one.
		return LeaderWorkerSet, p.Labels[SetLabel], index
	}
	return nil, "", 0
}

// Role returns the name of the pod's pod set, for a Workload that can have several.
func (p *Pod) Role() string {
	switch kind, _, _ := p.Parent(); {
	case kind != LeaderWorkerSet:
		return p.Annotations[RoleAnnotation]
	case p.Annotations[leaderAnnotation] == "":
		return leaderRole
	default:
		return workerRole
	}
}

// Check says why the pod cannot be queued as it is written, or returns nil.
func (p *Pod) Check() error {
	var problems jobkind.Problems
	if kind, _, _ := p.Parent(); kind != nil {
		for _, key := range []string{SetLabel, IndexLabel} {
			problems.AddIf(kind == LeaderWorkerSet && p.Labels[key] == "", "the label %s is missing, which LeaderWorkerSet sets on its pods", key)
		}
		return errors.Join(problems...)
	}
	total, sized := p.Annotations[TotalAnnotation]
	group, role := p.Group(), p.Annotations[RoleAnnotation]
	problems.AddIf((group != "") != sized, "%s and the annotation %s must be set together", GroupKey, TotalAnnotation)
	problems.AddIf(group != "" && len(validation.IsDNS1123Subdomain(group)) > 0, "%s is %q, but must be lower-case letters, digits, '-' and '.'", GroupKey, group)
	problems.AddIf(sized && p.Total() == 0, "the annotation %s is %q, but must be a whole number from 1 to %d", TotalAnnotation, total, maxGroupSize)
	problems.AddIf(group != "" && p.Prebuilt() != "" && p.Prebuilt() != group, "%s must be the same as %s", jobkind.PrebuiltKey, GroupKey)
	problems.AddIf(group != "" && len(validation.IsDNS1123Label(role)) > 0, "the annotation %s is %q, but must be at most 63 lower-case letters, digits and '-'", RoleAnnotation, role)
	for _, key := range []string{FastAnnotation, ServingAnnotation, RetriableAnnotation} {
		value, set := p.Annotations[key]
		problems.AddIf(set && value != "true" && value != "false", "the annotation %s is %q, but must be true or false", key, value)
	}
	problems.AddIf(workload.Elastic(p), "%w", jobkind.NotElastic("Pod"))
	problems = append(problems, p.checkTopology(), jobkind.CheckMetadata(p.Labels, p.Annotations))
	problems.AddIf(p.Size().Err != nil, "the pod: %w", p.Size().Err)
	return errors.Join(problems...)
}

// document returns the parts of the pod that Sluice patches, as JSON.
func (p *Pod) document() []byte {
	metadata := jsondoc.Encode(metav1.ObjectMeta{Labels: p.Labels, Annotations: p.Annotations})
	return fmt.Appendf(nil, `{"metadata":%s,%s`, metadata, p.Template[1:])
}

// GateOnCreate returns the operations that gate a new pod. They also set queue, unless it is empty.
func (p *Pod) GateOnCreate(queue string) ([]write.Op, error) {
	// Only a new pod can get a gate, so it also gets the topology gate, in case its flavor has a topology.
	return p.mark(queue, Gate, jobkind.TopologyGate)
}

// Joins reports whether the pod, which its creator has gated, gets its queue only with this edit of old.
func (p *Pod) Joins(old *Pod) bool {
	return old.Gated && !old.Managed() && old.Labels[workload.QueueLabel] == "" && p.Labels[workload.QueueLabel] != ""
}

// MarkOnJoin is GateOnCreate for a pod that Joins, and so can get no further gate.
func (p *Pod) MarkOnJoin() ([]write.Op, error) { return p.mark("") }

// CheckJoin says why a pod that Joins cannot be queued, beyond what Check says.
func (p *Pod) CheckJoin() error {
	asksForPlace := slices.ContainsFunc(jobkind.TopologyAnnotations(), func(key string) bool { return p.Annotations[key] != "" })
	if asksForPlace && !jobkind.HasGate(jsondoc.Decode(p.Template), jobkind.TopologyGate) {
		return fmt.Errorf("a pod with a topology annotation can be queued later only if it was created with the scheduling gate %s too", jobkind.TopologyGate)
	}
	return nil
}

func (p *Pod) mark(queue string, gates ...string) ([]write.Op, error) {
	return jsondoc.Edit(p.document(), func(doc object) error {
		jobkind.StripPod(doc)
		template := templateOf(doc)
		jsondoc.Put(doc, "true", "metadata", "labels", ManagedLabel)
		if queue != "" {
			jsondoc.Put(doc, queue, "metadata", "labels", workload.QueueLabel)
		}
		for _, name := range gates {
			if !jobkind.HasGate(doc, name) {
				jsondoc.Put(doc, append(jsondoc.At[[]any](doc, "spec", "schedulingGates"), object{"name": name}), "spec", "schedulingGates")
			}
		}
		if index, set := p.Labels[p.Annotations[rankAnnotation]]; set {
			jsondoc.Put(doc, index, "metadata", "labels", rankLabel)
		}
		if p.Group() == "" || p.Annotations[RoleAnnotation] != "" {
			return nil
		}
		hash, err := roleHash(template)
		jsondoc.Put(doc, hash, "metadata", "annotations", RoleAnnotation)
		return err
	})
}

// Reapply returns the operations that keep in the pod what its start added to old, its stored version.
func (p *Pod) Reapply(old *Pod) ([]write.Op, error) {
	return jsondoc.Edit(p.document(), func(doc object) error { return jobkind.RestorePod(doc, jsondoc.Decode(old.document())) })
}

// Start returns the operations that let a gated pod run or, if it is to be placed, wait only for its topology domain. It
// fails if the pod has another value for a key.
func (p *Pod) Start(add jobkind.Injection) ([]write.Op, error) {
	return jsondoc.Edit(p.document(), func(doc object) error {
		// The pod may be a copy of one that was started before, and have been gated by Kueue.
		delete(jsondoc.At[object](doc, "metadata", "annotations"), workload.NameAnnotation)
		for _, key := range []string{workload.PodSetLabel, workload.LocalQueueLabel, workload.ClusterQueueLabel} {
			delete(jsondoc.At[object](doc, "metadata", "labels"), key)
		}
		jsondoc.Put(doc, slices.DeleteFunc(jsondoc.At[[]any](doc, "spec", "schedulingGates"), func(gate any) bool {
			return jsondoc.At[string](gate, "name") == Gate || jsondoc.At[string](gate, "name") == jobkind.TopologyGate && !add.Placed
		}), "spec", "schedulingGates")
		return add.Into(doc)
	})
}

// AfterStart returns the pod as Start would leave it, as far as the choice of its topology domain goes.
func (p *Pod) AfterStart(add jobkind.Injection) *live.Pod {
	pod := &corev1.Pod{ObjectMeta: p.ObjectMeta}
	pod.Labels = labels.Merge(p.Labels, add.Labels)
	pod.Spec.NodeSelector = labels.Merge(jsondoc.Peek[map[string]string](p.Template, "spec", "nodeSelector"), add.NodeSelector)
	for _, gate := range jsondoc.Peek[[]json.RawMessage](p.Template, "spec", "schedulingGates") {
		if name := jsondoc.Peek[string](gate, "name"); name != Gate {
			pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: name})
		}
	}
	return live.NewPod(pod)
}

// SetTerminationTarget returns the operation on the pod's status that says why it is about to be deleted.
func (p *Pod) SetTerminationTarget(reason, message string, now time.Time) write.Op {
	condition := corev1.PodCondition{Type: TerminationTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now)}
	if p.conditions == 0 {
		return write.Op{Op: "add", Path: "/status/conditions", Value: []corev1.PodCondition{condition}}
	}
	return write.Op{Op: "add", Path: "/status/conditions/-", Value: condition}
}

// healthOf returns the health of a pod. It decodes the pod, which is slow, only if the phase and readiness do not decide.
func healthOf(pod *Pod, doc object) live.Health {
	switch {
	case pod.DeletionTimestamp != nil || pod.Ended():
		return live.Unhealthy
	case isTrue(doc, string(corev1.PodReady)):
		return live.Healthy
	case pod.Phase != corev1.PodRunning && jsondoc.At[[]any](doc, "status", "initContainerStatuses") == nil:
		return live.Unhealthy
	}
	var typed corev1.Pod
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object{"spec": doc["spec"], "status": doc["status"]}, &typed) != nil {
		return live.Unhealthy
	}
	return live.HealthOf(&typed)
}
