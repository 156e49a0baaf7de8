package pods

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAPodThatItsCreatorHasGatedCanBeQueuedLater(t *testing.T) {
	e := begin(t, "cpu=1")
	// join creates a pod behind the gate, and then gives it the labels and annotations of a queued one.
	join := func(name string, keepsGate bool, opts ...option) error {
		queued, pod := newPod(name, "main", opts...), newPod(name, "main")
		delete(pod.Labels, harness.QueueLabel)
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}
		harness.Create(e.Env, e.pods, pod)
		patch := map[string]any{"metadata": map[string]any{"labels": queued.Labels, "annotations": queued.Annotations}}
		if !keepsGate {
			patch["spec"] = map[string]any{"schedulingGates": nil}
		}
		_, err := e.pods.Patch(e.Ctx, name, types.MergePatchType, jsondoc.Encode(patch), metav1.PatchOptions{})
		return err
	}
	e.Must(join("first", true, inGroup("group", 1), annotation("kueue.x-k8s.io/pod-suspending-parent", "OtherController")))
	e.WantCondition("group", is("Admitted", ""))
	e.Must(join("second", true))
	second := e.workloadOf("second")
	if e.WantCondition(second, isNot("QuotaReserved", "Pending")).Annotations["sluice.dev/user"] == "" {
		t.Error("its user was not recorded")
	}
	e.WantPods(1, 1)
	e.end("first", 0)
	e.WantCondition(second, is("Admitted", ""))

	for refusal, err := range map[string]error{
		"must keep the scheduling gate": join("ungated", false),
		"kueue.x-k8s.io/topology too":   join("placed", true, annotation("kueue.x-k8s.io/podset-required-topology", harness.Rack)),
	} {
		if err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("want %q, got %v", refusal, err)
		}
	}
}
