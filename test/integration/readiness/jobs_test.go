package readiness

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func withStep(seconds string) harness.JobOption {
	return func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers = append(job.Spec.Template.Spec.Containers, sleep("step", seconds))
	}
}

func withLongInit(job *batchv1.Job) {
	job.Spec.Template.Spec.InitContainers = []corev1.Container{sleep("download", "100000")}
}

// plainPod creates a queued pod like that of a Job, and returns the name of its Workload.
func plainPod(e *harness.Env, name string, opts ...harness.JobOption) string {
	e.T.Helper()
	e.AwaitPodWebhooks()
	job := harness.NewJob(name, "main", opts...)
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec})
	return e.Objects("pods.v1.").Workload(name)
}

func TestHealthyPodsThatAreNotReadyAreNotEvicted(t *testing.T) {
	e := begin(t)
	e.Job("at-once", "main", withStep("0"))
	e.Job("later", "main", withStep("5"))
	e.Job("failing", "main", withStep("0"), neverReady)
	e.Job("init", "main", withLongInit)
	for _, name := range []string{"at-once", "later", plainPod(e, "task", withStep("5"))} {
		e.WantCondition(name, is("PodsReady", "Started"))
	}
	for _, name := range []string{"init", plainPod(e, "init-pod", withLongInit)} {
		e.WantCondition(name, is("PodsReady", "Progressing"))
	}
	outlastTimeouts(e, "failing")
	for _, name := range []string{"at-once", "later"} {
		e.Must(harness.Differ(*harness.Get(e, e.Jobs, name).Status.Ready, 0))
		e.WantCondition(name, is("PodsReady", "Started"))
		e.Finish(name)
		e.WantCondition(name, is("Finished", "Succeeded"))
	}
}

func TestAJobWhoseOutcomeIsDecidedWaitsForItsLastPod(t *testing.T) {
	e := begin(t)
	pods, hangs := e.Kube.CoreV1().Pods(e.Namespace), harness.PodAnnotation(cluster.StopAfter, cluster.Never)
	slow := func(job *batchv1.Job) { job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }
	e.Job("completes", "main", hangs, slow, neverReady, func(job *batchv1.Job) { job.Spec.BackoffLimit = new(int32(1)) })
	e.Job("succeeds", "main", hangs, slow, harness.Pods(2), func(job *batchv1.Job) {
		job.Spec.CompletionMode = new(batchv1.IndexedCompletion)
		job.Spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededCount: new(int32(1))}}}
	})
	e.Job("fails", "main", hangs, slow, harness.Pods(2))
	wantDecided := func(job string, decision batchv1.JobConditionType) {
		e.Eventually(fmt.Sprint(job, " to have ", decision), func() error {
			conditions := harness.Get(e, e.Jobs, job).Status.Conditions
			return harness.Differ(slices.ContainsFunc(conditions, func(c batchv1.JobCondition) bool { return c.Type == decision }), true)
		})
	}

	old := wantRunningPods(e, "completes", 1)[0].Name
	harness.Delete(e, pods, old)
	for job, exitCode := range map[string]int32{"succeeds": 0, "fails": 1} {
		e.WantCondition(job, is("PodsReady", "Started"))
		e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, wantRunningPods(e, job, 2)[0].Name, exitCode))
	}
	for _, pod := range wantRunningPods(e, "completes", 2) {
		if pod.Name != old {
			e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, pod.Name, 0))
		}
	}
	wantDecided("completes", batchv1.JobSuccessCriteriaMet)
	wantDecided("succeeds", batchv1.JobSuccessCriteriaMet)
	wantDecided("fails", batchv1.JobFailureTarget)

	outlastTimeouts(e)
	for job, outcome := range map[string]string{"completes": "Succeeded", "succeeds": "Succeeded", "fails": "Failed"} {
		e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, wantRunningPods(e, job, 1)[0].Name, 137))
		e.WantCondition(job, is("Finished", outcome))
	}
}

func TestReadinessDoesNotOutliveAnAdmissionThatAnotherControllerClears(t *testing.T) {
	e := begin(t)
	e.Job("job", "main", neverReady)
	makeReady(e, wantRunningPods(e, "job", 1)[0].Name)
	e.WantCondition("job", is("PodsReady", "Started"))

	// The queue admits nothing until the Job has stopped, so its next pod is one that never becomes ready.
	e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) { spec.StopPolicy = kueue.Hold })
	e.Settle()
	e.EditStatus("job", func(status *kueue.WorkloadStatus) {
		status.Admission = nil
		for _, name := range []string{"QuotaReserved", "Admitted"} {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: "Pending"})
		}
	})
	e.WantSuspended("job")
	wantRunningPods(e, "job", 0)
	resumed := time.Now()
	e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) { spec.StopPolicy = "None" })
	e.Must(unready("WaitForStart").In(e.WantCondition("job", is("Admitted", "")).Status.Conditions))
	wantFullTimeout(e, "job", resumed)
}

func TestEachPodOfAnOrderedStatefulSetGetsATimeout(t *testing.T) {
	e := begin(t)
	e.AwaitPodWebhooks()
	job, app := harness.NewJob("db", "main", neverReady), map[string]string{"app": "db"}
	job.Spec.Template.Labels, job.Spec.Template.Spec.RestartPolicy = app, corev1.RestartPolicyAlways
	harness.Create(e, e.Kube.AppsV1().StatefulSets(e.Namespace), &appsv1.StatefulSet{
		ObjectMeta: job.ObjectMeta,
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: app}, Template: job.Spec.Template},
	})
	workload := e.Objects("statefulsets.v1.apps").Workload("db")
	e.WantPods(1, 0)
	e.Outlast(1500 * time.Millisecond) // The next stage must begin in a later second.
	firstReady := time.Now()
	makeReady(e, "db-0")
	e.WantCondition(workload, unready("WaitForStage2"))
	wantFullTimeout(e, workload, firstReady)
}
