// Package entries works out the entries that the operator adds to its two webhook configurations, without any I/O.
// They match as little as possible, since what an entry that fails closed matches cannot be written while the
// operator is down. controllers/webhookconfig stores them, and package webhook answers their calls.
package entries

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/workload"
)

// The names of the webhook configurations in the manifests.
const (
	MutatingName   = "zz-sluice"
	ValidatingName = "sluice"
)

// The paths at which entries call the operator. Only MutatePath and ValidatePath are served by themselves, too.
const (
	// SecretPath is followed by a random key, and then by one of the other paths, or by none for a QueueReview.
	SecretPath   = "/answer/"
	MutatePath   = "/mutate"
	ValidatePath = "/validate"
	AdvisePath   = "/advise"
	StripPath    = "/strip"
	DisownPath   = "/disown"
	KeepPath     = "/keep-stopped"
	PresetPath   = "/preset"
)

// DefaultQueue is the name of the LocalQueue that takes a namespace's unlabelled jobs.
const DefaultQueue = "default"

const (
	addedSuffix      = ".added.sluice.dev"
	defaultPrefix    = "default-queue."
	changesCondition = "checked-field-changes"
)

// Entry is a webhook of either configuration. A validating one has the same fields, except for reinvocationPolicy.
type Entry = registrationv1.MutatingWebhook

type matchCondition = registrationv1.MatchCondition

// IsAdded reports whether the operator made e. Every other entry is shipped, which means that it comes from the manifests.
func IsAdded(e Entry) bool { return strings.HasSuffix(e.Name, addedSuffix) }

// Wanted returns all entries that a configuration should have after its shipped ones, of which there must be at least one.
// key is the one for SecretPath, and withDefault has the namespaces whose unlabelled jobs go to a default queue.
func Wanted(shipped []Entry, key string, mutating bool, kinds *registry.Registry, withDefault []string) []Entry {
	s := scope{namespaces: kinds.NamespaceSelector, unlabelled: kinds.ManageUnlabelled, withDefault: slices.Compact(slices.Sorted(slices.Values(withDefault)))}
	for _, store := range kinds.Stores() {
		s.kinds = append(s.kinds, jobSubject(store.Kind))
	}
	s.addGated(kinds.Queues)
	want := s.entries(shipped, mutating)
	if !mutating {
		return slices.Concat(want, secretCopies(key, slices.Concat(shipped, want, s.makerEntries(shipped[0], false))), withKey(key, adviceEntries(shipped[0], kinds)...))
	}
	failOpen := []Entry{copiesEntry(shipped[0], s.kinds), fieldOwnersEntry(shipped[0], s.kinds), keptStoppedEntry(shipped[0], s.kinds), presetEntry(shipped[0])}
	if kinds.Queues(jobkind.PodKind) {
		failOpen = append(failOpen, podChildrenEntry(shipped[0]))
	}
	return slices.Concat(want, s.makerEntries(shipped[0], true), answerEntries(key, shipped), withKey(key, failOpen...))
}

// ForTakeover returns the entries that match jobs and pods, as a leader would add them if every enabled kind were
// installed. A takeover from Kueue needs them before any replica leads.
func ForTakeover(shipped []Entry, mutating bool, opts jobkind.Options, withDefault []string) ([]Entry, error) {
	catalog, err := builtin.NewCatalog(opts)
	if err != nil || len(shipped) == 0 {
		return nil, err
	}
	s := scope{namespaces: opts.Selector(), unlabelled: opts.ManageUnlabelled, withDefault: slices.Sorted(slices.Values(withDefault))}
	for _, kind := range catalog.Suspendable() {
		s.kinds = append(s.kinds, jobSubject(kind))
	}
	s.addGated(func(kind schema.GroupKind) bool { return catalog.Lookup(kind).Queued })
	return s.entries(shipped, mutating), nil
}

// scope says which jobs the webhooks must see, beyond those that the shipped entries match.
type scope struct {
	kinds []subject
	// parented is true if the pods of queued parents must be seen.
	parented bool
	// namespaces selects where jobs are queued at all.
	namespaces *metav1.LabelSelector
	// unlabelled is true if jobs without a queue label must be seen everywhere, and not only in the namespaces withDefault.
	unlabelled  bool
	withDefault []string
}

// addGated adds the queued kinds that have no suspend switch: pods, and their parents such as Deployments.
func (s *scope) addGated(queued func(schema.GroupKind) bool) {
	for _, kind := range gatedpods.ParentKinds {
		if queued(kind.GVK.GroupKind()) {
			s.kinds, s.parented = append(s.kinds, parentSubject(kind)), true
		}
	}
	if queued(jobkind.PodKind) {
		pods := podSubject(standsAlone())
		pods.alsoIfLabelled = hasParent()
		s.kinds, s.parented = append(s.kinds, pods), true
	}
}

// entries returns what to add to shipped. Each is made from a copy of the first shipped entry, so that it has the
// same Service and CA, and also skips the operator's own writes.
func (s scope) entries(shipped []Entry, mutating bool) []Entry {
	var added []Entry
	for _, kind := range s.kinds {
		name := kind.resource.GroupResource().String() + addedSuffix
		if !slices.ContainsFunc(shipped, func(e Entry) bool { return serves(e, kind.resource) }) {
			added = append(added, jobEntry(shipped[0], name, kind, metav1.LabelSelectorOpExists, mutating))
		}
		if s.unlabelled {
			unlabelled := jobEntry(shipped[0], "unlabelled."+name, kind, metav1.LabelSelectorOpDoesNotExist, mutating)
			unlabelled.NamespaceSelector = s.namespaces.DeepCopy()
			added = append(added, unlabelled)
		}
	}
	if mutating && !s.unlabelled && len(s.withDefault) > 0 {
		added = append(added, s.defaultQueueEntries(shipped[0])...)
	}
	if s.parented {
		e := jobEntry(shipped[0], "parented.pods"+addedSuffix, podSubject(hasParent()), metav1.LabelSelectorOpDoesNotExist, mutating)
		// The API server converts a pod anew for each entry whose selector matches it, so a pod is left to one entry where it can be.
		if !slices.ContainsFunc(s.kinds, func(kind subject) bool { return kind.resource == podResource }) {
			e.ObjectSelector = new(metav1.LabelSelector)
		}
		added = append(added, e)
	}
	return added
}

// defaultQueueEntries match new jobs without a label in the namespaces that have a default queue. Once they have labelled
// one, the entries for labelled jobs take over. Kinds share an entry where they can, since each has the whole list of namespaces.
func (s scope) defaultQueueEntries(model Entry) (added []Entry) {
	byCondition := map[string]int{}
	for _, kind := range s.kinds {
		kind.mutated = nil
		e := jobEntry(model, defaultPrefix+kind.resource.GroupResource().String()+addedSuffix, kind, metav1.LabelSelectorOpDoesNotExist, true)
		e.Rules[0].Operations = []registrationv1.OperationType{registrationv1.Create}
		if i, shared := byCondition[kind.only]; shared {
			added[i].Rules = append(added[i].Rules, e.Rules[0])
			continue
		}
		e.NamespaceSelector = s.unlabelledNamespaces()
		byCondition[kind.only], added = len(added), append(added, e)
	}
	return added
}

// unlabelledNamespaces selects where a job is queued without a label.
func (s scope) unlabelledNamespaces() *metav1.LabelSelector {
	selector := s.namespaces.DeepCopy()
	if !s.unlabelled {
		selector.MatchExpressions = append(selector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: s.withDefault})
	}
	return selector
}

// DefaultQueueNamespaces returns the namespaces whose unlabelled jobs the entries match for a default queue.
func DefaultQueueNamespaces(entries []Entry) []string {
	for _, e := range entries {
		if !strings.HasPrefix(e.Name, defaultPrefix) || e.NamespaceSelector == nil {
			continue
		}
		// The configured selector comes before the list, and may look like it. Others' additions may follow.
		for _, requirement := range slices.Backward(e.NamespaceSelector.MatchExpressions) {
			if listsNamespaces(requirement) {
				return slices.Clip(requirement.Values)
			}
		}
	}
	return nil
}

// address returns the field that ends in the path of a stored entry. It is nil for a Service without one.
func address(e Entry) *string {
	if service := e.ClientConfig.Service; service != nil {
		return service.Path
	}
	return e.ClientConfig.URL
}

// redirected returns a copy of model that calls another of the operator's paths.
func redirected(model Entry, from, to string) Entry {
	e := *model.DeepCopy()
	if address := address(e); address != nil {
		*address = strings.TrimSuffix(*address, from) + to
	}
	return e
}

func serves(e Entry, resource schema.GroupVersionResource) bool {
	return slices.ContainsFunc(e.Rules, func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, resource.Group) && slices.Contains(rule.Resources, resource.Resource)
	})
}

// replaceChangesCondition replaces the condition by which a shipped entry picks the edits of batch Jobs that matter.
func replaceChangesCondition(e *Entry, name, expression string) {
	others := slices.DeleteFunc(e.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name == changesCondition })
	e.MatchConditions = append(others, registrationv1.MatchCondition{Name: name, Expression: expression})
}

// updatedByOthers returns a condition that is true for an update that is not the operator's. An entry skips those anyway, but
// only after the API server has evaluated each of its conditions in full.
func updatedByOthers(model Entry) string {
	terms := []string{`request.operation == "UPDATE"`}
	if i := slices.IndexFunc(model.MatchConditions, func(c matchCondition) bool { return c.Name == "not-the-operator" }); i >= 0 {
		terms = append(terms, "("+model.MatchConditions[i].Expression+")")
	}
	return strings.Join(terms, " && ")
}

// jobEntry matches the objects of a kind that have, or lack, the queue label.
func jobEntry(model Entry, name string, kind subject, hasLabel metav1.LabelSelectorOperator, mutating bool) Entry {
	e := *model.DeepCopy()
	e.Name = name
	e.Rules = []registrationv1.RuleWithOperations{ruleFor(kind.resource.Group, kind.resource.Version, []string{kind.resource.Resource}, registrationv1.Create, registrationv1.Update)}
	e.Rules[0].Scope = new(registrationv1.NamespacedScope)
	e.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: workload.QueueLabel, Operator: hasLabel}}}
	creation, changes := created, kind.checked
	if mutating {
		changes = kind.mutated
	} else if kind.resource.Group == "batch" {
		creation, changes = createdUnsafely, []string{`request.operation == "UPDATE" && (` + strings.Join(changes, " || ") + ")"}
	} else if kind.resource == podResource {
		creation, changes = podCreatedUnsafely(), []string{updatedByOthers(model) + " && (" + strings.Join(changes, " || ") + ")"}
	}
	if !mutating {
		e.Rules[0].Resources = append(e.Rules[0].Resources, kind.subresources...)
	}
	if kind.alsoIfLabelled != "" && hasLabel == metav1.LabelSelectorOpExists {
		kind.only = kind.alsoIfLabelled + " || " + kind.only
	}
	replaceChangesCondition(&e, changesCondition, strings.Join(append([]string{creation}, changes...), " || "))
	if kind.only != "" {
		e.MatchConditions = append(e.MatchConditions, registrationv1.MatchCondition{Name: "may-be-ours", Expression: kind.only})
	}
	return e
}
