package upgrade

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// createPod creates a pod of the queue "main" that has the labels, annotations and template of such a Job.
func createPod(e *harness.Env, name string, opts ...harness.JobOption) {
	e.T.Helper()
	job := harness.NewJob(name, "main", opts...)
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec})
}

func endPod(e *harness.Env, name string, exitCode int32) {
	e.T.Helper()
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, name, exitCode))
}

func podGroups(e *harness.Env) func() {
	poolQueue(e, "cpu=3")
	pods := e.WatchPods()
	member := func(group, name string) {
		e.T.Helper()
		createPod(e, group+"-"+name, harness.Label("kueue.x-k8s.io/pod-group-name", group), harness.Annotation("kueue.x-k8s.io/pod-group-total-count", "3"))
	}
	for i, group := range []string{"running", "waiting"} {
		for _, name := range []string{"a", "b", "c"} {
			member(group, name)
		}
		e.WantPods(3, 3*i)
	}
	e.WantCondition("waiting", waits)
	// Only what the release stored on the Workload remembers this success.
	endPod(e, "running-a", 0)
	e.WantCharged("running", "default", "cpu=2")
	harness.Delete(e, pods, "running-a")
	harness.WantGone(e, pods, "running-a")
	return func() {
		// A replacement has the role that the release gave to the pod that failed.
		endPod(e, "running-b", 1)
		member("running", "d")
		e.WantPods(2, 3)
		endPod(e, "running-c", 0)
		endPod(e, "running-d", 0)
		e.WantCondition("running", harness.Condition{Type: "Finished", Text: "3 of 3"})
		e.WantPods(3, 0)
		e.WantEvictions()
	}
}

func statefulSets(e *harness.Env) func() {
	poolQueue(e, "cpu=2")
	pods, sets := e.WatchPods(), e.Kube.AppsV1().StatefulSets(e.Namespace)
	for i, name := range []string{"running", "waiting"} {
		job, labels := harness.NewJob(name, "main"), map[string]string{"app": name}
		harness.Create(e, sets, &appsv1.StatefulSet{ObjectMeta: job.ObjectMeta, Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(2)), PodManagementPolicy: appsv1.ParallelPodManagement, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: job.Spec.Template.Spec.Containers}},
		}})
		e.WantPods(2, 2*i)
	}
	e.WantCondition(e.Objects("statefulsets.v1.apps").Workload("waiting"), waits)
	return func() {
		deleted := harness.Get(e, pods, "running-1")
		harness.Delete(e, pods, deleted.Name)
		e.Eventually("a new pod to run in the place of a deleted one", func() error {
			pod, err := pods.Get(e.Ctx, deleted.Name, metav1.GetOptions{})
			if err == nil && (pod.UID == deleted.UID || pod.Status.Phase != corev1.PodRunning) {
				return fmt.Errorf("pod %s is %s", pod.UID, pod.Status.Phase)
			}
			return err
		})
		e.WantPods(2, 2)
		harness.Delete(e, sets, "running")
		e.WantPods(2, 0)
		e.WantEvictions()
	}
}

var preemptsLower = harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever)

// preemptionUnderWay has a plain pod for its victim, since the release waits for that to stop, and not for a Job's pods.
func preemptionUnderWay(e *harness.Env) func() {
	e.Queue("main", "cpu=3", preemptsLower)
	e.WatchPods()
	createPod(e, "victim", harness.Requests("cpu=2"), harness.Annotation(cluster.StopAfter, cluster.Never), harness.SlowToStop(3600))
	e.WantPods(1, 0)
	victim := e.Objects("pods.v1.").Workload("victim")
	e.Job("preemptor", "main", harness.Requests("cpu=3"), e.PriorityOf(10))
	e.WantCondition("preemptor", is(quotaHeld))
	e.WantCondition(victim, is("Preempted"))
	e.WantTerminating("victim")
	// This one would fit the free CPU, if that were not the preemptor's.
	e.Job("small", "main")
	e.WantWaiting("small", "cpu")
	return func() {
		e.LetStop("victim")
		e.WantRunning("preemptor")
		e.WantEvictions("victim")
		e.WantWaiting("small", "cpu")
	}
}
