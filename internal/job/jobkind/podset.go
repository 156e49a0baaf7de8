package jobkind

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const (
	// maxPodSets is what a Workload can hold.
	maxPodSets = 18
	// maxItems bounds the work on a list of which only some items are pod sets.
	maxItems = 100
)

// PodSet is a group of equal pods as the job has it now.
type PodSet struct {
	Name string
	// Count pods run at once, and Remaining are still to end.
	Count, Remaining int32
	Progress

	// path is where the job describes the pods.
	path Pointer
	// made is the pod template, if the job has none at path.
	made          []byte
	priorityClass string
	indexes       *kueue.PodSetTopologyRequest
	firstIndex    int64
	// cleansUp is true for a Ray head whose job turns on fault tolerance by annotation.
	cleansUp bool
	// slot is the place of an AppWrapper's pod set among those of its component.
	slot int
}

// podSetsOf returns the pod sets that one source finds in a job.
func (r *reader) podSetsOf(s source, job object) []PodSet {
	if s.each == nil {
		if !evaluate(r, s.when, true) {
			return nil
		}
		return []PodSet{r.podSet(s, s.name, s.path, job)}
	}
	var podSets []PodSet
	for _, key := range r.keys(s.each, job) {
		r.item = s.each.child(key)
		if r.variables["item"] = r.item.get(job); !evaluate(r, s.when, true) {
			continue
		}
		name := key
		if s.nameFrom != nil {
			if name = jsondoc.At[string](r.variables["item"], s.nameFrom...); name == "" {
				r.fail("%s is not a name", r.item.child(s.nameFrom...).Field())
			}
		}
		podSets = append(podSets, r.podSet(s, strings.ToLower(name), r.item.child(s.path...), job))
		if r.err != nil || len(podSets) > maxPodSets {
			break
		}
	}
	r.item = nil
	return podSets
}

// keys returns the indexes of the list at path, or the keys of the map there in alphabetical order.
func (r *reader) keys(path Pointer, job object) (keys []string) {
	value := path.get(job)
	list, isList := value.([]any)
	items, isMap := value.(object)
	if size := len(list) + len(items); size > maxItems {
		r.fail("%s has %d items, but a job can have at most %d pod sets", path.Field(), size, maxPodSets)
		return nil
	}
	if value != nil && !isList && !isMap {
		r.fail("%s is neither a list nor a map", path.Field())
	}
	for i := range list {
		keys = append(keys, strconv.Itoa(i))
	}
	return append(keys, slices.Sorted(maps.Keys(items))...)
}

func (r *reader) podSet(s source, name string, path Pointer, job object) PodSet {
	p := r.newPodSet(name, path, evaluate(r, s.count, int64(1)), evaluate(r, s.remaining, int64(math.MaxInt32)))
	p.indexes = indexes(s.indexLabel, s.subIndexLabel, evaluate(r, s.subCount, int64(0)))
	p.firstIndex = int64(toCount(evaluate(r, s.firstIndex, int64(0))))
	p.Staged, p.NotDue = s.due.program != nil, !evaluate(r, s.due, true)
	value := path.get(job)
	_, isObject := value.(object)
	switch {
	case s.unchecked && isObject && len(jsondoc.At[[]any](value, "spec", "containers")) == 0:
		r.fail("%s is not a pod template: it has no spec.containers", path.Field())
	case s.requests.program == nil:
		p.priorityClass = jsondoc.At[string](value, "spec", "priorityClassName")
	case value != nil && !isObject:
		r.fail("%s is not an object", path.Field())
	default:
		var err error
		if p.made, err = json.Marshal(podOf("main", object{"requests": evaluate(r, s.requests, object{})})); err != nil {
			r.fail("reading %s: %w", s.requests.field, err)
		}
	}
	return p
}

func (r *reader) newPodSet(name string, path Pointer, count, remaining int64) PodSet {
	if count < 0 || count > math.MaxInt32 {
		r.fail("%s is for %d pods, but a pod set can have from 0 to %d", path.Field(), count, math.MaxInt32)
	}
	return PodSet{Name: name, path: path, Count: int32(count), Remaining: toCount(remaining)}
}

func toCount(number int64) int32 { return int32(min(max(number, 0), math.MaxInt32)) }

// indexes says by which labels pods are ranked. It asks for no place in a topology.
func indexes(label, subLabel string, subCount int64) *kueue.PodSetTopologyRequest {
	switch {
	case subLabel != "":
		return &kueue.PodSetTopologyRequest{PodIndexLabel: label, SubGroupIndexLabel: subLabel, SubGroupCount: new(toCount(subCount))}
	case label != "":
		return &kueue.PodSetTopologyRequest{PodIndexLabel: label}
	}
	return nil
}

// podOf returns a pod template with one container.
func podOf(container string, resources object) object {
	return object{"spec": object{"containers": []any{object{"name": container, "resources": resources}}}}
}

// checked returns podSets if they were read in full and a Workload can hold them, and otherwise nil.
func (r *reader) checked(podSets []PodSet) []PodSet {
	if len(podSets) == 0 {
		r.fail("the job has no pod sets")
	}
	for i, p := range podSets {
		switch {
		case i == maxPodSets:
			r.fail("%s is one pod set too many: a job can have at most %d", p.path.Field(), maxPodSets)
		case len(validation.IsDNS1123Label(p.Name)) > 0:
			r.fail("the pod set of %s is named %.64q, but must have at most 63 lower-case letters, digits and '-'", p.path.Field(), p.Name)
		case slices.ContainsFunc(podSets[:i], func(other PodSet) bool { return other.Name == p.Name }):
			r.fail("the pod set of %s is named %q, and so is an earlier one", p.path.Field(), p.Name)
		}
		if r.err != nil {
			break
		}
	}
	if r.err != nil {
		return nil
	}
	return podSets
}
