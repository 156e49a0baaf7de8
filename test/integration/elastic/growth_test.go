package elastic

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAJobGrowsAsFarAsItFitsAndShrinksWithoutARestart(t *testing.T) {
	e := begin(t, "cpu=10")
	e.Run("other", "main", harness.Requests("cpu=4"))
	three := e.run(3, 0)
	first := e.WorkloadOf("job")

	e.Scale("job", 8)
	six := e.wantSize(6, 2)
	e.WantSurvivors(three, six)
	e.wantIndexes("0", "1", "2", "3", "4", "5")
	e.wantUsed("10")
	growth, current := e.WantGrowth(waitsFor("cpu")), e.WorkloadOf("job")
	e.Must(harness.Differ(
		[]string{growth.Annotations[harness.ElasticKey], growth.Annotations["kueue.x-k8s.io/workload-slice-name"], growth.Annotations["kueue.x-k8s.io/workload-slice-replacement-for"]},
		[]string{"true", first.Name, e.Namespace + "/" + current.Name}))
	e.WantCondition(first.Name, is("Finished", "WorkloadSliceReplaced"))
	e.WantEvent(first.Name, "WorkloadSliceReplaced", current.Name)
	e.WantCondition("job", is("PodsReady", ""))

	e.wantSaid("why job/job", "job/job is running", "quota for 6 of 8 pods", "job/other")
	e.Must(harness.Differ(strings.Count(e.wantSaid("jobs -o wide", "job/job", "6 of 8"), "job/job"), 1))

	e.Finish("other")
	eight := e.wantSize(8, 0)
	e.WantSurvivors(six, eight)
	e.Scale("job", 2)
	e.WantSurvivors(eight, e.wantSize(2, 0))
	e.wantUsed("2")
	e.Scale("job", 4)
	e.wantSize(4, 0)
	e.wantUsed("4")
	e.WantEvictions()
	e.Must(harness.Differ(len(e.Events("job", "Stopped")), 0))

	harness.Delete(e.Env, e.Jobs, "job")
	e.WantWorkloads(1)
}

func TestAGrowthThatIsNoLongerWantedEnds(t *testing.T) {
	e := begin(t, "cpu=2")
	e.run(2, 0)
	e.Scale("job", 5)
	growth := e.WantGrowth(waitsFor("cpu"))
	e.wantSize(2, 3)
	e.Scale("job", 2)
	e.WantCondition(growth.Name, is("Finished", "OutOfSync"))
	e.wantSize(2, 0)
}

func TestAWaitingJobIsResizedInPlace(t *testing.T) {
	e := begin(t, "cpu=2")
	e.Job("job", "main", harness.Elastic(5, 0))
	waiting := e.WantWaiting("job", "cpu")
	e.Scale("job", 2)
	e.wantSize(2, 0)
	e.Must(harness.Differ(e.WorkloadOf("job").UID, waiting.UID))
}

// In kueue#11327 this left two admitted slices, and in kueue#11977 pods were ungated beyond the grant. The closing checks find either.
func TestRapidScalingLeavesOneSliceAndFewFinishedOnes(t *testing.T) {
	e := begin(t, "cpu=12")
	e.run(1, 0)
	for _, size := range []int32{3, 20, 2, 9, 4, 15, 1, 6} {
		e.Scale("job", size)
	}
	// The Job controller chooses which pods a shrink ends, and may still be at it.
	e.Outlast(time.Second)
	first := e.wantSize(6, 0)
	for size := 7; size <= 12; size++ {
		e.Scale("job", int32(size))
		e.WantSurvivors(first, e.wantSize(size, 0))
	}
	e.wantUsed("12")
	e.WantWorkloads(6)
}

func TestAGrowthPreempts(t *testing.T) { // kueue#6969
	e := begin(t, "cpu=4")
	e.Run("low", "main", harness.Requests("cpu=2"))
	two := e.run(2, 0, e.PriorityOf(5))
	e.Scale("job", 4)
	e.WantSurvivors(two, e.wantSize(4, 0))
	e.WantEvictions("low")
}

// In kueue#14139 new pods stayed gated once the first slice was gone, and in kueue#12994 its name in the template ended the job.
func TestAJobOutlivesItsFirstSlice(t *testing.T) {
	e := begin(t, "cpu=4")
	e.run(1, 0)
	first := e.WorkloadOf("job").Name
	e.Scale("job", 2)
	two := e.wantSize(2, 0)
	harness.Delete(e.Env, e.Workloads, first)
	harness.WantGone(e.Env, e.Workloads, first)
	e.Scale("job", 3)
	e.WantSurvivors(two, e.wantSize(3, 0))

	e.wantSaid("hold job/job", "held")
	e.WantSuspended("job")
	e.wantUsed("0")
	e.wantSaid("release job/job", "released")
	e.wantSize(3, 0)
	e.wantUsed("3")
}

func TestAJobWhoseWorkloadIsDeletedStopsAndQueuesAgain(t *testing.T) {
	e := begin(t, "cpu=2")
	before := e.run(2, 0)
	e.Scale("job", 3)
	e.WantGrowth(waitsFor("cpu"))
	e.Job("next", "main", harness.Requests("cpu=2"))
	e.WantWaiting("next", "cpu")
	harness.Delete(e.Env, e.Workloads, e.WorkloadOf("job").Name)
	e.WantRunning("next")
	e.WantWaiting("job", "")
	e.Scale("job", 2)
	e.Finish("next")
	e.Must(harness.Differ(e.wantSize(2, 0).HasAny(before.UnsortedList()...), false))
}

// In kueue#12670 finished pods above a lowered count blocked every write. In kueue#12958 and kueue#13117 they made the charge too low.
func TestTheChargeIsRightWhenPodsHaveSucceededBeforeAResize(t *testing.T) {
	e := begin(t, "cpu=6")
	resize := harness.Pods
	e.run(6, 0, resize(6))
	for _, pod := range e.PodsOf("job") {
		if pod.Labels[batchv1.JobCompletionIndexAnnotation] >= "2" {
			e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, pod.Name, 0))
		}
	}
	two := e.wantSize(2, 0)
	e.wantUsed("2")
	harness.Update(e.Env, e.Jobs, "job", resize(3))
	e.Settle()
	e.wantUsed("2")
	// The Job controller forgets the indexes beyond the size, and so runs them again.
	harness.Update(e.Env, e.Jobs, "job", resize(5))
	e.WantSurvivors(two, e.wantSize(4, 0))
	e.wantUsed("4")
	e.Finish("job")
	e.WantCondition("job", is("Finished", "Succeeded"))
	e.wantUsed("0")
}

func TestQuotaIsFreeOnlyOnceTheSurplusPodsHaveGone(t *testing.T) {
	e := begin(t, "cpu=2")
	e.run(2, 0, harness.SlowToStop(3600))
	e.Job("next", "main")
	e.Scale("job", 1)
	var going string
	e.Eventually("a pod to be deleted", func() error {
		for _, pod := range e.PodsOf("job") {
			going = pod.Name
			if pod.DeletionTimestamp != nil {
				return nil
			}
		}
		return errors.New("none is")
	})
	e.Settle()
	e.WantWaiting("next", "")
	e.LetStop(going)
	e.WantRunning("next")
}

func TestAFailedCheckCostsOnlyTheGrowth(t *testing.T) {
	e := env{suite.Parallel(t)}
	e.WatchPromises()
	checks := e.Kueue.AdmissionChecks()
	check := harness.Create(e.Env, checks, &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: e.Name("check")}, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/test"}})
	e.Eventually("the check to be active", func() error {
		check = harness.Get(e.Env, checks, check.Name)
		meta.SetStatusCondition(&check.Status.Conditions, metav1.Condition{Type: "Active", Status: metav1.ConditionTrue, Reason: "Running"})
		_, err := checks.UpdateStatus(e.Ctx, check, metav1.UpdateOptions{})
		return err
	})
	e.Queue("main", "cpu=9", func(spec *kueue.ClusterQueueSpec) {
		spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: check.Name}}}
	})
	answer := func(wl *kueue.Workload, state kueue.CheckState, ticket string) {
		e.EditStatus(wl.Name, func(status *kueue.WorkloadStatus) {
			status.AdmissionChecks[0].State = state
			status.AdmissionChecks[0].PodSetUpdates = []kueue.PodSetUpdate{{Name: "main", Annotations: map[string]string{"example.com/ticket": ticket}}}
		})
	}
	e.Job("job", "main", harness.Elastic(1, 0))
	answer(e.WantCondition("job", is("QuotaReserved", "")), kueue.CheckReady, "first")
	one := e.wantSize(1, 0)

	e.Scale("job", 3)
	refused := e.WantGrowth(is("QuotaReserved", ""))
	e.Settle()
	e.wantSize(1, 2)
	answer(refused, kueue.CheckRejected, "")
	e.WantCondition(refused.Name, waitsFor(""))
	e.Settle()
	e.Must(harness.Differ(e.wantSize(1, 2), one))

	e.Scale("job", 2)
	answer(e.WantGrowth(is("QuotaReserved", "")), kueue.CheckReady, "second")
	e.WantSurvivors(one, e.wantSize(2, 0))
	for _, pod := range e.PodsOf("job") {
		if pod.Status.Phase == corev1.PodRunning {
			e.Must(harness.Differ(pod.Annotations["example.com/ticket"] == "first", one.Has(pod.UID)))
		}
	}
}

func TestAChainHasOneRunTimeAndOneUsage(t *testing.T) {
	e := begin(t, "cpu=9")
	const limit = 60 // A busy machine must have grown the job before this many seconds are over.
	e.run(1, 0, harness.Label("kueue.x-k8s.io/max-exec-time-seconds", fmt.Sprint(limit)))
	admittedAt := func(wl *kueue.Workload) time.Time {
		return meta.FindStatusCondition(wl.Status.Conditions, "Admitted").LastTransitionTime.Time
	}
	began := admittedAt(e.WorkloadOf("job"))
	e.Outlast(3 * time.Second)
	e.Scale("job", 3)
	e.wantSize(3, 0)
	grown := admittedAt(e.WorkloadOf("job"))
	var job struct{ Start, End time.Time }
	e.Must(json.Unmarshal([]byte(e.wantSaid("why job/job -o json", `"end"`)), &job))
	e.Must(harness.Differ([]int64{job.Start.Unix(), job.End.Unix()}, []int64{began.Unix(), began.Unix() + limit}))

	e.Outlast(time.Until(job.End))
	stopped := e.WantCondition("job", harness.Condition{Type: "Admitted", Status: metav1.ConditionFalse})
	e.Must(is("Evicted", "DeactivatedDueToMaximumExecutionTimeExceeded").In(stopped.Status.Conditions))
	want := grown.Sub(began).Seconds() + 3*admittedAt(stopped).Sub(grown).Seconds()
	e.Eventually("the ledger to have the run", func() error {
		var seconds float64
		entries, _ := e.Objects("usageledgers.v1alpha1.sluice.dev").Field("main", "entries").([]any)
		for _, entry := range entries {
			sum := resource.MustParse(fmt.Sprint(entry.(map[string]any)["resourceSeconds"].(map[string]any)["cpu"]))
			seconds += sum.AsApproximateFloat64()
		}
		return harness.Differ(seconds, want)
	})
}

func TestARunningJobStaysElastic(t *testing.T) {
	e := env{suite.Parallel(t)}
	e.Queue("main", "cpu=9")
	e.run(1, 0)
	refusal := harness.TryUpdate(e.Env, e.Jobs, "job", func(job *batchv1.Job) { delete(job.Annotations, harness.ElasticKey) })
	if refusal == nil || !strings.Contains(refusal.Error(), "cannot be turned on or off") {
		t.Errorf("got %v, want a refusal", refusal)
	}
}

func TestAPriorityThatWasSetByHandOutlastsGrowths(t *testing.T) {
	e := begin(t, "cpu=2")
	e.run(1, 0, e.PriorityOf(9))
	demote := func(priority int32) {
		harness.Update(e.Env, e.Workloads, e.WorkloadOf("job").Name, func(wl *kueue.Workload) { wl.Spec.Priority = &priority })
	}
	e.Settle()
	demote(2)
	e.Scale("job", 3)
	e.wantSize(2, 1)
	e.Settle()
	e.Must(harness.Differ(*e.WorkloadOf("job").Spec.Priority, 2))
	demote(1)
	e.Eventually("the growth to follow", func() error { return harness.Differ(*e.WantGrowth(waitsFor("cpu")).Spec.Priority, 1) })
}

func TestASliceThatKueueHasMadeGrows(t *testing.T) {
	e := begin(t, "cpu=2")
	one := e.run(1, 0)
	harness.Update(e.Env, e.Workloads, e.WorkloadOf("job").Name, func(wl *kueue.Workload) {
		wl.OwnerReferences[0].BlockOwnerDeletion = new(true)
		delete(wl.Annotations, "sluice.dev/elasticity")
	})
	e.Scale("job", 2)
	e.WantSurvivors(one, e.wantSize(2, 0))
}
