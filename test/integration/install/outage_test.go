package install

import (
	"errors"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestWithNoOperatorAnUnrelatedNamespaceLivesAndGoes(t *testing.T) {
	e := suite.Serial(t)
	// This gives the webhooks every entry that the shipped settings can have.
	e.Queue("default", "cpu=1")
	e.AwaitPodWebhooks()
	e.Kill()

	other := *e.Env
	other.Namespace = e.Name("unrelated")
	other.Jobs = e.Kube.BatchV1().Jobs(other.Namespace)
	namespaces, pods := e.Kube.CoreV1().Namespaces(), e.Kube.CoreV1().Pods(other.Namespace)
	harness.Create(e.Env, namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other.Namespace}})
	other.Job("job", "")
	e.Eventually("the namespace to take pods", func() error {
		_, err := pods.Create(e.Ctx, podLike("pod", ""), metav1.CreateOptions{})
		return err
	})
	set := statefulSetOfOne()
	set.Labels = nil
	harness.Create(e.Env, e.Kube.AppsV1().StatefulSets(other.Namespace), set)
	other.WantPods(3, 0)
	_, err := other.Jobs.Create(e.Ctx, harness.NewJob("queued", "main"), metav1.CreateOptions{})
	tenant{Env: e.Env}.refused(err, "failed calling webhook")

	// A namespace that still has pods is looked at again only after half their grace period.
	e.Must(other.Jobs.DeleteCollection(e.Ctx, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, metav1.ListOptions{}))
	harness.Delete(e.Env, e.Kube.AppsV1().StatefulSets(other.Namespace), "set")
	harness.Delete(e.Env, pods, "pod")
	other.WantPods(0, 0)
	harness.Delete(e.Env, namespaces, other.Namespace)
	harness.WantGone(e.Env, namespaces, other.Namespace)
}

// labelLast installs a webhook that runs after Sluice's, and gives a queue to what has the label "late".
func labelLast(e *harness.Env) {
	e.Impose(harness.Policy{
		Name: "zzz", Resources: []string{"jobs", "pods", "statefulsets"}, Labels: map[string]string{"late": e.Namespace},
		Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
		Patch:      `[{"op": "add", "path": "/metadata/labels/kueue.x-k8s.io~1queue-name", "value": "main"}]`,
	})
}

func TestALabelFromALaterWebhookNeverYieldsARunningJob(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "edit")
	u.Queue("main", "cpu=0")
	u.AwaitPodWebhooks()
	labelLast(u.Env)
	late := harness.Label("late", u.Namespace)
	u.Eventually("a new pod to be refused", func() error {
		_, err := u.pods.Create(u.Ctx, podLike("pod", "", late), dryRun)
		if err == nil || !strings.Contains(err.Error(), "would run without being queued") {
			return errors.Join(errors.New("it is not refused for that"), err)
		}
		return nil
	})
	set := statefulSetOfOne()
	set.Labels = map[string]string{"late": u.Namespace}
	_, err := u.kube.AppsV1().StatefulSets(u.Namespace).Create(u.Ctx, set, metav1.CreateOptions{})
	u.refused(err, "would run without being queued")

	u.submit("running", "")
	u.refused(u.tryEdit("running", late), "can change only if")
	u.Must(u.tryPod("running", ""))
	u.refused(harness.TryUpdate(u.Env, u.pods, "running", func(pod *corev1.Pod) { pod.Labels = set.Labels }), "only a new pod can be gated")

	u.submit("suspended", "", late, func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	u.WantWaiting("suspended", "cpu")
}
