package main

import (
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type version = apiextensionsv1.CustomResourceDefinitionVersion

// older turns the schema of a kind into that of v1beta1, as internal/server/conversion does with its objects. The
// other kinds are the same in both versions, and need no webhook.
var older = map[string]func(*version){
	"AdmissionCheck": func(v *version) {
		at(v, "spec").Properties["retryDelayMinutes"] = schema{Type: "integer", Format: "int64"}
	},
	"ClusterQueue": olderClusterQueue,
	"LocalQueue":   func(v *version) { rename(at(v, "status"), "flavorsUsage", "flavorUsage") },
	"MultiKueueCluster": func(v *version) {
		at(v).Properties["spec"] = *at(v, "spec", "clusterSource")
	},
	"Workload": olderWorkload,
}

// retired has what to do about the fields of older versions, by kind.
var retired = map[string]map[string]string{
	"AdmissionCheck": {"retryDelayMinutes": "remove it"},
	"ClusterQueue": {
		"cohort":          "write spec.cohortName",
		"admissionChecks": "write spec.admissionChecksStrategy.admissionChecks, a list of {name: CHECK}",
	},
	"Cohort":            {"parent": "write spec.parentName"},
	"MultiKueueCluster": {"kubeConfig": "write spec.clusterSource.kubeConfig", "clusterProfileRef": "write spec.clusterSource.clusterProfileRef"},
	"Workload":          {"priorityClassName": "write spec.priorityClassRef", "priorityClassSource": "write spec.priorityClassRef"},
}

// deriveV1beta1 returns that version of a kind, and how to convert it.
func deriveV1beta1(kind string, current *version) (version, *apiextensionsv1.CustomResourceConversion) {
	old := current.DeepCopy()
	old.Name, old.Storage, old.Deprecated = "v1beta1", false, true
	old.DeprecationWarning = new("kueue.x-k8s.io/v1beta1 " + kind + " is deprecated: use kueue.x-k8s.io/v1beta2")
	// They would double the size of what kubectl apply keeps in an annotation.
	visit(at(old), func(s *schema) { s.Description = "" })
	at(old).Description = "Deprecated. The fields are explained in v1beta2."
	if older[kind] == nil {
		return *old, nil
	}
	older[kind](old)
	return *old, &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{
				Namespace: "sluice-system", Name: "sluice-webhook", Port: new(int32(9443)), Path: new("/convert"),
			}},
		},
	}
}

// refuseRetired declares the old fields in order to refuse them. The server would drop an unknown one in silence,
// for every client that does not ask to be told.
func refuseRetired(kind string, current, old *version) {
	for _, name := range slices.Sorted(maps.Keys(retired[kind])) {
		field := schema{Type: "string", Description: "Refused: " + retired[kind][name] + "."}
		if was, known := at(old, "spec").Properties[name]; known {
			field.Type = was.Type
		}
		switch field.Type {
		case "array":
			field.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &schema{Type: "string"}}
		case "object":
			field.XPreserveUnknownFields = new(true)
		}
		rule(&field, "", "is from an older version: "+retired[kind][name], "false")
		at(current, "spec").Properties[name] = field
	}
	if kind == "MultiKueueCluster" {
		// No rule runs while a required field is missing.
		edit(at(current), "spec", func(spec *schema) {
			spec.Required = nil
			rule(spec, ".clusterSource", "must be set", "has(self.clusterSource)")
		})
	}
}

func olderClusterQueue(v *version) {
	for i := range v.AdditionalPrinterColumns {
		column := &v.AdditionalPrinterColumns[i]
		column.JSONPath = strings.Replace(column.JSONPath, "cohortName", "cohort", 1)
	}
	for name, synonym := range map[string]string{"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"} {
		edit(at(v, "spec", "flavorFungibility"), name, oneOf(synonym))
	}
	checks := *at(v, "spec", "admissionChecksStrategy", "admissionChecks")
	name := checks.Items.Schema.Properties["name"]
	edit(at(v), "spec", func(spec *schema) {
		rename(spec, "cohortName", "cohort")
		spec.Properties["admissionChecks"] = schema{
			Type: "array", MaxItems: checks.MaxItems, XListType: new("set"), Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &name},
		}
		// Kueue stored the list as a strategy, so applying the same file again gives both. The list then wins.
		rule(spec, ".admissionChecks", "cannot be set together with admissionChecksStrategy",
			"!has(self.admissionChecks) || size(self.admissionChecks) == 0 || !has(self.admissionChecksStrategy) || (oldSelf.hasValue() && "+
				"has(oldSelf.value().admissionChecksStrategy) && oldSelf.value().admissionChecksStrategy == self.admissionChecksStrategy)")
		spec.XValidations[len(spec.XValidations)-1].OptionalOldSelf = new(true)
	})
}

func olderWorkload(v *version) {
	const ofWorkload, ofPod = "kueue.x-k8s.io/workloadpriorityclass", "scheduling.k8s.io/priorityclass"
	forget := func(s *schema, field string) {
		s.XValidations = slices.DeleteFunc(s.XValidations, func(r apiextensionsv1.ValidationRule) bool { return strings.Contains(r.Rule, field) })
	}
	v.SelectableFields = nil // The API server refuses versions that differ in their schema and agree in these.
	forget(at(v), "priorityClassRef")
	rule(at(v), ".spec.priorityClassName", "while quota is reserved, can only change from one WorkloadPriorityClass to another",
		"("+sameFields("self.spec", "oldSelf.spec", "''", "priorityClassSource")+" && ("+sameFields("self.spec", "oldSelf.spec", "''", "priorityClassName")+
			" || (has(self.spec.priorityClassName) && has(oldSelf.spec.priorityClassName) && "+orElse("self.spec.priorityClassSource", "''")+" == '"+ofWorkload+"')))"+
			" || !(has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.type == 'QuotaReserved' && c.status == 'True'))")
	edit(at(v), "spec", func(spec *schema) {
		spec.Properties["priorityClassName"] = spec.Properties["priorityClassRef"].Properties["name"]
		spec.Properties["priorityClassSource"] = schema{Type: "string", MaxLength: new(int64(63))}
		edit(spec, "priorityClassSource", oneOf("", ofWorkload, ofPod))
		delete(spec.Properties, "priorityClassRef")
		forget(spec, "priorityClassRef")
		rule(spec, ".priority", "must be set when priorityClassName is", "!has(self.priorityClassName) || has(self.priority)")
	})
	rename(at(v, "status"), "accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds")
	edit(at(v, "status", "admission", "podSetAssignments").Items.Schema, "topologyAssignment", func(placement *schema) {
		slice := placement.Properties["slices"].Items.Schema
		values := *slice.Properties["valuesPerLevel"].Items.Schema.Properties["individual"].Properties["roots"].Items.Schema
		placement.Required = []string{"domains", "levels"}
		placement.Properties["domains"] = schema{Type: "array", XListType: new("atomic"), Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &schema{
			Type: "object", Required: []string{"count", "values"},
			Properties: map[string]schema{
				"count":  slice.Properties["podCounts"].Properties["universal"],
				"values": {Type: "array", MinItems: new(int64(1)), MaxItems: new(int64(16)), Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &values}},
			},
		}}}
		for i := range placement.XValidations {
			placement.XValidations[i].Rule = "!has(self.slices) || " + placement.XValidations[i].Rule
		}
	})
}

// at returns the schema at a path. Below the root it is a copy, which shares only its maps and lists.
func at(v *version, path ...string) *schema {
	s := v.Schema.OpenAPIV3Schema
	for _, name := range path {
		s = new(s.Properties[name])
	}
	return s
}

// rename also rewrites the rules of s.
func rename(s *schema, current, old string) {
	s.Properties[old] = s.Properties[current]
	delete(s.Properties, current)
	for i := range s.XValidations {
		r := &s.XValidations[i]
		r.Rule, r.Message = strings.ReplaceAll(r.Rule, current, old), strings.ReplaceAll(r.Message, current, old)
	}
}

func visit(s *schema, do func(*schema)) {
	for name := range s.Properties {
		edit(s, name, func(field *schema) { visit(field, do) })
	}
	if s.Items != nil {
		visit(s.Items.Schema, do)
	}
	if s.AdditionalProperties != nil {
		visit(s.AdditionalProperties.Schema, do)
	}
	do(s)
}
