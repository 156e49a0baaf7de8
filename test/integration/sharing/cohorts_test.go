package sharing

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestBorrowingAndLendingLimits(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("a", "cpu=10", e.InCohort("all"), harness.LendingLimit("cpu=4"))
	e.Queue("b", "cpu=6", e.InCohort("all"), harness.BorrowingLimit("cpu=1"))
	e.Queue("c", "cpu=0", e.InCohort("all"))
	for queue, ceiling := range map[string]int{"a": 16, "b": 7, "c": 10} {
		e.Job("beyond-"+queue, queue, cpus(ceiling+1))
		e.WantWaiting("beyond-"+queue, fmt.Sprintf("at most %d cpu", ceiling))
	}
	e.Run("borrows-one", "b", cpus(7))
	e.Run("borrows-the-rest", "c", cpus(3))
	e.Job("finds-nothing-lent", "c")
	e.WantWaiting("finds-nothing-lent", "too little cpu")
	e.Run("uses-what-was-kept", "a", cpus(6))

	e.Finish("borrows-one")
	e.WantRunning("finds-nothing-lent")
}

func TestATreeUnderAnImplicitRoot(t *testing.T) {
	e := suite.Parallel(t)
	e.Cohort("lab", e.InCohort("company"), e.Quota("default", "cpu=2"), harness.BorrowingLimit("cpu=1"))
	e.Cohort("office", e.InCohort("company"))
	e.Queue("clerks", "cpu=4", e.InCohort("office"))
	e.Queue("science", "cpu=1", e.InCohort("lab"))
	e.Run("own-cohort-and-beyond", "science", cpus(4))
	e.Job("more", "science")
	e.WantWaiting("more", "too little cpu")
	e.Run("filing", "clerks", cpus(2))

	harness.Update(e, e.Kueue.Cohorts(), e.Name("lab"), func(cohort *kueue.Cohort) {
		cohort.Spec.ResourceGroups[0].Flavors[0].Resources[0].BorrowingLimit = nil
	})
	e.WantRunning("more")
}

func TestQuotaThatLeavesACohortIsNotLentAnyMore(t *testing.T) {
	e := suite.Parallel(t)
	e.Cohort("all", e.Quota("default", "cpu=1"))
	e.Queue("a", "cpu=4", e.InCohort("all"))
	e.Queue("b", "cpu=4", e.InCohort("all"))
	e.Job("witness", "a", cpus(10))
	e.WantWaiting("witness", "at most 9 cpu")

	harness.Delete(e, e.Kueue.ClusterQueues(), e.Name("b"))
	e.WantWaiting("witness", "at most 5 cpu")
	harness.Delete(e, e.Kueue.Cohorts(), e.Name("all"))
	e.WantWaiting("witness", "at most 4 cpu")
	e.Job("six", "a", cpus(6))
	e.WantWaiting("six", "at most 4 cpu")

	e.ClusterQueue("b", e.Quota("default", "cpu=2"), e.InCohort("all"))
	e.WantRunning("six")
}

func TestAnOwnerGoesBeforeAMoreUrgentBorrower(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("owner", "cpu=1", e.InCohort("all"))
	e.Queue("guest", "cpu=0", e.InCohort("all"))
	e.Run("first", "guest")
	e.Job("urgent", "guest", e.PriorityOf(100))
	e.WantWaiting("urgent", "cpu")
	e.Job("own", "owner")
	e.WantWaiting("own", "cpu")
	e.Finish("first")
	e.WantRunning("own")
	e.WantEvictions()
}

func TestACycleStopsOnlyTheQueuesBelowItAndHeals(t *testing.T) {
	e := suite.Parallel(t)
	e.Cohort("upper", e.InCohort("root"))
	e.Cohort("lower", e.InCohort("upper"))
	e.Queue("below", "cpu=2", e.InCohort("lower"))
	e.Queue("beside", "cpu=1", e.InCohort("root"))
	e.Run("earlier", "below")
	setParent := func(parent string, status metav1.ConditionStatus, reason string) {
		t.Helper()
		harness.Update(e, e.Kueue.Cohorts(), e.Name("upper"), func(cohort *kueue.Cohort) { cohort.Spec.ParentName = e.Name(parent) })
		e.Eventually("the ClusterQueue to say "+reason, func() error {
			queue := harness.Get(e, e.Kueue.ClusterQueues(), e.Name("below"))
			return harness.Condition{Type: "Active", Status: status, Reason: reason}.In(queue.Status.Conditions)
		})
	}

	setParent("lower", metav1.ConditionFalse, "CohortCycle")
	e.Job("later", "below")
	e.WantWaiting("later", "form a cycle")
	e.Run("unaffected", "beside")

	setParent("root", metav1.ConditionTrue, "Ready")
	e.WantRunning("later")
	e.WantEvictions()
}
