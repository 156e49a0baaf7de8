package upgrade

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

// underchargedJob has pods that request their limit of 8 CPUs. The release charged them the LimitRange's default request.
func underchargedJob(e *harness.Env) func() {
	user := newPlugin(e, "sluice-batch-user")
	harness.Create(e, e.Kube.CoreV1().LimitRanges(e.Namespace), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "defaults"},
		Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: harness.Resources("cpu=100m")}}},
	})
	e.Queue("main", "cpu=2")
	e.Job("large", "main", harness.Pods(2), func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: harness.Resources("cpu=8")}
	})
	e.WantPods(2, 0)
	e.WantUsage("main", "default", "cpu=200m")
	return func() {
		e.WantUsage("main", "default", "cpu=16")
		first := user.checkpointAfter(time.Now())
		e.Must(harness.Differ(user.checkpointAfter(first.CountedUntil).cpusSince(first), 16))
		e.Job("small", "main")
		e.WantWaiting("small", "cpu")
		e.WantEvictions()
		e.WantPods(2, 0)
		e.Finish("large")
		e.WantRunning("small")
	}
}

// earlyPreemptor runs beside its victim's pod, whose quota the release freed when the Job was suspended.
func earlyPreemptor(e *harness.Env) func() {
	e.Queue("main", "cpu=3", preemptsLower)
	e.Job("victim", "main", harness.Requests("cpu=2"), harness.SlowToStop(3600))
	e.WantPods(1, 0)
	e.Job("preemptor", "main", harness.Requests("cpu=2"), e.PriorityOf(10))
	e.WantCondition("preemptor", is("PodsReady"))
	e.WantUsage("main", "default", "cpu=2")
	return func() {
		e.WantUsage("main", "default", "cpu=4")
		e.Job("small", "main")
		e.Settle()
		e.WantWaiting("small", "")
		e.LetStop(e.PodsOf("victim")[0].Name)
		e.WantRunning("small")
		e.WantEvictions("victim")
	}
}
