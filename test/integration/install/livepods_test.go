package install

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestWhyNamesATerminatingPodAndCountsItsGracePeriod(t *testing.T) {
	e := suite.Parallel(t)
	user := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=4")
	e.Job("first", "main", harness.Requests("cpu=4"), harness.SlowToStop(600))
	e.WantPods(1, 0)
	pod := e.PodsOf("first")[0].Name
	e.Job("second", "main", harness.Requests("cpu=4"))
	harness.Delete(e, e.Jobs, "first")
	e.WantTerminating(pod)

	user.await("why job/second", "job/first is charged for pod "+pod, "job/first cpu=4 Stopping")
	var why api.Why
	e.Must(json.Unmarshal([]byte(user.await("why job/second -o json", `"estimatedStart"`, pod)), &why))
	e.Must(harness.Differ(why.EstimatedStart.Unix(), harness.Get(e, e.Kube.CoreV1().Pods(e.Namespace), pod).DeletionTimestamp.Unix()))
	e.LetStop(pod)
	user.await("why job/second", "is running")
}

func TestLeftoverPodsAreShownAndCountedInTheLedger(t *testing.T) {
	e := suite.Serial(t)
	often := cluster.OperatorOptions{Flags: []string{"--usage-interval=1s"}}
	e.Restart(often)
	user, admin := newPerson(e.Env, "sluice-batch-user", false), newPerson(e.Env, "cluster-admin", true)
	e.Queue("main", "cpu=4")
	e.Job("job", "main")
	e.WantPods(1, 0)
	like := e.PodsOf("job")[0]
	worker := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "worker", Annotations: like.Annotations}, Spec: like.Spec}
	worker.Labels = map[string]string{"kueue.x-k8s.io/podset": "main"}
	worker.Spec.Containers[0].Resources.Requests = harness.Resources("cpu=3")
	e.CreateOwned(e.Namespace, worker)
	e.Finish("job")
	e.Job("next", "main", harness.Requests("cpu=2"))

	user.await("why job/job", "has finished", "still charged for pod worker")
	user.await("why job/next", "It starts after the pods that job/job has left running", "job/job has ended, and is still charged for pod worker", "job/job cpu=3 Leftover")
	user.await("jobs", "job/job main cpu=3 Leftover")
	admin.await("simulate --live", "job/next", "Unknown")

	// checkpointAfter waits for a later checkpoint, and returns its time and all CPU-seconds so far.
	checkpointAfter := func(earlier time.Time) (until time.Time, seconds float64) {
		e.Eventually("a checkpoint", func() error {
			var report client.UsageReport
			e.Must(json.Unmarshal([]byte(user.want(0, `"kind": "Usage"`, "usage -o json")), &report))
			if len(report.Items) != 1 || !report.Items[0].CountedUntil.After(earlier) {
				return fmt.Errorf("the report has %v", report.Items)
			}
			until, seconds = report.Items[0].CountedUntil, report.Items[0].ResourceHours["cpu"]*3600
			return nil
		})
		return until, seconds
	}
	from, before := checkpointAfter(time.Now())
	e.Restart(often)
	to, after := checkpointAfter(time.Now())
	e.Must(harness.Differ(math.Round(after-before), 3*to.Sub(from).Seconds()))
	e.Restart(suite.Operator)
}
