package upgrade

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func jobsInOrder(e *harness.Env) func() {
	e.Queue("main", "cpu=1")
	e.Run("first", "main")
	for _, job := range []struct {
		name     string
		priority int32
	}{{"zebra", 0}, {"ant", 0}, {"urgent", 1}, {"mole", 0}} {
		e.Job(job.name, "main", e.PriorityOf(job.priority))
		e.WantWaiting(job.name, "cpu")
	}
	return func() {
		e.Job("late", "main")
		e.WantWaiting("late", "cpu")
		// There is quota for one at a time, so each must start when the one before it ends.
		for _, name := range []string{"first", "urgent", "zebra", "ant", "mole", "late"} {
			e.WantRunning(name)
			e.Finish(name)
		}
		e.WantEvictions()
	}
}

// startedJob shows that today's build can undo a start by the release, from what that stored on the Job.
func startedJob(e *harness.Env) func() {
	poolQueue(e, "cpu=1")
	submitted := e.Job("job", "main")
	e.WantRunning("job")
	if len(harness.Get(e, e.Jobs, "job").Spec.Template.Spec.NodeSelector) == 0 {
		e.T.Fatal("the start added no node selector")
	}
	return func() {
		workload := e.WorkloadOf("job").Name
		setActive(e, workload, false)
		e.WantSuspended("job")
		e.Eventually("the template to be restored", func() error {
			return harness.Differ(harness.Get(e, e.Jobs, "job").Spec.Template, submitted.Spec.Template)
		})
		setActive(e, workload, true)
		e.WantRunning("job")
	}
}

func setActive(e *harness.Env, workload string, active bool) {
	e.T.Helper()
	harness.Update(e, e.Workloads, workload, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

func jobSet(e *harness.Env) func() {
	poolQueue(e, "cpu=3")
	sets := e.Objects("jobsets.v1alpha2.jobset.x-k8s.io")
	sets.Create(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: set, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  replicatedJobs:
  - name: leader
    replicas: 1
    template: &job
      spec:
        parallelism: 1
        completions: 1
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
  - {name: workers, replicas: 2, template: *job}
`)
	workload := sets.Workload("set")
	e.WantPods(3, 0)
	e.WantCondition(workload, is("PodsReady"))
	return func() {
		setActive(e, workload, false)
		e.WantPods(0, 0)
		e.WantCondition(workload, waits)
		setActive(e, workload, true)
		e.WantPods(3, 0)
		for _, job := range []string{"set-leader-0", "set-workers-0", "set-workers-1"} {
			e.Finish(job)
		}
		e.WantCondition(workload, is("Finished"))
	}
}

func placedGangs(e *harness.Env) func() {
	e.TopologyFlavor("racks", harness.Rack, harness.Host)
	e.Node("racks", "r1/n1", "cpu=2")
	e.Node("racks", "r1/n2", "cpu=1")
	e.Node("racks", "r2/n3", "cpu=2")
	e.TopologyQueue("main", "racks", "cpu=100")
	gang := []harness.JobOption{harness.Pods(3), harness.Required(harness.Rack), func(job *batchv1.Job) {
		job.Spec.CompletionMode, job.Spec.BackoffLimit = new(batchv1.IndexedCompletion), new(int32(1))
	}}
	wantInFirstRack := func(job string) {
		e.T.Helper()
		e.WantHosts(fmt.Sprint(batchv1.JobNameLabel, "=", job), batchv1.JobCompletionIndexAnnotation, map[string]string{"0": "n1", "1": "n1", "2": "n2"})
	}
	e.Job("placed", "main", gang...)
	wantInFirstRack("placed")
	e.Job("next", "main", gang...)
	e.WantWaiting("next", harness.Rack)
	return func() {
		e.Job("pair", "main", harness.Pods(2), harness.Required(harness.Rack))
		e.WantHosts(batchv1.JobNameLabel+"=pair", "", map[string]string{"n3": "2"})
		// The pod that replaces a failed one goes where the release placed its rank.
		e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, e.PodsOf("placed")[0].Name, 1))
		wantInFirstRack("placed")
		e.WantWaiting("next", harness.Rack)
		e.Finish("placed")
		wantInFirstRack("next")
		e.WantEvictions()
	}
}
