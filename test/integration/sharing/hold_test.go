package sharing

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

const quotaHeld = "sluice.dev/QuotaHeld"

func TestQuotaIsHeldForAPreemptorAcrossASlowVictimAndAKill(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=4", preemptsLower)
	e.Run("quick", "main", cpus(2))
	runByHand(e.Env, "slow", "main", cpus(2))
	e.Job("urgent", "main", cpus(4), e.PriorityOf(10))
	e.WantPreempted("quick", "InClusterQueue")
	e.Job("before", "main")
	e.WantWaiting("before", "cpu")
	e.Settle()
	before := e.WantCondition("urgent", is(quotaHeld, ""))

	e.Restart(suite.Operator)
	e.Job("after", "main")
	e.WantWaiting("after", "cpu")
	e.Settle()
	e.WantWaiting("quick", "cpu")
	e.WantWaiting("before", "cpu")
	if after := e.WantWaiting("urgent", "is kept for this job"); after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the hold was not kept as it was: %+v became %+v", before.Status.Conditions, after.Status.Conditions)
	}

	stopByHand(e.Env, "slow")
	e.WantRunning("urgent")
	e.WantEvictions("quick", "slow")
	if held := meta.FindStatusCondition(e.WorkloadOf("urgent").Status.Conditions, quotaHeld); held != nil {
		t.Errorf("the admitted Workload still has %+v", held)
	}
}

func TestReclaimedQuotaIsNotLentAgainWhileAVictimStops(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("owner", "cpu=4", e.InCohort("all"), harness.Preemption(kueue.PreemptNever, kueue.PreemptAny))
	e.Queue("guest", "cpu=0", e.InCohort("all"))
	e.Run("quick", "guest", cpus(2), e.PriorityOf(100))
	runByHand(e, "slow", "guest", cpus(2))
	e.Job("own", "owner", cpus(4))
	e.WantPreempted("quick", "InCohortReclamation")
	e.WantEvictions("quick", "slow")
	e.WantWaiting("quick", "cpu")

	stopByHand(e, "slow")
	e.WantRunning("own")
	e.WantEvictions("quick", "slow")
}

func TestAStuckVictimBlocksNothingThatFits(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=6", preemptsLower)
	runByHand(e, "stuck", "main", cpus(3))
	e.Job("urgent", "main", cpus(4), e.PriorityOf(10))
	e.WantCondition("stuck", is("Evicted", "Preempted"))

	e.Run("fits-beside-both", "main", cpus(2))
	e.Job("fits-only-now", "main")
	e.WantWaiting("fits-only-now", "cpu")

	harness.Delete(e, e.Jobs, "urgent")
	e.WantRunning("fits-only-now")
	e.WantEvictions("stuck")
}

func TestAPreemptorNeedNotWaitForAStuckVictim(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2", preemptsLower)
	runByHand(e, "stuck", "main")
	e.Run("other", "main", e.PriorityOf(5))
	e.Job("urgent", "main", e.PriorityOf(10))
	e.WantCondition("stuck", is("Evicted", "Preempted"))

	e.Finish("other")
	e.WantRunning("urgent")
	e.WantEvictions("stuck")
}

func TestAMoreUrgentJobTakesOverAHold(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2", preemptsLower)
	runByHand(e, "slow", "main", cpus(2))
	e.Job("urgent", "main", cpus(2), e.PriorityOf(10))
	e.WantCondition("slow", is("Evicted", "Preempted"))
	e.Job("more-urgent", "main", cpus(2), e.PriorityOf(20))
	e.WantCondition("more-urgent", is(quotaHeld, ""))

	stopByHand(e, "slow")
	e.WantRunning("more-urgent")
	e.WantWaiting("urgent", "too little cpu")
	e.WantEvictions("slow")
}
