package pods

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func (e env) wantReclaimable(group string, want int32) {
	e.T.Helper()
	e.Eventually("reclaimable pods", func() error {
		var got int32
		for _, pods := range e.WorkloadOf(group).Status.ReclaimablePods {
			got += pods.Count
		}
		return harness.Differ(got, want)
	})
}

func TestAGroupStartsWholeAndEndsWithItsLastSuccess(t *testing.T) {
	e := begin(t, "cpu=4")
	member := inGroup("group", 3)
	e.pod("driver", member, requests("cpu=2"))
	e.pod("worker-a", member)
	e.WantEvent("driver", "ErrWorkloadCompose", "2 of its 3")
	e.WantWorkloads(0)
	e.pod("worker-b", member)
	e.WantPods(3, 0)
	wl := e.WantCondition("group", is("PodsReady", ""))
	e.Must(harness.Differ([]int{len(wl.Spec.PodSets), len(wl.OwnerReferences)}, []int{2, 3}))

	e.pod("worker-excess", member)
	e.WantEvent("worker-excess", "ExcessPodDeleted", "")
	e.pod("stranger", member, requests("cpu=3"))
	e.WantEvent("stranger", "NoMatchingWorkload", "no pod set")
	harness.Delete(e.Env, e.pods, "stranger")

	e.end("worker-a", 1)
	e.WantCondition("group", is("WaitingForReplacementPods", "PodsFailed"))
	e.pod("worker-c", member)
	e.WantCondition("group", isNot("WaitingForReplacementPods", "PodsReady"))
	e.WantPods(3, 0)

	// A member that is deleted the moment it succeeds still counts.
	e.end("worker-b", 0)
	harness.Delete(e.Env, e.pods, "worker-b")
	e.wantReclaimable("group", 1)
	e.pod("next")
	e.WantPods(3, 0)
	e.end("worker-c", 0)
	e.end("driver", 0)
	e.WantCondition("group", is("Finished", "Succeeded"))
}

func TestAnUnretriableGroupEndsWithItsLastPod(t *testing.T) {
	e := begin(t, "cpu=2")
	e.pod("a", inGroup("group", 2), annotation(prefix+"retriable-in-group", "false"))
	e.pod("b", inGroup("group", 2))
	e.WantPods(2, 0)
	e.end("a", 1)
	e.end("b", 0)
	e.WantCondition("group", harness.Condition{Type: "Finished", Reason: "Failed", Text: "1 of 2"})
}

func TestAFastGroupIsAdmittedWithItsFirstPod(t *testing.T) {
	e := begin(t, "cpu=3")
	fast := []option{inGroup("group", 3), annotation(prefix+"pod-group-fast-admission", "true")}
	e.pod("a", fast...)
	e.WantPods(1, 0)
	e.Must(harness.Differ(e.WorkloadOf("group").Spec.PodSets[0].Count, 3))
	e.pod("b", fast...)
	e.WantPods(2, 0)
	// Deleting every member leaves nothing behind.
	harness.Delete(e.Env, e.pods, "a")
	harness.Delete(e.Env, e.pods, "b")
	e.WantWorkloads(0)
}

func TestAnEvictedServingGroupKeepsItsWorkloadAndFreesItsNames(t *testing.T) {
	e := begin(t, "cpu=2")
	create := func() {
		for _, name := range []string{"a", "b"} {
			e.pod(name, inGroup("group", 2), annotation(prefix+"pod-group-serving", "true"), annotation(cluster.StopAfter, "1s"))
		}
	}
	create()
	e.WantPods(2, 0)
	uid := e.WorkloadOf("group").UID
	e.setActive("group", false)
	harness.WantGone(e.Env, e.pods, "a")
	harness.WantGone(e.Env, e.pods, "b")
	e.WantCondition("group", is("WaitingForReplacementPods", "Deactivated"))
	e.setActive("group", true)
	e.Settle()
	e.WantCondition("group", isNot("QuotaReserved", ""))

	create()
	e.WantPods(2, 0)
	e.Must(harness.Differ(e.WorkloadOf("group").UID, uid))
	e.end("a", 0)
	e.WantCondition("group", is("WaitingForReplacementPods", "PodsFailed"))
	harness.Delete(e.Env, e.Workloads, "group")
	e.WantWorkloads(0)
	e.WantPods(0, 0)
}

func TestAGroupsLabelsAreUnitedOnceTheyAgree(t *testing.T) {
	e := begin(t, "cpu=3")
	member := inGroup("group", 3)
	e.pod("a", member, label("team", "red"))
	e.pod("b", member, label("project", "x"), label("other", "y"))
	e.pod("c", member, label("team", "blue"))
	for _, pod := range []string{"a", "c"} {
		event := e.WantEvent(pod, "ErrWorkloadCompose", `label team: it is "red" on a and "blue" on c`)
		e.Must(harness.Differ(event.Type, corev1.EventTypeWarning))
	}
	e.WantWorkloads(0)
	e.WantPods(0, 3)

	harness.Update(e.Env, e.pods, "c", label("team", "red"))
	e.WantPods(3, 0)
	harness.Update(e.Env, e.pods, "a", label("team", "green"))
	e.end("b", 1)
	e.pod("d", member, label("project", "z"))
	e.WantPods(3, 0)
	e.Settle()
	e.Must(harness.Differ(e.WorkloadOf("group").Labels, map[string]string{"team": "red", "project": "x"}))
}

func TestAGroupIsGatedWhileAnyMemberIs(t *testing.T) {
	e := begin(t, "cpu=2")
	e.pod("a", inGroup("group", 2))
	e.pod("b", inGroup("group", 2), annotation(gates, "example.com/approver"))
	e.WantCondition("group", isNot("QuotaReserved", "AdmissionGated"))
	harness.Update(e.Env, e.pods, "b", annotation(gates, ""))
	e.WantPods(2, 0)
}

func TestAGroupThatCannotHaveAWorkloadSaysWhy(t *testing.T) {
	e := begin(t, "cpu=1")
	e.pod("a", inGroup("split", 2))
	e.pod("b", inGroup("split", 2), label(harness.QueueLabel, "other"))
	e.WantEvent("b", "ErrWorkloadCompose", `"main" on a and "other" on b`)

	e.BareWorkload("taken", "missing", 0)
	e.pod("c", inGroup("taken", 1))
	e.WantEvent("c", "WorkloadNameConflict", "taken")

	for i := range 19 {
		e.pod(fmt.Sprintf("role-%02d", i), inGroup("varied", 19), requests(fmt.Sprintf("cpu=%dm", i+1)))
	}
	e.WantEvent("role-00", "ErrWorkloadCompose", "at most 18")
	e.WantPods(0, 22)
	e.WantWorkloads(1)
}

func TestAPodWithKueuesFinalizerCanBeDeleted(t *testing.T) {
	e := begin(t, "cpu=1")
	e.pod("old", inGroup("group", 1), func(pod *corev1.Pod) {
		pod.Finalizers = []string{prefix + "managed"}
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: prefix + "admission"}, {Name: prefix + "topology"}}
	})
	e.WantPods(1, 0)
	harness.Delete(e.Env, e.pods, "old")
	e.WantPods(0, 0)
	e.WantWorkloads(0)
}
