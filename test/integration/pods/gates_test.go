package pods

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestDeletingTheGatedMemberOfAFastGroupLiftsNoGate(t *testing.T) {
	e := begin(t, "cpu=4")
	const approver = "example.com/approver"
	fast := []option{inGroup("group", 4), annotation(prefix+"pod-group-fast-admission", "true")}
	e.pod("gated", append(fast, annotation(gates, approver))...)
	e.WantCondition("group", isNot("QuotaReserved", "AdmissionGated"))
	e.pod("free", fast...)
	e.Eventually("both pods to own the Workload", func() error { return harness.Differ(len(e.WorkloadOf("group").OwnerReferences), 2) })
	harness.Delete(e.Env, e.pods, "gated")
	e.pod("later", fast...)
	e.Settle()
	e.Must(harness.Differ(e.WantCondition("group", isNot("QuotaReserved", "AdmissionGated")).Annotations[gates], approver))

	e.pod("gated", append(fast, annotation(gates, approver))...)
	harness.Update(e.Env, e.pods, "gated", annotation(gates, ""))
	e.WantPods(3, 0)
}

func TestTheMembersOfAGroupShareTheLimitOnGates(t *testing.T) {
	e := begin(t, "cpu=2")
	for _, name := range []string{"a", "b"} {
		var own []string
		for i := range 33 {
			own = append(own, fmt.Sprint("example.com/", name, i))
		}
		e.pod(name, inGroup("group", 2), annotation(gates, strings.Join(own, ",")))
	}
	e.WantEvent("a", "InvalidJob", "66 gates, but may have at most 64")
	e.WantWorkloads(0)
}
