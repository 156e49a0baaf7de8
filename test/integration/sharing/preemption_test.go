package sharing

import (
	"fmt"
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestBorrowAndReclaimExample(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply(examples + "cohort.yaml")
	e.Apply(examples + "borrower.yaml")
	e.WantRunning("sweep")
	e.Apply(examples + "owner.yaml")
	e.WantEvent(e.WorkloadOf("sweep").Name, "Preempted", "takes back quota that was borrowed")
	e.WantCondition("release", is("Finished", "Succeeded"))
	e.WantRunning("sweep")
	e.WantEvictions("sweep")
}

func TestVictimsAreAsFewAsWillDo(t *testing.T) {
	t.Parallel()
	for need, victims := range map[int][]string{3: {"three"}, 6: {"two", "five"}} {
		t.Run(fmt.Sprint(need, " cpus"), func(t *testing.T) {
			e := suite.Parallel(t)
			e.Queue("main", "cpu=10", preemptsLower)
			e.Run("two", "main", cpus(2), e.PriorityOf(1))
			e.Run("three", "main", cpus(3), e.PriorityOf(2))
			e.Run("five", "main", cpus(5), e.PriorityOf(3))
			e.Run("urgent", "main", cpus(need), e.PriorityOf(10))
			e.WantPreempted(victims[0], "InClusterQueue")
			e.WantEvictions(victims...)
		})
	}
}

func TestNobodyIsEvictedInVain(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4", preemptsLower)
	e.Run("low", "main", cpus(2))
	e.Run("equal", "main", cpus(2), e.PriorityOf(10))
	e.Job("large", "main", cpus(3), e.PriorityOf(10))
	e.WantWaiting("large", "too little cpu")
	e.WantEvictions()

	e.Finish("equal")
	e.WantRunning("large")
	e.WantEvictions("low")
}

func TestAnOlderJobMayPreemptANewerOfEqualPriority(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2", harness.Preemption(kueue.PreemptLowerOrNewerEqualPriority, kueue.PreemptNever))
	e.Run("oldest", "main", e.PriorityOf(10))
	e.Job("large", "main", cpus(2))
	e.WantWaiting("large", "cpu")
	time.Sleep(time.Second) // Ages are whole seconds.
	e.Run("newer", "main")
	e.Finish("oldest")
	e.WantRunning("large")
	e.WantEvictions("newer")
}

func TestReclaimTakesOnlyWhatIsBorrowedAtALowerPriority(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("owner", "cpu=2", e.InCohort("all"), harness.Preemption(kueue.PreemptNever, kueue.PreemptLowerPriority))
	e.Queue("modest", "cpu=1", e.InCohort("all"))
	e.Queue("greedy", "cpu=0", e.InCohort("all"))
	e.Run("within-quota", "modest")
	e.Run("borrows-low", "greedy", e.PriorityOf(5))
	e.Run("borrows-high", "greedy", e.PriorityOf(50))

	e.Run("first", "owner", e.PriorityOf(10))
	e.WantPreempted("borrows-low", "InCohortReclamation")
	e.Job("second", "owner", e.PriorityOf(10))
	e.WantWaiting("second", "too little cpu")
	e.WantEvictions("borrows-low")

	e.EditQueue("owner", harness.Preemption(kueue.PreemptNever, kueue.PreemptAny))
	e.WantRunning("second")
	e.WantEvictions("borrows-low", "borrows-high")
}

func TestBorrowingWhilePreemptingStopsAtTheThreshold(t *testing.T) {
	e := suite.Parallel(t)
	e.Cohort("all", e.Quota("default", "cpu=2"))
	e.Queue("a", "cpu=0", e.InCohort("all"), harness.Preemption(kueue.PreemptNever, kueue.PreemptAny))
	e.Queue("b", "cpu=0", e.InCohort("all"))
	e.Run("at-threshold", "b", e.PriorityOf(10))
	e.Run("above-threshold", "b", e.PriorityOf(11))
	e.Job("first", "a", e.PriorityOf(100))
	e.WantWaiting("first", "too little cpu")

	e.EditQueue("a", func(spec *kueue.ClusterQueueSpec) {
		spec.Preemption.BorrowWithinCohort = &kueue.BorrowWithinCohort{Policy: kueue.PreemptLowerPriority, MaxPriorityThreshold: new(int32(10))}
	})
	e.WantRunning("first")
	e.WantPreempted("at-threshold", "InCohortReclaimWhileBorrowing")
	e.Job("second", "a", e.PriorityOf(100))
	e.WantWaiting("second", "too little cpu")
	e.WantEvictions("at-threshold")
}

func TestAJobDisplacesALowerOneOfItsQueueThatBorrowsAsMuch(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("lender", "cpu=2", e.InCohort("all"))
	e.Queue("main", "cpu=2", e.InCohort("all"), preemptsLower)
	e.Run("low", "main", cpus(4))
	e.Run("high", "main", cpus(4), e.PriorityOf(10))
	e.WantPreempted("low", "InClusterQueue")
	e.WantEvictions("low")
}
