package metrics

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// One Workload lives through these steps, a minute apart. Each is looked at half a minute later.
func TestDelaysFollowAWorkload(t *testing.T) {
	const half = 30 * time.Second
	now := time.Unix(1000, 0)
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now)}}
	set := func(conditionType string, isTrue bool, reason string) func() {
		return func() { workload.SetCondition(wl, conditionType, isTrue, reason, "", now) }
	}
	reserve := func(checks ...string) func() {
		return func() { workload.Reserve(wl, &kueue.Admission{ClusterQueue: "cq"}, checks, now) }
	}
	for _, step := range []struct {
		name string
		do   func()
		want delays
		// assumedToRun says that nothing is amiss if readiness is not reported.
		assumedToRun bool
	}{
		{name: "created", do: func() {}, want: delays{waiting: half}},
		{name: "on hold", do: set(workload.QuotaReserved, false, workload.ReasonOnHold)},
		{name: "given a cause", do: set(workload.QuotaReserved, false, workload.ReasonPending), want: delays{waiting: 5 * half}},
		{name: "reserved", do: reserve("check"), want: delays{unready: half, unreadyCount: 1}},
		{name: "admitted", do: set(workload.Admitted, true, workload.Admitted), want: delays{unready: 3 * half, unreadyCount: 1}, assumedToRun: true},
		{name: "ready", do: set(workload.PodsReady, true, workload.ReasonStarted)},
		{name: "a pod failed", do: set(workload.PodsReady, false, workload.ReasonWaitForRecovery), want: delays{unready: half, unreadyCount: 1}, assumedToRun: true},
		{name: "evicted", do: func() { workload.Evict(wl, workload.ReasonPreempted, "", "", now) }, want: delays{stopping: half}},
		{name: "released", do: func() { workload.Release(wl, workload.ReasonPending, "", now) }, want: delays{waiting: half}},
		{name: "deactivated", do: func() { wl.Spec.Active = new(false) }},
		{name: "admitted again", do: func() { wl.Spec.Active = nil; reserve()() }, want: delays{unready: half, unreadyCount: 1}, assumedToRun: true},
		{name: "deleted", do: func() { wl.DeletionTimestamp = new(metav1.NewTime(now)) }, want: delays{stopping: half}},
		{name: "finished", do: func() { wl.DeletionTimestamp = nil; workload.Finish(wl, workload.ReasonSucceeded, "", now) }},
	} {
		step.do()
		if got := (delays{}).with(wl, true, now.Add(half)); got != step.want {
			t.Errorf("%s: got %+v, want %+v", step.name, got, step.want)
		}
		if step.assumedToRun {
			step.want = delays{}
		}
		if got := (delays{}).with(wl, false, now.Add(half)); got != step.want {
			t.Errorf("%s, with no readiness reported: got %+v, want %+v", step.name, got, step.want)
		}
		now = now.Add(time.Minute)
	}
}
