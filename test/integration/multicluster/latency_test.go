package multicluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// BenchmarkDispatch times Jobs, one after another, from the watch event of the reservation on the manager to that of
// the Job's creation on a worker.
func BenchmarkDispatch(b *testing.B) {
	b.Run("healthy", func(b *testing.B) { benchmarkDispatch(b, false) })
	b.Run("stalled", func(b *testing.B) { benchmarkDispatch(b, true) })
}

func benchmarkDispatch(b *testing.B, stall bool) {
	e, _ := fleet.Serial(b)
	e.Queue("main", "cpu=100k", e.Connect())
	open := func(watcher watch.Interface, err error) <-chan watch.Event {
		e.Must(err)
		b.Cleanup(watcher.Stop)
		return watcher.ResultChan()
	}
	workloads := open(e.Workloads.Watch(e.Ctx, metav1.ListOptions{}))
	var jobs [2]<-chan watch.Event
	for i, w := range e.Workers {
		w.Queue("main", "cpu=100k")
		jobs[i] = open(w.Jobs.Watch(e.Ctx, metav1.ListOptions{}))
	}
	dispatch := func(name string) time.Duration {
		job := e.Job(name, "main")
		var reserved, created time.Time
		for timeout := time.After(time.Minute); reserved.IsZero() || created.IsZero(); {
			var event watch.Event
			select {
			case event = <-workloads:
			case event = <-jobs[0]:
			case event = <-jobs[1]:
			case <-timeout:
				b.Fatalf("Job %s was not dispatched", name)
			}
			switch object := event.Object.(type) {
			case *kueue.Workload:
				if reserved.IsZero() && metav1.IsControlledBy(object, job) && meta.IsStatusConditionTrue(object.Status.Conditions, "QuotaReserved") {
					reserved = time.Now()
				}
			case metav1.Object:
				if created.IsZero() && object.GetName() == name {
					created = time.Now()
				}
			default:
				b.Fatalf("a watch has ended with %v", event)
			}
		}
		// The three clusters share this machine, so the next Job waits until this one runs.
		e.WantRunning(name)
		return created.Sub(reserved)
	}
	dispatch("warm-up")

	other := e.Workers[1]
	var (
		times     []time.Duration
		stalledAt time.Time
	)
	for b.Loop() {
		// The hard case is a worker that still counts as connected, so each stall ends before it can be noticed.
		if stall && time.Since(stalledAt) > 6*time.Second {
			other.Link.Restore()
			e.Settle()
			e.WantCluster(other.ClusterName, "Active", "")
			other.Link.Stall()
			stalledAt = time.Now()
		}
		times = append(times, dispatch(fmt.Sprint("job-", len(times))))
	}
	other.Link.Restore()
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	for unit, rank := range map[string]int{"median-ms": len(times) / 2, "p90-ms": len(times) * 9 / 10, "max-ms": len(times) - 1} {
		b.ReportMetric(float64(times[rank])/float64(time.Millisecond), unit)
	}
}
