package webhook

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/jobkind"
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
	kinds []*jobkind.Kind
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
		name := kind.GVR.GroupResource().String() + addedSuffix
		if !slices.ContainsFunc(shipped, func(e entry) bool { return serves(e, kind) }) {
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

func serves(e entry, kind *jobkind.Kind) bool {
	return slices.ContainsFunc(e.Rules, func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, kind.GVR.Group) && slices.Contains(rule.Resources, kind.GVR.Resource)
	})
}

func jobEntry(model entry, name string, kind *jobkind.Kind, hasLabel metav1.LabelSelectorOperator, mutating bool) entry {
	e := *model.DeepCopy()
	e.Name = name
	e.Rules = []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
		Rule: registrationv1.Rule{
			APIGroups: []string{kind.GVR.Group}, APIVersions: []string{kind.GVR.Version}, Resources: []string{kind.GVR.Resource},
			Scope: new(registrationv1.NamespacedScope),
		},
	}}
	e.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: workload.QueueLabel, Operator: hasLabel}}}
	e.MatchConditions = append(
		slices.DeleteFunc(e.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name == changesCondition }),
		registrationv1.MatchCondition{Name: changesCondition, Expression: checkedChanges(kind, mutating)},
	)
	return e
}

// checkedChanges returns the CEL that is true for a create, and for an update that the webhook has a say in.
func checkedChanges(kind *jobkind.Kind, mutating bool) string {
	terms := []string{`request.operation == "CREATE"`}
	if mutating {
		return strings.Join(append(terms, fieldChanges(kind.Suspend)), " || ")
	}
	for _, path := range kind.Checked.Fields {
		terms = append(terms, fieldChanges(path))
	}
	return strings.Join(append(terms, keyChanges("labels", kind.Checked.Labels), keyChanges("annotations", kind.Checked.Annotations)), " || ")
}

var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)

func fieldChanges(path jobkind.Pointer) string {
	var selector strings.Builder
	for _, key := range path {
		if identifier.MatchString(key) {
			selector.WriteString(".?" + key)
		} else {
			selector.WriteString("[?" + strconv.Quote(key) + "]")
		}
	}
	return fmt.Sprintf("object%[1]s != oldObject%[1]s", selector.String())
}

func keyChanges(field string, keys []string) string {
	quoted := make([]string, len(keys))
	for i, key := range keys {
		quoted[i] = strconv.Quote(key)
	}
	return fmt.Sprintf("[%s].exists(key, object.metadata.?%[2]s[?key] != oldObject.metadata.?%[2]s[?key])", strings.Join(quoted, ", "), field)
}
