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
	"github.com/sluice/sluice/internal/workload"
)

const (
	// MaxPodSets is the most pod sets that a Workload can have.
	MaxPodSets = 18
	// maxItems bounds the work on a list of which only some items are pod sets.
	maxItems = 100
)

// PodSet is a group of identical pods, as the job describes it now.
type PodSet struct {
	Name string
	// Count is how many pods run at once, and Remaining how many have yet to end.
	Count, Remaining int32
	Progress

	// Path is where the job describes the pods.
	Path jsondoc.Pointer
	// Generated is the encoded pod template of a job that has none at Path.
	Generated     []byte
	PriorityClass string
	Ranking       *kueue.PodSetTopologyRequest
	firstIndex    int64
	// Elastic is nil unless the job is elastic, and the number of these pods may change.
	Elastic    *workload.ElasticPodSet
	sizeFields []jsondoc.Pointer
	Gang       Gang
	// HookData is whatever the kind's Hook wants to remember of the pod set.
	HookData any
}

// podSetsOf returns the pod sets that one source finds in a job.
func (r *Reader) podSetsOf(s podSetSource, job object) []PodSet {
	if s.each == nil {
		if !evaluate(r, s.when, true) {
			return nil
		}
		return []PodSet{r.podSet(s, s.name, s.path, job)}
	}
	var podSets []PodSet
	for _, key := range r.Keys(s.each, job) {
		r.item = s.each.Child(key)
		r.variables["item"] = r.item.Get(job)
		if !evaluate(r, s.when, true) {
			continue
		}
		name := key
		if s.nameFrom != nil {
			name = jsondoc.At[string](r.variables["item"], s.nameFrom...)
			if name == "" {
				r.Fail("%s is not a name", r.item.Child(s.nameFrom...).Field())
			}
		}
		r.variables["podSet"] = strings.ToLower(name)
		podSets = append(podSets, r.podSet(s, strings.ToLower(name), r.item.Child(s.path...), job))
		if r.Err != nil || len(podSets) > MaxPodSets {
			break
		}
	}
	r.item = nil
	return podSets
}

// Keys returns the indexes of the list at path, or the keys of the map there in alphabetical order.
func (r *Reader) Keys(path jsondoc.Pointer, job object) (keys []string) {
	value := path.Get(job)
	list, isList := value.([]any)
	items, isMap := value.(object)
	if size := len(list) + len(items); size > maxItems {
		r.Fail("%s has %d items, but a job can have at most %d pod sets", path.Field(), size, MaxPodSets)
		return nil
	}
	if value != nil && !isList && !isMap {
		r.Fail("%s is neither a list nor a map", path.Field())
	}
	for i := range list {
		keys = append(keys, strconv.Itoa(i))
	}
	return append(keys, slices.Sorted(maps.Keys(items))...)
}

func (r *Reader) podSet(s podSetSource, name string, path jsondoc.Pointer, job object) PodSet {
	p := r.NewPodSet(name, path, evaluate(r, s.count, int64(1)), evaluate(r, s.remaining, int64(math.MaxInt32)))
	p.Ranking = RankedBy(s.indexLabel, s.subIndexLabel, evaluate(r, s.subCount, int64(0)))
	p.firstIndex = int64(toCount(evaluate(r, s.firstIndex, int64(0))))
	p.Staged, p.NotDue = s.due.program != nil, !evaluate(r, s.due, true)
	value := path.Get(job)
	p.Gang = readGang(value, s.scheduling, job)
	r.readElasticity(s.elastic, &p, job)
	_, isObject := value.(object)
	switch {
	case s.userDefined && isObject && len(jsondoc.At[[]any](value, "spec", "containers")) == 0:
		r.Fail("%s is not a pod template: it has no spec.containers", path.Field())
	case s.requests.program == nil:
		p.PriorityClass = jsondoc.At[string](value, "spec", "priorityClassName")
	case value != nil && !isObject:
		r.Fail("%s is not an object", path.Field())
	default:
		var err error
		if p.Generated, err = json.Marshal(PodOf("main", object{"requests": evaluate(r, s.requests, object{})})); err != nil {
			r.Fail("reading %s: %w", s.requests.field, err)
		}
	}
	return p
}

// NewPodSet returns a pod set, and fails if count is out of range.
func (r *Reader) NewPodSet(name string, path jsondoc.Pointer, count, remaining int64) PodSet {
	if count < 0 || count > math.MaxInt32 {
		r.Fail("%s is for %d pods, but a pod set can have from 0 to %d", path.Field(), count, math.MaxInt32)
	}
	return PodSet{Name: name, Path: path, Count: int32(count), Remaining: toCount(remaining)}
}

func toCount(number int64) int32 { return int32(min(max(number, 0), math.MaxInt32)) }

// RankedBy returns a topology request that only names the labels which rank the pods. It is nil without labels.
func RankedBy(label, subLabel string, subCount int64) *kueue.PodSetTopologyRequest {
	switch {
	case subLabel != "":
		return &kueue.PodSetTopologyRequest{PodIndexLabel: label, SubGroupIndexLabel: subLabel, SubGroupCount: new(toCount(subCount))}
	case label != "":
		return &kueue.PodSetTopologyRequest{PodIndexLabel: label}
	}
	return nil
}

// PodOf returns a pod template with one container.
func PodOf(container string, resources object) object {
	return object{"spec": object{"containers": []any{object{"name": container, "resources": resources}}}}
}

// Checked returns podSets if they were read in full and are valid for a Workload, and otherwise nil.
func (r *Reader) Checked(podSets []PodSet) []PodSet {
	if len(podSets) == 0 {
		r.Fail("the job has no pod sets")
	}
	for i, p := range podSets {
		switch {
		case i == MaxPodSets:
			r.Fail("%s is one pod set too many: a job can have at most %d", p.Path.Field(), MaxPodSets)
		case len(validation.IsDNS1123Label(p.Name)) > 0:
			r.Fail("the pod set of %s is named %.64q, but must have at most 63 lower-case letters, digits and '-'", p.Path.Field(), p.Name)
		case slices.ContainsFunc(podSets[:i], func(other PodSet) bool { return other.Name == p.Name }):
			r.Fail("the pod set of %s is named %q, and so is an earlier one", p.Path.Field(), p.Name)
		}
		if r.Err != nil {
			break
		}
	}
	if r.Err != nil {
		return nil
	}
	return podSets
}

// Progress is what a job's status says of one pod set.
type Progress struct {
	// Staged means that the pods are created only at some stage of the job's run, and NotDue that it is not at that stage.
	Staged, NotDue bool
	// Up means that the pods are ready or have succeeded. Most kinds say that only of the whole job.
	Up bool
}
