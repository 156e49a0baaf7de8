package readiness

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// stagedSet describes a JobSet of the Jobs prepare and train, which have two pods each. The fields are YAML.
type stagedSet struct{ order, dependsOn, annotations, moreContainers string }

// create returns the name of the JobSet's Workload.
func (s stagedSet) create(e *harness.Env, name string) string {
	e.T.Helper()
	sets := e.Objects("jobsets.v1alpha2.jobset.x-k8s.io")
	sets.Create(fmt.Sprintf(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: %s, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  %s
  replicatedJobs:
  - name: prepare
    template: &job
      spec:
        parallelism: 2
        completions: 2
        template:
          metadata: {annotations: {%s}}
          spec:
            restartPolicy: Never
            containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}, %s]
  - {name: train, template: *job, %s}
`, name, s.order, s.annotations, s.moreContainers, s.dependsOn))
	return sets.Workload(name)
}

const afterPrepare = "dependsOn: [{name: prepare, status: Complete}]"

func TestPodsOfALaterStageAreNotLate(t *testing.T) {
	e := begin(t)
	plain := stagedSet{dependsOn: afterPrepare}.create(e, "plain")
	// Nothing here is ever Ready, and JobSet's status does not tell that one pod of a Job has succeeded.
	steps := stagedSet{dependsOn: afterPrepare, moreContainers: `{name: step, image: busybox, command: [sleep, "0"]}`}.create(e, "steps")
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, wantRunningPods(e, "steps-prepare-0", 2)[0].Name, 0))
	outlastTimeouts(e)
	for name, workload := range map[string]string{"plain": plain, "steps": steps} {
		e.WantCondition(workload, is("PodsReady", "Progressing"))
		e.Finish(name + "-prepare-0")
		e.WantCondition(workload, is("PodsReady", "Started"))
		e.Finish(name + "-train-0")
		e.WantCondition(workload, is("Finished", "Succeeded"))
	}
}

func TestAStageWhosePodsAreRefusedIsEvictedAfterAFullTimeout(t *testing.T) {
	e := begin(t)
	workload := stagedSet{dependsOn: afterPrepare}.create(e, "set")
	wantRunningPods(e, "set-prepare-0", 2)
	refusePods(e)
	e.WantCondition(workload, is("PodsReady", "Progressing"))
	prepared := time.Now()
	e.Finish("set-prepare-0")
	e.WantCondition(workload, unready("WaitForStage2"))
	wantFullTimeout(e, workload, prepared)
}

func TestAStageThatWaitsForReadinessGetsAFullTimeout(t *testing.T) {
	e := begin(t)
	never := cluster.ReadyAfter + ": " + cluster.Never
	workloads := map[string]string{
		"depends": stagedSet{dependsOn: "dependsOn: [{name: prepare, status: Ready}]", annotations: never}.create(e, "depends"),
		"ordered": stagedSet{order: "startupPolicy: {startupPolicyOrder: InOrder}", annotations: never}.create(e, "ordered"),
	}
	for name := range workloads {
		wantRunningPods(e, name+"-prepare-0", 2)
	}
	e.Outlast(1500 * time.Millisecond) // The next stage must begin in a later second.
	prepared := time.Now()
	for name := range workloads {
		for _, pod := range wantRunningPods(e, name+"-prepare-0", 2) {
			makeReady(e, pod.Name)
		}
	}
	for _, workload := range workloads {
		e.WantCondition(workload, unready("WaitForStage2"))
	}
	for _, workload := range workloads {
		wantFullTimeout(e, workload, prepared)
	}
}
