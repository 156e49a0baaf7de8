package lifecycle

import (
	"math"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func podsReady() *PodsReady {
	return &PodsReady{Timeout: 300 * time.Second, RecoveryTimeout: 20 * time.Second, BackoffBase: time.Minute, BackoffMax: time.Hour}
}

func TestQueuesThatAdmitNoMore(t *testing.T) {
	for name, tc := range map[string]struct {
		change        func(*story)
		why, eviction string
	}{
		"LocalQueue held":      {func(s *story) { s.LocalQueue.Spec.StopPolicy = kueue.Hold }, "LocalQueue lq is stopped", ""},
		"LocalQueue missing":   {func(s *story) { s.LocalQueue = nil }, "LocalQueue lq does not exist", ""},
		"LocalQueue deleted":   {func(s *story) { s.LocalQueue.DeletionTimestamp = &metav1.Time{} }, "LocalQueue lq is being deleted", ""},
		"ClusterQueue held":    {func(s *story) { s.ClusterQueue.Spec.StopPolicy = kueue.Hold }, "ClusterQueue cq is stopped", ""},
		"ClusterQueue missing": {func(s *story) { s.ClusterQueue = nil }, "ClusterQueue cq does not exist", ""},
		"ClusterQueue deleted": {func(s *story) { s.ClusterQueue.DeletionTimestamp = &metav1.Time{} }, "ClusterQueue cq is being deleted", ""},
		"ClusterQueue drained": {func(s *story) { s.ClusterQueue.Spec.StopPolicy = kueue.HoldAndDrain }, "ClusterQueue cq is stopped", "True/ClusterQueueStopped"},
		"both drained": {func(s *story) {
			s.LocalQueue.Spec.StopPolicy, s.ClusterQueue.Spec.StopPolicy = kueue.HoldAndDrain, kueue.HoldAndDrain
		}, "LocalQueue lq is stopped", "True/LocalQueueStopped"},
	} {
		play(t, map[string]func(*story){
			name + "/waiting": func(s *story) {
				tc.change(s)
				s.settle()
				s.wrote()
			},
			name + "/reserved": func(s *story) {
				s.require("a")
				s.reserve()
				tc.change(s)
				s.answer("a", kueue.CheckReady)
				s.shows("QuotaReserved=False/Inadmissible", "Admitted=", "Evicted=", "Requeued=")
				s.equal("message", workload.Condition(s.wl, workload.QuotaReserved).Message, tc.why)
			},
			name + "/admitted": func(s *story) {
				s.reserve()
				tc.change(s)
				s.settle()
				s.shows("QuotaReserved=True", "Admitted=True", "Evicted="+tc.eviction)
			},
		})
	}
}

func TestDrainedWorkloadsReturn(t *testing.T) {
	local := func(s *story) *kueue.StopPolicy { return &s.LocalQueue.Spec.StopPolicy }
	cluster := func(s *story) *kueue.StopPolicy { return &s.ClusterQueue.Spec.StopPolicy }
	for name, tc := range map[string]struct {
		policy func(*story) *kueue.StopPolicy
		change func(*story)
		want   string
	}{
		"LocalQueue still held":   {local, func(s *story) { *local(s) = kueue.Hold }, "False/LocalQueueStopped"},
		"LocalQueue resumed":      {local, func(s *story) { *local(s) = kueue.StopPolicyNone }, "True/LocalQueueRestarted"},
		"ClusterQueue still held": {cluster, func(s *story) { *cluster(s) = kueue.Hold }, "False/ClusterQueueStopped"},
		"ClusterQueue resumed":    {cluster, func(s *story) { *cluster(s) = kueue.StopPolicyNone }, "True/ClusterQueueRestarted"},
		"moved to another queue":  {cluster, func(s *story) { s.ClusterQueue = &kueue.ClusterQueue{} }, "True/ClusterQueueRestarted"},
		"moved to a missing one":  {local, func(s *story) { s.LocalQueue, s.ClusterQueue = nil, nil }, "True/LocalQueueRestarted"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.reserve()
			*tc.policy(s) = kueue.HoldAndDrain
			s.settle()
			s.jobStops()
			tc.change(s)
			s.settle()
			s.shows("Requeued=" + tc.want)
		})
	}
}

func TestPodsReady(t *testing.T) {
	play(t, map[string]func(*story){
		"a limit of 2 gives waits of 60 and 120 s, then deactivates": func(s *story) {
			s.policy.PodsReady = podsReady()
			s.policy.PodsReady.BackoffLimit = new(int32(2))
			for i, wait := range []int{60, 120} {
				s.reserve()
				s.wakesIn(300)
				s.wait(300)
				s.told("EvictedDueToPodsReadyTimeout")
				s.jobStops()
				s.shows("Requeued=False/PodsReadyTimeout")
				s.wakesIn(wait)
				s.wait(wait)
				s.shows("Requeued=True/BackoffFinished")
				s.equal("requeueState", *s.wl.Status.RequeueState, kueue.RequeueState{Count: new(int32(i + 1))})
			}
			s.reserve()
			s.wait(300)
			s.shows("Evicted=True/DeactivatedDueToRequeuingLimitExceeded")
			s.equal("requeueState", s.wl.Status.RequeueState, (*kueue.RequeueState)(nil))
			s.equal("evictions", s.wl.Status.SchedulingStats.Evictions, []kueue.EvictionCount{
				{Reason: "PodsReadyTimeout", UnderlyingCause: "WaitForStart", Count: 2},
				{Reason: "Deactivated", UnderlyingCause: "RequeuingLimitExceeded", Count: 1},
			})
			s.jobStops()
			s.setActive(true)
			s.shows("Requeued=True/Reactivated")
		},
		"the wait stops growing at its maximum": func(s *story) {
			s.policy.PodsReady = podsReady()
			s.wl.Status.RequeueState = &kueue.RequeueState{Count: new(int32(math.MaxInt32 - 1))}
			s.reserve()
			s.wait(300)
			s.wakesIn(3600)
		},
		"recovery has its own timeout": func(s *story) {
			s.policy.PodsReady = podsReady()
			s.reserve()
			s.podsAre(true, workload.ReasonStarted)
			s.wait(1000)
			s.podsAre(false, workload.ReasonWaitForRecovery)
			s.wakesIn(20)
			s.wait(20)
			s.equal("evictions", s.wl.Status.SchedulingStats.Evictions, []kueue.EvictionCount{{Reason: "PodsReadyTimeout", UnderlyingCause: "WaitForRecovery", Count: 1}})
			s.jobStops()
			s.wait(60)
			s.reserve()
			s.wakesIn(300)
		},
		"a recovery timeout of zero is none": func(s *story) {
			s.policy.PodsReady = podsReady()
			s.policy.PodsReady.RecoveryTimeout = 0
			s.reserve()
			s.podsAre(false, workload.ReasonWaitForRecovery)
			s.wait(1 << 20)
			s.wrote()
		},
		"the timeout starts at admission, not at reservation": func(s *story) {
			s.policy.PodsReady = podsReady()
			s.require("a")
			s.reserve()
			s.wait(1000)
			s.answer("a", kueue.CheckReady)
			s.wakesIn(300)
		},
	})
}

func TestTimeCanRunOutWhileAJobStops(t *testing.T) {
	s := begin(t)
	s.wl.Spec.MaximumExecutionTimeSeconds = new(int32(100))
	s.reserve()
	s.wait(90)
	s.preempt()
	s.wait(30)
	s.jobStops()
	s.shows("Requeued=False/DeactivatedDueToMaximumExecutionTimeExceeded")

	s.setActive(true)
	s.reserve()
	s.wakesIn(90)
}

func TestMaximumExecutionTime(t *testing.T) {
	s := begin(t)
	s.wl.Spec.MaximumExecutionTimeSeconds = new(int32(100))
	s.reserve()
	s.wait(70)
	s.preempt()
	s.jobStops()
	s.wait(500)
	s.reserve()
	s.wakesIn(20)
	s.wait(20)
	s.told("TimeLimitNear")
	s.wakesIn(10)
	s.wait(10)
	s.told("MaximumExecutionTimeExceeded", "EvictedDueToDeactivatedDueToMaximumExecutionTimeExceeded")
	s.shows("Finished=")
	s.equal("active", workload.Active(s.wl), false)

	s.jobStops()
	s.setActive(true)
	s.reserve()
	s.wakesIn(90)
}
