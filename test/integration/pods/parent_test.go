package pods

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// parts returns the metadata, selector and template of a parent whose pods have one CPU.
func parts(name string, opts ...option) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
	pod, app := newPod(name, "main", opts...), map[string]string{"app": name}
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	return pod.ObjectMeta, &metav1.LabelSelector{MatchLabels: app}, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: app}, Spec: pod.Spec}
}

func (e env) statefulSet(name string, replicas int32, opts ...option) *appsv1.StatefulSet {
	e.T.Helper()
	meta, selector, template := parts(name, opts...)
	return harness.Create(e.Env, e.Kube.AppsV1().StatefulSets(e.Namespace), &appsv1.StatefulSet{
		ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selector, Template: template},
	})
}

func (e env) kubectl(args ...string) {
	e.T.Helper()
	_, err := e.Cluster.Kubectl(e.Ctx, append(args, "--namespace", e.Namespace)...)
	e.Must(err)
}

func (e env) wantImage(image string) {
	e.T.Helper()
	e.Eventually("every pod to have image "+image, func() error {
		list, err := e.pods.List(e.Ctx, metav1.ListOptions{})
		for _, pod := range list.Items {
			if pod.Spec.Containers[0].Image != image {
				return fmt.Errorf("%s does not", pod.Name)
			}
		}
		return err
	})
}

func TestEachPodOfADeploymentQueuesByItself(t *testing.T) {
	e := begin(t, "cpu=2")
	deployments := e.Kube.AppsV1().Deployments(e.Namespace)
	meta, selector, template := parts("web")
	template.Labels = map[string]string{"app": "web", "team": "a"}
	harness.Create(e.Env, deployments, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(3)), Selector: selector, Template: template}})
	e.WantPods(2, 1)
	e.Must(harness.Differ(e.WantWorkloads(3)[0].Labels["team"], "a"))

	// The surge of the rollout needs quota of its own.
	harness.Update(e.Env, deployments, "web", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(1)) })
	e.WantPods(1, 0)
	harness.Update(e.Env, deployments, "web", func(d *appsv1.Deployment) {
		d.Spec.Template = *template.DeepCopy()
		d.Spec.Template.Spec.Containers[0].Image = "next"
	})
	e.wantImage("next")
	e.WantPods(1, 0)
	e.WantWorkloads(1)
	e.Objects("deployments.v1.apps").WantField("web", int64(1), "status", "readyReplicas")
	wantRefusal(t, harness.TryUpdate(e.Env, deployments, "web", func(d *appsv1.Deployment) { d.Labels[harness.QueueLabel] = "other" }), "while replicas are ready")
	wantRefusal(t, harness.TryUpdate(e.Env, deployments, "web", func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeName = "node" }), "nodeName")

	harness.Delete(e.Env, deployments, "web")
	e.WantWorkloads(0)
}

func TestAStatefulSetHasOneWorkloadThroughRolloutsAndEvictions(t *testing.T) {
	e := begin(t, "cpu=3")
	sets := e.Objects("statefulsets.v1.apps")
	set := e.statefulSet("db", 3, label("team", "a"), label("other", "b"))
	e.WantPods(3, 0)
	wl := e.WantCondition(sets.Workload("db"), is("PodsReady", ""))
	e.Must(harness.Differ(wl.Labels, map[string]string{"team": "a", prefix + "job-uid": string(set.UID)}))

	e.kubectl("set", "image", "statefulset/db", "main=next")
	e.wantImage("next")
	e.WantPods(3, 0)

	// Evicted in the middle of a rollout, pods of neither revision may run.
	sets.Merge("db", `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}, "template": {"metadata": {"labels": {"new": "yes"}}}}}`)
	e.setActive(wl.Name, false)
	e.WantCondition(wl.Name, isNot("QuotaReserved", ""))
	e.Eventually("db-0 to be created again", func() error {
		pod, err := e.pods.Get(e.Ctx, "db-0", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return harness.Differ(pod.DeletionTimestamp == nil, true)
	})
	e.Settle()
	e.Must(harness.Differ(harness.Gated(harness.Get(e.Env, e.pods, "db-0")), true))
	e.setActive(wl.Name, true)
	e.WantPods(3, 0)
	e.Must(harness.Differ(e.WantWorkloads(1)[0].UID, wl.UID))

	harness.Delete(e.Env, e.Workloads, wl.Name)
	e.Eventually("a new Workload", func() error { return harness.Differ(e.WorkloadOf(wl.Name).UID == wl.UID, false) })
	e.WantPods(3, 0)
	sets.Delete("db")
	e.WantWorkloads(0)
}

func TestTheRequestsOfAStatefulSetChangeByWayOfZero(t *testing.T) {
	e := begin(t, "cpu=6")
	sets, typed := e.Objects("statefulsets.v1.apps"), e.Kube.AppsV1().StatefulSets(e.Namespace)
	e.statefulSet("db", 2)
	sets.WantField("db", int64(2), "status", "readyReplicas")
	name := sets.Workload("db")
	larger := func(set *appsv1.StatefulSet) {
		set.Spec.Template.Spec.Containers[0].Resources.Requests = harness.Resources("cpu=2")
	}
	wantRefusal(t, harness.TryUpdate(e.Env, typed, "db", larger), "scale to 0 first")

	sets.Merge("db", `{"spec": {"replicas": 0}}`)
	e.WantCondition(name, isNot("QuotaReserved", "OnHold"))
	sets.WantField("db", int64(0), "status", "replicas")
	e.PriorityClass("high", 7)
	harness.Update(e.Env, typed, "db", func(set *appsv1.StatefulSet) {
		larger(set)
		set.Spec.Replicas, set.Labels[harness.PriorityLabel] = new(int32(3)), e.Name("high")
	})
	e.WantPods(3, 0)
	wl := e.WorkloadOf(name)
	e.Must(harness.Differ(fmt.Sprint(*wl.Spec.Priority, " ", wl.Status.Admission.PodSetAssignments[0].ResourceUsage.Cpu()), "7 6"))
}

func TestTheOrphansOfAStatefulSetStayCharged(t *testing.T) {
	e := begin(t, "cpu=1")
	e.statefulSet("db", 1)
	e.WantPods(1, 0)
	name := e.Objects("statefulsets.v1.apps").Workload("db")
	e.kubectl("delete", "statefulset/db", "--cascade=orphan")
	e.pod("next")
	e.Settle()
	e.WantPods(1, 1)
	harness.Delete(e.Env, e.pods, "db-0")
	e.WantCondition(name, is("Finished", "OwnerNotFound"))
	e.WantPods(1, 0)
}

func TestAStatefulSetThatIsAppliedAgainTakesOverItsWorkload(t *testing.T) {
	e := begin(t, "cpu=2")
	sets := e.Objects("statefulsets.v1.apps")
	e.statefulSet("db", 1)
	e.WantPods(1, 0)
	name, running := sets.Workload("db"), harness.Get(e.Env, e.pods, "db-0").UID
	e.kubectl("delete", "statefulset/db", "--cascade=orphan")
	e.statefulSet("db", 1)
	e.Must(harness.Differ(sets.Workload("db"), name))
	e.Must(harness.Differ(harness.Get(e.Env, e.pods, "db-0").UID, running))
	sets.Delete("db")
	e.WantWorkloads(0)
}

func TestAnOrphanDoesNotStartUnderASmallerTemplate(t *testing.T) {
	e := begin(t, "cpu=1")
	e.statefulSet("db", 1, requests("cpu=2"))
	e.WantPods(0, 1)
	e.kubectl("delete", "statefulset/db", "--cascade=orphan")
	// Creation times count whole seconds.
	time.Sleep(time.Until(harness.Get(e.Env, e.pods, "db-0").CreationTimestamp.Add(time.Second)))
	e.statefulSet("db", 1)
	e.WantEvent("db-0", "NoMatchingWorkload", "no pod set")
	e.WantCondition(e.Objects("statefulsets.v1.apps").Workload("db"), is("Admitted", ""))
	e.Settle()
	e.WantPods(0, 1)
	harness.Delete(e.Env, e.pods, "db-0")
	e.WantPods(1, 0)
}

func TestAStatefulSetsQueueAndGateChangeInOneWrite(t *testing.T) {
	e := begin(t, "cpu=1")
	e.LocalQueue("other", "main")
	sets := e.Objects("statefulsets.v1.apps")
	e.statefulSet("db", 1, annotation(gates, "example.com/a,example.com/b"))
	name := e.WantCondition(sets.Workload("db"), isNot("QuotaReserved", "AdmissionGated")).Name
	state := func() string {
		wl := e.WorkloadOf(name)
		return wl.Spec.QueueName + " " + wl.Annotations[gates]
	}
	lift := e.Refuse("workloads", "")
	sets.Merge("db", fmt.Sprintf(`{"metadata": {"labels": {%q: "other"}, "annotations": {%q: "example.com/b"}}}`, harness.QueueLabel, gates))
	e.Eventually("a second try", func() error {
		return harness.Differ(len(e.Writes().Like(cluster.Write{Resource: "workloads", Code: 403})) > 1, true)
	})
	e.Must(harness.Differ(state(), "main example.com/a,example.com/b"))
	e.Must(harness.Differ(len(e.Events("db", "UpdatedWorkload")), 0))

	lift()
	e.WantEvent("db", "UpdatedWorkload", name)
	e.Settle()
	e.Must(harness.Differ(state(), "other example.com/b"))
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Verb: "patch", Resource: "workloads", Code: 200})), 1))
}

func TestTheExamplesRun(t *testing.T) {
	e := begin(t, "cpu=9 memory=9Gi")
	e.LocalQueue("user-queue", "main")
	e.Apply("manifests/examples/pods")
	e.WantPods(7, 0)
	e.WantWorkloads(5)
}

func TestAKeyThatMeansNothingIsReported(t *testing.T) {
	e := begin(t, "cpu=1")
	e.kubectl("create", "deployment", "web", "--image=busybox", "--replicas=0")
	e.kubectl("annotate", "deployment/web", gates+"=example.com/a")
	_, err := e.Cluster.Kubectl(e.Ctx, "label", "deployment/web", harness.QueueLabel+"=main", "--warnings-as-errors", "--namespace", e.Namespace)
	wantRefusal(t, err, "put it in spec.template")

	e.statefulSet("db", 0)
	_, err = e.Cluster.Kubectl(e.Ctx, "patch", "statefulset/db", "--warnings-as-errors", "--namespace", e.Namespace,
		"--patch", fmt.Sprintf(`{"spec": {"template": {"metadata": {"annotations": {%q: "example.com/a"}}}}}`, gates))
	wantRefusal(t, err, "put it on the StatefulSet itself")
}

func TestAStatefulSetAdoptsTheWorkloadWithKueuesOlderName(t *testing.T) {
	e := begin(t, "cpu=4")
	// Kueue made it from a pod, to which the API server had added this toleration. The name is its hash of "db" without a UID.
	older := harness.NewWorkload("statefulset-db-ae577", "main", 0, harness.Pods(2), func(job *batchv1.Job) {
		job.Spec.Template.Spec.Tolerations = []corev1.Toleration{{
			Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
		}}
	})
	older.Annotations = map[string]string{prefix + "is-group-workload": "true"}
	older = harness.Create(e.Env, e.Workloads, older)
	e.Settle()

	set := e.statefulSet("db", 2)
	e.WantPods(2, 0)
	harness.Delete(e.Env, e.pods, "db-1")
	e.Settle()
	e.WantPods(2, 0)
	wl := e.WantWorkloads(1)[0]
	e.Must(harness.Differ([]types.UID{wl.UID, wl.OwnerReferences[0].UID}, []types.UID{older.UID, set.UID}))
	e.WantUsage("main", "default", "cpu=2")
	e.Objects("statefulsets.v1.apps").Delete("db")
	e.WantWorkloads(0)
}
