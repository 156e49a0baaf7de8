package pods

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// poolQueue makes the queue "pool", whose flavor adds a node selector and a toleration.
func (e env) poolQueue() {
	e.T.Helper()
	e.AwaitAddedWebhooks()
	e.Flavor("pool", kueue.ResourceFlavorSpec{
		NodeLabels: map[string]string{"pool": e.Name("pool"), "own": "yes"}, Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
	})
	e.ClusterQueue("pool", e.Quota("pool", "cpu=2"))
	e.LocalQueue("pool", "pool")
}

func TestAStartedPodsFileIsAcceptedAgain(t *testing.T) {
	e := begin(t, "cpu=1")
	e.poolQueue()
	for i, name := range []string{"false", "true"} {
		pod := newPod(name, "pool")
		pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
		pod.Spec.Tolerations, pod.Spec.NodeSelector = []corev1.Toleration{{Key: "own", Operator: corev1.TolerationOpExists}}, map[string]string{"own": "yes"}
		text, err := json.Marshal(pod)
		e.Must(err)
		path := filepath.Join(t.TempDir(), "pod.json")
		e.Must(os.WriteFile(path, text, 0o600))
		e.kubectl("apply", "--server-side="+name, "-f", path)
		e.WantPods(i+1, 0)
		before := harness.Get(e.Env, e.pods, name).Spec
		e.kubectl("apply", "--server-side="+name, "-f", path)
		after := harness.Get(e.Env, e.pods, name).Spec
		e.Must(harness.Differ([]any{after.NodeSelector, len(after.Tolerations)}, []any{before.NodeSelector, len(before.Tolerations)}))
	}
}

func TestACopyOfAStartedPodKeepsNothingOfThatStart(t *testing.T) {
	e := begin(t, "cpu=9")
	e.poolQueue()
	harness.Create(e.Env, e.pods, newPod("model", "pool"))
	e.WantPods(1, 0)
	model, old := harness.Get(e.Env, e.pods, "model"), e.workloadOf("model")
	model.Spec.NodeName, model.Spec.RestartPolicy = "", corev1.RestartPolicyAlways
	for _, queue := range []string{"main", ""} {
		template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: model.Labels, Annotations: model.Annotations}, Spec: model.Spec}
		template = *template.DeepCopy()
		meta := newPod("copy"+queue, queue).ObjectMeta
		delete(template.Labels, harness.QueueLabel)

		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: template.Spec}
		pod.Name = meta.Name
		if queue != "" {
			label(harness.QueueLabel, queue)(pod)
		}
		harness.Create(e.Env, e.pods, pod)

		delete(template.Labels, prefix+"managed")
		template.Labels["app"] = meta.Name
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": meta.Name}}
		harness.Create(e.Env, e.Kube.AppsV1().StatefulSets(e.Namespace), &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}})
	}
	e.WantPods(5, 0)
	list, err := e.pods.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	for _, pod := range list.Items {
		isModel := pod.Name == "model"
		tolerates := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "spot" })
		e.Must(harness.Differ(
			[]any{pod.Name, pod.Annotations[prefix+"workload"] == old, pod.Labels[prefix+"local-queue-name"] == "pool", len(pod.Spec.NodeSelector) > 0, tolerates},
			[]any{pod.Name, isModel, isModel, isModel, isModel}))
	}
}

func TestAJobThatAQueuedPodOwnsIsQueuedByItself(t *testing.T) {
	e := begin(t, "cpu=4")
	e.Queue("jobs", "cpu=3")
	meta, selector, template := parts("web")
	harness.Create(e.Env, e.Kube.AppsV1().Deployments(e.Namespace), &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}})
	e.statefulSet("db", 1)
	e.pod("member", inGroup("group", 1))
	e.pod("plain")
	e.WantPods(4, 0)
	owners, err := e.pods.List(e.Ctx, metav1.ListOptions{})
	e.Must(err)
	for i, owner := range owners.Items {
		name := "of-" + owner.Name
		e.Job(name, "jobs", func(job *batchv1.Job) {
			job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&owner, corev1.SchemeGroupVersion.WithKind("Pod"))}
		})
		if i < 3 {
			e.WantRunning(name)
			e.WantCondition(name, is("Admitted", ""))
		} else {
			e.WantWaiting(name, "cpu")
		}
	}
}
