package jobkind

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// appWrapper follows the paths that an AppWrapper holds as data. Its components cannot be edited, so a
// start fills in their podSetInfos, which its controller applies.
type appWrapper struct{}

func (appWrapper) podSets(r *reader, _ *Kind, job object) (podSets []PodSet) {
	const topology = "workload.codeflare.dev.appwrapper/tas-"
	// Unlike the job's name, a pod set's has no dots and at most 63 characters.
	name := strings.ReplaceAll(jsondoc.At[string](job, "metadata", "name"), ".", "-")
	name = cmp.Or(name[:min(len(name), 60)], "pods")
	components := Pointer{"spec", "components"}
	for _, key := range r.keys(components, job) {
		list := components.child(key, "podSets")
		if len(jsondoc.At[[]any](job, list...)) == 0 {
			list = Pointer{"status", "componentStatus", key, "podSets"}
		}
		for slot, index := range r.keys(list, job) {
			declared := jsondoc.At[object](job, list.child(index)...)
			steps := strings.FieldsFunc(jsondoc.At[string](declared, "path"), func(c rune) bool { return strings.ContainsRune(".[]", c) })
			count, counted := declared["replicas"].(int64)
			if declared["replicas"] == nil {
				count, counted = 1, true
			}
			if !counted || len(steps) == 0 || steps[0] != "template" {
				r.fail("%s must have a path that begins with template, and a whole number of replicas", list.child(index).Field())
			}
			p := r.newPodSet(name+"-"+strconv.Itoa(len(podSets)), components.child(key).child(steps...), count, math.MaxInt32)
			annotation := func(key string) string { return jsondoc.At[string](declared, "annotations", topology+key) }
			groups, _ := strconv.ParseInt(annotation("sub-group-count"), 10, 32) // Without a count there are none.
			p.indexes = indexes(annotation("pod-index-label"), annotation("sub-group-index-label"), groups)
			p.slot, p.priorityClass = slot, jsondoc.At[string](job, p.path.child("spec", "priorityClassName")...)
			if podSets = append(podSets, p); len(podSets) > maxPodSets {
				return podSets
			}
		}
	}
	r.needTemplates(job, podSets)
	return podSets
}

// template leaves out what a wrapped Pod has beyond a pod template.
func (appWrapper) template(body object, p PodSet) (object, error) {
	pod, metadata := jsondoc.At[object](body, p.path...), object{}
	copyKeys(metadata, jsondoc.At[object](pod, "metadata"), "labels", "annotations")
	return object{"metadata": metadata, "spec": pod["spec"]}, nil
}

func componentOf(body object, p PodSet) object { return jsondoc.At[object](body, p.path[:3]...) }

func (appWrapper) inject(body object, p PodSet, add Injection) (injected, error) {
	news, err := inject(runtime.DeepCopyJSON(jsondoc.At[object](body, p.path...)), add)
	if err != nil {
		return news, err
	}
	var record injected
	info, component := object{}, componentOf(body, p)
	add.Tolerations, add.Placed = news.Tolerations, news.Gated
	_, _ = inject(flat(info), add) // Nothing conflicts with an empty object.
	infos, err := open(&record, component, "podSetInfos", []any{})
	component["podSetInfos"] = append(infos[:min(len(infos), p.slot)], info)
	return record, err
}

func (appWrapper) undo(body object, p PodSet, record injected) {
	if component := componentOf(body, p); p.slot == 0 && component["podSetInfos"] != nil {
		component["podSetInfos"] = []any{}
		record.closeEmpty(component, "podSetInfos", 0)
	}
}

func (appWrapper) started(body object, p PodSet) object {
	return flat(jsondoc.At[object](componentOf(body, p), "podSetInfos", strconv.Itoa(p.slot)))
}

func (a appWrapper) additions(body object, p PodSet, _ injected) Injection {
	return allOf(a.started(body, p))
}
