package lifecycle

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func clusterQueue(e *harness.Env) *kueue.ClusterQueue {
	e.T.Helper()
	return harness.Get(e, e.Kueue.ClusterQueues(), e.Name("main"))
}

func localQueue(e *harness.Env) *kueue.LocalQueue {
	e.T.Helper()
	return harness.Get(e, e.Kueue.LocalQueues(e.Namespace), "main")
}

// wantCounts waits until both queues named "main" report these counts.
func wantCounts(e *harness.Env, pending, reserving, admitted int32) {
	e.T.Helper()
	want := [3]int32{pending, reserving, admitted}
	e.Eventually("the counts", func() error {
		cq, lq := clusterQueue(e).Status, localQueue(e).Status
		return errors.Join(
			harness.Differ([3]int32{cq.PendingWorkloads, cq.ReservingWorkloads, cq.AdmittedWorkloads}, want),
			harness.Differ([3]int32{lq.PendingWorkloads, lq.ReservingWorkloads, lq.AdmittedWorkloads}, want))
	})
}

func TestActiveConditions(t *testing.T) {
	e := suite.Parallel(t)
	want := func(cluster, local harness.Condition) {
		t.Helper()
		e.Eventually("the Active conditions", func() error {
			return errors.Join(cluster.In(clusterQueue(e).Status.Conditions), local.In(localQueue(e).Status.Conditions))
		})
	}
	e.LocalQueue("main", "main")
	e.Eventually("the LocalQueue to miss its ClusterQueue", func() error {
		return isNot("Active", "ClusterQueueDoesNotExist").In(localQueue(e).Status.Conditions)
	})
	e.ClusterQueue("main", e.Quota("late", "cpu=1"))
	want(isNot("Active", "FlavorNotFound"), isNot("Active", "ClusterQueueIsInactive"))
	e.Flavor("late", kueue.ResourceFlavorSpec{})
	want(is("Active", "Ready"), is("Active", "Ready"))
	stopLocalQueue(e, kueue.Hold)
	want(is("Active", "Ready"), isNot("Active", "Stopped"))
	stopClusterQueue(e, kueue.Hold)
	want(isNot("Active", "Stopped"), isNot("Active", "Stopped"))
	cq := clusterQueue(e)
	e.Must(harness.Differ(cq.Status.Conditions[0].ObservedGeneration, cq.Generation))
}

func TestCountsTellReservedFromAdmitted(t *testing.T) {
	e := suite.Parallel(t)
	check := checkedQueue(e)
	e.Eventually("kubectl to show idle queues as 0, not as blank", func() error {
		shown, err := e.Cluster.Kubectl(e.Ctx, "get", "--namespace", e.Namespace, "localqueue/main", "clusterqueue/"+e.Name("main"),
			"--output=jsonpath={.items[*].status.pendingWorkloads}")
		return errors.Join(err, harness.Differ(shown, "0 0"))
	})
	e.Job("first", "main")
	wantCounts(e, 0, 1, 0)
	e.Job("second", "main")
	answer(e, "first", kueue.AdmissionCheckState{Name: check, State: kueue.CheckReady})
	wantCounts(e, 1, 1, 1)
	e.Finish("first")
	wantCounts(e, 0, 1, 0)
}

// A write of the operator's own can arrive like this, after the counts have gone back to what its cache showed.
func TestAWrongStatusIsPutRight(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Settle()
	_, err := e.Cluster.Kubectl(e.Ctx, "patch", "--namespace", e.Namespace, "localqueue/main", "clusterqueue/"+e.Name("main"),
		"--subresource=status", "--type=merge", `--patch={"status": {"pendingWorkloads": 7}}`)
	e.Must(err)
	wantCounts(e, 0, 0, 0)
}

func TestStatusWritesAreCoalesced(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=0")
	e.Settle()
	start := time.Now()
	for i := range 40 {
		e.BareWorkload(fmt.Sprint("w", i), "main", 0)
		time.Sleep(50 * time.Millisecond)
	}
	wantCounts(e, 40, 0, 0)
	allowed := int(time.Since(start)/time.Second) + 2
	for _, status := range []string{"clusterqueues/status", "localqueues/status"} {
		if writes := e.Writes().Like(cluster.Write{Resource: status, At: start}); len(writes) > allowed {
			t.Errorf("want at most %d writes, got %v", allowed, writes)
		}
	}
}

func TestSharesAreReportedAndARestartWritesNothing(t *testing.T) {
	e := suite.Serial(t)
	options := configured(`
fairSharing: {preemptionStrategies: [LessThanInitialShare]}
admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 1h}`)
	e.Restart(options)
	e.Cohort("root", e.Quota("default", "cpu=7"))
	e.Cohort("team", e.InCohort("root"))
	e.Queue("main", "cpu=1", e.InCohort("team"), func(spec *kueue.ClusterQueueSpec) {
		spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
	})
	e.Job("job", "main", harness.Requests("cpu=3"))
	e.WantCondition("job", is("PodsReady", ""))
	e.Eventually("the shares and the usage", func() error {
		status, share := clusterQueue(e.Env).Status, &kueue.FairSharingStatus{WeightedShare: 250}
		past := localQueue(e.Env).Status.FairSharing
		if past == nil {
			return errors.New("the LocalQueue shows no past usage")
		}
		return errors.Join(
			harness.Differ(status.FlavorsUsage[0].Resources[0].Borrowed.String(), "2"),
			harness.Differ(status.FairSharing, share),
			harness.Differ(harness.Get(e.Env, e.Kueue.Cohorts(), e.Name("team")).Status.FairSharing, share),
			harness.Differ(past.AdmissionFairSharingStatus.ConsumedResources.Cpu().String(), "1500m"))
	})

	harness.Update(e.Env, e.Kueue.ClusterQueues(), e.Name("main"), func(cq *kueue.ClusterQueue) {
		cq.Spec.FairSharing = &kueue.FairSharing{Weight: new(resource.MustParse("0"))}
	})
	e.Eventually("the share of weight zero", func() error {
		return harness.Differ(clusterQueue(e.Env).Status.FairSharing.WeightedShare, math.MaxInt64)
	})

	e.Settle()
	before := e.Writes()
	e.Restart(options)
	// The answer to this Job shows that the new operator is at work.
	e.Job("probe", "missing")
	e.WantWaiting("probe", "missing")
	e.Settle()
	for _, write := range e.Writes()[len(before):] {
		if write.Resource != "events" && write.Name != e.WorkloadOf("probe").Name {
			t.Errorf("after the restart: %s", write)
		}
	}
}

func TestObjectsInUseOutliveTheirDeletion(t *testing.T) {
	e := suite.Parallel(t)
	check := checkedQueue(e)
	e.Job("running", "main")
	answer(e, "running", kueue.AdmissionCheckState{Name: check, State: kueue.CheckReady})
	e.WantRunning("running")
	e.Job("waiting", "main")

	harness.Delete(e, e.Kueue.ResourceFlavors(), e.Name("default"))
	harness.Delete(e, e.Kueue.AdmissionChecks(), check)
	e.Settle()
	e.Must(is("Active", "Ready").In(clusterQueue(e).Status.Conditions))
	harness.Delete(e, e.Kueue.ClusterQueues(), e.Name("main"))
	e.Eventually("the queue to be terminating", func() error { return isNot("Active", "Terminating").In(clusterQueue(e).Status.Conditions) })
	e.WantRunning("running")

	e.Finish("running")
	harness.WantGone(e, e.Kueue.ClusterQueues(), e.Name("main"))
	harness.WantGone(e, e.Kueue.ResourceFlavors(), e.Name("default"))
	harness.WantGone(e, e.Kueue.AdmissionChecks(), check)
	e.WantWaiting("waiting", e.Name("main"))
}

func TestDeletingANamespaceAndThenItsQueue(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Job("finished", "main")
	e.Finish("finished")
	// The namespace controller sleeps for as long as pods may take to stop.
	e.Job("running", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
	e.BareWorkload("bare", "main", 0)
	e.Job("lost", "missing")
	e.WantRunning("running")
	e.WantCondition("bare", is("Admitted", ""))
	e.WantWaiting("lost", "missing")

	harness.Delete(e, e.Kube.CoreV1().Namespaces(), e.Namespace)
	harness.Delete(e, e.Kueue.ClusterQueues(), e.Name("main"))
	// The namespace comes first, since its controller may take long to reach the Workloads that keep the queue.
	harness.WantGone(e, e.Kube.CoreV1().Namespaces(), e.Namespace)
	harness.WantGone(e, e.Jobs, "lost")
	harness.WantGone(e, e.Kueue.LocalQueues(e.Namespace), "main")
	harness.WantGone(e, e.Kueue.ClusterQueues(), e.Name("main"))
}

func TestSixtyFourFlavors(t *testing.T) {
	e := suite.Parallel(t)
	var quotas []harness.QueueOption
	for i := range 64 {
		e.Flavor(fmt.Sprint(i), kueue.ResourceFlavorSpec{})
		quotas = append(quotas, e.Quota(fmt.Sprint(i), "cpu=1 memory=1Gi"))
	}
	e.ClusterQueue("main", quotas...)
	e.LocalQueue("main", "main")
	for i := range 20 {
		e.Job(fmt.Sprint("job", i), "main")
	}
	wantCounts(e, 0, 20, 20)
	e.Finish("job0")
	wantCounts(e, 0, 19, 19)

	cq, lq := clusterQueue(e).Status, localQueue(e).Status
	e.Must(harness.Differ([]int{len(cq.FlavorsUsage), len(lq.FlavorsUsage)}, []int{64, 64}))
	for i := range 64 {
		e.Must(harness.Differ([]string{cq.FlavorsUsage[i].Name, lq.FlavorsUsage[i].Name}, []string{e.Name(fmt.Sprint(i)), e.Name(fmt.Sprint(i))}))
	}
	e.Must(e.Jobs.DeleteCollection(e.Ctx, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, metav1.ListOptions{}))
	wantCounts(e, 0, 0, 0)
}
