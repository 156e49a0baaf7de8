package lifecycle

import (
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestDefaultRunTime(t *testing.T) {
	reserve := func(s *story) {
		s.reserve()
		workload.SetDefaultRunTime(s.wl, time.Minute, s.Now)
		s.settle()
	}
	play(t, map[string]func(*story){
		"each run gets all of it": func(s *story) {
			reserve(s)
			s.wait(50)
			s.preempt()
			s.jobStops()
			for range 2 {
				reserve(s)
				s.wakesIn(54)
				s.wait(60)
				s.shows("Evicted=True/DeactivatedDueToMaximumExecutionTimeExceeded")
				s.jobStops()
				s.setActive(true)
				s.shows("Requeued=True/Reactivated", workload.RunTimeLimited+"=")
				s.equal("earlier runs", workload.ExecutionTime(s.wl, s.Now), time.Duration(0))
			}
		},
		"waiting for checks does not count": func(s *story) {
			s.require("a")
			reserve(s)
			s.wait(100)
			s.answer("a", kueue.CheckReady)
			s.wakesIn(54)
		},
	})
}

func TestMoreTimeMovesTheLimitAndItsWarning(t *testing.T) {
	s := begin(t)
	s.wl.Spec.MaximumExecutionTimeSeconds = new(int32(36000))
	s.reserve()
	s.wait(34200)
	s.told("TimeLimitNear")
	s.wait(1)
	s.told()

	workload.AnswerTimeRequest(s.wl, &workload.TimeRequest{Text: "1h"}, time.Hour, "", s.Now)
	s.settle()
	s.wakesIn(3599)
	s.wait(3599)
	s.told("TimeLimitNear")
	s.wait(1800)
	s.shows("Evicted=True/DeactivatedDueToMaximumExecutionTimeExceeded")

	s.jobStops()
	s.setActive(true)
	s.reserve()
	s.wakesIn(34200)
}
