package jobkind

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Keys on jobs, beside those that the workload package names.
const (
	// PrebuiltKey, an annotation or a label, names an existing Workload for the job to adopt.
	PrebuiltKey = "kueue.x-k8s.io/prebuilt-workload-name"
	// InjectedAnnotation records what a start added, so that the stop can undo exactly that. It is a stored format.
	InjectedAnnotation = "sluice.dev/injected"
	// HoldAnnotation, if "true", keeps a job stopped and out of its queue. It is for those who may not edit Workloads.
	HoldAnnotation = "sluice.dev/hold"
	// KeptStoppedLabel marks a child job that Sluice has suspended because its parent would not. The webhook lets nobody
	// resume it unless its Workload may run.
	KeptStoppedLabel = "sluice.dev/kept-stopped"
	// ProvisioningPrefix begins the annotations that are copied to the Workload for a provisioning check.
	ProvisioningPrefix = "provreq.kueue.x-k8s.io/"
)

// Kind is a compiled descriptor.
type Kind struct {
	GVK schema.GroupVersionKind
	GVR schema.GroupVersionResource
	// Suspend is where the suspend switch is.
	Suspend jsondoc.Pointer
	// Checked lists what Job.CheckEdit looks at. An edit of anything else need not be sent to the validating webhook.
	Checked struct {
		Fields              []jsondoc.Pointer
		Labels, Annotations []string
	}

	// The values of the switch. A kind with a cancelledValue cannot be suspended again, and is stopped with that instead.
	suspendedValue, runningValue, cancelledValue any

	hook                                          Hook
	sources                                       []podSetSource
	succeeded, failed, message, active, podsReady expression
	priorityClass, skip, hold                     expression
	refusals, warnings                            []refusal

	// ManagedByPath is the field that hands a job to MultiKueue. It is nil for a kind that has none.
	ManagedByPath jsondoc.Pointer
	ownController string
	notCopied     []jsondoc.Pointer

	// Extras is zero for a kind that a JobKind describes.
	Extras
}

// podSetSource is a compiled PodSetSource.
type podSetSource struct {
	name                                       string
	each, nameFrom, path                       jsondoc.Pointer
	when, requests, count, remaining, subCount expression
	firstIndex, due                            expression
	indexLabel, subIndexLabel                  string
	// elastic is nil unless the number of pods may change.
	elastic *elasticSource
	// scheduling is that of the kind's Extras.
	scheduling jsondoc.Pointer
	// userDefined means that a user wrote the path. If it ended a level too high or too low, the pods would cost nothing.
	userDefined bool
}

type refusal struct {
	when    expression
	message string
}

// object is a decoded JSON object.
type object = map[string]any

// The kinds that are queued through their pods.
var (
	PodKind             = schema.GroupKind{Kind: "Pod"}
	DeploymentKind      = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	StatefulSetKind     = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	LeaderWorkerSetKind = schema.GroupKind{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}
)

// Name returns the resource and group of the kind, which is also the name of its CRD.
func (k *Kind) Name() string { return k.GVR.GroupResource().String() }

// NamesOnly returns a Kind that has no descriptor, so that its objects cannot be read as jobs.
func NamesOnly(kind schema.GroupVersionKind, resource string) *Kind {
	return &Kind{GVK: kind, GVR: kind.GroupVersion().WithResource(resource)}
}

// Options say which jobs are queued.
type Options struct {
	// Frameworks names the built-in kinds to enable.
	Frameworks []string
	// External are the kinds for which another controller makes the Workloads.
	External []schema.GroupKind
	// Namespace is the operator's own, whose jobs are never queued.
	Namespace string
	// ManageUnlabelled also suspends the jobs that name no queue.
	ManageUnlabelled bool
	// NamespaceSelector limits queueing to the namespaces that it matches. Nil matches all.
	NamespaceSelector *metav1.LabelSelector
	// DeletesJobs is whether the operator is configured to delete jobs, and so needs the right to do that.
	DeletesJobs bool
	// AnnotationKeysToCopy go from a job to its Workload, so the cached views of jobs must have them.
	AnnotationKeysToCopy []string
}

// Selector matches the namespaces whose jobs are queued, which are never kube-system or our own.
func (opts Options) Selector() *metav1.LabelSelector {
	selector := new(metav1.LabelSelector)
	if opts.NamespaceSelector != nil {
		selector = opts.NamespaceSelector.DeepCopy()
	}
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem, opts.Namespace},
	})
	return selector
}

// Listing says whether and how a kind is queued. It is zero for a kind that is not a known job.
type Listing struct {
	// Kind has only its names if the kind is queued through its pods.
	Kind *Kind
	// Older describes an earlier API version of a built-in kind, for clusters whose CRD serves only that. It is mostly nil.
	Older *Kind
	// Framework is the name that enables a built-in kind.
	Framework string
	// Queued: Sluice queues it. Custom: a JobKind describes it. External: another controller makes its Workloads.
	Queued, Custom, External bool
}

// At returns the listing with the Kind that reads an API version. For an unknown version it is unchanged.
func (l Listing) At(version string) Listing {
	if l.Older != nil && l.Older.GVK.Version == version {
		l.Kind = l.Older
	}
	return l
}

// Suspendable reports whether the kind is known and has a suspend switch.
func (l Listing) Suspendable() bool { return l.Kind != nil && l.Kind.Suspend != nil }
