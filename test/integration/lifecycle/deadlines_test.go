package lifecycle

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const maxExecTimeLabel = "kueue.x-k8s.io/max-exec-time-seconds"

var neverReady = harness.PodAnnotation(cluster.ReadyAfter, cluster.Never)

func setReadyAfter(e *harness.Env, job, after string) {
	e.T.Helper()
	harness.Update(e, e.Kube.CoreV1().Pods(e.Namespace), e.PodsOf(job)[0].Name, func(pod *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, cluster.ReadyAfter, after)
	})
}

func TestMaximumExecutionTime(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply(examples + "time-limit.yaml")
	for round := range 2 {
		if round > 0 {
			setActive(e, "overlong", true)
		}
		start := transition(e.WantCondition("overlong", is("Admitted", "")), "Admitted")
		wl := e.WantCondition("overlong", isNot("Requeued", "DeactivatedDueToMaximumExecutionTimeExceeded"))
		if ran := transition(wl, "Evicted").Sub(start.Time); ran < 5*time.Second {
			t.Errorf("the Job was stopped after %s, want 5s", ran)
		}
		e.WantSuspended("overlong")
	}
	e.WantEvent("overlong", "MaximumExecutionTimeExceeded", "5s")
}

func TestPodsThatAreNotReadyAndRetention(t *testing.T) {
	e := suite.Serial(t)
	e.Restart(configured(`
waitForPodsReady:
  timeout: 4s
  recoveryTimeout: 1s
  requeuingStrategy: {backoffBaseSeconds: 2, backoffLimitCount: 1}
objectRetentionPolicies:
  workloads: {afterFinished: 1s, afterDeactivatedByKueue: 3s}`))
	e.Queue("main", "cpu=4")
	e.Job("stuck", "main", neverReady)
	for _, job := range []string{"paused", "done", "failing"} {
		e.Job(job, "main")
	}

	e.WantEver("stuck", is("Requeued", "BackoffFinished"))
	stuck := e.WantEver("stuck", is("Evicted", "DeactivatedDueToRequeuingLimitExceeded"))
	e.Must(harness.Differ(stuck.Status.SchedulingStats.Evictions, []kueue.EvictionCount{
		{Reason: "PodsReadyTimeout", UnderlyingCause: "WaitForStart", Count: 1},
		{Reason: "Deactivated", UnderlyingCause: "RequeuingLimitExceeded", Count: 1},
	}))
	setActive(e.Env, "paused", false)
	e.WantEvent("stuck", "RequeuingLimitExceeded", "not ready")

	e.WantCondition("failing", is("PodsReady", ""))
	setReadyAfter(e.Env, "failing", cluster.Never)
	failing := e.WantCondition("failing", is("Requeued", "BackoffFinished"))
	e.Must(harness.Differ(failing.Status.SchedulingStats.Evictions[0].UnderlyingCause, "WaitForRecovery"))

	done := e.WorkloadOf("done").Name
	e.Finish("done")
	harness.WantGone(e.Env, e.Workloads, done)
	harness.WantGone(e.Env, e.Jobs, "stuck")
	e.Settle()
	e.Must(harness.Differ(harness.Get(e.Env, e.Jobs, "done").Status.Succeeded, 1))
	e.WantSuspended("paused")
}

func TestBlockAdmission(t *testing.T) {
	e := suite.Serial(t)
	config, err := os.ReadFile(filepath.Join(e.Cluster.Root, examples, "operator-config.yaml"))
	e.Must(err)
	e.Restart(cluster.OperatorOptions{Config: string(config)})
	e.Queue("main", "cpu=1")
	e.Queue("other", "cpu=1")
	e.Job("slow", "main", neverReady)
	e.WantRunning("slow")
	e.Job("next", "other")
	e.WantCondition("next", isNot("QuotaReserved", "Waiting"))
	setReadyAfter(e.Env, "slow", "0s")
	e.WantRunning("next")
}

func TestDeadlinesSurviveAKill(t *testing.T) {
	e := suite.Serial(t)
	options := configured("waitForPodsReady: {timeout: 12s}")
	e.Restart(options)
	check := checkedQueue(e.Env)
	e.Queue("plain", "cpu=2")
	e.Job("delayed", "main")
	e.Job("overlong", "plain", harness.Label(maxExecTimeLabel, "12"))
	e.Job("stuck", "plain", neverReady)
	answer(e.Env, "delayed", kueue.AdmissionCheckState{Name: check, State: kueue.CheckRetry, RequeueAfterSeconds: new(int32(12))})
	due := e.WantCondition("delayed", isNot("Requeued", "AdmissionCheck")).Status.RequeueState.RequeueAt
	e.WantRunning("overlong")
	e.WantRunning("stuck")

	e.Restart(options)
	if wl := e.WantCondition("delayed", is("Requeued", "BackoffFinished")); transition(wl, "Requeued").Time.Before(due.Time) {
		t.Errorf("requeued at %s, before %s", transition(wl, "Requeued"), due)
	}
	e.WantCondition("overlong", isNot("Requeued", "DeactivatedDueToMaximumExecutionTimeExceeded"))
	e.WantCondition("stuck", isNot("Requeued", "PodsReadyTimeout"))
}
