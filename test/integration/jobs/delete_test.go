package jobs

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestASuccessorOfTheSameNameInheritsNothing(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=1")
	e.Job("job", "main")
	e.WantRunning("job")
	old := e.WorkloadOf("job")

	// A replica that cannot lead keeps the webhooks up, while no controller sees the change happen.
	e.Kill()
	harness.Delete(e.Env, e.Jobs, "job")
	holder := "someone-else"
	leases := e.Kube.CoordinationV1().Leases("sluice-system")
	lease := harness.Get(e.Env, leases, "sluice")
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = &holder, new(int32(3600)), new(metav1.NowMicro())
	_, err := leases.Update(e.Ctx, lease, metav1.UpdateOptions{})
	e.Must(err)
	_, err = e.Cluster.StartOperator(e.Ctx, suite.Operator)
	e.Must(err)
	e.Job("job", "main", harness.Requests("cpu=2"))
	harness.Delete(e.Env, leases, "sluice")

	e.WantWaiting("job", "cpu")
	harness.WantGone(e.Env, e.Workloads, old.Name)
	e.Job("next", "main")
	e.WantRunning("next")
}

func TestADeletedWorkloadStaysChargedUntilItsJobHasStopped(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("first", "main")
	e.WantRunning("first")
	e.Job("second", "main")
	old := e.WorkloadOf("first")
	lift := e.Refuse("jobs", `object.metadata.name == "first"`)
	harness.Delete(e, e.Workloads, old.Name)
	e.Eventually("a refused stop", func() error {
		return harness.Differ(slices.ContainsFunc(e.Writes().Like(cluster.Write{Resource: "jobs"}), refused), true)
	})
	e.Must(harness.Differ(e.WorkloadOf("first").UID, old.UID))
	e.WantWaiting("second", "cpu")

	lift()
	e.WantRunning("second")
	e.WantWaiting("first", "cpu")
	e.WantEvent("first", "Stopped", "deleted")
}

func TestADeletedJobIsChargedWhileItsPodsRun(t *testing.T) {
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan} {
		t.Run(string(policy), func(t *testing.T) {
			e := suite.Parallel(t)
			e.Queue("main", "cpu=1")
			e.Job("first", "main", harness.PodAnnotation(cluster.StopAfter, cluster.Never))
			pod := runningPods(e, "first", 1)[0]
			e.Job("second", "main")
			e.Must(e.Jobs.Delete(e.Ctx, "first", metav1.DeleteOptions{PropagationPolicy: &policy}))
			e.Settle()
			e.WantWaiting("second", "cpu")

			harness.Update(e, e.Kube.CoreV1().Pods(e.Namespace), pod.Name, func(pod *corev1.Pod) { pod.Annotations[cluster.StopAfter] = "0s" })
			if policy == metav1.DeletePropagationOrphan {
				e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, pod.Name, 0))
			}
			e.WantRunning("second")
			harness.WantGone(e, e.Jobs, "first")
		})
	}
}

func TestAWaitingJobCanLeaveItsQueue(t *testing.T) {
	e := suite.Parallel(t)
	e.Job("job", "nowhere")
	name := e.WorkloadOf("job").Name
	edit(e, "job", unlabel)
	harness.WantGone(e, e.Workloads, name)
	wantNoWorkloads(e)
}
