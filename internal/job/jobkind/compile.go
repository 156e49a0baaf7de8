package jobkind

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// Compile checks a JobKind. The error names every field that is wrong.
func Compile(jobKind *v1alpha1.JobKind) (*Kind, error) {
	return Descriptor{JobKind: *jobKind}.Compile(Templates{})
}

// Compile checks the descriptor, and returns a Kind that finds and changes its pods through hook.
func (d Descriptor) Compile(hook Hook) (*Kind, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	itemEnv, err := env.Extend(cel.Variable("item", cel.DynType), cel.Variable("podSet", cel.StringType))
	if err != nil {
		return nil, err
	}
	// A batch Job needs no cost limit: the API server validates its shape, and its expressions visit each list once.
	c, spec := &compiler{env: env, builtin: d.Builtin.Framework != "", unmetered: d.Builtin.Framework == "batch/job"}, d.Spec
	gvk := schema.GroupVersionKind{Group: spec.Group, Version: spec.Version, Kind: spec.Kind}
	k := &Kind{
		hook: hook, Extras: d.Builtin, ownController: spec.OwnController,
		GVK:            gvk,
		GVR:            gvk.GroupVersion().WithResource(schema.ParseGroupResource(d.Name).Resource),
		Suspend:        c.pointer("suspend", spec.Suspend, "status"),
		suspendedValue: true, runningValue: false,

		succeeded:     c.expression("succeeded", spec.Succeeded, cel.BoolType),
		failed:        c.expression("failed", spec.Failed, cel.BoolType),
		message:       c.expression("message", spec.Message, cel.StringType),
		active:        c.expression("active", spec.Active, cel.BoolType),
		podsReady:     c.expression("podsReady", spec.PodsReady, cel.BoolType),
		priorityClass: c.expression("priorityClass", spec.PriorityClass, cel.StringType),
		skip:          c.expression("skip", spec.Skip, cel.BoolType),
		hold:          c.expression("hold", spec.Hold, cel.BoolType),
	}
	if slices.ContainsFunc(k.Suspend, jsondoc.IsIndex) {
		c.fail("suspend", "%q has a list index, but the switch must be one field for the whole job, outside any list", spec.Suspend)
	}
	if values := spec.SuspendValues; values != nil {
		k.suspendedValue, k.runningValue = values.Suspended, values.Running
		if values.Cancelled != "" {
			k.cancelledValue = values.Cancelled
		}
	}
	for i, r := range spec.Refuse {
		k.refusals = append(k.refusals, refusal{c.expression(fmt.Sprintf("refuse[%d].when", i), r.When, cel.BoolType), r.Message})
	}
	for _, w := range k.ElasticWarnings {
		k.warnings = append(k.warnings, refusal{c.expression("elasticWarnings.when", w.When, cel.BoolType), w.Message})
	}
	for i, podSet := range spec.PodSets {
		c.env = env
		if podSet.Each != "" {
			c.env = itemEnv
		}
		source := c.source(fmt.Sprintf("podSets[%d].", i), podSet)
		source.scheduling = k.Scheduling
		k.sources = append(k.sources, source)
	}
	k.listChecked()
	for _, path := range spec.NotCopied {
		k.notCopied = append(k.notCopied, c.specField("notCopied", path))
	}
	if spec.ManagedBy != "" {
		k.ManagedByPath = c.specField("managedBy", spec.ManagedBy)
	}
	if len(c.specErrors) > 0 {
		return nil, fmt.Errorf("job kind %s: %w", d.Name, errors.Join(c.specErrors...))
	}
	return k, nil
}

// listChecked fills in k.Checked, with the fields, labels and annotations of a job whose edits are checked.
func (k *Kind) listChecked() {
	k.Checked.Fields = []jsondoc.Pointer{k.Suspend}
	k.Checked.Labels = []string{workload.QueueLabel, workload.PriorityClassLabel, workload.MaxExecTimeLabel, PrebuiltKey}
	k.Checked.Annotations = []string{workload.GatesAnnotation, PrebuiltKey, workload.ElasticAnnotation, MinPodsAnnotation, InjectedAnnotation, HoldAnnotation}
	k.Checked.Annotations = append(k.Checked.Annotations, workload.AfterAnnotation, workload.AfterAnyAnnotation, workload.MoreTimeAnnotation)
	if k.MinCountAnnotation != "" {
		k.Checked.Annotations = append(k.Checked.Annotations, k.MinCountAnnotation)
	}
	for _, field := range k.ShrinkFields {
		k.Checked.Fields = append(k.Checked.Fields, field.Path)
		if field.IfAnnotation != "" {
			k.Checked.Annotations = append(k.Checked.Annotations, field.IfAnnotation)
		}
	}
}

type compiler struct {
	env *cel.Env
	// unmetered turns off the CEL cost limit, since counting the cost takes longer than the read itself.
	unmetered bool
	// builtin delays building each CEL program until its first use, since most built-in kinds are never read.
	builtin bool
	specErrors
}

// specErrors collects what is wrong with the fields of a JobKind.
type specErrors []error

func (e *specErrors) fail(field, format string, args ...any) {
	*e = append(*e, fmt.Errorf("spec.%s: %w", field, fmt.Errorf(format, args...)))
}

func (c *compiler) source(prefix string, podSet v1alpha1.PodSetSource) podSetSource {
	s := podSetSource{
		name:       podSet.Name,
		when:       c.expression(prefix+"when", podSet.When, cel.BoolType),
		requests:   c.expression(prefix+"requests", podSet.Requests, nil),
		count:      c.expression(prefix+"count", podSet.Count, cel.IntType),
		remaining:  c.expression(prefix+"remaining", podSet.Remaining, cel.IntType),
		firstIndex: c.expression(prefix+"firstIndex", podSet.FirstIndex, cel.IntType),
		due:        c.expression(prefix+"due", podSet.Due, cel.BoolType),
		indexLabel: podSet.IndexLabel,
		elastic:    c.elastic(prefix+"elastic.", podSet),
	}
	outside := []string{"metadata", "status"}
	if podSet.Each != "" {
		s.each, outside = c.pointer(prefix+"each", podSet.Each, outside...), nil
	}
	if podSet.NameFrom != "" {
		s.nameFrom = c.pointer(prefix+"nameFrom", podSet.NameFrom)
	}
	if podSet.Requests != "" {
		s.path = c.pointer(prefix+"placement", podSet.Placement, outside...)
	} else {
		s.path, s.userDefined = c.pointer(prefix+"template", podSet.Template, outside...), !c.builtin
	}
	if groups := podSet.SubGroups; groups != nil {
		s.subIndexLabel, s.subCount = groups.IndexLabel, c.expression(prefix+"subGroups.count", groups.Count, cel.IntType)
	}
	return s
}

// pointer parses a path, which must not be inside any of the top-level fields in outside.
func (c *compiler) pointer(field string, path v1alpha1.Path, outside ...string) jsondoc.Pointer {
	keys := jsondoc.ParsePointer(string(path))
	if !strings.HasPrefix(string(path), "/") || slices.Contains(keys, "") {
		c.fail(field, "%q is not a JSON pointer such as /spec/suspend", path)
	} else if slices.Contains(outside, keys[0]) {
		c.fail(field, "%q must not be inside /%s", path, keys[0])
	}
	return keys
}

// specField parses a path that must name one field inside the spec.
func (c *compiler) specField(field string, path v1alpha1.Path) jsondoc.Pointer {
	keys := c.pointer(field, path)
	if keys[0] != "spec" || len(keys) == 1 || slices.ContainsFunc(keys, jsondoc.IsIndex) {
		c.fail(field, "%q must be a field inside /spec, outside any list", path)
	}
	return keys
}

// expression compiles a CEL expression of the type want. If that is nil, the type is checked at each evaluation.
func (c *compiler) expression(field string, text v1alpha1.Expression, want *cel.Type) expression {
	e := expression{field: field, text: strings.Join(strings.Fields(string(text)), " ")}
	if text == "" {
		return e
	}
	ast, issues := c.env.Compile(string(text))
	var err error
	if found := issues.Errors(); len(found) > 0 {
		// CEL's own message takes three lines, to draw a caret under the mistake.
		err = fmt.Errorf("%s, at column %d of %.200s", strings.TrimSuffix(found[0].Message, " (in container '')"), found[0].Location.Column()+1, e.text)
	}
	if err == nil && want != nil && !ast.OutputType().IsAssignableType(want) {
		err = fmt.Errorf("has type %s, want %s", ast.OutputType(), want)
	}
	if err == nil {
		opts := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
		if !c.unmetered {
			opts = append(opts, cel.CostLimit(costLimit))
		}
		env := c.env
		e.program = sync.OnceValues(func() (cel.Program, error) { return env.Program(ast, opts...) })
		if !c.builtin {
			_, err = e.program()
		}
	}
	if err != nil {
		c.fail(field, "%w", err)
	}
	return e
}
