package pods

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func (e env) wantReclaimable(want int32) {
	const group = "group"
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
	e.wantReclaimable(1)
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
	harness.Delete(e.Env, e.pods, "a")
	harness.WantGone(e.Env, e.pods, "a")
	e.end("b", 0)
	e.WantCondition("group", harness.Condition{Type: "Finished", Reason: "Failed", Text: "1 of 2"})
}

func TestAFastGroupIsAdmittedWithItsFirstPod(t *testing.T) {
	e := begin(t, "cpu=3")
	fast := []option{inGroup("group", 3), annotation(prefix+"pod-group-fast-admission", "true")}
	e.pod("a", fast...)
	e.WantPods(1, 0)
	e.Must(harness.Differ(e.WorkloadOf("group").Spec.PodSets[0].Count, 3))
	e.pod("b", append(fast, annotation(gates, "example.com/approver"))...)
	e.WantEvent("b", "AdmissionGated", gates)
	e.WantPods(1, 1)
	harness.Update(e.Env, e.pods, "b", annotation(gates, ""))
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
	keeper := harness.Create(e.Env, e.Kube.CoreV1().ConfigMaps(e.Namespace), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "keeper"}})
	other := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: keeper.Name, UID: keeper.UID}
	harness.Update(e.Env, e.Workloads, "group", func(wl *kueue.Workload) { wl.OwnerReferences = append(wl.OwnerReferences, other) })
	e.setActive("group", false)
	harness.WantGone(e.Env, e.pods, "a")
	harness.WantGone(e.Env, e.pods, "b")
	evicted := e.WantCondition("group", is("WaitingForReplacementPods", "Deactivated"))
	e.Must(harness.Differ(evicted.OwnerReferences, []metav1.OwnerReference{other}))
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

// evictedGroup runs the group of w0, w1 and w2, of which the first so many succeed. Then it evicts the group,
// deletes what is left of it and lets its Workload be queued again.
func (e env) evictedGroup(successes int32) *kueue.Workload {
	e.T.Helper()
	for i := range 3 {
		e.pod(fmt.Sprint("w", i), inGroup("group", 3))
	}
	e.WantPods(3, 0)
	for i := range successes {
		e.end(fmt.Sprint("w", i), 0)
		e.wantReclaimable(i + 1)
		harness.Delete(e.Env, e.pods, fmt.Sprint("w", i))
	}
	e.setActive("group", false)
	e.WantPods(0, 0)
	e.WantCondition("group", isNot("QuotaReserved", ""))
	e.setActive("group", true)
	return e.WantCondition("group", is("WaitingForReplacementPods", ""))
}

func TestAMemberThatHasSucceededDoesNotRunAgain(t *testing.T) {
	e := begin(t, "cpu=3")
	uid := e.evictedGroup(1).UID
	e.pod("w0", inGroup("group", 3))
	e.WantEvent("w0", "ExcessPodDeleted", "succeeded")
	e.pod("w1", inGroup("group", 3))
	e.pod("w2", inGroup("group", 3))
	e.WantPods(2, 0)
	e.end("w1", 0)
	e.end("w2", 0)
	e.Must(harness.Differ(e.WantCondition("group", is("Finished", "Succeeded")).UID, uid))
}

func TestANewGroupUnderAnEvictedGroupsNameStartsWhole(t *testing.T) {
	for successes := range int32(2) {
		t.Run(fmt.Sprint(successes, " had succeeded"), func(t *testing.T) {
			e := begin(t, "cpu=5")
			uid := e.evictedGroup(successes).UID
			for i := range 4 {
				e.pod(fmt.Sprint("w", i), inGroup("group", 5))
			}
			e.WantEvent("w3", "NoMatchingWorkload", "")
			e.WantPods(0, 4)
			e.pod("w4", inGroup("group", 5))
			e.WantPods(5, 0)
			e.Must(harness.Differ(e.WorkloadOf("group").UID == uid, successes == 0))
		})
	}
}

func TestAPrebuiltGroupNeverWaitsForMissingPods(t *testing.T) {
	e := begin(t, "cpu=2")
	member := func(group string) []option {
		return []option{inGroup(group, 2), label(prefix+"prebuilt-workload-name", group), annotation(prefix+"role-hash", "main")}
	}
	e.BareWorkload("group", "main", 0, harness.Pods(2))
	e.pod("a", member("group")...)
	e.WantPods(1, 0)
	e.setActive("group", false)
	e.WantPods(0, 0)
	e.WantCondition("group", isNot("QuotaReserved", ""))
	e.setActive("group", true)
	e.WantCondition("group", is("Admitted", ""))
	e.pod("a", member("group")...)
	e.WantPods(1, 0)

	e.Job("job", "missing")
	e.pod("b", member(e.WorkloadOf("job").Name)...)
	e.WantEvent("b", "WorkloadNameConflict", "another job")
}

func TestUnequalPodsOfOneRoleStartTogetherOrNotAtAll(t *testing.T) {
	e := begin(t, "cpu=12 example.com/gpu=6")
	member := func(name, group string, total int, amounts string) {
		e.pod(name, inGroup(group, total), annotation(prefix+"role-hash", "worker"), func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: harness.Resources(amounts)}
		})
	}
	const moreCPU, moreDevices, why = "cpu=4 example.com/gpu=1", "cpu=1 example.com/gpu=2", "each asks for more of something than the other"
	member("split-0", "split", 2, moreCPU)
	member("split-1", "split", 2, moreDevices)
	e.WantEvent("split-0", "ErrWorkloadCompose", why)
	e.WantWorkloads(0)

	// A third pod that asks for as much as both is charged for all, and fills the queue.
	member("whole-0", "whole", 3, moreCPU)
	member("whole-1", "whole", 3, moreDevices)
	member("whole-2", "whole", 3, "cpu=4 example.com/gpu=2")
	e.WantPods(3, 2)
	e.WantCharged("whole", "default", "cpu=12 example.com/gpu=6")

	// This group has its Workload before its pods come to differ.
	member("late-0", "late", 2, moreCPU)
	member("late-1", "late", 2, moreCPU)
	e.WantCondition("late", waitsFor("too little"))
	harness.Delete(e.Env, e.pods, "late-1")
	member("late-2", "late", 2, moreDevices)
	e.WantCondition("late", waitsFor(why))
	for _, name := range []string{"whole-0", "whole-1", "whole-2"} {
		e.end(name, 0)
	}
	e.WantCondition("whole", is("Finished", "Succeeded"))
	e.Settle()
	e.WantPods(0, 4)
}

func TestAPodThatExistsIsNotHeldToANewLimitRange(t *testing.T) {
	e := begin(t, "cpu=2")
	e.pod("first", requests("cpu=2"))
	e.WantPods(1, 0)
	e.pod("second", requests("cpu=2"))
	e.WantCondition(e.workloadOf("second"), waitsFor("too little"))
	harness.Create(e.Env, e.Kube.CoreV1().LimitRanges(e.Namespace), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "new"},
		Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Max: harness.Resources("cpu=1 memory=1Gi")}}},
	})
	e.Job("job", "main", harness.Requests("cpu=2"))
	e.WantWaiting("job", `LimitRange "new"`)
	e.end("first", 0)
	e.WantCharged(e.workloadOf("second"), "default", "cpu=2")
}

func TestTheLongestNamesWork(t *testing.T) {
	e := begin(t, "cpu=3")
	single, member, group := strings.Repeat("s", 253), strings.Repeat("m", 253), strings.Repeat("g", 253)
	e.pod(single)
	e.pod(member, annotation(prefix+"pod-group-name", group), annotation(prefix+"pod-group-total-count", "1"), annotation(prefix+"role-hash", strings.Repeat("r", 63)))
	// The name and a revision's hash must fit in a label.
	e.statefulSet(strings.Repeat("d", 52), 1)
	e.WantPods(3, 0)
	e.WantEvent(single, "Started", "")
	e.end(member, 0)
	e.WantCondition(group, is("Finished", "Succeeded"))
	e.setActive(e.workloadOf(single), false)
	e.WantPods(1, 0)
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
	harness.Delete(e.Env, e.pods, "b")
	short := e.WantCondition("group", is("WaitingForReplacementPods", ""))
	e.Must(harness.Differ(short.Annotations[gates], "example.com/approver"))
	e.pod("b", inGroup("group", 2), annotation(gates, "example.com/approver"))
	whole := e.WantCondition("group", isNot("WaitingForReplacementPods", ""))
	e.Must(harness.Differ(whole.Annotations[gates], "example.com/approver"))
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

func TestAGroupLeavesAnotherWorkloadOfItsNameAlone(t *testing.T) {
	e := begin(t, "cpu=4")
	e.BareWorkload("bare", "main", 0)
	e.Run("job", "main")
	taken := []*kueue.Workload{e.WantCondition("bare", is("Admitted", "")), e.WantCondition("job", is("PodsReady", ""))}
	for i, wl := range taken {
		pod := e.pod(fmt.Sprint("member-", i), inGroup(wl.Name, 1))
		e.WantEvent(pod.Name, "WorkloadNameConflict", wl.Name)
	}
	e.WantPods(1, 2)
	// Nor does a group end that Workload when its last pod goes.
	harness.Delete(e.Env, e.pods, "member-1")
	e.Settle()
	for _, wl := range taken {
		e.Must(harness.Differ(harness.Get(e.Env, e.Workloads, wl.Name).ResourceVersion, wl.ResourceVersion))
	}
	harness.Delete(e.Env, e.Workloads, "bare")
	e.WantPods(2, 0)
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
