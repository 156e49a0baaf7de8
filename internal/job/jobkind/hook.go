package jobkind

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// hook is how the pods of a kind follow from its jobs. Most embed described, and replace what differs.
type hook interface {
	// podSets finds the pod sets of a job, which has no nulls and must not be changed.
	podSets(r *reader, k *Kind, job object) []PodSet
	// template returns what the pods of p will be like. The body has no nulls, and may become part of it.
	template(body object, p PodSet) (object, error)
	// inject changes body so that the pods of p get add.
	inject(body object, p PodSet, add Injection) (injected, error)
	// undo takes that back. It is called for the last pod set first.
	undo(body object, p PodSet, record injected)
	// started returns the part of body that inject changes, in the form of a pod template.
	started(body object, p PodSet) object
	// additions returns the injection that has left body as it is, with that record.
	additions(body object, p PodSet, record injected) Injection
}

// described is the hook of a kind that its descriptor says all about.
type described struct{}

func (described) podSets(r *reader, k *Kind, job object) []PodSet {
	podSets := r.sourced(k, job)
	r.needTemplates(job, podSets)
	return podSets
}

func (r *reader) sourced(k *Kind, job object) (podSets []PodSet) {
	for _, s := range k.sources {
		if r.err == nil && len(podSets) <= maxPodSets {
			podSets = append(podSets, r.podSetsOf(s, job)...)
		}
	}
	if i := slices.IndexFunc(k.sources, func(s source) bool { return s.each != nil }); i >= 0 && len(podSets) == 0 {
		r.fail("the job has no pod sets in %s", k.sources[i].each.Field())
	}
	return podSets
}

func (r *reader) needTemplates(job object, podSets []PodSet) {
	for _, p := range podSets {
		if p.made == nil && jsondoc.At[object](job, p.path...) == nil {
			r.fail("%s is not a pod template", p.path.Field())
		}
	}
}

func (described) template(body object, p PodSet) (object, error) {
	if p.made == nil {
		return jsondoc.At[object](body, p.path...), nil
	}
	template := decode(p.made)
	copyKeys(jsondoc.At[object](template, "spec"), jsondoc.At[object](body, p.path...), "nodeSelector", "tolerations")
	return template, nil
}

func copyKeys(to, from object, keys ...string) {
	for _, key := range keys {
		if value := from[key]; value != nil {
			to[key] = value
		}
	}
}

func (d described) inject(body object, p PodSet, add Injection) (injected, error) {
	if p.made == nil {
		return inject(d.started(body, p), add)
	}
	if add.Placed {
		return injected{}, errors.New("there is no pod template, without which pods cannot be placed in a topology: use a flavor that has no topologyName")
	}
	if len(add.NodeSelector)+len(add.Tolerations) == 0 {
		return injected{}, nil
	}
	// The objects on the way to a placement may be missing. They are recorded by their whole path.
	var made injected
	for i, key := range p.path {
		parent := jsondoc.At[object](body, p.path[:i]...)
		if value, present := parent[key]; parent != nil && value == nil {
			if parent[key] = (object{}); present {
				made.Null = append(made.Null, p.path[:i+1].String())
			} else {
				made.Absent = append(made.Absent, p.path[:i+1].String())
			}
		}
	}
	if jsondoc.At[object](body, p.path...) == nil {
		return made, errors.New("there is no object to put a node selector in")
	}
	record, err := inject(d.started(body, p), Injection{NodeSelector: add.NodeSelector, Tolerations: add.Tolerations})
	record.Absent, record.Null = append(record.Absent, made.Absent...), append(record.Null, made.Null...)
	return record, err
}

func (d described) undo(body object, p PodSet, record injected) {
	record.undo(d.started(body, p))
	for i, key := range slices.Backward(p.path) {
		parent, path := jsondoc.At[object](body, p.path[:i]...), p.path[:i+1].String()
		switch child := jsondoc.At[object](parent, key); {
		case child == nil || len(child) > 0:
		case slices.Contains(record.Absent, path):
			delete(parent, key)
		case slices.Contains(record.Null, path):
			parent[key] = nil
		}
	}
}

func (described) started(body object, p PodSet) object {
	if p.made != nil {
		return object{"spec": jsondoc.At[object](body, p.path...)}
	}
	return jsondoc.At[object](body, p.path...)
}

func (d described) additions(body object, p PodSet, record injected) Injection {
	return record.additions(d.started(body, p))
}

// undescribed is the hook of a kind whose JobKind is invalid, so that its jobs can only be held.
type undescribed struct{ described }

func (undescribed) podSets(r *reader, k *Kind, _ object) []PodSet {
	r.fail("the JobKind %s is invalid, and its status says why", k.name())
	return nil
}

// flat returns a pod template that is a view of an object with labels and nodeSelector side by side.
func flat(fields object) object { return object{"metadata": fields, "spec": fields} }

// named returns the index of the item of a list that has that value under key, or -1.
func named(list []any, key, value string) int {
	return slices.IndexFunc(list, func(item any) bool { return jsondoc.At[string](item, key) == value })
}

// extend appends to a list in the spec of a pod template.
func extend(template object, list string, items ...any) error {
	spec := jsondoc.At[object](template, "spec")
	existing, isList := spec[list].([]any)
	if spec == nil || !isList && spec[list] != nil {
		return fmt.Errorf("spec.%s is not a list", list)
	}
	if len(items) > 0 {
		spec[list] = append(existing, items...)
	}
	return nil
}
