// Package jobkind reads and patches jobs of any kind that has a suspend switch. It knows them only as JSON, and has no
// client.
//
// A Descriptor says where a kind keeps its switch and pod templates, and how to read its state. It is compiled to a Kind,
// which reads a job into a Job, a compact view. The view gives the patch operations that start and stop the job, so no
// field is lost by decoding a job into a type and writing it back. A "start" is the write that resumes a job and adds an
// Injection to each pod template. It also stores a Record of what it added, which a stop uses to undo it.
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

// Descriptor describes a kind of job. A user's kind has only the JobKind.
type Descriptor struct {
	v1alpha1.JobKind `json:",inline"`
	Builtin          Extras `json:"builtin"`
}

// Extras are the settings that only a built-in kind can have.
type Extras struct {
	// Framework is the name that enables the kind in the configuration.
	Framework string `json:"framework"`
	// HookName names the Go code for a kind whose pods are not simply made from templates in the job.
	HookName string `json:"hook"`
	// StartsApart is whether a start is written beside the pod templates, in a part of the job that has nothing else.
	StartsApart bool `json:"startsApart"`
	// SecondSwitch is a field that is always given the same value as the suspend switch.
	SecondSwitch jsondoc.Pointer `json:"secondSwitch"`
	// ClearOnStop lists the status fields that must be removed before the API server lets a template change.
	ClearOnStop []jsondoc.Pointer `json:"clearOnStop"`
	// DeafState is a state in which the kind's controller does not look at the switch. A stop moves the job on from it.
	DeafState *struct {
		Path jsondoc.Pointer `json:"path"`
		From string          `json:"from"`
		To   string          `json:"to"`
	} `json:"deafState"`
	// OwnLabels are template labels by which the job finds its pods. They are not copied to the Workload.
	OwnLabels []string `json:"ownLabels"`
	// KeptChildLabel is the label with the job's name on the batch Jobs that its controller keeps while it is suspended.
	KeptChildLabel string `json:"keptChildLabel"`
	// ResetsKeptChildren is whether Sluice clears the start time of those Jobs, which their controller may lack the right to.
	ResetsKeptChildren bool `json:"resetsKeptChildren"`
	// Forwarded has the paths of fields whose edits reach a job that runs on a worker cluster.
	Forwarded []jsondoc.Pointer `json:"forwarded"`
	// Growing lists the status counters that the API server does not allow to decrease.
	Growing []jsondoc.Pointer `json:"growing"`
	// SaysSuspended is whether a job needs the condition Suspended before its template can be changed.
	SaysSuspended bool `json:"saysSuspended"`
	// CountsSucceededPods is whether remaining goes down with each single pod that succeeds.
	CountsSucceededPods bool `json:"countsSucceededPods"`
	// SizedByChild is the kind of the child job whose size an elastic job has while that exists.
	SizedByChild string `json:"sizedByChild"`
	// SizedByPods is whether an elastic job may make more pods than its spec says, so that only they tell its size.
	SizedByPods bool `json:"sizedByPods"`
	// Autoscaler is the path of the boolean that gives a job an autoscaler of its own.
	Autoscaler jsondoc.Pointer `json:"autoscaler"`
	// ElasticWarnings are told to the author of an elastic job, which is queued all the same.
	ElasticWarnings []v1alpha1.Refusal `json:"elasticWarnings"`
	// Scheduling is the path of the settings from which Kubernetes makes a PodGroup for a job of one pod set.
	Scheduling jsondoc.Pointer `json:"scheduling"`
	// MinCountAnnotation is the annotation with which a job of one pod set names the fewest pods that it
	// accepts. The ShrinkFields then receive the admitted count.
	MinCountAnnotation string `json:"minCountAnnotation"`
	ShrinkFields       []struct {
		Path jsondoc.Pointer `json:"path"`
		// IfAnnotation, when set, names an annotation that must be true for the field to be written.
		IfAnnotation string `json:"ifAnnotation"`
	} `json:"shrinkFields"`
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
