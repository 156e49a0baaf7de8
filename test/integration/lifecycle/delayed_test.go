package lifecycle

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAGangIsPlacedOnTheNodesThatWereProvisioned(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, "podSetUpdates: {nodeSelector: [{key: pool, valueFromProvisioningClassDetail: pool}]}")
	e.TopologyFlavor("racks", harness.Rack, harness.Host)
	e.TopologyQueue("main", "racks", "cpu=2", checked)
	e.Job("gang", "main", harness.Pods(2), harness.Required(harness.Rack))
	wantUnplaced := func() {
		t.Helper()
		e.Settle()
		e.WantSuspended("gang")
		given := e.WantCondition("gang", is("QuotaReserved", "")).Status.Admission.PodSetAssignments[0]
		e.Must(harness.Differ([]any{given.DelayedTopologyRequest, given.TopologyAssignment == nil}, []any{kueue.DelayedTopologyPending, true}))
	}
	// The flavor has no node yet.
	request := a.wantRequest("gang", 1)

	// The old node has room, but is not one of those that the autoscaler reports. These register late.
	e.Node("racks", "r1/old", "cpu=2")
	a.report(request, "", "Provisioned")
	e.WantEvent(e.WorkloadOf("gang").Name, "SecondPassFailed", "")
	wantUnplaced()

	for _, path := range []string{"r2/first", "r2/second"} {
		e.Node("racks", path, "cpu=1", func(node *corev1.Node) { node.Labels["pool"] = "new" })
	}
	e.WantHosts("batch.kubernetes.io/job-name=gang", "", map[string]string{"first": "1", "second": "1"})
	e.Must(harness.Differ(e.WantCondition("gang", is("Admitted", "")).Status.Admission.PodSetAssignments[0].DelayedTopologyRequest, kueue.DelayedTopologyReady))
	newPrometheus(e).want("2", "kueue_pod_scheduling_gate_removal_seconds_count{", `name="kueue.x-k8s.io/topology"`)
}

func TestABookingThatExpiresBeforeThePlacementIsRetried(t *testing.T) {
	e := suite.Parallel(t)
	a, checked := provisioned(e, "retryStrategy: {backoffBaseSeconds: 0}")
	e.TopologyFlavor("racks", harness.Rack, harness.Host)
	e.TopologyQueue("main", "racks", "cpu=1", checked)
	e.Job("job", "main", harness.Required(harness.Rack))
	first := a.wantRequest("job", 1)
	a.report(first, "", "Provisioned")
	a.wantCheck("job", kueue.CheckReady, "")
	a.report(first, "", "Provisioned", "BookingExpired")

	second := a.wantRequest("job", 2)
	e.Node("racks", "r1/late", "cpu=1")
	e.Settle()
	e.WantSuspended("job")
	a.report(second, "", "Provisioned")
	e.WantHosts("batch.kubernetes.io/job-name=job", "", map[string]string{"late": "1"})
	e.Must(harness.Differ(e.PodsOf("job")[0].Annotations[consumes], second))
}
