package builtin

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// wrappedPods is a pod set of one component of an AppWrapper.
type wrappedPods struct {
	// path leads from the component to the pod template.
	path                   jsondoc.Pointer
	count                  int64
	indexLabel, groupLabel string
	groups                 int64
}

// podsOfComponent returns the pod sets that a component declares, or else those that follow from its kind. It fails if the
// component has other pods, since a start could not reach them and they would run uncharged.
func podsOfComponent(r *jobkind.Reader, at jsondoc.Pointer, component object) []wrappedPods {
	wrapped := jsondoc.At[object](component, "template")
	pods, inferred := declaredPods(r, at, component), inferPods(wrapped)
	if len(pods) == 0 {
		pods = inferred
	}
	for _, known := range inferred {
		// AppWrapper makes users declare a Ray worker group's replicas, of which each may be several pods.
		if i := slices.IndexFunc(pods, known.samePath); i >= 0 && slices.Contains(known.path, "workerGroupSpecs") {
			pods[i].count = max(pods[i].count, known.count)
		}
	}
	if kind := jsondoc.At[string](wrapped, "kind"); kind == "SparkApplication" || kind == "TrainJob" {
		r.Fail("%s is a %s, whose pods have no template that AppWrapper could change: queue it by itself", at.Field(), kind)
	}
	for _, path := range podTemplatesIn(wrapped, jsondoc.Pointer{"template"}) {
		switch {
		case slices.ContainsFunc(pods, wrappedPods{path: path}.samePath):
		case len(inferred) == 0:
			r.Fail("the pods of %s would not be charged: declare them in %s", at.Child(path...).Field(), at.Child("podSets").Field())
		default:
			r.Fail("the pods of %s would not be charged, and AppWrapper allows no pod set for them: remove that template", at.Child(path...).Field())
		}
	}
	return pods
}

func (p wrappedPods) samePath(other wrappedPods) bool { return slices.Equal(p.path, other.path) }

func declaredPods(r *jobkind.Reader, at jsondoc.Pointer, component object) (pods []wrappedPods) {
	for i, declared := range jsondoc.At[[]any](component, "podSets") {
		annotation := func(key string) string {
			return jsondoc.At[string](declared, "annotations", "workload.codeflare.dev.appwrapper/tas-"+key)
		}
		p := wrappedPods{count: 1, indexLabel: annotation("pod-index-label"), groupLabel: annotation("sub-group-index-label")}
		p.path = strings.FieldsFunc(jsondoc.At[string](declared, "path"), func(c rune) bool { return strings.ContainsRune(".[]", c) })
		p.groups, _ = strconv.ParseInt(annotation("sub-group-count"), 10, 32) // Without a count there are none.
		counted := true
		if replicas := jsondoc.At[any](declared, "replicas"); replicas != nil {
			p.count, counted = replicas.(int64)
		}
		if !counted || len(p.path) == 0 || p.path[0] != "template" {
			r.Fail("%s must have a path that begins with template, and a whole number of replicas", at.Child("podSets", strconv.Itoa(i)).Field())
		} else if jsondoc.At[object](component, p.path...) == nil {
			r.Fail("%s is not a pod template", at.Child(p.path...).Field())
		}
		pods = append(pods, p)
		if len(pods) > jobkind.MaxPodSets {
			break
		}
	}
	return pods
}

// inferPods returns the pod sets of the kinds that the AppWrapper controller knows. They are in its order, since it matches
// them to podSetInfos by position.
func inferPods(wrapped object) (pods []wrappedPods) {
	const jobIndex = "batch.kubernetes.io/job-completion-index"
	at, spec := jsondoc.Pointer{"template", "spec"}, jsondoc.At[object](wrapped, "spec")
	switch jsondoc.At[string](wrapped, "apiVersion") + " " + jsondoc.At[string](wrapped, "kind") {
	case "v1 Pod":
		return []wrappedPods{{path: jsondoc.Pointer{"template"}, count: 1}}
	case "apps/v1 Deployment", "apps/v1 StatefulSet":
		return []wrappedPods{{path: at.Child("template"), count: number(spec, "replicas", 1)}}
	case "batch/v1 Job":
		return []wrappedPods{{path: at.Child("template"), count: width(spec), indexLabel: jobIndex}}
	case "jobset.x-k8s.io/v1alpha2 JobSet":
		for i, job := range jsondoc.At[[]any](spec, "replicatedJobs") {
			replicas := number(job, "replicas", 1)
			pods = append(pods, wrappedPods{
				path: at.Child("replicatedJobs", strconv.Itoa(i), "template", "spec", "template"), count: replicas * width(jsondoc.At[object](job, "template", "spec")),
				indexLabel: jobIndex, groupLabel: "jobset.sigs.k8s.io/job-index", groups: replicas,
			})
		}
	case "kubeflow.org/v1 PyTorchJob":
		for _, name := range []string{"Master", "Worker"} {
			if role := jsondoc.At[object](spec, "pytorchReplicaSpecs", name); role != nil {
				pods = append(pods, wrappedPods{
					path: at.Child("pytorchReplicaSpecs", name, "template"), count: number(role, "replicas", 1), indexLabel: "training.kubeflow.org/replica-index",
				})
			}
		}
	case "ray.io/v1 RayCluster":
		return rayPods(at, spec)
	case "ray.io/v1 RayJob":
		return rayPods(at.Child("rayClusterSpec"), jsondoc.At[object](spec, "rayClusterSpec"))
	}
	return pods
}

func rayPods(at jsondoc.Pointer, cluster object) []wrappedPods {
	pods := []wrappedPods{{path: at.Child("headGroupSpec", "template"), count: 1}}
	for i, group := range jsondoc.At[[]any](cluster, "workerGroupSpecs") {
		replicas := max(number(group, "minReplicas", 0), min(number(group, "replicas", 1), number(group, "maxReplicas", math.MaxInt32)))
		pods = append(pods, wrappedPods{path: at.Child("workerGroupSpecs", strconv.Itoa(i), "template"), count: replicas * max(number(group, "numOfHosts", 1), 1)})
	}
	return pods
}

// width returns how many pods a batch Job with that spec runs at once.
func width(spec object) int64 {
	parallelism := number(spec, "parallelism", 1)
	return min(parallelism, number(spec, "completions", parallelism))
}

// number returns a count, which is capped so that the product of two cannot overflow.
func number(parent any, key string, ifUnset int64) int64 {
	if value, set := jsondoc.Lookup[int64](parent, key); set {
		return max(min(value, math.MaxInt32), math.MinInt32)
	}
	return ifUnset
}

// podTemplatesIn returns the path of each object at or below value, whose own path is at, that has containers in its spec.
func podTemplatesIn(value any, at jsondoc.Pointer) (paths []jsondoc.Pointer) {
	if len(jsondoc.At[[]any](value, "spec", "containers")) > 0 {
		return []jsondoc.Pointer{at}
	}
	for i, item := range jsondoc.At[[]any](value) {
		paths = append(paths, podTemplatesIn(item, at.Child(strconv.Itoa(i)))...)
	}
	fields := jsondoc.At[object](value)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		paths = append(paths, podTemplatesIn(fields[key], at.Child(key))...)
	}
	return paths
}
