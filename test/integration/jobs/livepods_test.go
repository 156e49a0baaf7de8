package jobs

import (
	"fmt"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

const tooLarge = "PodsExceedAdmission"

var preemptsLower = harness.Preemption(kueue.PreemptLowerPriority, kueue.PreemptNever)

func resize(e *harness.Env, pod, cpu string) {
	e.T.Helper()
	patch := fmt.Sprintf(`{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": %q}}}]}}`, cpu)
	_, err := e.Kube.CoreV1().Pods(e.Namespace).Patch(e.Ctx, pod, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "resize")
	e.Must(err)
}

func TestAPodIsChargedThroughItsGracePeriod(t *testing.T) {
	for name, stop := range map[string]func(*harness.Env){
		"preempted": func(e *harness.Env) { edit(e, "second", e.PriorityOf(1)) },
		"deleted":   func(e *harness.Env) { harness.Delete(e, e.Jobs, "first") },
		"held":      func(e *harness.Env) { edit(e, "first", harness.Annotation("sluice.dev/hold", "true")) },
		"released by another controller": func(e *harness.Env) {
			e.EditStatus(e.WorkloadOf("first").Name, func(status *kueue.WorkloadStatus) {
				status.Admission, status.Conditions = nil, nil
				status.RequeueState = &kueue.RequeueState{RequeueAt: new(metav1.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC))}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := suite.Parallel(t)
			e.Queue("main", "cpu=4", preemptsLower)
			e.Job("first", "main", harness.Requests("cpu=4"), harness.SlowToStop(600))
			pod := runningPods(e, "first", 1)[0]
			e.Job("second", "main", harness.Requests("cpu=4"))
			e.WantWaiting("second", "cpu")

			stop(e)
			e.WantTerminating(pod.Name)
			e.Settle()
			e.WantSuspended("second")
			e.WantUsage("main", "default", "cpu=4")
			e.LetStop(pod.Name)
			e.WantRunning("second")
		})
	}
}

func TestATerminatingPodIsChargedAcrossARestartWithoutItsWorkload(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=1")
	e.Job("first", "main", harness.SlowToStop(600))
	pod := runningPods(e.Env, "first", 1)[0]
	e.Job("second", "main")
	name := e.WorkloadOf("first").Name
	e.WantWaiting("second", "cpu")

	// This is what a release that did not wait for pods leaves behind.
	e.Kill()
	harness.Delete(e.Env, e.Jobs, "first")
	harness.Update(e.Env, e.Workloads, name, func(wl *kueue.Workload) { wl.Finalizers = nil })
	harness.WantGone(e.Env, e.Workloads, name)
	e.WantTerminating(pod.Name)
	e.Restart(suite.Operator)
	e.Settle()
	e.WantSuspended("second")
	e.WantUsage("main", "default", "cpu=1")
	e.LetStop(pod.Name)
	e.WantRunning("second")
}

func TestAPodOnADeadNodeFreesItsQuota(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1", preemptsLower)
	e.Job("first", "main", harness.SlowToStop(1))
	pod := runningPods(e, "first", 1)[0]
	e.Job("second", "main", e.PriorityOf(1))
	e.WantRunning("second")

	stuck := harness.Get(e, e.Kube.CoreV1().Pods(e.Namespace), pod.Name)
	e.Must(harness.Differ(stuck.Status.Phase, corev1.PodRunning))
	if began := runningPods(e, "second", 1)[0].CreationTimestamp; began.Time.Before(stuck.DeletionTimestamp.Add(10 * time.Second)) {
		t.Errorf("the next pod was made at %s, although the stuck one had until 10 s after %s", began, stuck.DeletionTimestamp)
	}
}

func TestAResizedPodIsChargedAndStoppedIfItDoesNotFit(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=3")
	e.Job("job", "main")
	pod := runningPods(e, "job", 1)[0]
	resize(e, pod.Name, "3")
	e.WantUsage("main", "default", "cpu=3")
	e.Job("next", "main")
	e.WantWaiting("next", "cpu")
	e.Must(harness.Differ(runningPods(e, "job", 1)[0].UID, pod.UID))

	resize(e, pod.Name, "16")
	e.WantEvent("job", tooLarge, "16 cpu")
	harness.WantGone(e, e.Kube.CoreV1().Pods(e.Namespace), pod.Name)
	e.WantRunning("next")
	e.WantRunning("job")
	e.WantUsage("main", "default", "cpu=2")
}

func TestAJobWhoseSidecarsDoNotFitComesToWaitForItsTrueSize(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Run("other", "main")
	e.Impose(harness.Policy{
		Name: "mesh", Resources: []string{"pods"}, Operations: []registrationv1.OperationType{registrationv1.Create},
		Patch: `[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "500m"}}}}]`,
	})
	e.Eventually("the mesh's webhook", func() error {
		probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: harness.NewJob("", "").Spec.Template.Spec}
		stored, err := e.Kube.CoreV1().Pods(e.Namespace).Create(e.Ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		e.Must(err)
		return harness.Differ(len(stored.Spec.Containers), 2)
	})
	e.Job("meshed", "main")
	e.WantWaiting("meshed", "1500m needed")
	e.Finish("other")
	e.WantCharged("meshed", "default", "cpu=1500m")
	runningPods(e, "meshed", 1)
	e.Settle()
	e.Must(harness.Differ(e.WorkloadOf("meshed").Status.SchedulingStats.Evictions, []kueue.EvictionCount{{Reason: tooLarge, Count: 2}}))
}

func TestAReplacementBesideATerminatingPodEvictsNobody(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("job", "main", harness.SlowToStop(600), func(job *batchv1.Job) { job.Spec.BackoffLimit = new(int32(6)) })
	pod := runningPods(e, "job", 1)[0]
	harness.Delete(e, e.Kube.CoreV1().Pods(e.Namespace), pod.Name)
	e.WantUsage("main", "default", "cpu=2")
	e.Settle()
	e.Must(harness.Differ(e.WorkloadOf("job").Status.SchedulingStats, nil))
	e.LetStop(pod.Name)
	e.WantUsage("main", "default", "cpu=1")
}

// leavePod makes a pod like a running Job's that its controller will not clean up, as an MPIJob leaves its workers.
func leavePod(e *harness.Env, namespace string, like corev1.Pod) {
	e.T.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "worker", Annotations: like.Annotations, Labels: map[string]string{}}, Spec: like.Spec}
	for _, key := range []string{"podset", "local-queue-name", "cluster-queue-name"} {
		pod.Labels["kueue.x-k8s.io/"+key] = like.Labels["kueue.x-k8s.io/"+key]
	}
	e.CreateOwned(namespace, pod)
}

func TestThePodsOfAFinishedJobAreChargedAndCanBePreempted(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.Job("job", "main", e.PriorityOf(9))
	leavePod(e, e.Namespace, runningPods(e, "job", 1)[0])
	e.Finish("job")
	e.WantCondition("job", is("Finished", "Succeeded"))
	e.WantUsage("main", "default", "cpu=1")
	e.Job("next", "main", harness.Requests("cpu=2"))
	e.WantWaiting("next", "cpu")

	e.EditQueue("main", preemptsLower)
	e.WantRunning("next")
	harness.WantGone(e, e.Kube.CoreV1().Pods(e.Namespace), "worker")
	e.WantEvent("worker", "Stopped", "Preempted")
	e.Eventually("the finalizer to go", func() error { return harness.Differ(len(e.WorkloadOf("job").Finalizers), 0) })
}

func TestThePodsOfADeletedJobCanBePreempted(t *testing.T) {
	for name, remove := range map[string]func(*harness.Env){
		"orphaned": func(e *harness.Env) {
			e.Must(e.Jobs.Delete(e.Ctx, "job", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
			harness.WantGone(e, e.Jobs, "job")
		},
		"behind a finalizer": func(e *harness.Env) {
			edit(e, "job", func(job *batchv1.Job) { job.Finalizers = []string{"example.com/keep"} })
			harness.Delete(e, e.Jobs, "job")
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := suite.Parallel(t)
			e.Queue("main", "cpu=1", preemptsLower)
			e.Job("job", "main")
			runningPods(e, "job", 1)
			remove(e)
			e.Job("equal", "main")
			e.Settle()
			e.WantWaiting("equal", "cpu")
			e.Job("urgent", "main", e.PriorityOf(1))
			e.WantRunning("urgent")
			e.WantPods(1, 0)
		})
	}
}

func TestAForgedLabelChargesNoOtherNamespace(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("job", "main", harness.SlowToStop(600))
	pod := runningPods(e, "job", 1)[0]
	elsewhere := harness.Create(e, e.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name("other")}}).Name
	leavePod(e, elsewhere, pod)
	e.Settle()
	e.WantUsage("main", "default", "cpu=1")
	harness.Delete(e, e.Kube.CoreV1().Pods(elsewhere), "worker")
	e.Settle()
	e.WantUsage("main", "default", "cpu=1")
	e.Must(harness.Differ(e.WorkloadOf("job").Status.SchedulingStats, nil))
}

func TestAFlavorStaysAndIsReportedWhileJobsRunOnIt(t *testing.T) {
	e := suite.Parallel(t)
	e.Flavor("old", kueue.ResourceFlavorSpec{})
	e.Queue("main", "cpu=0", e.Quota("old", "cpu=2"))
	e.Run("job", "main", harness.Requests("cpu=2"))
	e.EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups[0].Flavors = spec.ResourceGroups[0].Flavors[:1]
	})
	harness.Delete(e, e.Kueue.ResourceFlavors(), e.Name("old"))
	e.Settle()
	e.WantUsage("main", "old", "cpu=2")
	harness.Get(e, e.Kueue.ResourceFlavors(), e.Name("old"))

	e.Finish("job")
	harness.WantGone(e, e.Kueue.ResourceFlavors(), e.Name("old"))
	e.Eventually("the flavor to leave the status", func() error {
		return harness.Differ(len(harness.Get(e, e.Kueue.ClusterQueues(), e.Name("main")).Status.FlavorsUsage), 1)
	})
}

func TestAPodThatItsStoppedJobDoesNotDeleteIsDeletedInTheEnd(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2", preemptsLower)
	e.Job("job", "main")
	leavePod(e, e.Namespace, runningPods(e, "job", 1)[0])
	e.WantUsage("main", "default", "cpu=2")
	e.Job("urgent", "main", harness.Requests("cpu=2"), e.PriorityOf(1))
	e.WantSuspended("job")
	e.Settle()
	e.WantSuspended("urgent")
	harness.WantGone(e, e.Kube.CoreV1().Pods(e.Namespace), "worker")
	e.WantRunning("urgent")
}
