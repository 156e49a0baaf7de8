package webhook

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/workload"
)

const (
	addedSuffix      = ".added.sluice.dev"
	defaultPrefix    = "default-queue."
	changesCondition = "checked-field-changes"
)

// entry is a webhook of either configuration: a validating one has the same fields, but for one that is optional.
type entry = registrationv1.MutatingWebhook

func isAdded(e entry) bool { return strings.HasSuffix(e.Name, addedSuffix) }

// wanted says which jobs the webhooks must see, beyond those that the shipped entries match.
type wanted struct {
	kinds []subject
	// parented asks for the pods of queued parents.
	parented bool
	// namespaces selects where jobs are queued at all.
	namespaces *metav1.LabelSelector
	// unlabelled asks for all unlabelled jobs; otherwise they are wanted only in withDefault.
	unlabelled  bool
	withDefault []string
}

// entries returns what to add to shipped. Each is a copy of the first shipped entry, so it reaches the
// operator in the same way and leaves out the same user.
func (w wanted) entries(shipped []entry, mutating bool) []entry {
	var added []entry
	for _, kind := range w.kinds {
		name := kind.resource.GroupResource().String() + addedSuffix
		if !slices.ContainsFunc(shipped, func(e entry) bool { return serves(e, kind.resource) }) {
			added = append(added, jobEntry(shipped[0], name, kind, metav1.LabelSelectorOpExists, mutating))
		}
		unlabelled := jobEntry(shipped[0], "unlabelled."+name, kind, metav1.LabelSelectorOpDoesNotExist, mutating)
		unlabelled.NamespaceSelector = w.namespaces.DeepCopy()
		if w.unlabelled {
			added = append(added, unlabelled)
		} else if mutating && len(w.withDefault) > 0 {
			// Once this has labelled a new job, the entries for labelled ones take over.
			unlabelled.Name = defaultPrefix + name
			unlabelled.Rules[0].Operations = []registrationv1.OperationType{registrationv1.Create}
			unlabelled.NamespaceSelector.MatchExpressions = append(unlabelled.NamespaceSelector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: w.withDefault})
			added = append(added, unlabelled)
		}
	}
	if w.parented {
		e := jobEntry(shipped[0], "parented.pods"+addedSuffix, podSubject(hasParent()), metav1.LabelSelectorOpExists, mutating)
		e.ObjectSelector = new(metav1.LabelSelector)
		added = append(added, e)
	}
	return added
}

// coveredNamespaces returns the withDefault from which entries were made.
func coveredNamespaces(entries []entry) []string {
	for _, e := range entries {
		if strings.HasPrefix(e.Name, defaultPrefix) && e.NamespaceSelector != nil && len(e.NamespaceSelector.MatchExpressions) > 0 {
			requirements := e.NamespaceSelector.MatchExpressions
			return slices.Clone(requirements[len(requirements)-1].Values)
		}
	}
	return nil
}

// address returns the field that ends in the path of a stored entry. It is nil for a Service without one.
func address(e entry) *string {
	if service := e.ClientConfig.Service; service != nil {
		return service.Path
	}
	return e.ClientConfig.URL
}

// redirected returns a copy of model that calls another of the operator's paths.
func redirected(model entry, from, to string) entry {
	e := *model.DeepCopy()
	if address := address(e); address != nil {
		*address = strings.TrimSuffix(*address, from) + to
	}
	return e
}

func serves(e entry, resource schema.GroupVersionResource) bool {
	return slices.ContainsFunc(e.Rules, func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, resource.Group) && slices.Contains(rule.Resources, resource.Resource)
	})
}

func jobEntry(model entry, name string, kind subject, hasLabel metav1.LabelSelectorOperator, mutating bool) entry {
	e := *model.DeepCopy()
	e.Name = name
	e.Rules = []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
		Rule: registrationv1.Rule{
			APIGroups: []string{kind.resource.Group}, APIVersions: []string{kind.resource.Version}, Resources: []string{kind.resource.Resource},
			Scope: new(registrationv1.NamespacedScope),
		},
	}}
	e.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: workload.QueueLabel, Operator: hasLabel}}}
	changes := kind.checked
	if mutating {
		changes = kind.mutated
	} else {
		e.Rules[0].Resources = append(e.Rules[0].Resources, kind.subresources...)
	}
	e.MatchConditions = append(
		slices.DeleteFunc(e.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name == changesCondition }),
		registrationv1.MatchCondition{Name: changesCondition, Expression: strings.Join(append([]string{`request.operation == "CREATE"`}, changes...), " || ")},
	)
	if kind.only != "" {
		e.MatchConditions = append(e.MatchConditions, registrationv1.MatchCondition{Name: "may-be-ours", Expression: kind.only})
	}
	return e
}
