package forecast

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/workload"
)

// summary is the name and outcome, the start or the blocker, and each eviction.
func summary(e Estimate) string {
	text := fmt.Sprintf("%s %s", e.Workload.Name, e.Outcome)
	if !e.Start.IsZero() {
		text += fmt.Sprintf(" at %.0f", e.Start.Sub(epoch).Seconds())
	}
	if e.Blocker != nil {
		text += " after " + e.Blocker.Name
	}
	for _, run := range e.Runs {
		if run.Eviction != nil {
			text += fmt.Sprintf(", %s at %.0f", run.Eviction.Reason, run.End.Sub(epoch).Seconds())
			if by := run.Eviction.Preemptor; by != nil {
				text += " by " + by.Name
			}
		}
	}
	return text
}

func with(wl *kueue.Workload, edit func(*kueue.Workload)) *kueue.Workload {
	edit(wl)
	return wl
}

func urgent(wl *kueue.Workload) { wl.Spec.Priority = new(int32(1)) }

// admitted returns the Workload a, which has had a CPU in the queue q since then.
func admitted(since, seconds int, checks ...string) *kueue.Workload {
	wl := newWorkload("a", "q", 1, seconds)
	workload.Reserve(wl, &kueue.Admission{ClusterQueue: "q", PodSetAssignments: []kueue.PodSetAssignment{{
		Name: "main", Count: new(int32(1)), Flavors: map[corev1.ResourceName]string{"cpu": "f"}, ResourceUsage: corev1.ResourceList{"cpu": resource.MustParse("1")},
	}}}, checks, at(since))
	return wl
}

func TestForecasts(t *testing.T) {
	strict := func(spec *kueue.ClusterQueueSpec) { spec.QueueingStrategy = kueue.StrictFIFO }
	preempts := func(spec *kueue.ClusterQueueSpec) {
		spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptLowerPriority}
	}
	stop := func(policy kueue.StopPolicy) func(*kueue.ClusterQueueSpec) {
		return func(spec *kueue.ClusterQueueSpec) { spec.StopPolicy = policy }
	}
	type workloads = []*kueue.Workload
	for name, test := range map[string]struct {
		config           engine.Config
		queues           []metav1.Object
		stored, arrivals workloads
		want             []string
		// cause is part of that of the last Workload.
		cause string
	}{
		"turns": {
			queues: queue("q", 1), stored: workloads{admitted(-10, 60)}, arrivals: workloads{newWorkload("b", "q", 1, 30), newWorkload("c", "q", 1, 0)},
			want: []string{"a Running at -10", "b Waits at 50", "c Waits at 80"}, cause: "too little cpu",
		},
		"the blocker is the job whose end helps": {
			queues: slices.Concat(queue("q", 1), queue("other", 1)), stored: workloads{admitted(-10, 0)},
			arrivals: workloads{newWorkload("x", "other", 1, 0), newWorkload("b", "q", 1, 30), newWorkload("c", "q", 1, 0), newWorkload("d", "q", 1, 5)},
			want:     []string{"a Running at -10", "x Starts at 0", "b Unknown after a", "c Unknown after a", "d Unknown after c"}, cause: "too little cpu",
		},
		"too large, and behind it": {
			queues: queue("q", 1, strict), arrivals: workloads{newWorkload("a", "q", 2, 9), newWorkload("b", "q", 1, 9)},
			want: []string{"a Never", "b Blocked"}, cause: "StrictFIFO",
		},
		"a stored cause that is still true": {
			queues: queue("q", 1), stored: workloads{with(newWorkload("a", "missing", 1, 9), func(wl *kueue.Workload) {
				workload.SetCondition(wl, workload.QuotaReserved, false, workload.ReasonInadmissible, `LocalQueue "missing" does not exist in namespace "ns"`, epoch)
				wl.Status.ResourceRequests = []kueue.PodSetRequest{{Name: "main", Resources: corev1.ResourceList{"cpu": resource.MustParse("1")}}}
			})},
			want: []string{"a Never"}, cause: "does not exist",
		},
		"a victim keeps the time that it has left": {
			queues: queue("q", 1, preempts), stored: workloads{admitted(-10, 60)},
			arrivals: workloads{with(newWorkload("b", "q", 1, 30), urgent), newWorkload("c", "q", 1, 5)},
			want:     []string{"a Waits at 30, Preempted at 0 by b", "b Starts at 0", "c Waits at 80"},
		},
		"a budget is renewed": {
			queues: append(queue("q", 9), budget(1)), arrivals: workloads{newWorkload("a", "q", 1, 3600), newWorkload("b", "q", 1, 3000), newWorkload("c", "q", 1, 3000)},
			want: []string{"a Starts at 0", "b Waits at 2678400", "c Waits at 5097600"}, cause: "0 hours are left",
		},
		"a budget stops a job without a limit": {
			queues: append(queue("q", 1), budget(1)), stored: workloads{admitted(0, 0)}, arrivals: workloads{newWorkload("b", "q", 1, 60)},
			want: []string{"a Running at 0, BudgetSpent at 3600", "b Waits at 2678400"},
		},
		"a budget that a job without a limit never spends": {
			queues: append(queue("q", 1, strict), budget(800)), stored: workloads{admitted(0, 0)}, arrivals: workloads{newWorkload("b", "q", 1, 100*3600)},
			want: []string{"a Running at 0", "b Unknown after a"},
		},
		"overdue": {
			queues: queue("q", 1), stored: workloads{admitted(-99, 60), newWorkload("b", "q", 1, 0)},
			want: []string{"a Running at -99", "b Starts at 0"},
		},
		"a held queue": {
			queues: queue("q", 2, stop(kueue.Hold)), stored: workloads{admitted(-1, 0), newWorkload("b", "q", 1, 0)},
			want: []string{"a Running at -1", "b Blocked"}, cause: "stopPolicy is Hold",
		},
		"a drained queue": {
			queues: queue("q", 1, stop(kueue.HoldAndDrain)), stored: workloads{admitted(-1, 0)},
			want: []string{"a Blocked, ClusterQueueStopped at 0"}, cause: "stopPolicy is HoldAndDrain",
		},
		"deactivated": {
			queues: queue("q", 1), stored: workloads{newWorkload("b", "q", 1, 0), with(admitted(-1, 9), func(wl *kueue.Workload) { wl.Spec.Active = new(false) })},
			want: []string{"b Starts at 0", "a Blocked, Deactivated at 0"}, cause: "deactivated",
		},
		"backoff": {
			queues: queue("q", 1), stored: workloads{with(admitted(-9, 0), func(wl *kueue.Workload) {
				workload.Evict(wl, workload.ReasonPodsReadyTimeout, "", "late", at(-5))
				workload.Release(wl, workload.ReasonPending, "late", at(-5))
				wl.Status.RequeueState = &kueue.RequeueState{RequeueAt: new(metav1.NewTime(at(55)))}
			})},
			want: []string{"a Waits at 55"}, cause: "queued again",
		},
		"a check that asks for a later retry": {
			queues: append(queue("q", 1, func(spec *kueue.ClusterQueueSpec) {
				spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: "budget"}}}
			}), &kueue.AdmissionCheck{
				ObjectMeta: metav1.ObjectMeta{Name: "budget"},
				Status:     kueue.AdmissionCheckStatus{Conditions: []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue}}},
			}),
			stored: workloads{with(admitted(-9, 0, "budget"), func(wl *kueue.Workload) {
				wl.Status.AdmissionChecks[0].State, wl.Status.AdmissionChecks[0].RequeueAfterSeconds = kueue.CheckRetry, new(int32(30))
			})},
			want: []string{"a Waits at 21"}, cause: "queued again",
		},
		"a reservation whose LocalQueue has gone": {
			queues: queue("q", 1)[:2], stored: workloads{admitted(-9, 0, "budget")},
			want: []string{"a Never"}, cause: "does not exist",
		},
		"checks pass and pods are ready": {
			config: engine.Config{BlockAdmission: true}, queues: queue("q", 2),
			stored: workloads{admitted(-9, 20, "budget"), newWorkload("b", "q", 1, 0), newWorkload("c", "q", 1, 0)},
			want:   []string{"a Starts at 0", "b Starts at 0", "c Waits at 20"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := Input{Config: test.config, Now: epoch, Objects: test.queues, Arrivals: test.arrivals}
			var before workloads
			for _, wl := range test.stored {
				in.Objects = append(in.Objects, wl)
			}
			for _, wl := range slices.Concat(test.stored, test.arrivals) {
				before = append(before, wl.DeepCopy())
			}
			forecast, err := Play(t.Context(), in)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, e := range forecast.Estimates {
				got = append(got, summary(e))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if cause := forecast.Estimates[len(got)-1].Cause; !strings.Contains(cause, test.cause) {
				t.Errorf("the cause is %q, want %q in it", cause, test.cause)
			}
			if diff := cmp.Diff(before, slices.Concat(test.stored, test.arrivals)); diff != "" {
				t.Errorf("the input was changed:\n%s", diff)
			}
		})
	}
}

func TestAForecastCanBeCalledOff(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Play(ctx, Input{Now: epoch, Objects: append(queue("q", 1), newWorkload("a", "q", 1, 0))}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkBacklog is a whole forecast: 10,000 Workloads of 1 to 8 CPUs wait for 64.
func BenchmarkBacklog(b *testing.B) {
	in := Input{Now: epoch, Objects: queue("q", 64)}
	for i := range 10_000 {
		in.Objects = append(in.Objects, newWorkload(fmt.Sprintf("w%05d", i), "q", 1+i%8, 60+i*7919%3600))
	}
	b.ReportAllocs()
	for b.Loop() {
		if forecast, err := Play(b.Context(), in); err != nil || forecast.Estimates[9_999].Outcome != Waits {
			b.Fatal("the last has no start", err)
		}
	}
}
