package jobs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAJobThatDoesNotWaitCostsFiveWritesAndOneEvent(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Settle()
	e.Job("job", "main", harness.PodAnnotation(cluster.ReadyAfter, cluster.Never))
	e.WantRunning("job")
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, e.PodsOf("job")[0].Name, 0))
	e.WantCondition("job", is("Finished", "Succeeded"))
	e.Settle()

	var stored []string
	for _, write := range e.Writes() {
		// The Job controller's first status write may overtake a start, which is then sent again.
		overtaken := write.Resource == "jobs" && write.Code == 409
		if !overtaken && (strings.HasPrefix(write.Resource, "workloads") || strings.HasPrefix(write.Resource, "jobs")) {
			stored = append(stored, write.Verb+" "+write.Resource)
		}
	}
	e.Must(harness.Differ(stored, []string{"create workloads", "patch workloads/status", "patch jobs", "patch workloads/status", "patch workloads"}))
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Resource: "events"})), 1))
	e.WantEvent("job", "Started", e.Name("main"))
	e.Must(harness.Differ(e.WorkloadOf("job").Finalizers, nil))

	harness.Delete(e, e.Workloads, e.WorkloadOf("job").Name)
	wantNoWorkloads(e)
}

func TestRoutineEventsOnRequest(t *testing.T) {
	e := suite.SerialWithoutOperator(t)
	e.Restart(cluster.OperatorOptions{Config: config, Flags: []string{"--all-events"}})
	checkedQueue(e.Env, "main")
	e.Job("job", "main")
	e.WantEvent("job", "CreatedWorkload", "")
	answer(e.Env, "job", func(check *kueue.AdmissionCheckState) { check.Message = "nodes are on their way" })
	e.WantEvent("job", "UpdatedAdmissionCheck", "nodes are on their way")
	answer(e.Env, "job", func(check *kueue.AdmissionCheckState) { check.State = kueue.CheckReady })
	e.Finish("job")
	e.WantEvent("job", "FinishedWorkload", "")
}

// Kueue leaves no record of what it added to a job.
func TestAJobThatKueueStartedKeepsRunningAndIsRestored(t *testing.T) {
	e := suite.Serial(t)
	poolQueue(e.Env, "cpu=2")
	created := e.Job("job", "main", harness.Pods(3), harness.Annotation(minPods, "1"), func(job *batchv1.Job) {
		job.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "own", Value: "yes"}}
	})
	runningPods(e.Env, "job", 2)
	e.Kill()
	config, err := e.Cluster.ConfigFor(e.Ctx, "sluice-system", "sluice")
	e.Must(err)
	_, err = batchclient.NewForConfigOrDie(config).Jobs(e.Namespace).Patch(e.Ctx, "job", types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"sluice.dev/injected": null}}}`), metav1.PatchOptions{})
	e.Must(err)
	running := harness.Get(e.Env, e.Jobs, "job")
	e.Restart(suite.Operator)
	e.Eventually("the start to be recorded", func() error { return harness.Differ(len(harness.Get(e.Env, e.Jobs, "job").Annotations), 3) })
	e.Settle()
	e.Must(harness.Differ(harness.Get(e.Env, e.Jobs, "job").Spec, running.Spec))

	setActive(e.Env, "job", false)
	e.WantCondition("job", isNot("QuotaReserved", ""))
	e.Must(harness.Differ(harness.Get(e.Env, e.Jobs, "job").Spec, created.Spec))
}

func TestAFailedJobGivesItsQuotaBack(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("first", "main")
	e.WantRunning("first")
	e.Job("second", "main")
	e.WantWaiting("second", "cpu")
	e.Fail("first")
	e.WantCondition("first", harness.Condition{Type: "Finished", Reason: "Failed", Text: "backoff limit"})
	e.WantRunning("second")
}

func TestStartInjectsAndStopRestores(t *testing.T) {
	e := suite.Parallel(t)
	poolQueue(e, "cpu=1 memory=2Gi")
	name := strings.Repeat("j", 63)
	own := corev1.Toleration{Key: "spot", Value: "yes"}
	created := e.Job(name, "main", harness.Requests("cpu=1 memory=1.1Gi"), func(job *batchv1.Job) {
		job.Finalizers = []string{"example.com/keep"}
		job.Spec.Template.Spec.Tolerations = []corev1.Toleration{own}
		job.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A", Value: "1"}, {Name: "A", Value: "2"}}
	})
	for range 2 {
		pod := runningPods(e, name, 1)[0]
		e.Must(harness.Differ(pod.Spec.NodeSelector, map[string]string{"pool": e.Name("pool")}))
		e.Must(harness.Differ(pod.Annotations["kueue.x-k8s.io/workload"], e.WorkloadOf(name).Name))
		for key, want := range map[string]string{"podset": "main", "local-queue-name": "main", "cluster-queue-name": e.Name("main")} {
			e.Must(harness.Differ(pod.Labels["kueue.x-k8s.io/"+key], want))
		}
		e.Must(harness.Differ(harness.Get(e, e.Jobs, name).Spec.Template.Spec.Tolerations, []corev1.Toleration{own, {Key: "gpu", Operator: corev1.TolerationOpExists}}))

		setActive(e, name, false)
		e.WantCondition(name, isNot("QuotaReserved", ""))
		stopped := harness.Get(e, e.Jobs, name)
		e.Must(harness.Differ(stopped.Spec, created.Spec))
		e.Must(harness.Differ(stopped.Annotations, created.Annotations))
		e.Must(harness.Differ(stopped.Finalizers, created.Finalizers))
		setActive(e, name, true)
	}
	e.WantEvent(name, "Stopped", "")
	e.WantRunning(name)
}

func TestQuotaStaysReservedUntilTheJobIsRestored(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("first", "main")
	e.WantRunning("first")
	e.Job("second", "main")
	lift := e.Refuse("jobs", `object.metadata.name == "first" && oldObject.spec.suspend`)
	setActive(e, "first", false)
	e.Eventually("a refused restore", func() error {
		return harness.Differ(slices.ContainsFunc(e.Writes().Like(cluster.Write{Resource: "jobs", Name: "first"}), refused), true)
	})
	e.WantCondition("first", is("QuotaReserved", ""))
	e.WantWaiting("second", "cpu")
	lift()
	e.WantRunning("second")
}

func refused(write cluster.Write) bool { return write.Code == 403 || write.Code == 422 }

func TestEditsWhileWaitingAreChargedAndKept(t *testing.T) {
	e := suite.Parallel(t)
	poolQueue(e, "cpu=2")
	e.Job("job", "main", harness.Pods(3), func(job *batchv1.Job) { job.Spec.Template.Spec.NodeSelector = map[string]string{"pool": "other"} })
	before := e.WantWaiting("job", "")
	edit(e, "job", harness.PodAnnotation("note", "added"), func(job *batchv1.Job) {
		job.Spec.Parallelism, job.Spec.Template.Spec.NodeSelector = new(int32(2)), nil
	})
	e.Must(harness.Differ(runningPods(e, "job", 2)[0].Annotations["note"], "added"))
	after := e.WorkloadOf("job")
	e.Must(harness.Differ(after.UID, before.UID))
	e.Must(harness.Differ(after.Spec.PodSets[0].Count, 2))
	e.WantEvent("job", "UpdatedWorkload", "")
}

func TestGrowingARunningJobQueuesItAfresh(t *testing.T) {
	e := suite.Parallel(t)
	poolQueue(e, "cpu=2")
	created := e.Job("job", "main", harness.Pods(9), func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(2)) })
	e.WantRunning("job")
	before := e.WorkloadOf("job")
	edit(e, "job", func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(3)) })
	after := e.WantWaiting("job", "cpu")
	if after.UID == before.UID || after.Name != before.Name || after.Spec.PodSets[0].Count != 3 {
		t.Errorf("got Workload %s (%s) for %d pods, want a new one of the same name for 3", after.Name, after.UID, after.Spec.PodSets[0].Count)
	}
	e.Must(harness.Differ(harness.Get(e, e.Jobs, "job").Spec.Template, created.Spec.Template))
}

func TestAClashWithAnAdmissionCheckFailsTheStart(t *testing.T) {
	e := suite.Parallel(t)
	checkedQueue(e, "main")
	e.Job("job", "main", harness.PodAnnotation("account", "mine"))
	answer(e, "job", func(check *kueue.AdmissionCheckState) {
		check.State, check.PodSetUpdates = kueue.CheckReady, []kueue.PodSetUpdate{{Name: "main", Annotations: map[string]string{"account": "theirs"}}}
	})
	e.WantCondition("job", is("Finished", "FailedToStart"))
	e.WantEvent("job", "FailedToStart", "annotations[account]")
	e.WantSuspended("job")
}

// answer edits the state of a job's only admission check, once its quota is reserved.
func answer(e *harness.Env, job string, edit func(*kueue.AdmissionCheckState)) {
	e.T.Helper()
	e.Eventually("the check to be answered", func() error {
		wl := e.WantCondition(job, is("QuotaReserved", ""))
		edit(&wl.Status.AdmissionChecks[0])
		_, err := e.Workloads.UpdateStatus(e.Ctx, wl, metav1.UpdateOptions{})
		return err
	})
}

// checkedQueue makes a queue that reserves quota and then waits for an admission check.
func checkedQueue(e *harness.Env, name string) {
	e.T.Helper()
	checks := e.Kueue.AdmissionChecks()
	harness.Create(e, checks, &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: e.Name(name)}, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/check"}})
	e.Eventually("the check to be active", func() error {
		check := harness.Get(e, checks, e.Name(name))
		check.Status.Conditions = []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue, Reason: "Active", LastTransitionTime: metav1.Now()}}
		_, err := checks.UpdateStatus(e.Ctx, check, metav1.UpdateOptions{})
		return err
	})
	e.Queue(name, "cpu=1", func(spec *kueue.ClusterQueueSpec) {
		spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: e.Name(name)}}}
	})
}

func TestPodsReadyIsWrittenOnlyOnceThePodsWereReady(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("job", "main", harness.PodAnnotation(cluster.ReadyAfter, cluster.Never), func(job *batchv1.Job) { job.Spec.BackoffLimit = new(int32(1)) })
	e.WantRunning("job")
	e.Settle()
	if (harness.Condition{Type: "PodsReady"}).In(e.WorkloadOf("job").Status.Conditions) == nil {
		t.Error("PodsReady is written for pods that never were ready")
	}
	makeReady := func() (name string) {
		e.Eventually("a new pod", func() error {
			for _, pod := range e.PodsOf("job") {
				if pod.Annotations[cluster.ReadyAfter] == cluster.Never {
					name = pod.Name
					return nil
				}
			}
			return fmt.Errorf("there is none")
		})
		harness.Update(e, e.Kube.CoreV1().Pods(e.Namespace), name, func(pod *corev1.Pod) { pod.Annotations[cluster.ReadyAfter] = "0s" })
		return name
	}
	first := makeReady()
	e.WantCondition("job", is("PodsReady", "Started"))
	e.Must(e.Cluster.EndPod(e.Ctx, e.Namespace, first, 1))
	e.WantCondition("job", isNot("PodsReady", "WaitForRecovery"))
	makeReady()
	e.WantCondition("job", is("PodsReady", "Recovered"))
}

func TestOnlyAJobThatTheOperatorDeactivatedIsDeleted(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Job("held", "main")
	e.WantRunning("held")
	setActive(e, "held", false)
	e.WantCondition("held", isNot("QuotaReserved", ""))
	e.Job("late", "main", harness.Label("kueue.x-k8s.io/max-exec-time-seconds", "1"))
	harness.WantGone(e, e.Jobs, "late")
	e.WantEvent("late", "Deleted", "")
	e.WantSuspended("held")
}
