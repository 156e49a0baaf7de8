package kinds

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestAStartedJobWhoseStatusCannotBeReadIsChargedUntilItsPodsEnd(t *testing.T) {
	e := begin(t, "JobSet")
	job := e.create(e.New())
	e.wantSuspended(false)
	wl := e.workload()
	harness.Create(e.Env, e.Kube.CoreV1().Pods(e.Namespace), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "worker", Labels: map[string]string{"kueue.x-k8s.io/podset": "workers"}, Annotations: map[string]string{"kueue.x-k8s.io/workload": wl.Name},
			// Without an owner it would be taken for a copy, and lose those keys.
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())},
		},
		Spec: harness.NewJob("", "").Spec.Template.Spec,
	})
	e.WantPods(1, 0)
	e.report(map[string]any{"replicatedJobsStatus": "none"})
	e.wantSuspended(true)
	// This is longer than the time for which a job with no pods keeps its quota.
	e.Outlast(6 * time.Second)
	e.wantCondition("QuotaReserved", metav1.ConditionTrue, "")

	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, "worker", 0))
	e.wantCondition("QuotaReserved", metav1.ConditionFalse, "OnHold")
	e.report(e.Status["stopped"])
	e.wantStarted(e.New())
	e.Must(harness.Differ(e.workload().UID, wl.UID))
}
