package workload

import (
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// The column WAIT and the metrics of waiting all count from this time.
func TestEachPreemptionBeginsANewWait(t *testing.T) {
	wl, now := new(kueue.Workload), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for range 2 {
		Reserve(wl, &kueue.Admission{ClusterQueue: "main"}, nil, now)
		now = now.Add(47 * time.Second)
		Preempt(wl, ReasonInClusterQueue, "Preempted", now)
		Release(wl, ReasonPending, "Preempted", now)
		if since := Condition(wl, Requeued).LastTransitionTime; !Is(wl, Requeued) || !since.Time.Equal(now) {
			t.Errorf("it lost its quota at %s, and waits since %s", now, since)
		}
	}
}

func TestARunThatEndsWithoutAnEvictionIsNoPartOfTheWait(t *testing.T) {
	wl, now := new(kueue.Workload), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	Reserve(wl, &kueue.Admission{ClusterQueue: "main"}, nil, now)
	now = now.Add(10 * time.Hour)
	Release(wl, ReasonOnHold, "Its owner holds it", now)
	if since := QueuedAgainAt(wl); !since.Equal(now) {
		t.Errorf("it lost its quota at %s, and waits since %s", now, since)
	}
	lifted := now.Add(time.Hour)
	LiftHold(wl, lifted)
	Reserve(wl, &kueue.Admission{ClusterQueue: "main"}, nil, lifted.Add(time.Minute))
	if since := QueuedAgainAt(wl); !since.Equal(lifted) {
		t.Errorf("it was released at %s and runs again, and has waited since %s", lifted, since)
	}
}

func TestARunWhoseTimeIsForgottenIsNoPartOfTheWait(t *testing.T) {
	wl, now := new(kueue.Workload), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	Reserve(wl, &kueue.Admission{ClusterQueue: "main"}, nil, now)
	now = now.Add(10 * time.Hour)
	Evict(wl, ReasonDeactivated, CauseOutOfTime, "Out of time", now)
	Release(wl, ReasonPending, "Out of time", now)
	wl.Status.AccumulatedPastExecutionTimeSeconds = nil
	if since := QueuedAgainAt(wl); !since.Equal(now) {
		t.Errorf("it lost its quota at %s, and waits since %s", now, since)
	}
}

func TestClearingAwayThePodsOfAnEndedJobIsNotCountedAsAnEviction(t *testing.T) {
	wl, now := new(kueue.Workload), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	Reserve(wl, &kueue.Admission{ClusterQueue: "main"}, nil, now)
	Finish(wl, ReasonSucceeded, "", now)
	Preempt(wl, ReasonInClusterQueue, "Preempted", now)
	if count := Evictions(wl, ReasonPreempted, ""); !Is(wl, Evicted) || count != 0 {
		t.Errorf("it has %d evictions, and the conditions %v", count, wl.Status.Conditions)
	}
}
