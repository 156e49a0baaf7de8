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

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// fitting compares a JobKind that compiles with its CRD's schema. The API server drops a field that is not
// in the schema, so a misspelt one would make a switch that holds nothing, or a job that never ends.
type fitting struct {
	env *cel.Env
	specErrors
	notes []string
}

// checkAgainst returns an error that names every path and expression of spec that root rules out. The
// notes name the optional fields that root lacks, without which a read still works.
func checkAgainst(root outline, spec sluice.JobKindSpec) (notes []string, err error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	f := fitting{env: env}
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
	f.expressions("", map[string]outline{"job": root}, reads)
	for i, podSet := range spec.PodSets {
		f.podSet(fmt.Sprintf("podSets[%d].", i), root, podSet)
	}
	return f.notes, errors.Join(f.specErrors...)
}

func (f *fitting) podSet(prefix string, root outline, podSet sluice.PodSetSource) {
	base, variables := root, map[string]outline{"job": root}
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

// path returns the outline at a path, which must be of one of the types. It is nil if that is open, unset or wrong.
func (f *fitting) path(field string, from outline, path sluice.Path, types ...string) outline {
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
func (f *fitting) expressions(prefix string, variables map[string]outline, reads map[string]sluice.Expression) {
	for _, field := range slices.Sorted(maps.Keys(reads)) {
		parsed, issues := f.env.Parse(string(reads[field]))
		if issues.Err() != nil { // It is empty, since the others have compiled.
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

// chains reports one missing field of a read at most, and one that it needs before one that it can do without.
func (f *fitting) chains(field string, variables map[string]outline, nodes []ast.NavigableExpr) {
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

// CompileFor compiles a JobKind and, unless crd is nil, checks it against that.
func CompileFor(crd *CRD, custom *sluice.JobKind) (kind *Kind, notes []string, err error) {
	if kind, err = Compile(custom); err != nil || crd == nil {
		return kind, nil, err
	}
	root, err := crd.schemaOf(kind.GVK)
	if err == nil {
		notes, err = checkAgainst(root, custom.Spec)
	}
	if err == nil && kind.ManagedByPath != nil && !crd.keepsStatusApart(kind.GVK.Version) {
		err = errors.New("spec.managedBy: the CRD needs the status subresource, through which the status of a job on a worker cluster is copied")
	}
	return kind, notes, err
}

// CompileSuspendOnly returns as much of an invalid JobKind as it takes to hold new jobs, or nil if even that is wrong.
func CompileSuspendOnly(crd *CRD, custom *sluice.JobKind) *Kind {
	spec := custom.Spec
	kind, _, err := CompileFor(crd, &sluice.JobKind{ObjectMeta: custom.ObjectMeta, Spec: sluice.JobKindSpec{
		Group: spec.Group, Version: spec.Version, Kind: spec.Kind, Suspend: spec.Suspend, SuspendValues: spec.SuspendValues, Skip: spec.Skip,
	}})
	if err != nil || crd == nil {
		return nil
	}
	kind.hook = undescribed{}
	return kind
}
