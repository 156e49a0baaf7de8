package jobkind

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// maxGates is how many admission gates a job may have.
const maxGates = 64

// Problems collects the reasons to refuse an object, for errors.Join.
type Problems []error

// AddIf adds an error if a rule is broken.
func (p *Problems) AddIf(broken bool, format string, args ...any) {
	if broken {
		*p = append(*p, fmt.Errorf(format, args...))
	}
}

// Check says why the job cannot be queued as it is written, or returns nil.
func (j *Job) Check() error {
	if j.Unreadable != nil {
		return j.Unreadable
	}
	refusal, malformed := j.check()
	return errors.Join(refusal, malformed)
}

// Refusal is the part of Check for which the webhook refuses a job: a malformed label or annotation of Sluice's, or a
// request that Sluice cannot honour. A job that merely cannot be read is stored, and stays suspended.
func (j *Job) Refusal() error {
	if j.Started() && j.records == nil && j.Unreadable != nil {
		return j.Unreadable // Its record of a start is damaged.
	}
	refusal, _ := j.check()
	return refusal
}

// checkResult caches the result of findProblems, which decodes the whole job and is needed by every sync.
type checkResult struct {
	once               sync.Once
	refusal, malformed error
}

func (j *Job) check() (refusal, malformed error) {
	c := cmp.Or(j.checked, new(checkResult))
	c.once.Do(func() { c.refusal, c.malformed = j.findProblems() })
	return c.refusal, c.malformed
}

func (j *Job) findProblems() (refusal, malformed error) {
	refusal = errors.Join(CheckMetadata(j.Labels, j.Annotations), j.checkElasticity())
	body := jsondoc.WithoutNulls(j.original())
	var requests []kueue.PodSet
	for _, podSet := range j.PodSets {
		request, refused, err := j.requestOf(body, podSet)
		if err == nil {
			err = CheckTemplate(podSet.Path.Field(), request.Template.Raw)
		}
		requests = append(requests, request)
		refusal, malformed = errors.Join(refusal, j.checkShrink(podSet), refused), errors.Join(malformed, err)
	}
	if refusal == nil {
		refusal = CheckTopologyRequests(requests)
	}
	if j.refusal != "" {
		refusal = errors.Join(refusal, errors.New(j.refusal))
	}
	return refusal, malformed
}

// CheckMetadata checks the labels and annotations that mean the same on every kind of job.
func CheckMetadata(labels, annotations map[string]string) error {
	problems := Problems{
		checkName("the label "+workload.QueueLabel, labels[workload.QueueLabel]),
		checkName("the label "+workload.PriorityClassLabel, labels[workload.PriorityClassLabel]),
		checkName(PrebuiltKey, cmp.Or(annotations[PrebuiltKey], labels[PrebuiltKey])),
		CheckAnnotations(annotations),
	}
	// A manager's copy names a prebuilt Workload too, and has waited for its dependencies there.
	for _, key := range workload.AfterAnnotations {
		problems.AddIf(annotations[key] != "" && cmp.Or(annotations[PrebuiltKey], labels[PrebuiltKey]) != "" && labels[workload.OriginLabel] == "",
			"the annotation %s cannot delay a job that has a prebuilt Workload: put it on that Workload", key)
	}
	if text, set := labels[workload.MaxExecTimeLabel]; set {
		_, err := workload.ParseSeconds(text)
		problems.AddIf(err != nil, "the label %s is %q, but %v", workload.MaxExecTimeLabel, text, err)
	}
	return errors.Join(problems...)
}

func checkName(what, name string) error {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%s is %q, but must be an object's name: lower-case letters, digits, '-' and '.'", what, name)
	}
	return nil
}

func (j *Job) checkShrink(podSet PodSet) error {
	key := j.Kind.MinCountAnnotation
	if text, set := j.Annotations[key]; set {
		if least, count := parsePositive(text), j.fullCount(podSet); least == nil || *least >= count {
			return fmt.Errorf("the annotation %s is %q, but must be a whole number above 0 and below the job's %d pods", key, text, count)
		}
	}
	for _, field := range j.Kind.ShrinkFields {
		if text, set := j.Annotations[field.IfAnnotation]; set {
			if _, err := strconv.ParseBool(text); err != nil {
				return fmt.Errorf("the annotation %s is %q, but must be true or false", field.IfAnnotation, text)
			}
		}
	}
	return nil
}

// CheckTemplate says why the pod template in a field cannot be queued, or returns nil.
func CheckTemplate(field string, template []byte) error {
	if _, err := PodSpec(template); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// CheckAnnotations checks the annotations that jobs and Workloads have in common.
func CheckAnnotations(annotations map[string]string) error {
	const longestGate = 63
	gates, seen := workload.Gates(annotations), map[string]bool{}
	if len(gates) > maxGates {
		return fmt.Errorf("the annotation %s has %d gates, but may have at most %d", workload.GatesAnnotation, len(gates), maxGates)
	}
	for _, gate := range gates {
		switch {
		case len(gate) > longestGate || len(validation.IsDomainPrefixedPath(nil, gate)) > 0:
			return fmt.Errorf("the annotation %s has the item %.100q, but each must be a name such as example.com/approver, of at most %d characters",
				workload.GatesAnnotation, gate, longestGate)
		case seen[gate]:
			return fmt.Errorf("the annotation %s names %q twice", workload.GatesAnnotation, gate)
		}
		seen[gate] = true
	}
	_, err := workload.DependenciesIn(annotations)
	return err
}

// CheckEdit says why the job may not replace old, or returns nil.
func (j *Job) CheckEdit(old *Job) error {
	var problems Problems
	const whileRunning = "%s cannot change while the job is running"
	changed := func(label string) bool { return j.Labels[label] != old.Labels[label] }
	if j.Queue() == "" && old.Started() && j.Outcome == "" {
		problems.AddIf(changed(workload.QueueLabel), "the label %s cannot be removed from a job that holds quota", workload.QueueLabel)
	} else {
		problems.AddIf(changed(workload.QueueLabel) && !j.Suspended, "the label %s can change only if %s is %v, which the same edit may set", workload.QueueLabel, j.Kind.Suspend.Field(), j.Kind.suspendedValue)
	}
	class, oldClass := j.Labels[workload.PriorityClassLabel], old.Labels[workload.PriorityClassLabel]
	problems.AddIf(class == "" && oldClass != "", "the label %s cannot be removed", workload.PriorityClassLabel)
	problems.AddIf(class != "" && oldClass == "" && !j.Suspended, "the label %s cannot be added while the job is running", workload.PriorityClassLabel)
	problems.AddIf(changed(workload.MaxExecTimeLabel) && (!j.Suspended || !old.Suspended), whileRunning+": kubectl sluice extend asks for more time", "the label "+workload.MaxExecTimeLabel)
	problems.AddIf(j.Prebuilt() != old.Prebuilt() && !j.Suspended && (!j.Elastic() || j.Prebuilt() == "" || old.Prebuilt() == ""), whileRunning, PrebuiltKey)
	problems.AddIf(workload.Elastic(j) != workload.Elastic(old) && j.Kind.CanBeElastic(), "the annotation %s cannot be turned on or off: create the job anew", workload.ElasticAnnotation)
	problems.AddIf(j.Annotations[InjectedAnnotation] != old.Annotations[InjectedAnnotation], "the annotation %s is written only by Sluice", InjectedAnnotation)
	problems.AddIf(old.Started() && old.sizes != nil && len(j.PodSets) > 0 && !maps.Equal(old.sizes, j.sizes),
		"the size of a job with the annotation %s cannot change while it is running", j.Kind.MinCountAnnotation)
	return errors.Join(append(problems, CheckGateEdit(old.Annotations, j.Annotations))...)
}

// CheckGateEdit allows admission gates to be removed, and none to be added.
func CheckGateEdit(old, cur map[string]string) error {
	before := sets.New(workload.Gates(old)...)
	for _, gate := range workload.Gates(cur) {
		if !before.Has(gate) {
			return fmt.Errorf("%q cannot be added to the annotation %s: gates are set at creation, and can then only be removed", gate, workload.GatesAnnotation)
		}
	}
	return nil
}
