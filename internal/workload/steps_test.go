package workload

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func admitted(now time.Time) *kueue.Workload {
	wl := &kueue.Workload{}
	Reserve(wl, &kueue.Admission{ClusterQueue: "cq"}, nil, now)
	return wl
}

func TestEvictionKeepsQuotaUntilRelease(t *testing.T) {
	for reason, requeued := range map[string]bool{
		ReasonPreempted: true, ReasonNodeFailures: true, ReasonPodsWanted: true,
		ReasonPodsReadyTimeout: false, ReasonAdmissionCheck: false, ReasonClusterQueueStopped: false, ReasonDeactivated: false,
	} {
		t.Run(reason, func(t *testing.T) {
			now := time.Unix(1000, 0)
			wl := admitted(now)
			Evict(wl, reason, "", "first", now)
			Evict(wl, ReasonLocalQueueStopped, "", "second", now)
			if !HasQuota(wl) || MayRun(wl) {
				t.Errorf("evicted: HasQuota = %t, MayRun = %t", HasQuota(wl), MayRun(wl))
			}
			if diff := cmp.Diff([]kueue.EvictionCount{{Reason: reason, Count: 1}}, wl.Status.SchedulingStats.Evictions); diff != "" {
				t.Errorf("evictions (-want +got):\n%s", diff)
			}
			Release(wl, ReasonPending, "", now.Add(70*time.Second))
			if HasQuota(wl) || Is(wl, Admitted) || Is(wl, Requeued) != requeued || Condition(wl, Requeued).Reason != reason {
				t.Errorf("released: %+v", wl.Status.Conditions)
			}
			if got := ExecutionTime(wl, now.Add(time.Hour)); got != 70*time.Second {
				t.Errorf("ExecutionTime = %v, want 70s", got)
			}
			Reserve(wl, &kueue.Admission{ClusterQueue: "cq"}, nil, now)
			if !MayRun(wl) {
				t.Errorf("reserved again: %+v", wl.Status.Conditions)
			}
		})
	}
}

func TestResetChecks(t *testing.T) {
	now := time.Unix(1000, 0)
	wl := &kueue.Workload{Status: kueue.WorkloadStatus{AdmissionChecks: []kueue.AdmissionCheckState{
		{State: kueue.CheckPending, RetryCount: new(int32(1))},
		{State: kueue.CheckRetry, RetryCount: new(int32(1)), RequeueAfterSeconds: new(int32(5))},
		{State: kueue.CheckReady, RetryCount: new(int32(1)), PodSetUpdates: []kueue.PodSetUpdate{{Name: "main"}}},
	}}}
	ResetChecks(wl, now)
	for i := range wl.Status.AdmissionChecks {
		wl.Status.AdmissionChecks[i].Message = ""
	}
	want := []kueue.AdmissionCheckState{
		{State: kueue.CheckPending, RetryCount: new(int32(1))},
		{State: kueue.CheckPending, RetryCount: new(int32(2)), RequeueAfterSeconds: new(int32(5)), LastTransitionTime: storedTime(now)},
		{State: kueue.CheckPending, LastTransitionTime: storedTime(now)},
	}
	if diff := cmp.Diff(want, wl.Status.AdmissionChecks); diff != "" {
		t.Errorf("checks (-want +got):\n%s", diff)
	}
}

func TestLongMessagesAreCutOnce(t *testing.T) {
	wl, long := &kueue.Workload{}, strings.Repeat("€", 20000)
	Evict(wl, ReasonAdmissionCheck, "", long, time.Time{})
	Release(wl, ReasonPending, "", time.Time{})
	evicted, requeued := Condition(wl, Evicted).Message, Condition(wl, Requeued).Message
	if len(evicted) > longestMessage || !utf8.ValidString(evicted) || requeued != evicted {
		t.Errorf("the message has %d bytes, and %d when repeated", len(evicted), len(requeued))
	}
}
