package operator_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// Nothing here waits but Settle, so this fails if Settle returns before the delayed writes of a cause or a status.
func TestAnIdleOperatorHasMadeItsDelayedWrites(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=0")
	for i, name := range []string{"first", "second", "third"} {
		e.Job(name, "main")
		e.Settle()
		workloads := e.AllWorkloads()
		e.Must(harness.Differ(len(workloads), i+1))
		for _, wl := range workloads {
			e.Must(harness.Condition{Type: "QuotaReserved", Text: "cpu"}.In(wl.Status.Conditions))
		}
		e.Must(harness.Differ(harness.Get(e, e.Kueue.ClusterQueues(), e.Name("main")).Status.PendingWorkloads, int32(i+1)))
	}
}

func TestOnlyTheLeaderListsItsWork(t *testing.T) {
	e := suite.Serial(t)
	leader := e.Cluster.Operators()[0]
	e.Queue("main", "cpu=1")
	harness.Update(e.Env, e.Workloads, e.BareWorkload("timed", "later", 0).Name, func(wl *kueue.Workload) {
		wl.Spec.MaximumExecutionTimeSeconds = new(int32(600))
	})
	e.LocalQueue("later", "main")
	e.WantCondition("timed", admitted)
	e.Settle()
	pending, err := leader.Pending(e.Ctx, true)
	e.Must(err)
	if !slices.ContainsFunc(pending.Work, func(w cluster.Work) bool {
		return w.Key == e.Namespace+"/timed" && w.State == "Delayed" && time.Until(w.Due).Round(5*time.Minute) == 10*time.Minute
	}) {
		t.Errorf("the Workload's deadline is not among %+v", pending.Work)
	}
	if _, err := start(e.Env, flags()).Pending(e.Ctx, false); !errors.Is(err, cluster.ErrNotLeading) {
		t.Errorf("a standby answers with %v", err)
	}
}
