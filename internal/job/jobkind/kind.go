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
	// ElasticAnnotation asks for resizing while running, which is not supported.
	ElasticAnnotation = "kueue.x-k8s.io/elastic-job"
	// InjectedAnnotation records what a start added, so that the stop can undo exactly that. It is a stored format.
	InjectedAnnotation = "sluice.dev/injected"
	// HoldAnnotation, if "true", keeps a job stopped and out of its queue. It is for those who may not edit Workloads.
	HoldAnnotation = "sluice.dev/hold"
	// ProvisioningPrefix begins the annotations that are copied to the Workload for a provisioning check.
	ProvisioningPrefix = "provreq.kueue.x-k8s.io/"
)

// Kind is a compiled descriptor.
type Kind struct {
	GVK schema.GroupVersionKind
	GVR schema.GroupVersionResource
	// Suspend is where the suspend switch is.
	Suspend jsondoc.Pointer
	// Checked is what the rules for edits look at, so an edit of anything else needs no webhook.
	Checked struct {
		Fields              []jsondoc.Pointer
		Labels, Annotations []string
	}

	// off and on are the values of the switch. cancel, if not nil, is the only way to stop a running job.
	off, on, cancel any

	hook                                          Hook
	sources                                       []source
	succeeded, failed, message, active, podsReady expression
	priorityClass, skip, hold                     expression
	refusals                                      []refusal

	// ManagedByPath is the field that hands a job to MultiKueue. It is nil for a kind that has none.
	ManagedByPath jsondoc.Pointer
	ownController string
	notCopied     []jsondoc.Pointer

	// Extras is zero for a kind that a JobKind describes.
	Extras
}

// source is a compiled PodSetSource.
type source struct {
	name                                       string
	each, nameFrom, path                       jsondoc.Pointer
	when, requests, count, remaining, subCount expression
	firstIndex, due                            expression
	indexLabel, subIndexLabel                  string
	// unchecked is a user's path to a template. If it ended a level too high or too low, the pods would cost nothing.
	unchecked bool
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
	// ManageUnlabelled holds jobs that name no queue too.
	ManageUnlabelled bool
	// NamespaceSelector limits queueing to the namespaces that it matches. Nil matches all.
	NamespaceSelector *metav1.LabelSelector
	// DeletesJobs is whether the operator needs the right to.
	DeletesJobs bool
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

// Listing is what a Catalog knows of a kind. It is zero for one that is no job.
type Listing struct {
	// Kind has only its names if the kind is queued through its pods.
	Kind *Kind
	// Framework is the name that enables a built-in kind.
	Framework string
	// Queued means by us. External means that another controller makes the Workloads.
	Queued, Custom, External bool
}

// Suspendable reports whether the kind is known and has a suspend switch.
func (l Listing) Suspendable() bool { return l.Kind != nil && l.Kind.Suspend != nil }
