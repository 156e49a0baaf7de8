package jobkind

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// KeptChildren reads the batch Jobs that outlast a stop of job and have not ended. Its controller resumes them with the
// job's templates merged into their own, so by itself it never takes an earlier start out of them.
func (r *Registry) KeptChildren(ctx context.Context, job *Job) ([]*Job, error) {
	if job.Kind.keptChildLabel == "" {
		return nil, nil
	}
	kind := r.builtin[schema.GroupKind{Group: "batch", Kind: "Job"}].Kind
	list, err := r.clients.Dynamic.Resource(kind.GVR).Namespace(job.Namespace).List(ctx, metav1.ListOptions{LabelSelector: job.Kind.keptChildLabel + "=" + job.Name})
	if err != nil {
		return nil, fmt.Errorf("listing the Jobs of %s %s/%s: %w", job.Kind.GVK.Kind, job.Namespace, job.Name, err)
	}
	var children []*Job
	for i := range list.Items {
		// A TrainJob's belong to a JobSet of its name.
		owner := metav1.GetControllerOfNoCopy(&list.Items[i])
		if owner == nil || owner.Name != job.Name || owner.UID != job.UID && kindOf(owner) == job.Kind.GVK.GroupKind() {
			continue
		}
		if child := kind.Read(&list.Items[i]); len(child.PodSets) > 0 && child.DeletionTimestamp == nil {
			children = append(children, child)
		}
	}
	return children, nil
}

// NextStrip returns the next write that takes an earlier start out of a kept child, unless next, the injections of the
// coming start by pod set, would add the same again. While the child still runs it is stale, but there is no write.
// If the child does not say what was added, as after Kueue's start, all goes that one of flavors would add: the merge
// brings back whatever of that is the job's own.
func (j *Job) NextStrip(next map[string]Injection, flavors []Injection) (part write.Part, ops []write.Op, stale bool) {
	body := j.decode()
	template := j.Kind.hook.started(body, j.PodSets[0])
	record, found := leftovers(template)
	if !found {
		return write.Spec, nil, false
	}
	if _, isNoted := addedTo(template); !isNoted {
		for _, flavor := range flavors {
			matching := injected{NodeSelector: slices.Collect(maps.Keys(flavor.NodeSelector))}.exceptEdited(template, flavor.NodeSelector)
			record.NodeSelector, record.Tolerations = append(record.NodeSelector, matching.NodeSelector...), append(record.Tolerations, flavor.Tolerations...)
		}
	}
	add := next[jsondoc.At[string](template, "metadata", "labels", workload.PodSetLabel)]
	earlier := record.additions(template)
	record.undo(template)
	switch {
	case add.forPods(template).includes(earlier):
		return write.Spec, nil, false
	case !j.Suspended || j.Active:
		return write.Spec, nil, true
	case len(j.uncleared) > 0:
		return write.Status, j.clearStatus(), true
	default:
		return write.Spec, Pointer{}.diff(nil, j.decode(), body), true
	}
}

// includes reports whether the injection adds all that other does.
func (add Injection) includes(other Injection) bool {
	template := object{}
	_, _ = inject(template, add) // Nothing conflicts with an empty object.
	more, err := inject(template, other)
	return err == nil && len(more.Labels)+len(more.Annotations)+len(more.NodeSelector)+len(more.Tolerations) == 0 && !more.Gated
}
