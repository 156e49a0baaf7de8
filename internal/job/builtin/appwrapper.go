package builtin

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// appWrapper finds pod templates by the paths that each AppWrapper lists. Its components cannot be edited, so a start fills
// in their podSetInfos, which the AppWrapper controller applies.
type appWrapper struct{}

func (appWrapper) PodSets(r *jobkind.Reader, _ *jobkind.Kind, job object) (podSets []jobkind.PodSet) {
	const topology = "workload.codeflare.dev.appwrapper/tas-"
	// Unlike the job's name, a pod set's has no dots and at most 63 characters.
	name := strings.ReplaceAll(jsondoc.At[string](job, "metadata", "name"), ".", "-")
	name = cmp.Or(name[:min(len(name), 60)], "pods")
	components := jsondoc.Pointer{"spec", "components"}
	for _, key := range r.Keys(components, job) {
		list := components.Child(key, "podSets")
		if len(jsondoc.At[[]any](job, list...)) == 0 {
			list = jsondoc.Pointer{"status", "componentStatus", key, "podSets"}
		}
		for position, index := range r.Keys(list, job) {
			declared := jsondoc.At[object](job, list.Child(index)...)
			steps := strings.FieldsFunc(jsondoc.At[string](declared, "path"), func(c rune) bool { return strings.ContainsRune(".[]", c) })
			count, counted := declared["replicas"].(int64)
			if declared["replicas"] == nil {
				count, counted = 1, true
			}
			if !counted || len(steps) == 0 || steps[0] != "template" {
				r.Fail("%s must have a path that begins with template, and a whole number of replicas", list.Child(index).Field())
			}
			p := r.NewPodSet(name+"-"+strconv.Itoa(len(podSets)), components.Child(key).Child(steps...), count, math.MaxInt32)
			annotation := func(key string) string { return jsondoc.At[string](declared, "annotations", topology+key) }
			groups, _ := strconv.ParseInt(annotation("sub-group-count"), 10, 32) // Without a count there are none.
			p.Ranking = jobkind.RankedBy(annotation("pod-index-label"), annotation("sub-group-index-label"), groups)
			p.HookData, p.PriorityClass = position, jsondoc.At[string](job, p.Path.Child("spec", "priorityClassName")...)
			podSets = append(podSets, p)
			if len(podSets) > jobkind.MaxPodSets {
				return podSets
			}
		}
	}
	r.NeedTemplates(job, podSets)
	return podSets
}

// Template leaves out what a wrapped Pod has beyond a pod template.
func (appWrapper) Template(body object, p jobkind.PodSet) (object, error) {
	pod, metadata := jsondoc.At[object](body, p.Path...), object{}
	jsondoc.CopyKeys(metadata, jsondoc.At[object](pod, "metadata"), "labels", "annotations")
	return object{"metadata": metadata, "spec": pod["spec"]}, nil
}

// positionOf returns the position of a pod set among those of its component.
func positionOf(p jobkind.PodSet) int { return p.HookData.(int) }

func componentOf(body object, p jobkind.PodSet) object {
	return jsondoc.At[object](body, p.Path[:3]...)
}

func (appWrapper) Inject(body object, p jobkind.PodSet, add jobkind.Injection) (jobkind.Record, error) {
	missing, err := jobkind.Inject(runtime.DeepCopyJSON(jsondoc.At[object](body, p.Path...)), add)
	if err != nil {
		return missing, err
	}
	var record jobkind.Record
	info, component := object{}, componentOf(body, p)
	add.Tolerations, add.Placed = missing.Tolerations, missing.Gated
	_, _ = jobkind.Inject(flat(info), add) // Nothing conflicts with an empty object.
	infos, err := jobkind.Open(&record, component, "podSetInfos", []any{})
	component["podSetInfos"] = append(infos[:min(len(infos), positionOf(p))], info)
	return record, err
}

func (appWrapper) Undo(body object, p jobkind.PodSet, record jobkind.Record) {
	if component := componentOf(body, p); positionOf(p) == 0 && component["podSetInfos"] != nil {
		component["podSetInfos"] = []any{}
		record.CloseEmpty(component, "podSetInfos", 0)
	}
}

func (appWrapper) Started(body object, p jobkind.PodSet) object {
	return flat(jsondoc.At[object](componentOf(body, p), "podSetInfos", strconv.Itoa(positionOf(p))))
}

// flat presents an object that has labels and nodeSelector side by side as a pod template, which shares its memory.
func flat(fields object) object { return object{"metadata": fields, "spec": fields} }
