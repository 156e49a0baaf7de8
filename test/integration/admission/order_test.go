package admission

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestHigherPriorityGoesFirstAndThenTheOlder(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Run("first", "main")
	e.Job("older", "main")
	e.WorkloadOf("older")
	e.Job("newer", "main")
	e.Job("urgent", "main", e.PriorityOf(10))
	e.WantWaiting("newer", "cpu")
	e.WantWaiting("urgent", "cpu")

	e.Finish("first")
	e.Finish("urgent")
	e.WantRunning("older")
	e.WantWaiting("newer", "cpu")
}

func TestBestEffortLetsASmallJobPass(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Run("first", "main")
	e.Job("large", "main", harness.Pods(2), e.PriorityOf(10))
	e.WantWaiting("large", "cpu")
	e.Run("small", "main")
}

func TestStrictFIFOKeepsASmallJobBehindTheHead(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2", harness.StrictFIFO)
	e.Run("first", "main")
	e.Job("large", "main", harness.Pods(2))
	e.WantWaiting("large", "too little cpu")
	e.Job("small", "main")
	e.WantWaiting("small", "StrictFIFO")

	e.Finish("first")
	e.WantRunning("large")
	e.WantWaiting("small", "too little cpu")
	e.Finish("large")
	e.WantRunning("small")
}

func TestABacklogOfGPUWorkloadsDoesNotHoldUpACPUJob(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=100 example.com/gpu=1")
	name := func(i int) string { return fmt.Sprint("gpu-", i) }
	for i := range 100 {
		e.BareWorkload(name(i), "main", int32(1000-i), harness.Requests(fmt.Sprintf("cpu=%dm example.com/gpu=1", 100+i)))
	}
	for i := range 10 {
		e.WantCondition(name(i), harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionTrue})
		finishBare(e, name(i))
		if i == 5 {
			e.Job("cpu-only", "main")
		}
	}
	e.WantRunning("cpu-only")
	e.WantCondition(name(99), harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "example.com/gpu"})
}
