package responder

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
	_ "github.com/sluice/sluice/test/fixedseed"
)

// features say what a drawn world may have, beyond cohorts, lendingLimits and two flavors.
type features struct{ nodes, borrowingLimits, caps, strictFIFO, backfill, preemption bool }

func drawQueue(t *rapid.T, w *world, name string, with features) {
	maybe := func(allowed bool, label string) bool { return allowed && rapid.Bool().Draw(t, label) }
	cpus, policy := rapid.Int64Range(1, 5).Draw(t, "quota"), sluice.QueuePolicySpec{}
	w.queue(name, cpus, func(spec *kueue.ClusterQueueSpec) {
		spec.CohortName = rapid.SampledFrom([]string{"all", "inner", ""}).Draw(t, "cohort")
		if maybe(spec.CohortName != "" && with.borrowingLimits, "limited") {
			mayBorrow(rapid.Int64Range(0, 2).Draw(t, "borrowingLimit"))(spec)
		}
		if maybe(spec.CohortName != "", "keeps") {
			mayLend(rapid.Int64Range(0, cpus).Draw(t, "lendingLimit"))(spec)
		}
		if maybe(!with.nodes, "twoFlavors") {
			addFlavor(spec, "g", rapid.Int64Range(0, 3).Draw(t, "secondQuota"))
		}
		if maybe(with.preemption, "preempts") {
			reclaim := rapid.SampledFrom([]kueue.PreemptionPolicy{kueue.PreemptAny, kueue.PreemptLowerPriority, kueue.PreemptNever}).Draw(t, "reclaim")
			spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptLowerPriority, ReclaimWithinCohort: reclaim}
		}
		policy.Backfill = with.backfill
		if maybe(with.strictFIFO, "strict") {
			spec.QueueingStrategy, policy.Backfill = kueue.StrictFIFO, false
		}
	})
	if maybe(with.caps, "capped") {
		policy.PerLocalQueue = &sluice.LocalQueueCaps{MaxRunning: new(int32(2))}
	}
	w.policy(name, policy)
}

// drawWorld returns three queues with some jobs, of which the last is "it" in queue "a".
func drawWorld(t *rapid.T, with features) *world {
	w, queues := newWorld(), []string{"a", "b", "c"}
	if with.nodes {
		w.onRack(func(*corev1.Node) {})
	}
	w.add(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "g"}},
		&kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: "inner"}, Spec: kueue.CohortSpec{ParentName: "all"}})
	for _, name := range queues {
		drawQueue(t, w, name, with)
	}
	run := func(queue, name string) {
		w.run(queue, name, rapid.IntRange(1, 5).Draw(t, "cpus"), rapid.SampledFrom([]int{60, 600, 0}).Draw(t, "limit"), func(wl *kueue.Workload) {
			if with.preemption {
				wl.Spec.Priority = new(rapid.Int32Range(0, 2).Draw(t, "priority"))
			}
		})
	}
	for i := range rapid.IntRange(2, 12).Draw(t, "jobs") {
		run(rapid.SampledFrom(queues).Draw(t, "queue"), fmt.Sprint("job-", i))
	}
	run("a", "it")
	return w
}

// inTheWay returns the rows of all jobs that an answer counts as ahead or as having the quota, of which it names only the first few.
func (r *report) inTheWay(why *api.Why) (rows []int) {
	at := r.find(why.UID)
	if why.Holders.Count > 0 {
		rows = r.holders(&r.rows[at])
	}
	for ahead := range why.Ahead.Count {
		rows = append(rows, at-1-ahead)
	}
	return rows
}

// end ends the jobs of these rows, and returns the report after the engine has decided again.
func (w *world) end(t *rapid.T, r *report, rows ...int) *report {
	for _, at := range rows {
		w.engine.Forget(r.rows[at].Workload)
	}
	w.settle()
	return w.report(t.Context())
}

// overtakenSince reports whether a job has got quota, or has been preempted for one, since an earlier report.
func (r *report) overtakenSince(earlier *report) bool {
	return slices.ContainsFunc(r.rows, func(now row) bool {
		before := earlier.rows[earlier.find(now.Workload.UID)]
		return now.Admission != nil && (before.Admission == nil || workload.Leaving(now.Workload) != workload.Leaving(before.Workload))
	})
}

// followAdvice ends the jobs in the way of "it" until it starts, and returns the reason that it was given first.
func followAdvice(t *rapid.T, w *world) (reason string) {
	r := w.report(t.Context())
	why := r.whyOf("it")
	if why.State == api.Never {
		var others []int
		for at := range r.rows {
			if at != r.find(why.UID) {
				others = append(others, at)
			}
		}
		if after := w.end(t, r, others...); after.whyOf("it").State != api.Never {
			t.Fatalf("it was told %q, but alone it is %q", r.brief("it"), after.brief("it"))
		}
		return string(api.Never)
	}
	for reason = why.Reason; !why.State.HasQuota(); why = r.whyOf("it") {
		after := w.end(t, r, r.inTheWay(why)...)
		// An answer is about one cause. Once that has gone, the job may meet one that is looked at later, or another job may take what was freed.
		next := after.whyOf("it")
		laterCause := next.Reason != why.Reason && slices.Contains([]string{"Nodes", "Backfill", "Preempting"}, next.Reason)
		if why.Reason == "" || next.State == api.Never || !laterCause && !after.overtakenSince(r) {
			t.Fatalf("it was told %q (%s), and after their end %q (%s)", r.brief("it"), why.Cause, after.brief("it"), next.Cause)
		}
		r = after
	}
	return reason
}

func TestEndingTheJobsInTheWayLetsAJobStart(t *testing.T) {
	for wanted, with := range map[string]features{
		"Never": {}, "Cap": {caps: true}, "Nodes": {nodes: true}, "Turn": {strictFIFO: true}, "Backfill": {backfill: true}, "Preempting": {preemption: true},
	} {
		t.Run(wanted, func(t *testing.T) {
			seen := map[string]int{}
			rapid.Check(t, func(t *rapid.T) {
				all := with
				for _, feature := range []*bool{&all.nodes, &all.borrowingLimits, &all.caps, &all.strictFIFO, &all.backfill, &all.preemption} {
					*feature = *feature || rapid.IntRange(0, 2).Draw(t, "also") == 2
				}
				seen[followAdvice(t, drawWorld(t, all))]++
			})
			if seen[wanted] == 0 {
				t.Errorf("the reasons were only %v", seen)
			}
		})
	}
}

func TestWhereQuotaAloneIsInTheWayTheEndOfAnyNamedJobFreesSome(t *testing.T) {
	judged := 0
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, features{})
		r := w.report(t.Context())
		why := r.whyOf("it")
		if why.Holders.Count == 0 {
			return
		}
		ending := rapid.SampledFrom(why.Holders.Items).Draw(t, "ending")
		sameFree := func(a, b api.Need) bool { return a.Free.Cmp(b.Free) == 0 }
		if after := w.end(t, r, r.find(ending.UID)); !after.overtakenSince(r) && slices.EqualFunc(why.Needs, after.whyOf("it").Needs, sameFree) {
			t.Fatalf("it was told %q, but the end of %s frees nothing for it", r.brief("it"), ending.Name)
		}
		judged++
	})
	if judged == 0 {
		t.Error("no job was ever in the way")
	}
}
