package fairness

import (
	"fmt"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func byUsage(spec *kueue.ClusterQueueSpec) {
	spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
}

func stopPolicy(policy kueue.StopPolicy) harness.QueueOption {
	return func(spec *kueue.ClusterQueueSpec) { spec.StopPolicy = policy }
}

func TestPastUsageExample(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply(examples + "past-usage.yaml")
	e.Run("first", "training")
	e.Job("urgent", "training", e.PriorityOf(100))
	e.WantWaiting("urgent", "cpu")
	e.Job("newcomer", "analysis")
	e.WantWaiting("newcomer", "cpu")
	e.Finish("first")
	e.WantRunning("newcomer")
	e.WantEvictions()
}

func TestABurstIsAdmittedInTurns(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("a", "cpu=4", byUsage)
	e.LocalQueue("b", "a")
	e.Run("blocker", "a", harness.Requests("cpu=4"))
	e.LocalQueue("c", "a")
	for i := range int32(4) {
		e.Job(fmt.Sprint("b-", i), "b", e.PriorityOf(100-i))
		e.Job(fmt.Sprint("c-", i), "c", e.PriorityOf(10-i))
	}
	for i := range 4 {
		e.WantWaiting(fmt.Sprint("b-", i), "cpu")
		e.WantWaiting(fmt.Sprint("c-", i), "cpu")
	}
	e.Finish("blocker")
	for _, job := range []string{"b-0", "c-0", "b-1", "c-1"} {
		e.WantRunning(job)
	}
}

func TestTinyUsageCountsOnHoldAndAfterARestart(t *testing.T) {
	e := suite.Serial(t)
	options := configured("admissionFairSharing: {usageHalfLifeTime: 720h, usageSamplingInterval: 1s}")
	e.Restart(options)
	e.Queue("used", "example.com/gpu=1", byUsage)
	e.LocalQueue("idle", "used")
	consumedAbove := func(floor float64) (gpus float64) {
		t.Helper()
		e.Eventually(fmt.Sprint("the stored consumption to be above ", floor), func() error {
			if sharing := harness.Get(e.Env, e.Kueue.LocalQueues(e.Namespace), "used").Status.FairSharing; sharing != nil && sharing.AdmissionFairSharingStatus != nil {
				gpus = new(sharing.AdmissionFairSharingStatus.ConsumedResources["example.com/gpu"]).AsApproximateFloat64()
			}
			if gpus <= floor {
				return fmt.Errorf("it is %g", gpus)
			}
			return nil
		})
		return gpus
	}
	gpu := harness.Requests("example.com/gpu=1")
	e.Run("first", "used", gpu)
	e.EditQueue("used", stopPolicy(kueue.Hold))
	e.Job("urgent", "used", gpu, e.PriorityOf(100))
	e.Job("newcomer", "idle", gpu)
	e.WantWaiting("urgent", "Hold")
	e.WantWaiting("newcomer", "Hold")
	// One more value may have been on its way when the hold began.
	consumedAbove(consumedAbove(consumedAbove(0)))
	e.Finish("first")
	e.WantCondition("first", harness.Condition{Type: "Finished"})

	e.Restart(options)
	e.EditQueue("used", stopPolicy(kueue.StopPolicyNone))
	e.WantRunning("newcomer")
	e.Kill() // A sample every second is never at rest, so the closing checks get the usual operator.
}

func TestUsageIsRecordedWithoutAnAdmissionScope(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	e.Restart(configured("admissionFairSharing: {usageHalfLifeTime: 1m, usageSamplingInterval: 1s}"))
	e.Queue("main", "cpu=1")
	e.Run("job", "main")
	e.Eventually("the consumption to be stored", func() error {
		sharing := harness.Get(e.Env, e.Kueue.LocalQueues(e.Namespace), "main").Status.FairSharing
		return harness.Differ(sharing != nil && sharing.AdmissionFairSharingStatus != nil && sharing.AdmissionFairSharingStatus.ConsumedResources.Cpu().Sign() > 0, true)
	})
	e.Kill() // A sample every second is never at rest, so the closing checks get the usual operator.
}
