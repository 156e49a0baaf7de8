// Package jobs tests the job reconciler and the webhooks, through the operator as it is shipped.
package jobs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	gates    = "kueue.x-k8s.io/admission-gated-by"
	prebuilt = "kueue.x-k8s.io/prebuilt-workload-name"
	minPods  = "kueue.x-k8s.io/job-min-parallelism"

	config = `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations:
  frameworks: [batch/job]
  labelKeysToCopy: [team, empty, absent]
managedJobsNamespaceSelector:
  matchExpressions: [{key: queued, operator: NotIn, values: ["no"]}]
objectRetentionPolicies:
  workloads: {afterDeactivatedByKueue: 2s}
`
)

var suite = harness.Suite{Operator: cluster.OperatorOptions{Config: config}}

func TestMain(m *testing.M) { suite.Main(m) }

func is(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason}
}

func isNot(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason}
}

func wantRefusal(e *harness.Env, err error, text string) {
	e.T.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		e.T.Errorf("got error %v, want a refusal that says %q", err, text)
	}
}

func tryCreate(e *harness.Env, job *batchv1.Job) error {
	_, err := e.Jobs.Create(e.Ctx, job, metav1.CreateOptions{})
	return err
}

func edit(e *harness.Env, job string, edits ...harness.JobOption) {
	e.T.Helper()
	e.Must(tryEdit(e, job, edits...))
}

func tryEdit(e *harness.Env, job string, edits ...harness.JobOption) error {
	return harness.TryUpdate(e, e.Jobs, job, func(job *batchv1.Job) {
		for _, edit := range edits {
			edit(job)
		}
	})
}

func suspend(value bool) harness.JobOption {
	return func(job *batchv1.Job) { job.Spec.Suspend = &value }
}

func unlabel(job *batchv1.Job) { delete(job.Labels, harness.QueueLabel) }

func setActive(e *harness.Env, job string, active bool) {
	e.T.Helper()
	harness.Update(e, e.Workloads, e.WorkloadOf(job).Name, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

func wantNoWorkloads(e *harness.Env) {
	e.T.Helper()
	e.Settle()
	list, err := e.Workloads.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	e.Must(harness.Differ(len(list.Items), 0))
}

// runningPods waits until a Job has so many running pods that are not being deleted.
func runningPods(e *harness.Env, job string, count int) (running []corev1.Pod) {
	e.T.Helper()
	e.Eventually("the running pods of "+job, func() error {
		running = nil
		for _, pod := range e.PodsOf(job) {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				running = append(running, pod)
			}
		}
		return harness.Differ(len(running), count)
	})
	return running
}

// poolQueue makes the queue "main", whose flavor adds a node selector and a toleration.
func poolQueue(e *harness.Env, quota string) {
	e.T.Helper()
	e.Flavor("pool", kueue.ResourceFlavorSpec{
		NodeLabels:  map[string]string{"pool": e.Name("pool")},
		Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpEqual, Value: "yes"}, {Key: "gpu", Operator: corev1.TolerationOpExists}},
	})
	e.ClusterQueue("main", e.Quota("pool", quota))
	e.LocalQueue("main", "main")
}

func kubectlApply(e *harness.Env, manifest string) string {
	e.T.Helper()
	path := filepath.Join(e.T.TempDir(), "manifest.yaml")
	e.Must(os.WriteFile(path, []byte(manifest), 0o600))
	output, err := e.Cluster.Kubectl(e.Ctx, "apply", "-n", e.Namespace, "-f", path)
	e.Must(err)
	return output
}
