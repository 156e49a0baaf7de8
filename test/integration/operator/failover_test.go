package operator_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

var admitted = harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue}

func TestWebhooksAnswerThroughoutARollingRestart(t *testing.T) {
	e := suite.Serial(t)
	start(e.Env, flags())
	ctx, stop := context.WithCancel(e.Ctx)
	var (
		users sync.WaitGroup
		held  atomic.Int64
	)
	defer users.Wait()
	defer stop()
	for range 3 {
		users.Go(func() {
			for ctx.Err() == nil {
				job, err := e.Jobs.Create(e.Ctx, harness.NewJob("tried", "main"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				if err != nil || !*job.Spec.Suspend {
					t.Errorf("after %d Jobs, one was not held: %v", held.Load(), err)
					return
				}
				held.Add(1)
			}
		})
	}
	wantTraffic := func() {
		before := held.Load()
		e.Eventually("more Jobs to be held", func() error { return harness.Differ(held.Load() > before+20 || t.Failed(), true) })
	}
	for range 2 {
		for _, old := range e.Cluster.Operators() {
			wantTraffic()
			start(e.Env, flags())
			e.Must(old.Stop())
		}
	}
	wantTraffic()
	e.Queue("main", "cpu=1")
	e.Run("job", "main")
}

func TestALeaderThatWasFrozenPastItsLeaseWritesNothing(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=0")
	e.BareWorkload("small", "main", 0)
	e.BareWorkload("urgent", "main", 10, harness.Pods(2))
	for _, name := range []string{"small", "urgent"} {
		e.WantCondition(name, harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})
	}
	frozen := e.Restart(flags("--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=1s"))
	wantLog(e.Env, frozen, leading)
	e.Settle()

	// When it wakes, the first thing that the old leader hears is that there is room for small.
	e.Must(frozen.Freeze())
	for _, quota := range []string{"cpu=1", "cpu=2"} {
		e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
			spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = harness.Resources(quota)["cpu"]
		})
	}
	startUnready(e.Env, longLease)
	e.WantCondition("urgent", admitted)
	e.Settle()

	woken := time.Now()
	e.Must(frozen.Thaw())
	wantExit(e.Env, frozen, "lost the Lease")
	e.Settle()
	e.Must(harness.Differ(fmt.Sprint(e.Writes().Like(cluster.Write{At: woken})), "[]"))
	e.Must(harness.Differ(e.WorkloadOf("small").Status.Admission, nil))
}

// BenchmarkFailover times, with the default Lease, the way from a leader's end to the standby's first admission.
func BenchmarkFailover(b *testing.B) {
	for _, end := range []string{"stop", "kill"} {
		b.Run(end, func(b *testing.B) {
			e := suite.Serial(b)
			e.Queue("main", "cpu=1000")
			var total, longest time.Duration
			for b.Loop() {
				leader, _ := pair(e, flags())
				began := time.Now()
				if end == "stop" {
					e.Must(leader.Stop())
				} else {
					leader.Kill()
				}
				awaitAdmission(e.Env, e.BareWorkload(fmt.Sprint("at-", began.UnixNano()), "main", 0))
				total, longest = total+time.Since(began), max(longest, time.Since(began))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total.Seconds()/float64(b.N), "s/failover")
			b.ReportMetric(longest.Seconds(), "s/longest")
		})
	}
}

func awaitAdmission(e *harness.Env, created *kueue.Workload) {
	changes, err := e.Workloads.Watch(e.Ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + created.Name, ResourceVersion: created.ResourceVersion, TimeoutSeconds: new(int64(60)),
	})
	e.Must(err)
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if change.Type == watch.Modified && admitted.In(change.Object.(*kueue.Workload).Status.Conditions) == nil {
			return
		}
	}
	e.T.Fatalf("%s was not admitted", created.Name)
}
