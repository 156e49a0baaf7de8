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
	for round := range int32(2) {
		// The run itself may fall between two looks.
		start := time.Now().Truncate(time.Second)
		if round == 0 {
			e.Apply(examples + "time-limit.yaml")
		} else {
			setActive(e, "overlong", true)
		}
		e.Eventually("the Job to run out of time", func() error {
			return harness.Differ(e.WorkloadOf("overlong").Status.SchedulingStats, &kueue.SchedulingStats{
				Evictions: []kueue.EvictionCount{{Reason: "Deactivated", UnderlyingCause: "MaximumExecutionTimeExceeded", Count: round + 1}},
			})
		})
		wl := e.WantCondition("overlong", isNot("Requeued", "DeactivatedDueToMaximumExecutionTimeExceeded"))
		if ran := transition(wl, "Evicted").Sub(start); ran < 5*time.Second {
			t.Errorf("the Job was stopped after %s, want 5s", ran)
		}
		e.WantSuspended("overlong")
	}
	e.WantEvent("overlong", "MaximumExecutionTimeExceeded", "5s")
}

func TestPodsThatAreNotReadyAndRetention(t *testing.T) {
	e := suite.Serial(t)
	// These pods get ready under the default timeout, so that a slow machine cannot make them late.
	e.Queue("main", "cpu=4")
	for _, job := range []string{"paused", "done", "failing"} {
		e.Job(job, "main")
		e.WantCondition(job, is("PodsReady", ""))
	}
	setActive(e.Env, "paused", false)
	e.Restart(configured(`
waitForPodsReady:
  timeout: 2s
  recoveryTimeout: 1s
  requeuingStrategy: {backoffBaseSeconds: 2, backoffLimitCount: 1}
objectRetentionPolicies:
  workloads: {afterFinished: 1s, afterDeactivatedByKueue: 3s}`))
	e.Job("stuck", "main", neverReady)

	e.WantEver("stuck", is("Requeued", "BackoffFinished"))
	stuck := e.WantEver("stuck", is("Evicted", "DeactivatedDueToRequeuingLimitExceeded"))
	e.Must(harness.Differ(stuck.Status.SchedulingStats.Evictions, []kueue.EvictionCount{
		{Reason: "PodsReadyTimeout", UnderlyingCause: "WaitForStart", Count: 1},
		{Reason: "Deactivated", UnderlyingCause: "RequeuingLimitExceeded", Count: 1},
	}))
	e.WantEvent("stuck", "RequeuingLimitExceeded", "not ready")

	setReadyAfter(e.Env, "failing", cluster.Never)
	failing := e.WantEver("failing", is("Requeued", "BackoffFinished"))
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
	due := time.Now().Add(12 * time.Second).Truncate(time.Second)
	answer(e.Env, "delayed", kueue.AdmissionCheckState{Name: check, State: kueue.CheckRetry, RequeueAfterSeconds: new(int32(12))})
	e.WantEver("delayed", isNot("Requeued", "AdmissionCheck"))
	e.WantEver("overlong", is("Admitted", ""))
	e.WantEver("stuck", is("Admitted", ""))

	e.Restart(options)
	if wl := e.WantCondition("delayed", is("Requeued", "BackoffFinished")); transition(wl, "Requeued").Time.Before(due) {
		t.Errorf("requeued at %s, before %s", transition(wl, "Requeued"), due)
	}
	e.WantCondition("overlong", isNot("Requeued", "DeactivatedDueToMaximumExecutionTimeExceeded"))
	e.WantEver("stuck", isNot("Requeued", "PodsReadyTimeout"))
}
