package gatedpods

import (
	"errors"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// ParentKind is a kind whose pods are gated because its templates have the ParentAnnotation.
type ParentKind struct {
	GVK schema.GroupVersionKind
	GVR schema.GroupVersionResource
	// Templates are where the pod templates may be, and Sizes the numbers that Check and CheckEdit read.
	Templates, Sizes []jsondoc.Pointer

	framework string
	// rankLabel is where the kind's controller puts the index of a pod.
	rankLabel string
}

// The kinds of parent.
var (
	Deployment = &ParentKind{
		GVK: jobkind.DeploymentKind.WithVersion("v1"), GVR: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"},
		Templates: []jsondoc.Pointer{{"spec", "template"}}, framework: "deployment",
	}
	StatefulSet = &ParentKind{
		GVK: jobkind.StatefulSetKind.WithVersion("v1"), GVR: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"},
		Templates: []jsondoc.Pointer{{"spec", "template"}}, Sizes: []jsondoc.Pointer{{"spec", "replicas"}}, framework: "statefulset",
		rankLabel: "apps.kubernetes.io/pod-index",
	}
	LeaderWorkerSet = &ParentKind{
		GVK:       jobkind.LeaderWorkerSetKind.WithVersion("v1"),
		GVR:       schema.GroupVersionResource{Group: jobkind.LeaderWorkerSetKind.Group, Version: "v1", Resource: "leaderworkersets"},
		Templates: []jsondoc.Pointer{{"spec", "leaderWorkerTemplate", "leaderTemplate"}, {"spec", "leaderWorkerTemplate", "workerTemplate"}},
		Sizes:     []jsondoc.Pointer{{"spec", "replicas"}, {"spec", "leaderWorkerTemplate", "size"}},
		framework: "leaderworkerset.x-k8s.io/leaderworkerset", rankLabel: "leaderworkerset.sigs.k8s.io/worker-index",
	}
	ParentKinds = []*ParentKind{Deployment, StatefulSet, LeaderWorkerSet}
)

// ParentKindOf returns the kind that the annotation of a pod names, or nil.
func ParentKindOf(pod *Pod) *ParentKind {
	for _, kind := range ParentKinds {
		if kind.framework == pod.Annotations[ParentAnnotation] {
			return kind
		}
	}
	return nil
}

// Parent is the view of one version of a Deployment, StatefulSet or LeaderWorkerSet. It must not be changed.
type Parent struct {
	metav1.ObjectMeta
	Kind *ParentKind
	// Marked means that its pods are gated and charged to it. Foreign means that they are charged to its LeaderWorkerSet.
	Marked, Foreign bool
	Replicas        int
	// RollingOut is whether a LeaderWorkerSet is replacing its groups, and so may have more than Replicas.
	RollingOut bool
	// InOrder is whether some of its pods are created only once others are ready.
	InOrder bool
	// PodSets are those of one Workload: all pods of a StatefulSet, or one group of a LeaderWorkerSet.
	PodSets           []kueue.PodSet
	PriorityClassName string

	// present and ready count the replicas in the status.
	present, ready int64
	problem        error
	// templateWarnings are the warnings about its templates.
	templateWarnings []string
}

// Read returns the view of an object of this kind.
func (k *ParentKind) Read(doc *unstructured.Unstructured) *Parent {
	count := func(path ...string) int32 {
		if number, set := jsondoc.Lookup[int64](doc.Object, path...); set {
			return int32(number)
		}
		return 1
	}
	p := &Parent{
		ObjectMeta: readMetadata(doc), Kind: k, Marked: true, Replicas: int(count("spec", "replicas")),
		present: jsondoc.At[int64](doc.Object, "status", "replicas"), ready: jsondoc.At[int64](doc.Object, "status", "readyReplicas"),
	}
	p.RollingOut = isTrue(doc.Object, "UpdateInProgress")
	p.InOrder = jsondoc.At[string](doc.Object, "spec", "podManagementPolicy") == "OrderedReady" || jsondoc.At[string](doc.Object, "spec", "startupPolicy") == "LeaderReady"
	var found []jsondoc.Pointer
	for _, path := range k.Templates {
		if template := jsondoc.At[object](doc.Object, path...); template != nil {
			p.addTemplate(path, template)
			found = append(found, path)
		}
	}
	switch size := count("spec", "leaderWorkerTemplate", "size"); {
	case len(p.PodSets) == 0:
		p.Marked = false
	case k != LeaderWorkerSet:
		p.PodSets[0].Count = int32(p.Replicas)
	case len(p.PodSets) == 1:
		p.PodSets[0].Count = size
	default:
		p.PodSets[0].Name, p.PodSets[1].Name, p.PodSets[1].Count = leaderRole, workerRole, size-1
	}
	p.problem = errors.Join(p.problem, p.setTopology(doc.Object, found))
	return p
}

func (p *Parent) addTemplate(path jsondoc.Pointer, template object) {
	mark := jsondoc.At[string](template, "metadata", "annotations", ParentAnnotation)
	p.Marked = p.Marked && mark == p.Kind.framework
	p.Foreign = p.Foreign || p.Kind == StatefulSet && mark == LeaderWorkerSet.framework
	p.PodSets = append(p.PodSets, kueue.PodSet{Name: MainRole, Count: 1, Template: runtime.RawExtension{Raw: templateOf(template)}})
	if p.PriorityClassName == "" {
		p.PriorityClassName = jsondoc.At[string](template, "spec", "priorityClassName")
	}
	if p.Kind != Deployment && jsondoc.At[string](template, "metadata", "annotations", workload.GatesAnnotation) != "" {
		p.templateWarnings = append(p.templateWarnings, "in "+path.Field()+", "+workload.GatesAnnotation+" has no effect: put it on the "+p.Kind.GVK.Kind+" itself")
	}
	problems := jobkind.Problems{p.problem, jobkind.CheckTemplate(path.Field(), jsondoc.Encode(template))}
	problems.AddIf(jsondoc.At[string](template, "spec", "nodeName") != "", "in %s, %w", path.Field(), ErrNodeName)
	p.problem = errors.Join(problems...)
}

// DiffersFrom reports whether the object and an earlier version differ in anything that a decision about its pods rests on.
// Its status changes with every pod, and most of that does not count.
func (p *Parent) DiffersFrom(old *Parent) bool {
	before := old.ObjectMeta
	before.ResourceVersion = p.ResourceVersion
	// The generation stands for the spec.
	return p.RollingOut != old.RollingOut || !reflect.DeepEqual(before, p.ObjectMeta)
}

// Check says why the object cannot be queued as it is written, or returns nil.
func (p *Parent) Check() error {
	problems := jobkind.Problems{p.problem, jobkind.CheckMetadata(p.Labels, p.Annotations)}
	problems.AddIf(workload.Elastic(p), "the annotation %s is set, but a %s scales without it", workload.ElasticAnnotation, p.Kind.GVK.Kind)
	problems.AddIf(p.Kind == LeaderWorkerSet && p.Replicas > MaxGroups, "spec.replicas is %d, but at most %d groups can be queued", p.Replicas, MaxGroups)
	return errors.Join(problems...)
}

// Warnings names each label or annotation that the object has, although it has no effect on this kind.
func (p *Parent) Warnings() []string {
	keys, hint := []string{workload.MaxExecTimeLabel, jobkind.PrebuiltKey}, ""
	if p.Kind == Deployment {
		keys, hint = append(keys, workload.GatesAnnotation, workload.AfterAnnotation, workload.AfterAnyAnnotation), ": its pods are queued one by one, so put it in spec.template"
	}
	warnings := slices.Clone(p.templateWarnings)
	for _, key := range keys {
		if p.Labels[key] != "" || p.Annotations[key] != "" {
			warnings = append(warnings, key+" has no effect on a "+p.Kind.GVK.Kind+hint)
		}
	}
	return warnings
}

// Mark returns the operations that make the future pods of an object get the gate. They also set queue, unless it is empty.
func (k *ParentKind) Mark(raw []byte, queue string) ([]write.Op, error) {
	return jsondoc.Edit(raw, func(doc object) error {
		if queue != "" {
			jsondoc.Put(doc, queue, "metadata", "labels", workload.QueueLabel)
		}
		for _, path := range k.Templates {
			if template := jsondoc.At[object](doc, path...); template != nil {
				jobkind.StripTemplate(template, jsondoc.At[object](doc, "spec", "selector", "matchLabels"))
				k.markTemplate(template, jsondoc.At[object](doc, "metadata", "labels"))
			}
		}
		return nil
	})
}

func (k *ParentKind) markTemplate(template, labels object) {
	jsondoc.Put(template, k.framework, "metadata", "annotations", ParentAnnotation)
	switch k {
	case LeaderWorkerSet:
		jsondoc.Put(template, "true", "metadata", "annotations", ServingAnnotation)
	case Deployment:
		// Each of its pods asks for quota by itself.
		jsondoc.Put(template, "true", "metadata", "labels", ManagedLabel)
		for _, key := range []string{workload.QueueLabel, workload.PriorityClassLabel} {
			if labels[key] != nil {
				jsondoc.Put(template, labels[key], "metadata", "labels", key)
			}
		}
	}
}
