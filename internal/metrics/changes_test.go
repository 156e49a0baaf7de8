package metrics

import (
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestALeaderCountsOnlyWhatItsCacheDidNotHave(t *testing.T) {
	b := newBench(t, everything)
	b.stopCounting()
	b.submit("seen-by-a-standby")(finish)

	// The handler is told of this only once the replica leads.
	b.submit("late")
	waiting, err := b.workloads.Workloads("ns").Get("late")
	b.must(err)
	finished := workload.EditStatus(waiting)
	finish(finished)
	b.store(finished)
	b.StartCounting()
	b.workloadChanged(waiting, finished)
	b.workloadChanged(nil, finished)
	b.want(`^finished_workloads_total`)

	b.submit("new")(finish)
	b.want(`^finished_workloads_total`, "finished_workloads_total{cq,high} 1")

	// This one took the name of another, and finished, while the watch was down.
	again := finished.DeepCopy()
	again.UID = "again"
	b.store(again)
	b.workloadChanged(finished, again)
	b.workloadChanged(again, again)
	b.workloadChanged(again, nil)
	b.want(`^finished_workloads_total`, "finished_workloads_total{cq,high} 2")
}

func TestWhatAnotherControllerWritesIsCounted(t *testing.T) {
	b := newBench(t, everything)
	change := b.submit("foreign")
	for _, release := range []func(*kueue.Workload){
		func(wl *kueue.Workload) { wl.Status.Admission = nil },
		func(wl *kueue.Workload) {
			workload.SetCondition(wl, workload.QuotaReserved, false, "Pending", "", time.Now())
		},
	} {
		change(reserve)
		change(func(wl *kueue.Workload) {
			workload.SetCondition(wl, workload.Evicted, true, "Maintenance", "", time.Now())
		})
		change(release)
	}
	b.want(`^evicted|eviction_latency`, "evicted_workloads_once_total{cq,high,Maintenance,} 1", "evicted_workloads_total{cq,high,Maintenance,} 2",
		"workload_eviction_latency_seconds{cq,Maintenance} 2")
}

func TestExecutionTimeAddsUpTheRunsOfAJobOnce(t *testing.T) {
	b := newBench(t, everything)
	b.submit("never-admitted")(finish)
	b.shrinkAndReplace()
	change := b.submit("twice")
	change(reserve)
	change(admit)
	change(func(wl *kueue.Workload) {
		wl.Status.AccumulatedPastExecutionTimeSeconds = new(int32(100))
		workload.Finish(wl, workload.ReasonSucceeded, "", workload.RunStart(wl).Add(20*time.Second))
	})
	b.want(`execution`, "execution_time_seconds{cq,high} 1", "local_queue_execution_time_seconds{lq,ns,high} 1")
	families, err := b.registry.Gather()
	b.must(err)
	for _, family := range families {
		if sum := family.GetMetric()[0].GetHistogram().GetSampleSum(); family.GetName() == "kueue_execution_time_seconds" && sum != 120 {
			t.Errorf("it ran for %v s, want 120", sum)
		}
	}
}
