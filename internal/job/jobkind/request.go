package jobkind

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// Request returns the spec of the job's Workload, except for the priority. It leaves out whatever a start has added to the
// job, which must be readable.
func (j *Job) Request() kueue.WorkloadSpec {
	spec := kueue.WorkloadSpec{QueueName: j.Queue(), MaximumExecutionTimeSeconds: TimeLimit(j.Labels)}
	body := jsondoc.WithoutNulls(j.original())
	for _, podSet := range j.PodSets {
		request, _, _ := j.requestOf(body, podSet) // Check reports them.
		spec.PodSets = append(spec.PodSets, request)
	}
	return spec
}

// requestOf returns what one pod set asks for. If there is an error, the request has as much as could be read.
func (j *Job) requestOf(body object, p PodSet) (request kueue.PodSet, refusal, malformed error) {
	template, malformed := j.Kind.hook.Template(body, p)
	for _, key := range j.Kind.OwnLabels {
		delete(jsondoc.At[object](template, "metadata", "labels"), key)
	}
	dropRepeatedVariables(template)
	request = kueue.PodSet{
		Name:            p.Name,
		Template:        runtime.RawExtension{Raw: jsondoc.Encode(template)},
		Count:           j.fullCount(p),
		MinCount:        p.Gang.fewestAtStart(parsePositive(j.Annotations[j.Kind.MinCountAnnotation]), j.fullCount(p)),
		TopologyRequest: p.Ranking.DeepCopy(),
	}
	if err := SetTopologyRequest(&request, jsondoc.At[object](template, "metadata", "annotations"), p.firstIndex); err != nil {
		refusal = fmt.Errorf("in %s, %w", p.Path.Field(), err)
	}
	if malformed != nil {
		malformed = fmt.Errorf("%s: %w", p.Path.Field(), malformed)
	}
	return request, refusal, malformed
}

// dropRepeatedVariables keeps only the last of a container's environment variables of one name, which is the one that counts. Kueue's schema
// refuses a Workload that has both, and a copy may be sent to a worker that runs Kueue.
func dropRepeatedVariables(template object) {
	for _, list := range []string{"initContainers", "containers"} {
		for _, container := range jsondoc.At[[]any](template, "spec", list) {
			variables := jsondoc.At[[]any](container, "env")
			last := make(map[string]int, len(variables))
			for i, variable := range variables {
				last[jsondoc.At[string](variable, "name")] = i
			}
			if len(last) == len(variables) {
				continue
			}
			var kept []any
			for _, i := range slices.Sorted(maps.Values(last)) {
				kept = append(kept, variables[i])
			}
			container.(object)["env"] = kept
		}
	}
}

// fullCount returns the size of a pod set before any partial admission lowered it.
func (j *Job) fullCount(podSet PodSet) int32 {
	return cmp.Or(j.records[podSet.Name].Count, podSet.Count)
}

// parsePositive returns the number in text, or nil if there is none above zero.
func parsePositive(text string) *int32 {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 {
		return nil
	}
	return new(int32(number))
}

// TimeLimit returns the seconds that a job with these labels may run, or nil.
func TimeLimit(labels map[string]string) *int32 {
	if text := labels[workload.MaxExecTimeLabel]; text != "" {
		if seconds, err := workload.ParseSeconds(text); err == nil {
			return &seconds
		}
	}
	return nil
}

// PodSpec returns the part of a pod template that admission reads. The error names a field that is wrong.
func PodSpec(template []byte) (*corev1.PodSpec, error) {
	pod, err := workload.ReadPod(template)
	if err != nil {
		return nil, err
	}
	return pod.Spec()
}

// SameToAdmission reports whether pods of two templates cost the same and may run on the same nodes.
func SameToAdmission(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	specA, errA := PodSpec(a)
	specB, errB := PodSpec(b)
	return errA == nil && errB == nil && equality.Semantic.DeepEqual(specA, specB)
}
