package builtin

import (
	"slices"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// jobSet adds the order in which a JobSet starts its replicated jobs.
type jobSet struct{ jobkind.Templates }

func (s jobSet) PodSets(r *jobkind.Reader, k *jobkind.Kind, job object) []jobkind.PodSet {
	podSets := s.Templates.PodSets(r, k, job)
	setProgress(podSets, jsondoc.At[object](job, "spec"), jsondoc.At[[]any](job, "status", "replicatedJobsStatus"))
	return podSets
}

// setProgress works out, as the JobSet controller does, which replicated jobs of a JobSet's spec should have started.
func setProgress(podSets []jobkind.PodSet, spec object, statuses []any) {
	jobs := jsondoc.At[[]any](spec, "replicatedJobs")
	// count returns how many Jobs of a replicated job are in some states.
	count := func(name string, states ...string) (sum int64) {
		status := jsondoc.Find(statuses, "name", name)
		for _, state := range states {
			sum += jsondoc.At[int64](status, state)
		}
		return sum
	}
	allAre := func(name string, states ...string) bool {
		replicas := int64(1)
		if set := jsondoc.Find(jobs, "name", name)["replicas"]; set != nil {
			replicas = jsondoc.At[int64](set)
		}
		return count(name, states...) >= replicas
	}
	started := func(job any) bool { return allAre(jsondoc.At[string](job, "name"), "ready", "succeeded", "failed") }
	unmet := func(dependency any) bool {
		if jsondoc.At[string](dependency, "status") == "Complete" {
			return !allAre(jsondoc.At[string](dependency, "name"), "succeeded")
		}
		return !started(dependency)
	}
	inOrder := jsondoc.At[string](spec, "startupPolicy", "startupPolicyOrder") == "InOrder"
	for i := range podSets {
		p := &podSets[i]
		position := jsondoc.IndexWhere(jobs, "name", p.Name)
		if position < 0 {
			continue
		}
		dependencies := jsondoc.At[[]any](jobs[position], "dependsOn")
		waits := slices.ContainsFunc(dependencies, unmet) || inOrder && slices.ContainsFunc(jobs[:position], func(job any) bool { return !started(job) })
		p.Progress = jobkind.Progress{
			Staged: len(dependencies) > 0 || inOrder && position > 0,
			// A replicated job that has started keeps running, even if what it waited for is no longer ready.
			NotDue: waits && count(p.Name, "active", "ready", "succeeded") == 0,
			Up:     allAre(p.Name, "ready", "succeeded"),
		}
	}
}
