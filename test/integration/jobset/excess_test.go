package jobset

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestAChildJobThatIsGrownBehindItsJobSetIsChargedAndStopped(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	jobSets(e).Create(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: set, labels: ` + inMain + `}
spec:
  replicatedJobs:
  - name: workers
    template:
      spec:
        parallelism: 2
        completions: 2
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]
`)
	wantPods(e, 2)
	name := jobSets(e).Workload("set")
	harness.Update(e, e.Jobs, worker0, func(job *batchv1.Job) { harness.Pods(20)(job) })

	e.WantEvent("set", "PodsExceedAdmission", "where 2 was admitted")
	// The child keeps its size, so the JobSet must come to rest rather than be started and stopped for ever.
	e.WantCondition(name, waits("Can never fit"))
	wantPods(e, 0)
	e.WantUsage("main", "default", "cpu=0")

	harness.Update(e, e.Jobs, worker0, func(job *batchv1.Job) { harness.Pods(2)(job) })
	jobSets(e).Merge("set", `{"metadata": {"annotations": {"sluice.dev/hold": "true"}}}`)
	e.WantCondition(name, harness.Condition{Type: "QuotaReserved", Reason: "OnHold"})
	jobSets(e).Merge("set", `{"metadata": {"annotations": {"sluice.dev/hold": null}}}`)
	wantPods(e, 2)
}
