package topology_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

// podOn returns the name of a Job's pod that runs on a host.
func podOn(e *harness.Env, job, host string) (name string) {
	e.T.Helper()
	for _, pod := range e.PodsOf(job) {
		if pod.Spec.NodeName == e.Name(host) && pod.Status.Phase == corev1.PodRunning {
			return pod.Name
		}
	}
	e.T.Fatalf("no pod of %s runs on %s", job, host)
	return ""
}

func TestATerminatingPodKeepsItsNode(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1")
	e.Job("first", "main", gang(1), harness.SlowToStop(600))
	wantGang(e, "first", "n1")
	pod := podOn(e, "first", "n1")
	harness.Delete(e, e.Jobs, "first")
	e.WantTerminating(pod)

	e.Job("second", "main", gang(1))
	wantGang(e, "second", "n2")
	e.Job("third", "main", gang(1))
	e.WantWaiting("third", "nodes")
	e.LetStop(pod)
	wantGang(e, "third", "n1")
}

func TestAPodThatIsDoneGivesItsNodeBackAndAReplacementKeepsItsOwn(t *testing.T) {
	e := racks(suite.Parallel(t), "r1/n1=1 r1/n2=1")
	ofFirst := batchv1.JobNameLabel + "=first"
	e.Job("first", "main", harness.Pods(2), func(job *batchv1.Job) { job.Spec.BackoffLimit = new(int32(6)) })
	e.WantHosts(ofFirst, "", map[string]string{"n1": "1", "n2": "1"})
	e.Job("second", "main", gang(1))
	e.WantWaiting("second", "nodes")

	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, podOn(e, "first", "n1"), 0))
	wantGang(e, "second", "n1")
	e.Job("third", "main", gang(1))
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, podOn(e, "first", "n2"), 1))
	// A change of any queue makes the engine forget where the missing pod was. Its replacement comes after 10 s.
	e.Settle()
	e.Queue("unrelated", "cpu=1")
	e.WantHosts(ofFirst, "", map[string]string{"n2": "1"})
	e.WantWaiting("third", "nodes")
	e.Finish("first")
	wantGang(e, "third", "n2")
}
