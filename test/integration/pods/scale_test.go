package pods

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func (e env) parallelDB(replicas int32, opts ...option) string {
	e.T.Helper()
	metadata, selector, template := parts("db", opts...)
	harness.Create(e.Env, e.Kube.AppsV1().StatefulSets(e.Namespace), &appsv1.StatefulSet{ObjectMeta: metadata, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: selector, Template: template, PodManagementPolicy: appsv1.ParallelPodManagement,
	}})
	return e.Objects("statefulsets.v1.apps").Workload("db")
}

func (e env) scaleDB(replicas int) {
	e.T.Helper()
	e.kubectl("scale", "statefulset/db", fmt.Sprint("--replicas=", replicas))
}

func TestAStatefulSetsChargeFollowsItsScale(t *testing.T) {
	e := begin(t, "cpu=10")
	name := e.parallelDB(10)
	e.WantPods(10, 0)
	first := harness.Get(e.Env, e.pods, "db-0").UID
	e.scaleDB(1)
	e.WantCharged(name, "default", "cpu=1")
	e.pod("other", requests("cpu=7"))
	e.WantPods(2, 0)

	// It asks for its new size, not for the one that it once had.
	e.scaleDB(3)
	e.WantPods(4, 0)
	e.WantCharged(name, "default", "cpu=3")

	e.scaleDB(5)
	e.WantEvent("db", "Pending", "Only 3 of the 5 replicas")
	e.WantPods(4, 2)
	e.WantCondition(name, is("PodsReady", ""))
	e.end("other", 0)
	e.WantPods(5, 0)
	e.WantCharged(name, "default", "cpu=5")
	e.Must(harness.Differ(harness.Get(e.Env, e.pods, "db-0").UID, first))
	e.WantEvictions()

	// After an eviction it is queued at the size that it has.
	e.setActive(name, false)
	e.WantCondition(name, isNot("QuotaReserved", ""))
	e.setActive(name, true)
	e.WantPods(5, 0)
	wl := e.WorkloadOf(name)
	e.Must(harness.Differ([]int{int(wl.Spec.PodSets[0].Count), len(wl.Status.ReclaimablePods)}, []int{5, 0}))
}

func TestPodsOfAnOlderRevisionArePaidForAtTheirOwnSize(t *testing.T) {
	e := begin(t, "cpu=8")
	sets := e.Objects("statefulsets.v1.apps")
	name := e.parallelDB(2, requests("cpu=4"))
	e.WantPods(2, 0)
	e.scaleDB(0)
	e.WantCondition(name, isNot("QuotaReserved", "OnHold"))
	sets.WantField("db", int64(0), "status", "replicas")
	harness.Update(e.Env, e.Kube.AppsV1().StatefulSets(e.Namespace), "db", func(set *appsv1.StatefulSet) {
		set.Spec.Template.Spec.Containers[0].Resources.Requests = harness.Resources("cpu=1")
		set.Spec.Replicas, set.Spec.UpdateStrategy.RollingUpdate.Partition = new(int32(8)), new(int32(7))
	})
	e.WantPods(0, 8)
	e.WantCondition(name, waitsFor("cpu"))
	e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = resource.MustParse("32")
	})
	e.WantPods(8, 0)
	e.WantCharged(name, "default", "cpu=32")
}

// defaultCPU makes a LimitRange give that much to the containers that request nothing.
func (e env) defaultCPU(cpu string) {
	e.T.Helper()
	limits := e.Kube.CoreV1().LimitRanges(e.Namespace)
	want := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "defaults"}, Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: harness.Resources("cpu=" + cpu)}},
	}}
	_, err := limits.Create(e.Ctx, want, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		err = harness.TryUpdate(e.Env, limits, want.Name, func(r *corev1.LimitRange) { r.Spec = want.Spec })
	}
	e.Must(err)
	e.Eventually("the LimitRange to apply", func() error {
		pod, err := e.pods.Create(e.Ctx, newPod("probe", "", requests("")), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		e.Must(err)
		return harness.Differ(pod.Spec.Containers[0].Resources.Requests.Cpu().String(), cpu)
	})
}

// A LimitRange's defaults are in the reservation and in the pod, but in no template.
func TestAPodThatOutgrowsARunningStatefulSetSaysWhyItWaits(t *testing.T) {
	e := begin(t, "cpu=9")
	e.defaultCPU("1")
	name := e.parallelDB(2, requests(""))
	e.WantPods(2, 0)
	e.WantCharged(name, "default", "cpu=2")

	e.defaultCPU("3")
	harness.Delete(e.Env, e.pods, "db-1")
	e.WantEvent("db-1", "NoMatchingWorkload", "more cpu than Workload "+name)
	e.WantPods(1, 1)

	harness.Delete(e.Env, e.Workloads, name)
	e.WantPods(2, 0)
	e.WantCharged(name, "default", "cpu=6")
}

func TestAStatefulSetFromBeforeTheUpgradeReplacesPodsThatCostMore(t *testing.T) {
	e := begin(t, "cpu=9")
	e.defaultCPU("1")
	name := e.parallelDB(2, requests(""))
	e.WantPods(2, 0)
	first := harness.Get(e.Env, e.pods, "db-0").UID
	// These are the words with which the first release admitted.
	e.EditStatus(name, func(status *kueue.WorkloadStatus) {
		meta.FindStatusCondition(status.Conditions, "Admitted").Message = "The Workload may run"
	})

	e.defaultCPU("3")
	harness.Delete(e.Env, e.pods, "db-1")
	e.WantUsage("main", "default", "cpu=4")
	e.WantPods(2, 0)
	e.Must(harness.Differ(harness.Get(e.Env, e.pods, "db-0").UID, first))
	e.WantEvictions()
}

func TestAStatefulSetGrowsBeyondItsFirstSize(t *testing.T) {
	e := begin(t, "cpu=5")
	sets := e.Objects("statefulsets.v1.apps")
	e.pod("other", requests("cpu=2"))
	first := e.parallelDB(1)
	e.WantPods(2, 0)
	survivor := harness.Get(e.Env, e.pods, "db-0").UID

	harness.Update(e.Env, e.Kube.AppsV1().StatefulSets(e.Namespace), "db", func(set *appsv1.StatefulSet) { set.Spec.Replicas = new(int32(5)) })
	e.WantPods(4, 2)
	e.WantGrowth(waitsFor("cpu"))
	e.end("other", 0)
	e.WantPods(5, 0)
	e.WantUsage("main", "default", "cpu=5")
	e.scaleDB(2)
	e.WantUsage("main", "default", "cpu=2")
	e.scaleDB(4)
	e.WantPods(4, 0)
	e.Must(harness.Differ(harness.Get(e.Env, e.pods, "db-0").UID, survivor))
	e.WantEvictions()

	// It is stopped and started as one job, and a pod that is lost is replaced.
	e.scaleDB(7)
	e.WantPods(5, 2)
	current := sets.Workload("db")
	e.setActive(current, false)
	e.WantPods(0, 7)
	e.setActive(current, true)
	e.WantPods(5, 2)
	harness.Delete(e.Env, e.pods, "db-1")
	e.Settle()
	e.WantPods(5, 2)

	e.scaleDB(0)
	e.WantUsage("main", "default", "cpu=0")
	e.WantWorkloads(1)
	e.scaleDB(2)
	e.WantPods(2, 0)
	e.Must(harness.Differ(sets.Workload("db"), first))
	e.scaleDB(3)
	e.WantPods(3, 0)
	sets.Delete("db")
	e.WantWorkloads(1)
}
