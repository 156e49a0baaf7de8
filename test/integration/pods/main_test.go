package pods

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	prefix = "kueue.x-k8s.io/"
	gates  = prefix + "admission-gated-by"
)

var suite = harness.Suite{Operator: cluster.OperatorOptions{Config: `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
featureGates: {FailureRecoveryPolicy: true}
integrations:
  frameworks: [batch/job, pod, deployment, statefulset]
  labelKeysToCopy: [team, project]
`}}

func TestMain(m *testing.M) { suite.Main(m) }

type env struct {
	*harness.Env
	pods coreclient.PodInterface
}

// begin starts a parallel test that has the queue "main".
func begin(t *testing.T, quota string, opts ...harness.QueueOption) env {
	t.Helper()
	e := suite.Parallel(t)
	e.Queue("main", quota, opts...)
	return env{e, e.WatchPods()}
}

type option = func(*corev1.Pod)

func label(key, value string) option {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

func annotation(key, value string) option {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func requests(amounts string) option {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = harness.Resources(amounts) }
}

func inGroup(name string, total int) option {
	return func(pod *corev1.Pod) {
		label(prefix+"pod-group-name", name)(pod)
		annotation(prefix+"pod-group-total-count", fmt.Sprint(total))(pod)
	}
}

// newPod returns a pod of one CPU. With an empty queue it has no queue label.
func newPod(name, queue string, opts ...option) *corev1.Pod {
	job := harness.NewJob(name, queue)
	pod := &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec}
	for _, opt := range opts {
		opt(pod)
	}
	return pod
}

func (e env) pod(name string, opts ...option) *corev1.Pod {
	e.T.Helper()
	return harness.Create(e.Env, e.pods, newPod(name, "main", opts...))
}

func (e env) end(pod string, exitCode int32) {
	e.T.Helper()
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, pod, exitCode))
}

func (e env) workloadOf(pod string) string {
	e.T.Helper()
	return e.Objects("pods.v1.").Workload(pod)
}

func (e env) setActive(workload string, active bool) {
	e.T.Helper()
	harness.Update(e.Env, e.Workloads, workload, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

func is(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason}
}

func isNot(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason}
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}
