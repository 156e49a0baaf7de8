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

	secondSwitch       jsondoc.Pointer
	clearOnStop        []jsondoc.Pointer
	ownLabels          []string
	KeptChildLabel     string
	minCountAnnotation string
	shrinkFields       []shrinkField

	countsSucceededPods bool

	// These say how to run a job in another cluster.
	ManagedByPath                 jsondoc.Pointer
	ownController                 string
	notCopied, Forwarded, growing []jsondoc.Pointer
	saysSuspended                 bool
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

type shrinkField struct {
	path         jsondoc.Pointer
	ifAnnotation string
}

type refusal struct {
	when    expression
	message string
}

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
	itemEnv, err := env.Extend(cel.Variable("item", cel.DynType))
	if err != nil {
		return nil, err
	}
	// The API server fixes the shape of a batch Job, and its reads pass over each list once.
	c, spec := &compiler{env: env, builtin: d.Builtin.Framework != "", unmetered: d.Builtin.Framework == "batch/job"}, d.Spec
	gvk := schema.GroupVersionKind{Group: spec.Group, Version: spec.Version, Kind: spec.Kind}
	k := &Kind{
		hook:    hook,
		GVK:     gvk,
		GVR:     gvk.GroupVersion().WithResource(schema.ParseGroupResource(d.Name).Resource),
		Suspend: c.pointer("suspend", spec.Suspend, "status"),
		off:     true, on: false,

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
		if k.off, k.on = values.Suspended, values.Running; values.Cancelled != "" {
			k.cancel = values.Cancelled
		}
	}
	for i, r := range spec.Refuse {
		k.refusals = append(k.refusals, refusal{c.expression(fmt.Sprintf("refuse[%d].when", i), r.When, cel.BoolType), r.Message})
	}
	for i, podSet := range spec.PodSets {
		if c.env = env; podSet.Each != "" {
			c.env = itemEnv
		}
		k.sources = append(k.sources, c.source(fmt.Sprintf("podSets[%d].", i), podSet))
	}
	k.Checked.Fields = []jsondoc.Pointer{k.Suspend}
	k.Checked.Labels = []string{workload.QueueLabel, workload.PriorityClassLabel, workload.MaxExecTimeLabel, PrebuiltKey}
	k.Checked.Annotations = []string{workload.GatesAnnotation, PrebuiltKey, ElasticAnnotation, InjectedAnnotation, HoldAnnotation}
	k.addExtras(c, d.Builtin)
	k.addRemote(c, d)
	if len(c.problems) > 0 {
		return nil, fmt.Errorf("job kind %s: %w", d.Name, errors.Join(c.problems...))
	}
	return k, nil
}

func (k *Kind) addExtras(c *compiler, more Extras) {
	k.ownLabels, k.KeptChildLabel = more.OwnLabels, more.KeptChildLabel
	k.countsSucceededPods = more.CountsSucceededPods
	if more.SecondSwitch != "" {
		k.secondSwitch = c.pointer("secondSwitch", more.SecondSwitch)
	}
	for _, path := range more.ClearOnStop {
		k.clearOnStop = append(k.clearOnStop, c.pointer("clearOnStop", path))
	}
	if k.minCountAnnotation = more.MinCountAnnotation; k.minCountAnnotation != "" {
		k.Checked.Annotations = append(k.Checked.Annotations, k.minCountAnnotation)
	}
	for _, field := range more.ShrinkFields {
		path := c.pointer("shrinkFields", field.Path)
		k.shrinkFields = append(k.shrinkFields, shrinkField{path, field.IfAnnotation})
		k.Checked.Fields = append(k.Checked.Fields, path)
		if field.IfAnnotation != "" {
			k.Checked.Annotations = append(k.Checked.Annotations, field.IfAnnotation)
		}
	}
}

type compiler struct {
	env *cel.Env
	// unmetered spares the counting of costs, which takes longer than a read itself.
	unmetered bool
	// builtin puts off making a program until it is used, which most never are.
	builtin  bool
	problems []error
}

func (c *compiler) fail(field, format string, args ...any) {
	c.problems = append(c.problems, fmt.Errorf("spec.%s: %w", field, fmt.Errorf(format, args...)))
}

func (c *compiler) source(prefix string, podSet v1alpha1.PodSetSource) source {
	s := source{
		name:       podSet.Name,
		when:       c.expression(prefix+"when", podSet.When, cel.BoolType),
		requests:   c.expression(prefix+"requests", podSet.Requests, nil),
		count:      c.expression(prefix+"count", podSet.Count, cel.IntType),
		remaining:  c.expression(prefix+"remaining", podSet.Remaining, cel.IntType),
		firstIndex: c.expression(prefix+"firstIndex", podSet.FirstIndex, cel.IntType),
		due:        c.expression(prefix+"due", podSet.Due, cel.BoolType),
		indexLabel: podSet.IndexLabel,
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
		s.path, s.unchecked = c.pointer(prefix+"template", podSet.Template, outside...), !c.builtin
	}
	if groups := podSet.SubGroups; groups != nil {
		s.subIndexLabel, s.subCount = groups.IndexLabel, c.expression(prefix+"subGroups.count", groups.Count, cel.IntType)
	}
	return s
}

// pointer parses a path, which must be outside some top-level fields.
func (c *compiler) pointer(field string, path v1alpha1.Path, outside ...string) jsondoc.Pointer {
	keys := jsondoc.ParsePointer(string(path))
	if !strings.HasPrefix(string(path), "/") || slices.Contains(keys, "") {
		c.fail(field, "%q is not a JSON pointer such as /spec/suspend", path)
	} else if slices.Contains(outside, keys[0]) {
		c.fail(field, "%q must not be inside /%s", path, keys[0])
	}
	return keys
}

// expression compiles a read. With a nil type, the result is checked only when there is one.
func (c *compiler) expression(field string, text v1alpha1.Expression, want *cel.Type) expression {
	e := expression{field: field, text: strings.Join(strings.Fields(string(text)), " ")}
	if text == "" {
		return e
	}
	ast, issues := c.env.Compile(string(text))
	var err error
	if found := issues.Errors(); len(found) > 0 {
		// CEL's own text draws a caret under the place, which takes three lines.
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

// CountsSucceededPods reports whether Remaining goes down with each single pod that succeeds.
func (k *Kind) CountsSucceededPods() bool { return k.countsSucceededPods }

// object is a decoded JSON object.
type object = map[string]any
