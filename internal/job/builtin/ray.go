package builtin

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const raySubmitter = "submitterPodTemplate"

// ray adds the pod and the containers that KubeRay creates although no template has them.
type ray struct{ jobkind.Templates }

// faultTolerant is the HookData of a pod set. It is true for a head whose job turns on fault tolerance by annotation.
type faultTolerant bool

func isSubmitter(p jobkind.PodSet) bool { return p.Path[len(p.Path)-1] == raySubmitter }

func (ray) PodSets(r *jobkind.Reader, k *jobkind.Kind, job object) []jobkind.PodSet {
	podSets := r.DescribedPodSets(k, job)
	r.NeedTemplates(job, slices.DeleteFunc(slices.Clone(podSets), func(p jobkind.PodSet) bool { return isSubmitter(p) && p.Path.Get(job) == nil }))
	// Template gets the job without its metadata, so the annotation must be read here.
	for i, p := range podSets {
		podSets[i].HookData = faultTolerant(p.Name == "head" && strings.EqualFold(jsondoc.At[string](job, "metadata", "annotations", "ray.io/ft-enabled"), "true"))
	}
	return podSets
}

func amounts(cpu, memory string) object { return object{"cpu": cpu, "memory": memory} }

func defaultSubmitter(body object) object {
	container := object{"name": "ray-job-submitter", "resources": object{"requests": amounts("500m", "200Mi"), "limits": amounts("1", "1Gi")}}
	jsondoc.CopyKeys(container, jsondoc.At[object](body, "spec", "rayClusterSpec", "headGroupSpec", "template", "spec", "containers", "0"), "image")
	return object{"spec": object{"restartPolicy": "Never", "containers": []any{container}}}
}

func (ray) Template(body object, p jobkind.PodSet) (object, error) {
	template := jsondoc.At[object](body, p.Path...)
	if isSubmitter(p) {
		if template == nil {
			template = defaultSubmitter(body)
		}
		return template, nil
	}
	var sidecars []any
	cluster := jsondoc.At[object](body, p.Path[:slices.IndexFunc(p.Path, func(key string) bool { return key == "headGroupSpec" || key == "workerGroupSpecs" })]...)
	if options := jsondoc.At[object](cluster, "historyServerOptions", "collectorOptions"); options != nil {
		collector := object{"name": "collector", "resources": object{"requests": amounts("50m", "64Mi"), "limits": amounts("200m", "256Mi")}}
		jsondoc.CopyKeys(collector, options, "image", "resources")
		sidecars = append(sidecars, collector)
	}
	if p.Name == "head" {
		if cluster["enableInTreeAutoscaling"] == true {
			autoscaler := object{"name": "autoscaler", "resources": object{"requests": amounts("500m", "512Mi"), "limits": amounts("500m", "512Mi")}}
			jsondoc.CopyKeys(autoscaler, jsondoc.At[object](cluster, "autoscalerOptions"), "image", "resources")
			sidecars = append(sidecars, autoscaler)
		}
		if jsondoc.At[string](body, "spec", "submissionMode") == "SidecarMode" {
			sidecars = append(sidecars, jsondoc.At[object](defaultSubmitter(body), "spec", "containers", "0"))
		}
		if p.HookData == faultTolerant(true) || cluster["gcsFaultToleranceOptions"] != nil {
			// When the cluster is deleted, a pod of this size replaces the head to clean up Redis.
			raiseRequests(jsondoc.At[object](template, "spec", "containers", "0"), amounts("200m", "256Mi"))
		}
	}
	return template, extend(template, "containers", sidecars...)
}

// raiseRequests makes a container request at least some amounts. An unreadable container is left for Job.Check to report.
func raiseRequests(container, least object) {
	spec, err := jobkind.PodSpec(jsondoc.Encode(object{"spec": object{"containers": []any{container}}}))
	if container == nil || err != nil {
		return
	}
	asked, _ := cost.Requests(spec, cost.Surroundings{Lenient: true}) // Admission reports a pod that would be refused.
	for name, floor := range least {
		if amount := asked[corev1.ResourceName(name)]; amount.Cmp(resource.MustParse(floor.(string))) < 0 {
			_ = unstructured.SetNestedField(container, floor, "resources", "requests", name)
		}
	}
}

func (y ray) Inject(body object, p jobkind.PodSet, add jobkind.Injection) (jobkind.Record, error) {
	if !isSubmitter(p) || p.Path.Get(body) != nil {
		return y.Templates.Inject(body, p, add)
	}
	var made jobkind.Record
	submitter, err := jobkind.Open(&made, jsondoc.At[object](body, "spec"), raySubmitter, defaultSubmitter(body))
	if err != nil {
		return made, err
	}
	record, err := jobkind.Inject(submitter, add)
	record.Absent, record.Null = append(record.Absent, made.Absent...), append(record.Null, made.Null...)
	return record, err
}

func (y ray) Undo(body object, p jobkind.PodSet, record jobkind.Record) {
	y.Templates.Undo(body, p, record)
	if isSubmitter(p) && reflect.DeepEqual(p.Path.Get(body), defaultSubmitter(body)) {
		record.CloseEmpty(jsondoc.At[object](body, "spec"), raySubmitter, 0)
	}
}
