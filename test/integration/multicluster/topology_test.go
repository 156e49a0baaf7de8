package multicluster

import (
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestTheWorkerPlacesAGangAndTheManagerOnlyWaitsForIt(t *testing.T) {
	e := fleet.Parallel(t)
	e.TopologyFlavor("racks", harness.Rack, harness.Host)
	e.TopologyQueue("main", "racks", "cpu=4", e.Connect())
	placing, plain := e.Workers[0], e.Workers[1]
	placing.TopologyFlavor("racks", harness.Rack, harness.Host)
	placing.TopologyQueue("main", "racks", "cpu=2")
	placing.Node("racks", "r1/a", "cpu=1")
	placing.Node("racks", "r2/b", "cpu=1")
	plain.Queue("main", "cpu=1")
	wantDelayed := func(wl *kueue.Workload, state kueue.DelayedTopologyState) {
		t.Helper()
		given := wl.Status.Admission.PodSetAssignments[0]
		e.Must(harness.Differ([]any{given.DelayedTopologyRequest, given.TopologyAssignment == nil}, []any{state, true}))
	}

	e.Job("gang", "main", harness.Pods(2), harness.Required(harness.Rack))
	waiting := e.WantCondition("gang", isTrue("QuotaReserved", ""))
	placing.WantCondition(waiting.Name, harness.Condition{Type: "QuotaReserved", Status: "False"})
	wantDelayed(e.WorkloadOf("gang"), kueue.DelayedTopologyPending)

	placing.Node("racks", "r2/c", "cpu=1")
	placing.WantHosts("batch.kubernetes.io/job-name=gang", "", map[string]string{"b": "1", "c": "1"})
	wantDelayed(e.WantCondition("gang", isTrue("Admitted", "")), kueue.DelayedTopologyReady)
	e.WantRunning("gang")

	// A worker that places nothing must not leave the manager waiting for an assignment.
	e.Job("anywhere", "main")
	wl := e.WantCondition("anywhere", isTrue("Admitted", ""))
	e.Must(harness.Differ(wl.Status.ClusterName, plain.ClusterName))
}
