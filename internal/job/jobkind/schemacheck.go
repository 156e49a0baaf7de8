package jobkind

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/spelling"
)

// schemaChecker compares a JobKind with its CRD's schema. The API server drops a field that is not in the schema, so a misspelt
// path would give a switch that suspends nothing, or a job that never ends.
type schemaChecker struct {
	env *cel.Env
	specErrors
	notes []string
}

// checkSchema returns an error that names every path and expression of spec that the schema rules out. The notes name the
// fields that the schema lacks but that are read as optional, so that the expression still works.
func checkSchema(root schemaNode, spec sluice.JobKindSpec) (notes []string, err error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	f := schemaChecker{env: env}
	if spec.SuspendValues == nil {
		f.path("suspend", root, spec.Suspend, "boolean")
	} else {
		f.path("suspend", root, spec.Suspend, "string")
	}
	f.path("managedBy", root, spec.ManagedBy, "string")
	for i, path := range spec.NotCopied {
		f.path(fmt.Sprintf("notCopied[%d]", i), root, path, "object", "array", "string", "integer", "number", "boolean")
	}
	reads := map[string]sluice.Expression{
		"succeeded": spec.Succeeded, "failed": spec.Failed, "message": spec.Message, "active": spec.Active,
		"podsReady": spec.PodsReady, "priorityClass": spec.PriorityClass, "skip": spec.Skip, "hold": spec.Hold,
	}
	for i, refusal := range spec.Refuse {
		reads[fmt.Sprintf("refuse[%d].when", i)] = refusal.When
	}
	f.expressions("", map[string]schemaNode{"job": root}, reads)
	for i, podSet := range spec.PodSets {
		f.podSet(fmt.Sprintf("podSets[%d].", i), root, podSet)
	}
	return f.notes, errors.Join(f.specErrors...)
}

func (f *schemaChecker) podSet(prefix string, root schemaNode, podSet sluice.PodSetSource) {
	base, variables := root, map[string]schemaNode{"job": root}
	if podSet.Each != "" {
		base = f.path(prefix+"each", root, podSet.Each, "array", "object").element()
		variables["item"] = base
	}
	f.path(prefix+"nameFrom", base, podSet.NameFrom, "string")
	f.path(prefix+"placement", base, podSet.Placement, "object")
	if _, err := f.path(prefix+"template", base, podSet.Template, "object").at("spec"); err != nil {
		f.fail(prefix+"template", "%s is not a pod template, which has a spec", podSet.Template)
	}
	reads := map[string]sluice.Expression{
		"when": podSet.When, "requests": podSet.Requests, "count": podSet.Count, "remaining": podSet.Remaining, "firstIndex": podSet.FirstIndex,
		"due": podSet.Due,
	}
	if podSet.SubGroups != nil {
		reads["subGroups.count"] = podSet.SubGroups.Count
	}
	f.expressions(prefix, variables, reads)
}

// path returns the schema at a path, which must have one of the types. It is nil if the path is unset, wrong or untyped.
func (f *schemaChecker) path(field string, from schemaNode, path sluice.Path, types ...string) schemaNode {
	if path == "" {
		return nil
	}
	found, err := from.at(jsondoc.ParsePointer(string(path))...)
	if err != nil {
		f.fail(field, "%s: %v", path, err)
	} else if is, _ := found["type"].(string); !slices.Contains(types, cmp.Or(is, types[0])) {
		f.fail(field, "%s has type %s in the CRD's schema, and must have %s", path, is, strings.Join(types, " or "))
		return nil
	}
	return found
}

// expressions checks the chains of fields that start at a variable, such as job.?status.?phase.
func (f *schemaChecker) expressions(prefix string, variables map[string]schemaNode, reads map[string]sluice.Expression) {
	for _, field := range slices.Sorted(maps.Keys(reads)) {
		parsed, issues := f.env.Parse(string(reads[field]))
		if issues.Err() != nil { // Only an unset expression fails here, since the JobKind has compiled.
			continue
		}
		nodes := ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.AllMatcher())
		visible := maps.Clone(variables)
		for _, node := range nodes {
			if node.Kind() == ast.ComprehensionKind {
				loop := node.AsComprehension()
				visible[loop.IterVar()], visible[loop.IterVar2()], visible[loop.AccuVar()] = nil, nil, nil
			}
		}
		f.chains(prefix+field, visible, nodes)
	}
}

// chains reports at most one missing field of an expression, and prefers a required field to an optional one.
func (f *schemaChecker) chains(field string, variables map[string]schemaNode, nodes []ast.NavigableExpr) {
	var note string
	for _, node := range nodes {
		chain, optional := fieldChain(node)
		if len(chain) == 0 {
			continue
		}
		switch _, err := variables[chain[0]].at(chain[1:]...); {
		case err != nil && !optional:
			f.fail(field, "%s: %v", strings.Join(chain, "."), err)
			return
		case err != nil && note == "":
			note = fmt.Sprintf("spec.%s never finds %s: %v", field, strings.Join(chain, "."), err)
		}
	}
	if note != "" {
		f.notes = append(f.notes, note)
	}
}

// fieldChain returns the variable and the fields that e selects from it, or nil if e does anything else.
// The last field is optional if e only tests for it, or has a .? anywhere.
func fieldChain(e ast.Expr) (chain []string, optional bool) {
	var field string
	switch {
	case e.Kind() == ast.IdentKind:
		return []string{e.AsIdent()}, false
	case e.Kind() == ast.SelectKind:
		chain, optional = fieldChain(e.AsSelect().Operand())
		field, optional = e.AsSelect().FieldName(), optional || e.AsSelect().IsTestOnly()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.OptSelect:
		args := e.AsCall().Args()
		chain, _ = fieldChain(args[0])
		field, optional = fmt.Sprint(args[1].AsLiteral().Value()), true
	}
	if chain == nil {
		return nil, false
	}
	return append(chain, field), optional
}

// CompileFor compiles a JobKind and, unless crd is nil, checks it against that CRD. The notes are harmless mismatches.
func CompileFor(crd *CRD, custom *sluice.JobKind) (kind *Kind, notes []string, err error) {
	if kind, err = Compile(custom); err != nil || crd == nil {
		return kind, nil, err
	}
	version, err := crd.ServedVersion(kind.GVK)
	if err != nil {
		return kind, nil, err
	}
	// A CRD from before apiextensions.k8s.io/v1 may have no schema.
	root := version.Schema.OpenAPIV3Schema
	if root != nil {
		root[embedded] = true
	}
	notes, err = checkSchema(root, custom.Spec)
	if err == nil && kind.ManagedByPath != nil && version.Subresources["status"] == nil {
		err = errors.New("spec.managedBy: the CRD needs the status subresource, through which the status of a job on a worker cluster is copied")
	}
	return kind, notes, err
}

// CompileSuspendOnly returns as much of an invalid JobKind as is needed to suspend new jobs, or nil if even that is wrong.
func CompileSuspendOnly(crd *CRD, custom *sluice.JobKind) *Kind {
	spec := custom.Spec
	kind, _, err := CompileFor(crd, &sluice.JobKind{ObjectMeta: custom.ObjectMeta, Spec: sluice.JobKindSpec{
		Group: spec.Group, Version: spec.Version, Kind: spec.Kind, Suspend: spec.Suspend, SuspendValues: spec.SuspendValues, Skip: spec.Skip,
	}})
	if err != nil || crd == nil {
		return nil
	}
	kind.hook = invalidKind{}
	return kind
}

// CRD is the part of a CustomResourceDefinition that Sluice reads.
type CRD struct {
	Spec struct {
		Scope string `json:"scope"`
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Versions []CRDVersion `json:"versions"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// CRDVersion is one version of a CRD.
type CRDVersion struct {
	Name   string `json:"name"`
	Served bool   `json:"served"`
	Schema struct {
		OpenAPIV3Schema map[string]any `json:"openAPIV3Schema"`
	} `json:"schema"`
	Subresources map[string]any `json:"subresources"`
}

// ParseCRD reads a CustomResourceDefinition. The result shares memory with doc.
func ParseCRD(doc *unstructured.Unstructured) (*CRD, error) {
	crd := new(CRD)
	return crd, runtime.DefaultUnstructuredConverter.FromUnstructured(doc.Object, crd)
}

// Accepted reports whether objects of the kind can be stored. That begins when the CRD's names are accepted,
// which with several API servers is seconds before it is established.
func (crd *CRD) Accepted() bool {
	return meta.IsStatusConditionTrue(crd.Status.Conditions, "NamesAccepted") || meta.IsStatusConditionTrue(crd.Status.Conditions, "Established")
}

// ServedVersion returns the version of gvk. It fails unless the CRD serves that in namespaces.
func (crd *CRD) ServedVersion(gvk schema.GroupVersionKind) (*CRDVersion, error) {
	if crd.Spec.Names.Kind != gvk.Kind {
		return nil, fmt.Errorf("spec.kind: the CRD's kind is %s, not %s", crd.Spec.Names.Kind, gvk.Kind)
	}
	if crd.Spec.Scope != "Namespaced" {
		return nil, fmt.Errorf("spec.kind: %s is cluster-scoped, and only a job in a namespace can have a queue", gvk.Kind)
	}
	var served []string
	for _, version := range crd.Spec.Versions {
		if version.Served && version.Name == gvk.Version {
			return &version, nil
		}
		if version.Served {
			served = append(served, version.Name)
		}
	}
	return nil, fmt.Errorf("spec.version: the CRD serves %v, not %s", served, gvk.Version)
}

const (
	// embedded marks an object whose apiVersion, kind and metadata are kept although no schema has them.
	embedded  = "x-kubernetes-embedded-resource"
	preserved = "x-kubernetes-preserve-unknown-fields"
)

// schemaNode is a node of a CRD's schema. Nil allows anything.
type schemaNode map[string]any

func (s schemaNode) part(key string) schemaNode {
	part, _ := s[key].(map[string]any)
	return part
}

// element returns the schema of the items of a list or map.
func (s schemaNode) element() schemaNode {
	if s["type"] != "array" {
		return s.part("additionalProperties")
	}
	items := maps.Clone(s.part("items"))
	if items != nil && s[preserved] == true {
		items[preserved] = true // On a list, the API server applies it to the items.
	}
	return items
}

// at follows keys, and fails at the first that the API server would not store.
func (s schemaNode) at(keys ...string) (schemaNode, error) {
	for _, key := range keys {
		switch properties := s.part("properties"); {
		case s == nil, s[embedded] == true && slices.Contains([]string{"apiVersion", "kind", "metadata"}, key):
			return nil, nil
		case properties[key] != nil:
			s = properties.part(key)
		case s["additionalProperties"] != nil, s["type"] == "array" && jsondoc.IsIndex(key):
			s = s.element()
		case s[preserved] == true:
			return nil, nil
		default:
			return nil, fmt.Errorf("the CRD's schema has no field %q there%s", key, spelling.Hint(key, slices.Sorted(maps.Keys(properties))))
		}
	}
	return s, nil
}
