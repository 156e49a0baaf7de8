//go:build node

package node

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

var podsReady = harness.Condition{Type: "PodsReady", Status: metav1.ConditionTrue}

func TestAJobWaitsRunsEndsAndIsDeleted(t *testing.T) {
	e := newEnv(suite.Parallel(t))
	e.Queue("main", "cpu=20m")
	e.Job("holder", "main", script("note start holder; await holder; note end holder; exit 1"))
	e.awaitNotes("start holder")

	e.Job("train", "main", harness.Pods(2), script("note start train; echo training; await train; note end train"))
	e.WantWaiting("train", "cpu")
	e.wantWhy("job/train", "job/train is waiting", "job/holder")
	e.Must(harness.Differ(len(e.PodsOf("train")), 0))

	// A Job that fails gives its quota back too.
	e.signal("holder")
	e.awaitEnd("holder", batchv1.JobFailed)
	e.await("both pods to start", func() error {
		return harness.Differ(e.journal(), []string{"start holder", "end holder", "start train", "start train"})
	})
	e.WantCondition("train", podsReady)
	e.WantCharged("train", "default", "cpu=20m")
	e.wantWhy("job/train", "job/train is running")
	e.Must(harness.Differ(e.run("kubectl logs -n "+e.Namespace+" -l job-name=train"), "training\ntraining"))

	e.signal("train")
	e.awaitEnd("train", batchv1.JobComplete)
	e.wantJournal("start holder", "end holder", "start train", "start train", "end train", "end train")

	workload := e.WorkloadOf("train").Name
	e.run("kubectl delete -n " + e.Namespace + " job/train")
	e.await("the pods to go", func() error { return harness.Differ(len(e.PodsOf("train")), 0) })
	harness.WantGone(e.Env, e.Workloads, workload)
}

func TestAPodGroupStartsTogether(t *testing.T) {
	e := newEnv(suite.Parallel(t))
	e.WatchPods()
	e.Queue("main", "cpu=20m")
	e.Job("holder", "main", untilSignalled("holder"))
	e.awaitNotes("start holder")

	// The quota has room for one of the two, and neither can end without the other.
	for name, other := range map[string]string{"left": "right", "right": "left"} {
		e.pod(name, "main", harness.Label("kueue.x-k8s.io/pod-group-name", "pair"), harness.Annotation("kueue.x-k8s.io/pod-group-total-count", "2"),
			script(fmt.Sprintf("note start member; touch %s; await %s; note end member", name, other)))
	}
	e.WantCondition("pair", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "cpu"})
	e.Settle()
	e.WantPods(1, 2)

	e.signal("holder")
	e.await("both members to end", func() error {
		return harness.Differ(e.journal(), []string{"start holder", "end holder", "start member", "start member", "end member", "end member"})
	})
	e.WantCondition("pair", harness.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: "Succeeded"})
}

func TestAnElasticJobGrowsAndIsShrunkWhileItsOtherContainersRunOn(t *testing.T) {
	e := newEnv(suite.Parallel(t))
	e.WatchPods()
	e.Queue("main", "cpu=30m", harness.Preemption("LowerPriority", "Never"))
	e.Job("train", "main", harness.Elastic(1, 1), script(`trap 'note end $JOB_COMPLETION_INDEX; exit 1' TERM; note start $JOB_COMPLETION_INDEX; await never`))
	e.awaitNotes("start 0")
	e.Scale("train", 4)
	e.awaitNotes("start 1", "start 2")
	e.wantWhy("job/train", "job/train is running", "quota for 3 of 4 pods")

	e.Job("urgent", "main", e.PriorityOf(1), untilSignalled("urgent"))
	e.awaitNotes("start urgent")
	e.signal("urgent")
	e.await("a pod to come back", func() error { return harness.Differ(len(e.journal()), 7) })
	journal := e.journal()
	e.Must(harness.Differ(journal[3:6], []string{"end 2", "start urgent", "end urgent"}))
	e.Must(harness.Differ(mostAtOnce(journal), 3))
	harness.Delete(e.Env, e.Jobs, "train")
}
