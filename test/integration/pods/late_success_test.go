package pods

import (
	"regexp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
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

// evictWithCleanExits runs the group of "a" and "b", and evicts it. Those that are named exit with 0, and the others fail.
func (e env) evictWithCleanExits(clean ...string) {
	e.T.Helper()
	for _, name := range []string{"a", "b"} {
		e.pod(name, inGroup("group", 2), annotation(cluster.StopAfter, "1h"), func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	}
	e.WantPods(2, 0)
	e.setActive("group", false)
	for _, name := range []string{"a", "b"} {
		e.WantTerminating(name)
		if slices.Contains(clean, name) {
			e.end(name, 0)
		} else {
			e.end(name, 143)
		}
		harness.WantGone(e.Env, e.pods, name)
	}
	e.WantCondition("group", isNot("QuotaReserved", ""))
	e.setActive("group", true)
	e.Settle()
	e.WantCondition("group", is("WaitingForReplacementPods", ""))
}

func TestAGroupFinishesThoughOnlyItsFailedPodsAreReplaced(t *testing.T) {
	e := begin(t, "cpu=2")
	e.evictWithCleanExits("a")
	e.pod("b-2", inGroup("group", 2))
	e.WantPods(1, 0)
	e.WantCondition("group", is("PodsReady", ""))
	e.end("b-2", 0)
	e.WantCondition("group", is("Finished", "Succeeded"))
}

func TestAMemberThatExitedCleanlyMayRunAgain(t *testing.T) {
	e := begin(t, "cpu=2")
	e.evictWithCleanExits("a")
	e.pod("b-2", inGroup("group", 2))
	e.WantPods(1, 0)
	e.pod("a-2", inGroup("group", 2))
	e.WantPods(2, 0)
	// Its earlier exit no longer counts.
	e.end("a-2", 1)
	e.end("b-2", 0)
	e.wantReclaimable(1)
	e.WantCondition("group", is("WaitingForReplacementPods", "PodsFailed"))
	e.pod("a-3", inGroup("group", 2))
	e.WantPods(1, 0)
	e.end("a-3", 0)
	e.WantCondition("group", harness.Condition{Type: "Finished", Reason: "Succeeded", Text: "2 of 2"})
}

func TestAGroupWhoseCleanExitsAreReplacedStartsWhole(t *testing.T) {
	e := begin(t, "cpu=2")
	e.evictWithCleanExits("a", "b")
	e.pod("a", inGroup("group", 2))
	e.Settle()
	e.WantPods(0, 1)
	e.pod("b", inGroup("group", 2))
	e.WantPods(2, 0)
}

func TestAGroupWhoseControllerReplacesNoCleanExitFinishesAndFreesItsName(t *testing.T) {
	e := begin(t, "cpu=1")
	owner := harness.Create(e.Env, e.Kube.CoreV1().ConfigMaps(e.Namespace), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}})
	e.pod("a", inGroup("group", 1), annotation(cluster.StopAfter, "1h"), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)}}
	})
	e.WantPods(1, 0)
	e.setActive("group", false)
	e.WantTerminating("a")
	e.end("a", 0)
	e.WantCondition("group", isNot("QuotaReserved", ""))
	// The time for which it was deactivated does not count.
	harness.Update(e.Env, e.Workloads, "group", func(wl *kueue.Workload) {
		const key = "sluice.dev/clean-exits"
		wl.Annotations[key] = regexp.MustCompile(`"at":"\d{4}`).ReplaceAllString(wl.Annotations[key], `"at":"2020`)
	})
	e.setActive("group", true)
	requeued := workload.Condition(e.WantCondition("group", is("Requeued", "")), "Requeued").LastTransitionTime

	e.Within(3*time.Minute, "the Workload to go", func() error { return harness.Differ(len(e.AllWorkloads()), 0) })
	finished := workload.Condition(e.WantEver("group", is("Finished", "Succeeded")), "Finished").LastTransitionTime
	if waited := finished.Sub(requeued.Time); waited < time.Minute {
		t.Errorf("the owner had only %s to replace the pod", waited)
	}
}
