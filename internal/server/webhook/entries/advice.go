package entries

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/workload"
)

// byPeople is false for the objects that controllers make, whose warnings nobody would read.
const byPeople = "!has(object.metadata.ownerReferences)"

// oftenLabelled are kinds that are not built in, but that people often give the queue label. They are listed because
// a rule for all kinds would make the API server evaluate a condition for every queued Job.
var oftenLabelled = []struct{ group, kind, resource string }{
	{"apps", "DaemonSet", "daemonsets"}, {"argoproj.io", "Workflow", "workflows"}, {"batch", "CronJob", "cronjobs"}, {"tekton.dev", "PipelineRun", "pipelineruns"},
}

// adviceEntries returns the entries that only warn. They fail open, and none matches a job that is queued.
func adviceEntries(model Entry, kinds *registry.Registry) []Entry {
	var jobs, unqueued []registrationv1.RuleWithOperations
	add := func(kind schema.GroupKind, resource string) {
		rule := ruleFor(kind.Group, "*", []string{resource}, registrationv1.Create)
		jobs = append(jobs, rule)
		if listing := kinds.Listing(kind); !listing.Queued && !listing.External {
			unqueued = append(unqueued, rule)
		}
	}
	for _, kind := range kinds.Known() {
		add(kind.GVK.GroupKind(), kind.GVR.Resource)
	}
	for _, other := range oftenLabelled {
		if kind := (schema.GroupKind{Group: other.group, Kind: other.kind}); kinds.Listing(kind).Kind == nil {
			add(kind, other.resource)
		}
	}
	ours := func(api schema.GroupVersion, resources ...string) registrationv1.RuleWithOperations {
		return ruleFor(api.Group, api.Version, resources, registrationv1.Create, registrationv1.Update)
	}
	queues := []registrationv1.RuleWithOperations{
		ours(kueue.SchemeGroupVersion, "clusterqueues", "cohorts", "localqueues"),
		ours(sluice.SchemeGroupVersion, "nodereservations", "queuepolicies", "quotaoverrides"),
	}
	return []Entry{
		adviceEntry(model, "queues", queues, "", `request.operation == "CREATE" || object.?spec != oldObject.?spec`),
		adviceEntry(model, "misplaced-label", jobs, metav1.LabelSelectorOpDoesNotExist, fmt.Sprintf("%s && (%s)", byPeople, namesQueueElsewhere())),
		adviceEntry(model, "unqueued-kind", unqueued, metav1.LabelSelectorOpExists, byPeople),
	}
}

// namesQueueElsewhere returns a condition that looks for a misspelt or misplaced queue label: in the object's labels and
// annotations, and in the pod templates of the common kinds.
func namesQueueElsewhere() string {
	hasKey := func(field string) string {
		return fmt.Sprintf("%s.orValue({}).exists(name, name.matches(%q))", field, lint.AimedAtUs)
	}
	labelled := func(template string) string { return hasKey(template + ".?metadata.?labels") }
	terms := []string{
		labelled("object"), hasKey("object.metadata.?annotations"),
		// The template of its Jobs is the right place for the label of a CronJob.
		fmt.Sprintf("%s && !object.?spec.?jobTemplate.?metadata.?labels[?%q].hasValue()", labelled("object.?spec.?jobTemplate"), workload.QueueLabel),
	}
	for _, path := range []string{"template", "headGroupSpec.?template", "rayClusterSpec.?headGroupSpec.?template", "leaderWorkerTemplate.?workerTemplate"} {
		terms = append(terms, labelled("object.?spec.?"+path))
	}
	for list, template := range map[string]string{"replicatedJobs": "template.?spec.?template", "workerGroupSpecs": "template", "rayClusterSpec.?workerGroupSpecs": "template"} {
		terms = append(terms, fmt.Sprintf("object.?spec.?%s.orValue([]).exists(item, %s)", list, labelled("item.?"+template)))
	}
	terms = append(terms, fmt.Sprintf(`has(object.spec) && object.spec.exists(key, key.endsWith("ReplicaSpecs") && object.spec[key].exists(role, %s))`,
		labelled("object.spec[key][role].?template")))
	slices.Sort(terms)
	return strings.Join(terms, " || ")
}

func ruleFor(group, version string, resources []string, operations ...registrationv1.OperationType) registrationv1.RuleWithOperations {
	return registrationv1.RuleWithOperations{Operations: operations, Rule: registrationv1.Rule{
		APIGroups: []string{group}, APIVersions: []string{version}, Resources: resources, Scope: new(registrationv1.AllScopes),
	}}
}

func adviceEntry(model Entry, name string, rules []registrationv1.RuleWithOperations, hasLabel metav1.LabelSelectorOperator, condition string) Entry {
	e := redirected(model, ValidatePath, AdvisePath)
	e.Name, e.Rules, e.ObjectSelector = name+".advice"+addedSuffix, rules, new(metav1.LabelSelector)
	e.FailurePolicy, e.TimeoutSeconds = new(registrationv1.Ignore), new(int32(FailOpenTimeout))
	if hasLabel != "" {
		e.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: workload.QueueLabel, Operator: hasLabel}}
	}
	replaceChangesCondition(&e, "may-be-a-mistake", condition)
	return e
}
