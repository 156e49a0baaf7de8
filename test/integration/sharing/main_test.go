// Package sharing tests how queues lend quota and take it back, without fair sharing.
package sharing

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

const examples = "manifests/examples/sharing/"

var suite harness.Suite

func TestMain(m *testing.M) { suite.Main(m) }

func cpus(n int) harness.JobOption { return harness.Requests(fmt.Sprint("cpu=", n)) }

func preemptsLower(spec *kueue.ClusterQueueSpec) {
	harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever)(spec)
}

// runByHand starts a Job whose status is the test's to write. It has an active pod until stopByHand.
func runByHand(e *harness.Env, name, queue string, opts ...harness.JobOption) {
	e.T.Helper()
	e.Job(name, queue, append(opts, func(job *batchv1.Job) { job.Spec.ManagedBy = new("example.com/test") })...)
	e.WantEvent(name, "Started", "")
	editJobStatus(e, name, func(status *batchv1.JobStatus) { status.Active, status.StartTime = 1, new(metav1.Now()) })
}

func stopByHand(e *harness.Env, name string) {
	e.T.Helper()
	editJobStatus(e, name, func(status *batchv1.JobStatus) { status.Active = 0 })
}

func editJobStatus(e *harness.Env, name string, edit func(*batchv1.JobStatus)) {
	e.T.Helper()
	e.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		job := harness.Get(e, e.Jobs, name)
		edit(&job.Status)
		_, err := e.Jobs.UpdateStatus(e.Ctx, job, metav1.UpdateOptions{})
		return err
	}))
}

func is(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason}
}
