package lifecycle

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func stopClusterQueue(e *harness.Env, policy kueue.StopPolicy) {
	e.T.Helper()
	harness.Update(e, e.Kueue.ClusterQueues(), e.Name("main"), func(cq *kueue.ClusterQueue) { cq.Spec.StopPolicy = policy })
}

func stopLocalQueue(e *harness.Env, policy kueue.StopPolicy) {
	e.T.Helper()
	harness.Update(e, e.Kueue.LocalQueues(e.Namespace), "main", func(lq *kueue.LocalQueue) { lq.Spec.StopPolicy = policy })
}

func TestStopPolicies(t *testing.T) {
	for kind, stop := range map[string]func(*harness.Env, kueue.StopPolicy){"ClusterQueue": stopClusterQueue, "LocalQueue": stopLocalQueue} {
		t.Run(kind, func(t *testing.T) {
			e := suite.Parallel(t)
			check := checkedQueue(e)
			half, ready := harness.Requests("cpu=500m"), kueue.AdmissionCheckState{Name: check, State: kueue.CheckReady}
			e.Job("running", "main", half)
			e.Job("reserved", "main", half)
			answer(e, "running", ready)
			e.WantRunning("running")
			e.WantCondition("reserved", is("QuotaReserved", ""))

			stop(e, kueue.Hold)
			wl := e.WantCondition("reserved", isNot("QuotaReserved", "Inadmissible"))
			e.Must(harness.Differ(meta.FindStatusCondition(wl.Status.Conditions, "Evicted"), nil))
			e.Settle()
			e.WantRunning("running")

			stop(e, kueue.HoldAndDrain)
			e.WantCondition("running", isNot("Requeued", kind+"Stopped"))
			e.WantSuspended("running")

			stop(e, kueue.StopPolicyNone)
			e.WantCondition("running", is("Requeued", kind+"Restarted"))
			for _, job := range []string{"running", "reserved"} {
				answer(e, job, ready)
				e.WantRunning(job)
			}
		})
	}
}

func TestDrainedJobRunsInAnotherQueue(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Queue("other", "cpu=1")
	e.Job("job", "main")
	e.WantRunning("job")
	stopClusterQueue(e, kueue.HoldAndDrain)
	e.WantCondition("job", isNot("Requeued", "ClusterQueueStopped"))
	harness.Update(e, e.Jobs, "job", func(job *batchv1.Job) { job.Labels[harness.QueueLabel] = "other" })
	e.WantRunning("job")
}

func TestDeactivationLetsTheNextJobRun(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("first", "main")
	e.WantRunning("first")
	e.Job("second", "main")

	setActive(e, "first", false)
	e.WantCondition("first", is("Evicted", "Deactivated"))
	e.WantRunning("second")
	e.WantSuspended("first")

	setActive(e, "first", true)
	e.WantWaiting("first", "cpu")
	e.Finish("second")
	e.WantRunning("first")
}

func TestWorkloadsWithoutAJob(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1", harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever))
	e.BareWorkload("low", "main", 0)
	e.WantCondition("low", is("Admitted", ""))
	e.BareWorkload("high", "main", 1)
	e.WantCondition("low", is("Evicted", "Preempted"))
	e.Settle()
	e.WantCondition("low", is("QuotaReserved", ""))

	editStatus(e, "low", func(status *kueue.WorkloadStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Reason: "Pending"})
	})
	e.WantCondition("high", is("Admitted", ""))
	e.Must(harness.Differ(e.WantCondition("low", isNot("Admitted", "")).Status.Admission, nil))

	setActive(e, "high", false)
	e.WantCondition("high", isNot("QuotaReserved", ""))
	e.WantCondition("low", is("Admitted", ""))
}

func TestOrphanedPodsStayCharged(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("first", "main")
	e.WantRunning("first")
	orphan := e.WorkloadOf("first").Name
	e.Job("second", "main")

	e.Must(e.Jobs.Delete(e.Ctx, "first", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	harness.WantGone(e, e.Jobs, "first")
	e.Settle()
	e.WantWaiting("second", "cpu")

	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, e.PodsOf("first")[0].Name, 0))
	e.WantRunning("second")
	e.WantCondition(orphan, is("Finished", "OwnerNotFound"))
	e.Eventually("the finalizer to go", func() error { return harness.Differ(len(e.WorkloadOf(orphan).Finalizers), 0) })
}
