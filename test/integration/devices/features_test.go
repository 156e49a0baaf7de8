package devices_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func runsFor(seconds int) harness.JobOption {
	return harness.Label("kueue.x-k8s.io/max-exec-time-seconds", fmt.Sprint(seconds))
}

func TestDevicesAreBackfilledAndAccounted(t *testing.T) {
	e := begin(t)
	ours := versioned.NewForConfigOrDie(e.Cluster.Config).SluiceV1alpha1()
	harness.Create(e.Env, ours.QueuePolicies(), &sluice.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: e.Name("main")}, Spec: sluice.QueuePolicySpec{Backfill: true}})
	e.plainQueue("cpu=9 gpus=4")
	e.addGPUs("plain", "a", 4)
	two := e.template("two", exactly(2, gpu))
	e.Run("first", "main", two, runsFor(3600))
	e.Job("large", "main", two, harness.Pods(2), runsFor(3600))
	e.WantWaiting("large", "it is next")
	e.Job("long", "main", two, runsFor(7200))
	e.WantWaiting("long", "could delay an earlier job")
	e.Run("short", "main", two, runsFor(600))
	harness.Delete(e.Env, e.Jobs, "long")
	e.finishAndFree("short")
	e.finishAndFree("first")
	e.wantBound("large", 2)

	e.Eventually("two devices to be accounted for each CPU", func() error {
		ledger, err := ours.UsageLedgers(e.Namespace).Get(e.Ctx, "main", metav1.GetOptions{})
		if err != nil || len(ledger.Entries) == 0 {
			return fmt.Errorf("there is no entry (%w)", err)
		}
		seconds := ledger.Entries[0].ResourceSeconds
		gpus := seconds["gpus"]
		return harness.Differ([]any{gpus.Value(), gpus.Sign()}, []any{2 * seconds.Cpu().Value(), 1})
	})
}

func TestDevicesAreSharedFairly(t *testing.T) {
	serial := suite.SerialWithoutOperator(t)
	serial.Restart(cluster.OperatorOptions{Amend: suite.Operator.Amend + "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}"})
	e := withClasses(serial.Env)
	sharing := []harness.QueueOption{e.InCohort("all"), harness.Preemption(kueue.PreemptNever, kueue.PreemptAny)}
	e.plainQueue("cpu=9 gpus=0", sharing...)
	e.TopologyQueue("other", "plain", "cpu=9 gpus=0", sharing...)
	e.Cohort("all", e.Quota("plain", "gpus=4"))
	e.addGPUs("plain", "a", 4)
	two := e.template("two", exactly(2, gpu))
	e.Run("kept", "other", two, e.PriorityOf(1))
	e.Run("taken", "other", two)
	e.Job("newcomer", "main", two)
	e.WantPreempted("taken", "InCohortFairSharing")
	e.wantBound("newcomer", 1)
}
