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

func podLevelLimits(amounts string) harness.JobOption {
	return func(job *batchv1.Job) {
		job.Spec.Template.Spec.Resources = &corev1.ResourceRequirements{Limits: harness.Resources(amounts)}
	}
}

// limitContainers creates a LimitRange for containers, and waits until the operator applies it in the queue "main".
func limitContainers(e *harness.Env, item corev1.LimitRangeItem) {
	e.T.Helper()
	item.Type, item.Max = corev1.LimitTypeContainer, harness.Resources("ephemeral-storage=1Gi")
	harness.Create(e, e.Kube.CoreV1().LimitRanges(e.Namespace), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "defaults"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}},
	})
	e.BareWorkload("probe", "main", 0, harness.Requests("cpu=1k ephemeral-storage=2Gi"))
	e.WantCondition("probe", harness.Condition{Type: "QuotaReserved", Text: `LimitRange "defaults"`})
}

func TestALimitComesBeforeADefaultRequest(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	limitContainers(e, corev1.LimitRangeItem{DefaultRequest: harness.Resources("cpu=100m")})
	e.Job("large", "main", onlyLimits("cpu=8"), harness.Pods(10))
	asked := e.WantWaiting("large", "never fit").Status.ResourceRequests[0].Resources
	e.Must(harness.Differ(asked.Cpu().String(), "80"))
}

func TestALimitBelowTheDefaultIsTheRequest(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	limitContainers(e, corev1.LimitRangeItem{Default: harness.Resources("cpu=1")})
	e.Run("small", "main", onlyLimits("cpu=500m"))
	e.WantCharged("small", "default", "cpu=500m")
}

func TestAJobWaitsForItsRuntimeClass(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Job("early", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.RuntimeClassName = new(e.Name("sandbox")) })
	e.WantWaiting("early", `RuntimeClass "`+e.Name("sandbox")+`" does not exist`)
	harness.Create(e, e.Kube.NodeV1().RuntimeClasses(), &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("sandbox")}, Handler: "sandbox", Overhead: &nodev1.Overhead{PodFixed: harness.Resources("cpu=250m")},
	})
	e.WantRunning("early")
	e.WantCharged("early", "default", "cpu=1250m")
}

func TestAWorkloadMayOnlyStateAmounts(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "example.com/runs=3")
	noLimit := func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: harness.Resources("example.com/runs=1")}
	}
	e.BareWorkload("pod", "main", 0, noLimit)
	e.WantCondition("pod", harness.Condition{Type: "QuotaReserved", Text: "must have the same amount as its limit"})

	e.BareWorkload("no-image", "main", 0, noLimit, func(job *batchv1.Job) { job.Spec.Template.Spec.Containers[0].Image = "" })
	e.WantCharged("no-image", "default", "example.com/runs=1")

	owner := harness.Create(e, e.Kube.CoreV1().ConfigMaps(e.Namespace), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "pipeline"}})
	foreign := harness.NewWorkload("foreign", "main", 0, noLimit)
	foreign.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	harness.Create(e, e.Workloads, foreign)
	e.WantCharged("foreign", "default", "example.com/runs=1")

	copied := harness.NewWorkload("copied", "main", 0, noLimit)
	copied.Labels = map[string]string{"kueue.x-k8s.io/multikueue-origin": "manager"}
	harness.Create(e, e.Workloads, copied)
	e.WantCharged("copied", "default", "example.com/runs=1")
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
		{"multiplied-by-excluded", "cpu=1 example.com/credits=40", []harness.JobOption{harness.Requests("cpu=1 example.com/shares=20 free.example.com/cards=2")}},
		{"pod-level-limit", "cpu=1", []harness.JobOption{podLevelLimits("cpu=4")}},
		{"pod-level-limit-only", "cpu=4", []harness.JobOption{podLevelLimits("cpu=4"), harness.Requests("")}},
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
