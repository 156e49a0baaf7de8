package pods

import (
	"testing"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// refuseToStop deactivates a Workload, and returns once the operator has tried a write to pod "a" in vain.
func (e env) refuseToStop(workload string, step cluster.Write) (lift func()) {
	e.T.Helper()
	lift = e.Refuse(step.Resource, `request.operation != "CREATE"`)
	e.setActive(workload, false)
	step.Name, step.Code = "a", 403
	e.Eventually("a refused write", func() error { return harness.Differ(len(e.Writes().Like(step)) > 0, true) })
	return lift
}

var (
	marking  = cluster.Write{Verb: "patch", Resource: "pods/status"}
	deleting = cluster.Write{Verb: "delete", Resource: "pods"}
)

// Stopping a group takes several writes, and an outage can come between them.
func TestAMemberThatSucceedsBeforeItIsDeletedCounts(t *testing.T) {
	e := begin(t, "cpu=2")
	e.pod("a", inGroup("group", 2))
	e.pod("b", inGroup("group", 2))
	e.WantPods(2, 0)
	lift := e.refuseToStop("group", deleting)
	e.end("a", 0)
	lift()
	harness.WantGone(e.Env, e.pods, "b")
	e.wantReclaimable(1)

	e.setActive("group", true)
	e.pod("b", inGroup("group", 2))
	e.WantPods(1, 0)
	e.end("b", 0)
	e.WantCondition("group", is("Finished", "Succeeded"))
}

func TestAGroupThatSucceedsBeforeItIsStoppedFinishesAndGoesWithItsPods(t *testing.T) {
	e := begin(t, "cpu=1")
	e.pod("a", inGroup("group", 1))
	e.WantPods(1, 0)
	e.refuseToStop("group", marking)
	e.end("a", 0)
	e.WantCondition("group", is("Finished", "Succeeded"))
	harness.Delete(e.Env, e.pods, "a")
	e.WantWorkloads(0)
}

func TestAPodThatSucceedsBeforeItIsDeletedHasSucceeded(t *testing.T) {
	e := begin(t, "cpu=1")
	e.pod("a")
	e.WantPods(1, 0)
	workload := e.workloadOf("a")
	e.refuseToStop(workload, deleting)
	e.end("a", 0)
	e.WantCondition(workload, is("Finished", "Succeeded"))
}
