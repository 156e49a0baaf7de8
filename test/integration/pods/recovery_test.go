package pods

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// All cases are in one test, because a pod must outlast its grace period by a minute.
func TestPodsThatAllowItAreDeletedByForceFromAnUnreachableNode(t *testing.T) {
	// These pods outlast their quota, which the closing checks of begin would not allow.
	e := env{Env: suite.Parallel(t)}
	e.pods = e.Kube.CoreV1().Pods(e.Namespace)
	e.Queue("main", "cpu=4")
	e.AwaitPodWebhooks()
	const allows = prefix + "safe-to-forcefully-delete"
	// The taint keeps the pods of other tests away.
	own := corev1.Taint{Key: e.Name("only"), Effect: corev1.TaintEffectNoSchedule}
	for _, name := range []string{e.Name("lost"), e.Name("lost-later")} {
		room := harness.Resources("cpu=4 pods=10")
		harness.Create(e.Env, e.Kube.CoreV1().Nodes(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{harness.Host: name}}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{own}},
			Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	stuckOn := func(node string, meta *metav1.ObjectMeta, spec *corev1.PodSpec) {
		metav1.SetMetaDataAnnotation(meta, cluster.Unanswered, "true")
		spec.NodeSelector, spec.TerminationGracePeriodSeconds = map[string]string{harness.Host: e.Name(node)}, new(int64(1))
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	on := func(node string) option {
		return func(pod *corev1.Pod) { stuckOn(node, &pod.ObjectMeta, &pod.Spec) }
	}
	lose := func(node string) {
		harness.Update(e.Env, e.Kube.CoreV1().Nodes(), e.Name(node), func(node *corev1.Node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
		})
	}
	e.pod("unwilling", on("lost"))
	harness.Create(e.Env, e.pods, newPod("unqueued", "", on("lost"), annotation(allows, "true")))
	e.pod("later", on("lost-later"), annotation(allows, "true"))
	e.Run("job", "main", harness.PodAnnotation(allows, "true"), func(job *batchv1.Job) {
		job.Spec.PodReplacementPolicy = new(batchv1.Failed)
		stuckOn("lost", &job.Spec.Template.ObjectMeta, &job.Spec.Template.Spec)
	})
	e.WantPods(4, 0)
	ofJob := e.PodsOf("job")[0].Name
	lose("lost")
	for _, name := range []string{"unwilling", "unqueued", "later", ofJob} {
		harness.Delete(e.Env, e.pods, name)
	}

	e.Within(3*time.Minute, "the Job's pod to go", func() error {
		_, err := e.pods.Get(e.Ctx, ofJob, metav1.GetOptions{})
		return harness.Differ(apierrors.IsNotFound(err), true)
	})
	event := e.WantEvent(ofJob, "KueueForcefullyDeleted", e.Name("lost")+" is unreachable")
	e.Must(harness.Differ(event.Type, corev1.EventTypeWarning))
	e.Eventually("the Job to count a failure", func() error { return harness.Differ(harness.Get(e.Env, e.Jobs, "job").Status.Failed, 1) })
	e.Settle()
	for _, name := range []string{"unwilling", "unqueued", "later"} {
		e.Must(harness.Differ(harness.Get(e.Env, e.pods, name).Status.Phase, corev1.PodRunning))
	}
	lose("lost-later")
	harness.WantGone(e.Env, e.pods, "later")
}
