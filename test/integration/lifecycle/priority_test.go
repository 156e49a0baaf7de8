package lifecycle

import (
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestPriorityFollowsItsClassButKeepsAnEdit(t *testing.T) {
	e := suite.Serial(t)
	wantPriority := func(job string, want int32) {
		t.Helper()
		e.Eventually("the priority of "+job, func() error { return harness.Differ(e.WorkloadOf(job).Spec.Priority, &want) })
	}
	setValue := func(class string, value int32) {
		t.Helper()
		harness.Update(e.Env, e.Kueue.WorkloadPriorityClasses(), e.Name(class), func(c *kueue.WorkloadPriorityClass) { c.Value = value })
	}
	e.PriorityClass("a", 10)
	e.PriorityClass("b", 5)
	e.Queue("main", "cpu=1", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.Job("a", "main", e.Priority("a"))
	e.WantRunning("a")
	e.Job("b", "main", e.Priority("b"))
	e.WantWaiting("b", "cpu")

	setValue("a", 1)
	wantPriority("a", 1)
	e.WantRunning("b")

	e.Settle()
	harness.Update(e.Env, e.Workloads, e.WorkloadOf("b").Name, func(wl *kueue.Workload) { wl.Spec.Priority = new(int32(50)) })
	e.Kill()
	setValue("a", 2)
	e.Restart(suite.Operator)
	wantPriority("a", 2)
	e.Settle()
	wantPriority("b", 50)

	setValue("b", 6)
	wantPriority("b", 6)
}
