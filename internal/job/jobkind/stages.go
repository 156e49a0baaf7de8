package jobkind

import (
	"slices"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Progress is what a job's status says of one pod set.
type Progress struct {
	// Staged pods are created only at a certain point of the job's run, and NotDue means that it is not at that point.
	Staged, NotDue bool
	// Up means that the pods are ready or have succeeded. Most kinds say that only of the whole job.
	Up bool
}

// CountsSucceededPods reports whether Remaining goes down with each single pod that succeeds.
func (k *Kind) CountsSucceededPods() bool { return k.countsSucceededPods }

// jobSet adds the order in which a JobSet starts its replicated jobs.
type jobSet struct{ described }

func (s jobSet) podSets(r *reader, k *Kind, job object) []PodSet {
	podSets := s.described.podSets(r, k, job)
	setProgress(podSets, jsondoc.At[object](job, "spec"), jsondoc.At[[]any](job, "status", "replicatedJobsStatus"))
	return podSets
}

// setProgress works out, as the JobSet controller does, which replicated jobs of a JobSet's spec should have started.
func setProgress(podSets []PodSet, spec object, statuses []any) {
	jobs := jsondoc.At[[]any](spec, "replicatedJobs")
	// count returns how many Jobs of a replicated job are in some states.
	count := func(name string, states ...string) (sum int64) {
		if i := named(statuses, "name", name); i >= 0 {
			for _, state := range states {
				sum += jsondoc.At[int64](statuses[i], state)
			}
		}
		return sum
	}
	allAre := func(name string, states ...string) bool {
		replicas := int64(1)
		if i := named(jobs, "name", name); i >= 0 && jsondoc.At[any](jobs[i], "replicas") != nil {
			replicas = jsondoc.At[int64](jobs[i], "replicas")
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
		position := named(jobs, "name", p.Name)
		if position < 0 {
			continue
		}
		dependencies := jsondoc.At[[]any](jobs[position], "dependsOn")
		waits := slices.ContainsFunc(dependencies, unmet) || inOrder && slices.ContainsFunc(jobs[:position], func(job any) bool { return !started(job) })
		p.Progress = Progress{
			Staged: len(dependencies) > 0 || inOrder && position > 0,
			// What has started goes on, even if what it waited for is no longer ready.
			NotDue: waits && count(p.Name, "active", "ready", "succeeded") == 0,
			Up:     allAre(p.Name, "ready", "succeeded"),
		}
	}
}

// setTrainingProgress is setProgress for a TrainJob, whose JobSet is made from a runtime. If that is nil, each
// replicated job is taken to wait for the end of the one before it, as those after Trainer's initializers do.
func (j *Job) setTrainingProgress(runtime object) {
	spec := jsondoc.At[object](runtime, "spec", "template", "spec")
	if spec == nil {
		var jobs, previous []any
		for _, p := range j.PodSets {
			jobs = append(jobs, object{"name": p.Name, "dependsOn": previous})
			previous = []any{object{"name": p.Name, "status": "Complete"}}
		}
		spec = object{"replicatedJobs": jobs}
	}
	setProgress(j.PodSets, spec, jsondoc.At[[]any](j.decode(), "status", "jobsStatus"))
}
