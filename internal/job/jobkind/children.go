package jobkind

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// NextStrip returns the next write that takes an earlier start out of a kept child, unless next, the injections of the
// coming start by pod set, would add the same again. While the child still runs it is stale, but there is no write.
// If the child does not say what was added, as after Kueue's start, all goes that one of flavors would add: the merge
// brings back whatever of that is the job's own.
func (j *Job) NextStrip(next map[string]Injection, flavors []Injection) (part write.Part, ops []write.Op, stale bool) {
	body := j.Body()
	template := j.Kind.hook.Started(body, j.PodSets[0])
	record, found := leftovers(template)
	if !found {
		return write.Spec, nil, false
	}
	if _, isNoted := addedTo(template); !isNoted {
		for _, flavor := range flavors {
			matching := Record{NodeSelector: slices.Collect(maps.Keys(flavor.NodeSelector))}.exceptEdited(template, flavor.NodeSelector)
			record.NodeSelector, record.Tolerations = append(record.NodeSelector, matching.NodeSelector...), append(record.Tolerations, flavor.Tolerations...)
		}
	}
	add := next[jsondoc.At[string](template, "metadata", "labels", workload.PodSetLabel)]
	earlier := record.Additions(template)
	record.Undo(template)
	switch {
	case add.forPods(template).includes(earlier):
		return write.Spec, nil, false
	case !j.Suspended || j.Active:
		return write.Spec, nil, true
	case len(j.uncleared) > 0:
		return write.Status, j.clearStatus(), true
	default:
		return write.Spec, jsondoc.Diff(j.Body(), body), true
	}
}

// includes reports whether the injection adds all that other does.
func (add Injection) includes(other Injection) bool {
	template := object{}
	_, _ = Inject(template, add) // Nothing conflicts with an empty object.
	more, err := Inject(template, other)
	return err == nil && len(more.Labels)+len(more.Annotations)+len(more.NodeSelector)+len(more.Tolerations) == 0 && !more.Gated
}
