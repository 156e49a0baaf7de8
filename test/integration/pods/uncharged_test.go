package pods

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func claimsDevice(pod *corev1.Pod) {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}}
}

func waitsFor(text string) harness.Condition {
	return harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: text}
}

func TestNoPodRunsWithDevicesThatAreNotCharged(t *testing.T) {
	e := begin(t, "cpu=9")
	role := annotation(prefix+"role-hash", "worker")
	e.pod("single", claimsDevice)
	e.WantCondition(e.workloadOf("single"), waitsFor("resourceClaims"))

	// Kubernetes gives every DeviceClass such a name.
	const byClass = "deviceclass.resource.kubernetes.io/gpu.example.com"
	e.pod("extended", requests(byClass+"=1"), func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Limits = harness.Resources(byClass + "=1") })
	e.WantCondition(e.workloadOf("extended"), waitsFor(byClass))

	e.pod("mixed-0", inGroup("mixed", 2), role)
	e.pod("mixed-1", inGroup("mixed", 2), role, claimsDevice)
	e.WantCondition("mixed", waitsFor("resourceClaims"))

	fast := annotation(prefix+"pod-group-fast-admission", "true")
	e.pod("late-0", inGroup("late", 2), role, fast)
	e.WantPods(1, 4)
	e.pod("late-1", inGroup("late", 2), role, fast, claimsDevice)
	e.WantEvent("late-1", "NoMatchingWorkload", "")
	e.WantPods(1, 5)
}

func TestAPodOfAQueuedPodCanAskForItself(t *testing.T) {
	e := begin(t, "cpu=2")
	driver := e.pod("driver")
	e.WantPods(1, 0)
	for _, name := range []string{"first", "second"} {
		e.pod(name, label(prefix+"managed", "true"), annotation(prefix+"pod-suspending-parent", "driver"), func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: driver.Name, UID: driver.UID, Controller: new(true)}}
		})
	}
	e.WantPods(2, 1)
}

func TestThePodsThatAStartedPodMakesAreQueuedInItsQueue(t *testing.T) {
	e := begin(t, "cpu=3")
	e.Job("driver", "main")
	e.WantPods(1, 0)
	driver := e.PodsOf("driver")[0]
	ownedBy := func(owner *corev1.Pod) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: owner.Name, UID: owner.UID, Controller: new(true)}}
		}
	}
	pods := e.Kube.CoreV1().Pods(e.Namespace)
	e.Eventually("the operator to know the driver", func() error {
		stored, err := pods.Create(e.Ctx, newPod("probe", "", ownedBy(&driver)), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		e.Must(err)
		return harness.Differ(stored.Labels[harness.QueueLabel], "main")
	})
	harness.Create(e.Env, pods, newPod("labelled", "main", ownedBy(&driver)))
	for _, name := range []string{"first", "second"} {
		harness.Create(e.Env, pods, newPod(name, "", ownedBy(&driver)))
	}
	e.WantPods(3, 1)
	e.WantUsage("main", "default", "cpu=3")

	bystander := harness.Create(e.Env, pods, newPod("bystander", ""))
	e.Must(harness.Differ(harness.Gated(harness.Create(e.Env, pods, newPod("its-own", "", ownedBy(bystander)))), false))
}

func TestAQueueWithConcurrentAdmissionChargesAsAnyOther(t *testing.T) {
	e := begin(t, "cpu=1", func(spec *kueue.ClusterQueueSpec) {
		spec.ConcurrentAdmissionPolicy = &kueue.ConcurrentAdmissionPolicy{}
		spec.ConcurrentAdmissionPolicy.Migration.Mode = "TryPreferredFlavors"
	})
	e.Run("first", "main")
	e.Job("second", "main")
	e.WantWaiting("second", "cpu")
	e.WantWorkloads(2)
	e.Eventually("the queue to say so", func() error {
		return harness.Condition{Type: "Active", Text: "concurrentAdmissionPolicy"}.In(harness.Get(e.Env, e.Kueue.ClusterQueues(), e.Name("main")).Status.Conditions)
	})
}
