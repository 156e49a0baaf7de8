//go:build node

package node

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// trainer goes on from its checkpoint, if it has one. Otherwise it gets to step 7 and works until it is told to stop.
// It then takes until the signal "save", and two seconds more, to write the checkpoint.
const trainer = `
if [ -e checkpoint ]; then
	note "resume trainer from step $(cat checkpoint)"
	exit
fi
trap 'note stop trainer; await save; sleep 2; echo $step >checkpoint; note end trainer; exit 143' TERM
step=7
note start trainer
await never`

// longGrace outlasts the test, so that the kubelet never kills the container.
func longGrace(job *batchv1.Job) {
	job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(600))
}

// wantKeptWaiting expects a Job not to start while the trainer's container is stopping, and why to name the cause.
func (e *env) wantKeptWaiting(name string) {
	e.T.Helper()
	e.Settle()
	if !*harness.Get(e.Env, e.Jobs, name).Spec.Suspend {
		e.T.Fatalf("Job %s was started while the trainer's container still runs on the whole quota", name)
	}
	// The name of the Job is also in that of its pod.
	e.wantWhy("job/"+name, "job/"+name+" is waiting", "trainer")
	e.wantJournal("start trainer", "stop trainer")
}

func TestAPreemptorStartsOnceItsVictimHasSavedItsWork(t *testing.T) {
	e := newEnv(suite.Parallel(t))
	e.Queue("main", "cpu=10m", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.Job("trainer", "main", script(trainer), longGrace)
	e.awaitNotes("start trainer")

	e.Job("urgent", "main", e.PriorityOf(100), script("note start urgent; note end urgent"))
	e.awaitNotes("stop trainer")
	// The Job's status says that no pod is active long before the container has ended.
	e.Eventually("the victim's pod to count as terminating", func() error {
		if status := harness.Get(e.Env, e.Jobs, "trainer").Status; status.Active > 0 {
			return fmt.Errorf("its Job's status is %s", &status)
		}
		return nil
	})
	e.wantKeptWaiting("urgent")

	e.signal("save")
	e.awaitEnd("urgent", batchv1.JobComplete)
	e.awaitEnd("trainer", batchv1.JobComplete)
	e.wantJournal("start trainer", "stop trainer", "end trainer", "start urgent", "end urgent", "resume trainer from step 7")
	e.WantEvictions("trainer")
}

func TestADeletedJobKeepsItsQuotaUntilItsContainerHasEnded(t *testing.T) {
	e := newEnv(suite.Parallel(t))
	e.Queue("main", "cpu=10m")
	e.Job("trainer", "main", script(trainer), longGrace)
	e.awaitNotes("start trainer")
	e.Job("next", "main", script("note start next; note end next"))
	e.WantWaiting("next", "cpu")

	e.run("kubectl delete -n " + e.Namespace + " job/trainer")
	e.awaitNotes("stop trainer")
	e.wantKeptWaiting("next")

	e.signal("save")
	e.awaitEnd("next", batchv1.JobComplete)
	e.wantJournal("start trainer", "stop trainer", "end trainer", "start next", "end next")
}
