package jobkind

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	// ProvisioningPrefix begins the annotations that are copied to the Workload for a provisioning check.
	ProvisioningPrefix = "provreq.kueue.x-k8s.io/"
)

// Kind is a compiled descriptor.
type Kind struct {
	GVK schema.GroupVersionKind
	GVR schema.GroupVersionResource
	// Suspend is where the suspend switch is.
	Suspend Pointer
	// Checked is what the rules for edits look at, so an edit of anything else needs no webhook.
	Checked struct {
		Fields              []Pointer
		Labels, Annotations []string
	}

	clearOnStop                                   []Pointer
	podSets                                       []podSetKind
	succeeded, failed, message, active, podsReady expression
	refusals                                      []refusal
}

type podSetKind struct {
	name               string
	template           Pointer
	ownLabels          []string
	count, remaining   expression
	minCountAnnotation string
	shrinkFields       []shrinkField
}

type shrinkField struct {
	path         Pointer
	ifAnnotation string
}

type refusal struct {
	when    expression
	message string
}

// Compile checks a descriptor. The error names every field that is wrong.
func Compile(descriptor Descriptor) (*Kind, error) {
	env, err := newEnvironment()
	if err != nil {
		return nil, err
	}
	c, spec := compiler{env: env}, descriptor.Spec
	gvk := schema.GroupVersionKind{Group: spec.Group, Version: spec.Version, Kind: spec.Kind}
	k := &Kind{
		GVK:       gvk,
		GVR:       gvk.GroupVersion().WithResource(schema.ParseGroupResource(descriptor.Name).Resource),
		Suspend:   c.pointer("suspend", spec.Suspend),
		succeeded: c.expression("succeeded", spec.Succeeded, cel.BoolType),
		failed:    c.expression("failed", spec.Failed, cel.BoolType),
		message:   c.expression("message", spec.Message, cel.StringType),
		active:    c.expression("active", spec.Active, cel.BoolType),
		podsReady: c.expression("podsReady", spec.PodsReady, cel.BoolType),
	}
	k.Checked.Fields = []Pointer{k.Suspend}
	k.Checked.Labels = []string{workload.QueueLabel, workload.PriorityClassLabel, workload.MaxExecTimeLabel, PrebuiltKey}
	k.Checked.Annotations = []string{workload.GatesAnnotation, PrebuiltKey, ElasticAnnotation, InjectedAnnotation}
	for _, path := range spec.ClearOnStop {
		k.clearOnStop = append(k.clearOnStop, c.pointer("clearOnStop", path))
	}
	for i, podSet := range spec.PodSets {
		k.addPodSet(&c, fmt.Sprintf("podSets[%d].", i), podSet)
	}
	for i, r := range spec.Refuse {
		k.refusals = append(k.refusals, refusal{c.expression(fmt.Sprintf("refuse[%d].when", i), r.When, cel.BoolType), r.Message})
	}
	if len(c.problems) > 0 {
		return nil, fmt.Errorf("job kind %s: %w", descriptor.Name, errors.Join(c.problems...))
	}
	return k, nil
}

func (k *Kind) addPodSet(c *compiler, prefix string, descriptor PodSetDescriptor) {
	podSet := podSetKind{
		name:      descriptor.Name,
		template:  c.pointer(prefix+"template", descriptor.Template),
		ownLabels: descriptor.OwnLabels,
		count:     c.expression(prefix+"count", descriptor.Count, cel.IntType),
		remaining: c.expression(prefix+"remaining", descriptor.Remaining, cel.IntType),
	}
	if shrink := descriptor.Shrink; shrink != nil {
		podSet.minCountAnnotation = shrink.MinCountAnnotation
		k.Checked.Annotations = append(k.Checked.Annotations, shrink.MinCountAnnotation)
		for _, field := range shrink.Fields {
			path := c.pointer(prefix+"shrink.fields", field.Path)
			podSet.shrinkFields = append(podSet.shrinkFields, shrinkField{path, field.IfAnnotation})
			k.Checked.Fields = append(k.Checked.Fields, path)
			if field.IfAnnotation != "" {
				k.Checked.Annotations = append(k.Checked.Annotations, field.IfAnnotation)
			}
		}
	}
	k.podSets = append(k.podSets, podSet)
}

type compiler struct {
	env      *cel.Env
	problems []error
}

func (c *compiler) pointer(field, text string) Pointer {
	if !strings.HasPrefix(text, "/") {
		c.problems = append(c.problems, fmt.Errorf("spec.%s: %q is not a JSON pointer such as /spec/suspend", field, text))
		return nil
	}
	keys := strings.Split(text[1:], "/")
	for i := range keys {
		keys[i] = unescapeKey.Replace(keys[i])
	}
	return keys
}

func (c *compiler) expression(field, source string, want *cel.Type) expression {
	e := expression{field: field}
	if source == "" {
		return e
	}
	ast, issues := c.env.Compile(source)
	err := issues.Err()
	if err == nil && !ast.OutputType().IsAssignableType(want) {
		err = fmt.Errorf("has type %s, want %s", ast.OutputType(), want)
	}
	if err == nil {
		e.program, err = c.env.Program(ast, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	}
	if err != nil {
		c.problems = append(c.problems, fmt.Errorf("spec.%s: %w", field, err))
	}
	return e
}
