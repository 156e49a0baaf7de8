package queues

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

var (
	now     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	earlier = now.Add(-time.Hour)
	ready   = engine.Activity{Active: true, Reason: "Ready"}
)

func object(generation int64, finalizers ...string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "main", UID: "1", Generation: generation, Finalizers: finalizers}
}

func deleted(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.DeletionTimestamp = new(metav1.NewTime(now))
	return meta
}

func active(status metav1.ConditionStatus, reason, message string, since time.Time) []metav1.Condition {
	return []metav1.Condition{{Type: "Active", Status: status, Reason: reason, Message: message, ObservedGeneration: 1, LastTransitionTime: metav1.NewTime(since)}}
}

func wantStep(t *testing.T, name string, got, want step) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(step{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func TestFinalizerStep(t *testing.T) {
	for name, tc := range map[string]struct {
		meta  metav1.ObjectMeta
		inUse bool
		want  []string
	}{
		"a new object gets it":              {object(1, "other"), false, []string{"other", workload.Finalizer}},
		"an unused one keeps it":            {object(1, workload.Finalizer), false, nil},
		"a deleted one keeps it while used": {deleted(object(1, workload.Finalizer)), true, nil},
		"and then loses it":                 {deleted(object(1, workload.Finalizer)), false, []string{}},
		"other finalizers stay":             {deleted(object(1, workload.Finalizer, "other")), false, []string{"other"}},
		"a deleted one never gets it":       {deleted(object(1, "other")), true, nil},
	} {
		before := tc.meta.DeepCopy()
		wantStep(t, name, finalizerStep(&tc.meta, func(string) bool { return tc.inUse }), step{finalizers: tc.want})
		if diff := cmp.Diff(before, &tc.meta); diff != "" {
			t.Errorf("%s: the cached object was changed:\n%s", name, diff)
		}
	}
}

func TestClusterQueueStep(t *testing.T) {
	kept := object(1, workload.Finalizer)
	idle := kueue.ClusterQueueStatus{Conditions: active(metav1.ConditionTrue, "Ready", "", earlier)}
	for name, tc := range map[string]struct {
		stored, seen metav1.ObjectMeta
		report       engine.ClusterQueueReport
		want         step
	}{
		"nothing has changed":       {kept, kept, engine.ClusterQueueReport{}, step{}},
		"the finalizer comes first": {object(2), object(1), engine.ClusterQueueReport{}, step{finalizers: []string{workload.Finalizer}}},
		"an edit is not yet seen":   {object(2, workload.Finalizer), kept, engine.ClusterQueueReport{}, step{engineBehind: true}},
		"nor is a deletion":         {deleted(kept), kept, engine.ClusterQueueReport{}, step{engineBehind: true}},
		"deleted and in use":        {deleted(kept), deleted(kept), engine.ClusterQueueReport{WithQuota: 1}, step{}},
		"deleted and empty":         {deleted(kept), deleted(kept), engine.ClusterQueueReport{}, step{finalizers: []string{}}},
		"a new share keeps the time of the condition": {kept, kept, engine.ClusterQueueReport{WeightedShare: new(int64(7))},
			step{status: kueue.ClusterQueueStatus{Conditions: idle.Conditions, FairSharing: &kueue.FairSharingStatus{WeightedShare: 7}}}},
	} {
		tc.report.Object, tc.report.Activity = &kueue.ClusterQueue{ObjectMeta: tc.seen}, ready
		wantStep(t, name, clusterQueueStep(&kueue.ClusterQueue{ObjectMeta: tc.stored, Status: idle}, tc.report, now), tc.want)
	}
}

func TestOnlyAQueueInACohortBorrows(t *testing.T) {
	cpus := func(text string) quota.Amount { return quota.AmountOf(corev1.ResourceCPU, resource.MustParse(text)) }
	usage := engine.Usage{Nominal: cpus("2"), Reserved: cpus("5"), Admitted: cpus("1")}
	usage.Flavor, usage.Resource = "spot", corev1.ResourceCPU
	var report engine.ClusterQueueReport
	report.Usage = []engine.Usage{usage}
	for cohortName, want := range map[string][4]int64{"": {5, 0, 1, 0}, "all": {5, 3, 1, 0}} {
		status := clusterQueueStatus(&kueue.ClusterQueue{Spec: kueue.ClusterQueueSpec{CohortName: cohortName}}, report, now)
		reserved, admitted := status.FlavorsReservation[0].Resources[0], status.FlavorsUsage[0].Resources[0]
		if got := [4]int64{reserved.Total.Value(), reserved.Borrowed.Value(), admitted.Total.Value(), admitted.Borrowed.Value()}; got != want {
			t.Errorf("in cohort %q: reserved, borrowed, admitted and borrowed are %v, want %v", cohortName, got, want)
		}
	}
}

func TestLocalQueueStep(t *testing.T) {
	stored := kueue.LocalQueueStatus{Conditions: active(metav1.ConditionTrue, "Ready", "", earlier), FairSharing: &kueue.LocalQueueFairSharingStatus{}}
	for name, tc := range map[string]struct {
		seen     *kueue.LocalQueue
		activity engine.Activity
		pending  int32
		want     step
	}{
		"nothing has changed":         {&kueue.LocalQueue{ObjectMeta: object(1)}, ready, 0, step{}},
		"the engine has none":         {nil, ready, 0, step{engineBehind: true}},
		"the engine has an older one": {&kueue.LocalQueue{ObjectMeta: object(0)}, ready, 0, step{engineBehind: true}},
		"it stops, and keeps its past usage": {&kueue.LocalQueue{ObjectMeta: object(1)}, engine.Activity{Reason: "Stopped"}, 3,
			step{status: kueue.LocalQueueStatus{Conditions: active(metav1.ConditionFalse, "Stopped", "", now), PendingWorkloads: 3, FairSharing: stored.FairSharing}}},
	} {
		report := engine.LocalQueueReport{Object: tc.seen}
		report.Activity, report.Pending = tc.activity, tc.pending
		wantStep(t, name, localQueueStep(&kueue.LocalQueue{ObjectMeta: object(1), Status: stored}, report, now), tc.want)
	}
}

func TestCohortStep(t *testing.T) {
	stored := &kueue.Cohort{Status: kueue.CohortStatus{FairSharing: &kueue.FairSharingStatus{WeightedShare: 7}}}
	wantStep(t, "the same share", cohortStep(stored, engine.CohortReport{WeightedShare: new(int64(7))}), step{})
	wantStep(t, "no report", cohortStep(stored, engine.CohortReport{}), step{status: kueue.CohortStatus{}})
}

func TestPolicyStep(t *testing.T) {
	policy := &sluice.QueuePolicy{ObjectMeta: object(1), Spec: sluice.QueuePolicySpec{Backfill: true}}
	strict := &kueue.ClusterQueue{ObjectMeta: object(1), Spec: kueue.ClusterQueueSpec{QueueingStrategy: kueue.StrictFIFO}}
	for name, tc := range map[string]struct {
		cq      *kueue.ClusterQueue
		applied *sluice.QueuePolicy
		want    step
	}{
		"no queue": {nil, nil, step{status: sluice.QueuePolicyStatus{Conditions: active(metav1.ConditionFalse, sluice.ReasonClusterQueueNotFound,
			`ClusterQueue "main" does not exist: a QueuePolicy applies to the ClusterQueue of the same name`, now)}}},
		"not yet applied":         {strict, nil, step{engineBehind: true}},
		"an older one is applied": {strict, &sluice.QueuePolicy{ObjectMeta: object(0)}, step{engineBehind: true}},
		"applied": {strict, policy, step{status: sluice.QueuePolicyStatus{Conditions: active(metav1.ConditionTrue, sluice.ReasonReady,
			`Applies to ClusterQueue "main"; backfill replaces its StrictFIFO`, now)}}},
	} {
		wantStep(t, name, policyStep(policy, tc.cq, tc.applied, now), tc.want)
	}
}
