package admission

import (
	"maps"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func pool(name string) map[string]string { return map[string]string{"pool": name} }

func TestFlavorsFollowTaintsSelectorsAndAffinity(t *testing.T) {
	e := suite.Parallel(t)
	taints := []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}
	tolerations := []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
	e.Flavor("spot", kueue.ResourceFlavorSpec{NodeLabels: pool("spot"), NodeTaints: taints})
	e.Flavor("small", kueue.ResourceFlavorSpec{NodeLabels: pool("small")})
	e.Flavor("open", kueue.ResourceFlavorSpec{NodeLabels: pool("open"), NodeTaints: taints, Tolerations: tolerations})
	e.ClusterQueue("main", e.Quota("spot", "cpu=9"), e.Quota("small", "cpu=2"), e.Quota("open", "cpu=9"))
	e.LocalQueue("main", "main")
	notSmall := &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: "pool", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"small"}},
			{Key: corev1.LabelOSStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"linux"}},
		}}},
	}}}
	for _, c := range []struct {
		job, flavor string
		edit        func(*corev1.PodSpec)
	}{
		{"tolerant", "spot", func(pod *corev1.PodSpec) { pod.Tolerations = tolerations }},
		{"plain", "small", func(*corev1.PodSpec) {}},
		{"selector", "open", func(pod *corev1.PodSpec) { pod.NodeSelector = pool("open") }},
		{"affinity", "open", func(pod *corev1.PodSpec) { pod.Affinity = notSmall }},
		{"last-that-fits", "small", func(*corev1.PodSpec) {}},
		{"overflow", "open", func(*corev1.PodSpec) {}},
	} {
		e.Job(c.job, "main", func(job *batchv1.Job) { c.edit(&job.Spec.Template.Spec) })
		e.WantCharged(c.job, c.flavor, "cpu=1")
	}
	e.Job("astray", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.NodeSelector = pool("none") })
	e.WantWaiting("astray", `nodeSelector asks for "none"`)
}

func TestRemovingATaintIsEnoughToStartAJob(t *testing.T) {
	e := suite.Parallel(t)
	e.Flavor("spot", kueue.ResourceFlavorSpec{NodeTaints: []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}})
	e.ClusterQueue("main", e.Quota("spot", "cpu=1"))
	e.LocalQueue("main", "main")
	e.Job("job", "main")
	e.WantWaiting("job", "taint spot")
	e.Settle()
	harness.Update(e, e.Kueue.ResourceFlavors(), e.Name("spot"), func(flavor *kueue.ResourceFlavor) { flavor.Spec.NodeTaints = nil })
	e.WantRunning("job")
}

func TestEachResourceGroupGetsOneFlavor(t *testing.T) {
	e := suite.Parallel(t)
	e.Flavor("lean", kueue.ResourceFlavorSpec{NodeLabels: pool("lean")})
	e.Flavor("roomy", kueue.ResourceFlavorSpec{NodeLabels: pool("roomy")})
	e.Flavor("gpu", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"accelerator": "fast"}})
	e.ClusterQueue("main", e.Quota("lean", "cpu=4 memory=1Gi"), e.Quota("roomy", "cpu=4 memory=8Gi"), e.Quota("gpu", "example.com/gpu=1"))
	e.LocalQueue("main", "main")

	both := harness.Requests("cpu=1 memory=2Gi example.com/gpu=1")
	e.Run("first", "main", both)
	e.WantCharged("first", "roomy", "cpu=1 memory=2Gi")
	e.WantCharged("first", "gpu", "example.com/gpu=1")
	want := map[string]string{"pool": "roomy", "accelerator": "fast"}
	if got := e.PodsOf("first")[0].Spec.NodeSelector; !maps.Equal(got, want) {
		t.Errorf("the pod selects %v, want %v", got, want)
	}

	e.Job("second", "main", both)
	e.WantWaiting("second", "too little example.com/gpu")
	e.Job("no-gpu", "main")
	e.WantCharged("no-gpu", "lean", "cpu=1")
	e.WantCharged("no-gpu", "gpu", "")
}
