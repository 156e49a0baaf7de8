package jobkind

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
