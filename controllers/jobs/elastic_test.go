package jobs

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/plans"
)

func elasticFactsOf(t *testing.T, job *jobkind.Job, wl *kueue.Workload) *facts {
	t.Helper()
	workloadsync.MarkSlice(wl, job.Elasticity())
	all := []*kueue.Workload{wl}
	return &facts{
		Planner: plans.Planner(), job: job, wl: wl, own: all, ownership: registry.Ownership{Managed: true},
		elastic: &elasticFacts{chain: workload.ChainOf(all), wanted: job.Sizes()},
	}
}

const wants1000 = "metadata: {annotations: {kueue.x-k8s.io/elastic-job: 'true'}}, spec: {parallelism: 1000}"

func TestAnEvictedGrowthIsLoweredToWhatItGotBeforeItIsReleased(t *testing.T) {
	wl := workloadOf(t, plans.Edits{plans.Admitted, plans.Evicted})
	wl.Spec.PodSets[0].Count, wl.Status.Admission.PodSetAssignments[0].Count = 1000, new(int32(6))
	workload.SetCondition(wl, workload.Grown, true, "ElasticJob", "{}", time.Time{})
	steps, settled := elasticFactsOf(t, readJob(t, wants1000), wl).planChain()
	if settled || len(steps) != 1 || steps[0].Steps()[0].(workloadsync.Update).Want.Spec.PodSets[0].Count != 6 {
		t.Errorf("got the plans %+v, want only one that lowers the count to 6", steps)
	}
}

func TestAJobReturnsAtTheSizeThatItHadEvenIfThatIsNone(t *testing.T) {
	for _, had := range []int32{0, 6} {
		wl := workloadOf(t, plans.Edits{plans.Admitted, plans.Evicted})
		workload.Release(wl, workload.ReasonPending, "", time.Time{})
		wl.Spec.PodSets[0].Count = had
		if got := elasticFactsOf(t, readJob(t, wants1000), wl).request().PodSets[0].Count; got != had {
			t.Errorf("a job that had %d pods asks for %d", had, got)
		}
	}
}

func TestTheExecutorsThatADriverHasLetGoAreNeitherChargedNorLate(t *testing.T) {
	kind, err := builtin.Kind("sparkoperator.k8s.io/sparkapplication")
	if err != nil {
		t.Fatal(err)
	}
	job := readMerged(t, kind, map[string]any{"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication"},
		"{metadata: {name: job, annotations: {kueue.x-k8s.io/elastic-job: 'true'}}, spec: {driver: {}, executor: {instances: 10}, dynamicAllocation: {enabled: true, minExecutors: 2}}}")
	wl := workloadOf(t, nil)
	wl.Spec.PodSets = job.Request().PodSets
	workload.Reserve(wl, &kueue.Admission{PodSetAssignments: []kueue.PodSetAssignment{{Name: "driver"}, {Name: "executor"}}}, nil, plans.Planner().Now.Add(-time.Hour))
	s := &syncer{facts: *elasticFactsOf(t, job, wl)}
	s.followRealSize(s.elastic)
	awaited, _ := s.withGrantedSize(nil)
	if charged := s.elastic.wanted["executor"]; charged != 2 || awaited.PodSets[1].Count != 0 {
		t.Errorf("%d executors are charged and %d awaited, want 2 and 0", charged, awaited.PodSets[1].Count)
	}
}

func TestAPodThatIsMadeEarlyDoesNotTakeTheRoomOfALowerIndex(t *testing.T) {
	const index = batchv1.JobCompletionIndexAnnotation
	now, e := time.Unix(1e9, 0), &elasticFacts{wanted: workload.Counts{"main": 3}}
	add := func(number string) {
		e.pods = append(e.pods, live.NewPod(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: number, CreationTimestamp: metav1.NewTime(now), Labels: map[string]string{workload.PodSetLabel: "main", index: number}},
			Spec:       corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: workload.ElasticGate}}},
		}))
	}
	want := func(after time.Duration, names string, wait time.Duration) {
		t.Helper()
		next, left := e.nextToStart("main", 2, workload.ElasticPodSet{IndexLabel: index}, now.Add(after))
		var got string
		for _, pod := range next {
			got += pod.Name
		}
		if got != names || left != wait {
			t.Errorf("after %s the pods %q start and the rest wait %s, want %q and %s", after, got, left, names, wait)
		}
	}
	add("0")
	add("2")
	want(0, "0", creationSkew)
	want(creationSkew, "02", 0)
	add("1")
	want(0, "01", 0)
}

func TestAGrowthCoversTheChildrenOfAJobThatHasNotAdoptedItYet(t *testing.T) {
	now, replaced, growth := time.Unix(1e9, 0), new(kueue.Workload), new(kueue.Workload)
	replaced.Annotations = map[string]string{workload.ElasticAnnotation: "true"}
	workload.Finish(replaced, workload.ReasonReplaced, "", now)
	workload.Reserve(growth, new(kueue.Admission), nil, now)
	if currentSlice([]*kueue.Workload{replaced}, func(*kueue.Workload) []*kueue.Workload { return []*kueue.Workload{replaced, growth} }) != growth {
		t.Error("the children would be suspended")
	}
}

func TestAGrowthIsNotMissedIfTheCacheShowsItsAdoptionDuringASync(t *testing.T) {
	job := readJob(t, wants1000)
	slice := func(uid types.UID, adopted bool) *kueue.Workload {
		wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{UID: uid, Labels: map[string]string{workload.OriginLabel: "manager"}}}
		if adopted {
			workloadsync.Attach(wl, job, false)
		}
		return wl
	}
	replaced := slice("replaced", true)
	workload.Finish(replaced, workload.ReasonReplaced, "", time.Unix(1e9, 0))
	for _, adopted := range []bool{false, true} {
		all := []*kueue.Workload{replaced, slice("growth", adopted)}
		slicesOf := func(*kueue.Workload) []*kueue.Workload { return all }
		if offeredSlice(job, all[:1], all[:1], slicesOf) != all[1] {
			t.Errorf("with adopted=%t the job seems to have no Workload, and would be stopped", adopted)
		}
		if adopted && offeredSlice(job, all, all, slicesOf) != nil {
			t.Error("the job's own slice is offered to it for ever")
		}
	}
}
