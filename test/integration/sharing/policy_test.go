package sharing

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/integration/harness"
)

func limit(seconds string) harness.JobOption {
	return harness.Label("kueue.x-k8s.io/max-exec-time-seconds", seconds)
}

func policies(e *harness.Env) harness.Client[*sluice.QueuePolicy] {
	return versioned.NewForConfigOrDie(e.Cluster.Config).SluiceV1alpha1().QueuePolicies()
}

func wantPolicy(e *harness.Env, name string, want harness.Condition) {
	e.T.Helper()
	e.Eventually("the status of QueuePolicy "+name, func() error { return want.In(harness.Get(e, policies(e), name).Status.Conditions) })
}

// addPolicy gives the queue main a QueuePolicy.
func addPolicy(e *harness.Env, spec sluice.QueuePolicySpec, want harness.Condition) {
	e.T.Helper()
	harness.Create(e, policies(e), &sluice.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: e.Name("main")}, Spec: spec})
	wantPolicy(e, e.Name("main"), want)
}

func between(from *kueue.Workload, start string, to *kueue.Workload, end string) time.Duration {
	return meta.FindStatusCondition(to.Status.Conditions, end).LastTransitionTime.Sub(meta.FindStatusCondition(from.Status.Conditions, start).LastTransitionTime.Time)
}

func TestBackfillExample(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply("manifests/examples/planning/backfill.yaml")
	wantPolicy(e, "planned", is("Active", "Ready"))
	e.Run("first", "team-a", cpus(2))
	e.Job("large", "team-b", cpus(4))
	e.WantWaiting("large", "it is next")
	e.Job("long", "team-a", limit("7200"))
	e.Job("overlong", "team-a", limit("90000"))
	e.Run("short", "team-a", limit("600"))
	e.WantWaiting("long", "could delay an earlier job")
	e.WantEvent("overlong", "Pending", "25h0m0s is above the maxRunTime of 24h0m0s")
	harness.Delete(e, e.Jobs, "overlong")
	e.Finish("short")
	e.Finish("first")
	e.WantRunning("large")
	e.WantWaiting("long", "too little cpu")
}

func TestOnlyTheFirstJobOfASweepStoresWhatItLacks(t *testing.T) {
	const sweep = 8
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4")
	addPolicy(e, sluice.QueuePolicySpec{Backfill: true}, is("Active", "Ready"))
	wantCount := func(want int, condition harness.Condition) {
		e.Eventually(fmt.Sprint(want, " Workloads with ", condition), func() error {
			got := 0
			for _, wl := range e.AllWorkloads() {
				if condition.In(wl.Status.Conditions) == nil {
					got++
				}
			}
			if got != want {
				return fmt.Errorf("there are %d", got)
			}
			return nil
		})
	}
	behind := harness.Condition{Type: "QuotaReserved", Text: "as is an earlier Workload of the same size"}
	e.Run("first", "main", cpus(4))
	for i := range sweep {
		e.Job(fmt.Sprint("sweep-", i), "main", cpus(4), limit(fmt.Sprint(3600+i)))
	}
	wantCount(sweep-1, behind)
	wantCount(1, harness.Condition{Type: "QuotaReserved", Text: "it is next"})
	e.Finish("first")
	wantCount(sweep-2, behind)
	wantCount(1, harness.Condition{Type: "QuotaReserved", Text: "it is next"})
}

func TestDefaultRunTimeSparesWhatRuns(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Run("before", "main")
	addPolicy(e, sluice.QueuePolicySpec{DefaultRunTime: &metav1.Duration{Duration: 2 * time.Second}}, is("Active", "Ready"))
	e.Job("after", "main")
	e.WantEvent("after", "MaximumExecutionTimeExceeded", "2s, the default run time")
	e.WantSuspended("after")
	e.Settle()
	e.WantRunning("before")
}

func TestMinRunTimeAndMaxPreemptions(t *testing.T) {
	e := suite.Parallel(t)
	const least = 5 * time.Second
	e.Queue("main", "cpu=1", preemptsLower)
	addPolicy(e, sluice.QueuePolicySpec{MinRunTime: &metav1.Duration{Duration: least}, MaxPreemptions: new(int32(1))}, is("Active", "Ready"))
	e.Job("low", "main")
	admitted := e.WantCondition("low", is("Admitted", ""))
	e.Run("high", "main", e.PriorityOf(10))
	stopped := e.WantCondition("low", is("Evicted", "DeactivatedDueToPreemptionLimitReached"))
	if ran := between(admitted, "Admitted", stopped, "Preempted"); ran < least {
		t.Errorf("preempted after %s, want at least %s", ran, least)
	}
	e.WantEvent("low", "PreemptionLimitReached", "maxPreemptions")
	e.Finish("high")
	e.Settle()
	e.WantSuspended("low")
	harness.Update(e, e.Workloads, stopped.Name, func(wl *kueue.Workload) { wl.Spec.Active = new(true) })
	e.WantRunning("low")
}

func TestCapsOfAPolicyThatCameFirst(t *testing.T) {
	e := suite.Parallel(t)
	caps := &sluice.LocalQueueCaps{MaxRunning: new(int32(1)), MaxResources: harness.Resources("gpu=1")}
	addPolicy(e, sluice.QueuePolicySpec{PerLocalQueue: caps}, harness.Condition{Type: "Active", Status: metav1.ConditionFalse, Reason: "ClusterQueueNotFound"})
	e.Queue("main", "cpu=4")
	wantPolicy(e, e.Name("main"), harness.Condition{Type: "Active", Status: metav1.ConditionTrue, Text: `the cap on "gpu" has no effect`})
	e.Run("first", "main")
	e.Job("second", "main")
	e.WantWaiting("second", "at most 1 ")
	harness.Delete(e, policies(e), e.Name("main"))
	e.WantRunning("second")
}
