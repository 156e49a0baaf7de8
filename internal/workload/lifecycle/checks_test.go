package lifecycle

import (
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestAdmissionChecks(t *testing.T) {
	play(t, map[string]func(*story){
		"the list follows the queue and the flavor": func(s *story) {
			s.require("b", "spot@spot", "other@reserved", "a@spot@reserved")
			s.checksAre("a=Pending", "b=Pending")
			s.reserve()
			s.wrote()
			s.checksAre("a=Pending", "b=Pending", "spot=Pending")
			s.answer("b", kueue.CheckReady)
			s.require("b", "c")
			s.checksAre("b=Ready", "c=Pending")
			s.shows("Admitted=")
			s.require("b")
			s.shows("Admitted=True")
			s.told("Admitted")
		},
		"a later Pending or new check does not undo admission": func(s *story) {
			s.require("a")
			s.reserve()
			s.answer("a", kueue.CheckReady)
			s.answer("a", kueue.CheckPending)
			s.require("a", "b")
			s.shows("Admitted=True", "Evicted=")
		},
		"Retry evicts, resets and requeues": func(s *story) {
			s.require("a", "b")
			s.reserve()
			s.answer("a", kueue.CheckReady)
			s.answer("b", kueue.CheckReady)
			s.answer("b", kueue.CheckRetry)
			s.wrote(WriteStatus)
			s.told("EvictedDueToAdmissionCheck")
			s.shows("Evicted=True/AdmissionCheck", "QuotaReserved=True")
			s.equal("message", workload.Condition(s.wl, workload.Evicted).Message, "AdmissionCheck b asked for a retry: says b")
			s.checksAre("a=Pending", "b=Pending#1")
			s.jobStops()
			s.shows("Requeued=True/BackoffFinished", "Admitted=False/NoReservationUnsatisfiedChecks")
		},
		"a delay holds up the requeue but not the eviction": func(s *story) {
			s.require("a", "b")
			s.reserve()
			s.check("a").RequeueAfterSeconds, s.check("b").RequeueAfterSeconds = new(int32(90)), new(int32(30))
			s.check("a").State = kueue.CheckRetry
			s.answer("b", kueue.CheckRetry)
			s.shows("Evicted=True/AdmissionCheck")
			s.jobStops()
			s.wait(89)
			s.shows("Requeued=False/AdmissionCheck")
			s.wakesIn(1)
			s.wait(1)
			s.shows("Requeued=True/BackoffFinished")
			s.equal("requeueState", s.wl.Status.RequeueState, (*kueue.RequeueState)(nil))
		},
		"the end of a delay stays in the status until the job has stopped": func(s *story) {
			s.require("a")
			s.reserve()
			s.check("a").RequeueAfterSeconds = new(int32(5))
			s.answer("a", kueue.CheckRetry)
			s.wait(10)
			s.equal("has requeueAt", s.wl.Status.RequeueState != nil && s.wl.Status.RequeueState.RequeueAt != nil, true)
			s.jobStops()
			s.shows("Requeued=True/BackoffFinished")
			s.equal("requeueState", s.wl.Status.RequeueState, (*kueue.RequeueState)(nil))
		},
		"it also ends once another controller has said that the job is not requeued": func(s *story) {
			s.require("a")
			s.reserve()
			s.check("a").RequeueAfterSeconds = new(int32(5))
			s.answer("a", kueue.CheckRetry)
			workload.SetCondition(s.wl, workload.Requeued, false, workload.ReasonAdmissionCheck, "", s.Now)
			s.wait(10)
			s.shows("Requeued=True/BackoffFinished")
		},
		"the retries of a flavor's check add up": func(s *story) {
			s.require("a@spot")
			for range 2 {
				s.reserve()
				s.answer("a", kueue.CheckRetry)
				s.jobStops()
			}
			s.checksAre("a=Pending#2")
			s.require("b")
			s.checksAre("b=Pending")
		},
		"without quota, Retry lasts as long as its delay, if it has one": func(s *story) {
			s.require("a")
			s.answer("a", kueue.CheckRetry)
			s.wrote()
			s.check("a").RequeueAfterSeconds = new(int32(10))
			s.wait(9)
			s.checksAre("a=Retry")
			s.wait(1)
			s.checksAre("a=Pending#1")
			s.shows("Evicted=")
		},
		"Rejected wins over Retry, and reactivation starts afresh": func(s *story) {
			s.require("a", "b")
			s.reserve()
			s.check("a").State = kueue.CheckRetry
			s.answer("b", kueue.CheckRejected)
			s.wrote(WriteStatus, WriteSpec, WriteStatus)
			s.told("AdmissionCheckRejected", "EvictedDueToDeactivatedDueToAdmissionCheck")
			s.shows("Evicted=True/DeactivatedDueToAdmissionCheck", "DeactivationTarget=")
			s.jobStops()
			s.wrote()
			s.answer("b", kueue.CheckRejected)
			s.setActive(true)
			s.shows("Requeued=True/Reactivated", "DeactivationTarget=")
			s.checksAre("a=Pending#1", "b=Pending")
		},
		"a rejection replaces the reason of an earlier eviction": func(s *story) {
			s.require("a")
			s.reserve()
			s.preempt()
			s.jobStops()
			s.answer("a", kueue.CheckRejected)
			s.told("AdmissionCheckRejected")
			s.shows("Evicted=True/DeactivatedDueToAdmissionCheck", "Requeued=False/DeactivatedDueToAdmissionCheck")
		},
	})
}
