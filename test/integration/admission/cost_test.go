package admission

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func initContainer(name, requests string, restart *corev1.ContainerRestartPolicy) harness.JobOption {
	return func(job *batchv1.Job) {
		pod := &job.Spec.Template.Spec
		pod.InitContainers = append(pod.InitContainers, corev1.Container{
			Name: name, Image: "busybox", RestartPolicy: restart,
			Resources: corev1.ResourceRequirements{Requests: harness.Resources(requests)},
		})
	}
}

func onlyLimits(amounts string) harness.JobOption {
	return func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: harness.Resources(amounts)}
	}
}

func TestWhatAPodCosts(t *testing.T) {
	e := suite.Parallel(t)
	harness.Create(e, e.Kube.NodeV1().RuntimeClasses(), &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("sandbox")},
		Handler:    "sandbox",
		Overhead:   &nodev1.Overhead{PodFixed: harness.Resources("cpu=250m")},
	})
	e.Queue("main", "cpu=100 example.com/credits=100")
	sandboxed := func(job *batchv1.Job) { job.Spec.Template.Spec.RuntimeClassName = new(e.Name("sandbox")) }
	sidecar := initContainer("sidecar", "cpu=1", new(corev1.ContainerRestartPolicyAlways))
	for _, c := range []struct {
		job, charged string
		opts         []harness.JobOption
	}{
		{"sidecar-and-overhead", "cpu=2250m", []harness.JobOption{sidecar, sandboxed}},
		{"small-init", "cpu=1", []harness.JobOption{initContainer("init", "cpu=500m", nil)}},
		{"init-after-sidecar", "cpu=6", []harness.JobOption{sidecar, initContainer("init", "cpu=5", nil)}},
		{"init-before-sidecar", "cpu=5", []harness.JobOption{initContainer("init", "cpu=5", nil), sidecar}},
		{"limit-only", "cpu=4", []harness.JobOption{onlyLimits("cpu=2"), harness.Pods(2)}},
		{"excluded", "cpu=1", []harness.JobOption{harness.Requests("cpu=1 ephemeral-storage=1Gi")}},
		{"transformed", "cpu=1 example.com/credits=20", []harness.JobOption{harness.Requests("cpu=1 nvidia.com/gpu=2")}},
	} {
		e.Job(c.job, "main", c.opts...)
		e.WantCharged(c.job, "default", c.charged)
	}
}

func TestQuotaOfPods(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=100 pods=3")
	e.Job("three", "main", harness.Pods(3))
	e.WantCharged("three", "default", "cpu=3 pods=3")
	e.Job("fourth", "main")
	e.WantWaiting("fourth", "too little pods")
}

func TestLimitRangeGivesDefaultsAndBounds(t *testing.T) {
	e := suite.Parallel(t)
	ranges := e.Kube.CoreV1().LimitRanges(e.Namespace)
	harness.Create(e, ranges, &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "bounds"},
		Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
			Type: corev1.LimitTypeContainer, DefaultRequest: harness.Resources("cpu=500m"), Max: harness.Resources("cpu=2"),
		}}},
	})
	e.Queue("main", "cpu=10")
	e.Job("large", "main", harness.Requests("cpu=3"), func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Resources.Limits = harness.Resources("cpu=3")
	})
	e.WantWaiting("large", `LimitRange "bounds"`)
	e.Job("silent", "main", harness.Requests(""))
	e.WantCharged("silent", "default", "cpu=500m")

	harness.Delete(e, ranges, "bounds")
	e.WantCharged("large", "default", "cpu=3")
}

func TestRequestsTooLargeToCountFitNowhere(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4")
	huge := e.BareWorkload("huge", "nowhere", 0, harness.Requests("cpu=5e15"))
	second := huge.Spec.PodSets[0]
	second.Name = "second"
	harness.Update(e, e.Workloads, "huge", func(wl *kueue.Workload) {
		wl.Spec.PodSets, wl.Spec.QueueName = append(wl.Spec.PodSets, second), "main"
	})
	e.WantCondition("huge", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "never fit"})
	e.Run("ordinary", "main", harness.Requests("cpu=4"))
}
