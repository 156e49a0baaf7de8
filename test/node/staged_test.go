//go:build node

package node

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

// The stages below last twice as long as the recovery timeout.
const shortRecovery = "waitForPodsReady: {recoveryTimeout: 10s}"

func TestStagedPodsAreEvictedOnlyIfUnhealthy(t *testing.T) {
	newEnv(suite.Alone(t)).configure(shortRecovery)

	// The recovery timeout applies only to pods that were ready, so the stages begin once Sluice has seen that.
	twoStages := containers(
		container("short", "note start short; await ready; sleep 3; note end short"),
		container("long", "note start long; await ready; sleep 23; note end long"),
	)
	withInit := func(job *batchv1.Job) {
		job.Spec.Template.Spec.InitContainers = []corev1.Container{container("init", "note start init; sleep 20; note end init")}
	}

	t.Run("a Job whose containers end one after the other", func(t *testing.T) {
		e := newEnv(suite.Parallel(t))
		e.Queue("main", "cpu=20m")
		e.Job("staged", "main", twoStages)
		e.awaitNotes("start short", "start long")
		workload := e.WantCondition("staged", podsReady).Name
		e.signal("ready")
		e.wantFirstRunToSucceed(workload)
		e.wantEachRanOnce("short", "long")
	})

	t.Run("a plain pod whose containers end one after the other", func(t *testing.T) {
		e := newEnv(suite.Parallel(t))
		e.Queue("main", "cpu=20m")
		e.pod("staged", "main", twoStages)
		e.awaitNotes("start short", "start long")
		workload := e.WantCondition(e.WantWorkloads(1)[0].Name, podsReady).Name
		e.signal("ready")
		e.wantFirstRunToSucceed(workload)
		e.wantEachRanOnce("short", "long")
	})

	t.Run("a Job with an init container", func(t *testing.T) {
		e := newEnv(suite.Parallel(t))
		e.Queue("main", "cpu=10m")
		e.Job("staged", "main", script("note start main; sleep 3; note end main"), withInit)
		e.wantFirstRunToSucceed(e.WorkloadOf("staged").Name)
		e.wantJournal("start init", "end init", "start main", "end main")
	})

	// This one also shows that the timeout is in force for the others.
	t.Run("a Job whose last container stops being ready is evicted", func(t *testing.T) {
		e := newEnv(suite.Parallel(t))
		e.Queue("main", "cpu=20m")
		sick := container("sick", "trap exit TERM; note start sick; await never")
		sick.ReadinessProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", prelude + "test ! -e ready"}}},
			PeriodSeconds: 2, TimeoutSeconds: 10, FailureThreshold: 1,
		}
		e.Job("sick", "main", containers(container("short", "note start short; await ready"), sick))
		e.awaitNotes("start short", "start sick")
		e.WantCondition("sick", podsReady)
		e.signal("ready")
		e.WantEver("sick", harness.Condition{Type: "Evicted", Status: metav1.ConditionTrue, Reason: "PodsReadyTimeout"})
		// Its next run would not be ready either.
		harness.Delete(e.Env, e.Jobs, "sick")
	})
}

// wantFirstRunToSucceed waits until a Workload has succeeded, and fails as soon as it is evicted.
func (e *env) wantFirstRunToSucceed(name string) {
	e.T.Helper()
	succeeded := harness.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: "Succeeded"}
	e.await("Workload "+name+" to succeed", func() error {
		conditions := harness.Get(e.Env, e.Workloads, name).Status.Conditions
		if evicted := meta.FindStatusCondition(conditions, "Evicted"); evicted != nil {
			e.T.Fatalf("a healthy job was evicted: %s", evicted.Message)
		}
		return succeeded.In(conditions)
	})
}
