package jobs

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestListedLabelsAreCopiedAtCreationOnly(t *testing.T) {
	e := suite.Parallel(t)
	job := e.Job("job", "nowhere", harness.Label("team", "a"), harness.Label("empty", ""), harness.Label("unlisted", "x"),
		harness.Annotation("provreq.kueue.x-k8s.io/zone", "z"), harness.Annotation("note", "x"))
	e.WorkloadOf("job")
	edit(e, "job", harness.Label("team", "b"), harness.Label("absent", "now"), harness.Label(harness.QueueLabel, "elsewhere"))
	wl := e.WantWaiting("job", "elsewhere")
	e.Must(harness.Differ(wl.Labels, map[string]string{"team": "a", "empty": "", "kueue.x-k8s.io/job-uid": string(job.UID)}))
	e.Must(harness.Differ(wl.Annotations, map[string]string{"provreq.kueue.x-k8s.io/zone": "z", "sluice.dev/user": "admin"}))
}

func TestAGatedJobWaitsAndBlocksNobody(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	e.Job("gated", "main", harness.Annotation(gates, "example.com/a, example.com/b"))
	e.WantCondition("gated", isNot("QuotaReserved", "AdmissionGated"))
	e.Job("free", "main")
	e.Finish("free")
	wantRefusal(e, tryEdit(e, "gated", harness.Annotation(gates, "example.com/c")), "cannot be added")

	// A gate that is lifted on the Workload alone does not come back.
	harness.Update(e, e.Workloads, e.WorkloadOf("gated").Name, func(wl *kueue.Workload) { wl.Annotations[gates] = "example.com/b" })
	e.Settle()
	e.Must(harness.Differ(e.WantWaiting("gated", "example.com/b").Annotations[gates], "example.com/b"))
	edit(e, "gated", harness.Annotation(gates, ""))
	e.WantRunning("gated")
	e.Must(harness.Differ(e.WorkloadOf("gated").Annotations, map[string]string{"sluice.dev/user": "admin"}))
}

func TestQueueGateAndPriorityArriveInOneWrite(t *testing.T) {
	e := suite.Parallel(t)
	e.PriorityClass("low", 1)
	e.PriorityClass("high", 9)
	e.Job("job", "old", e.Priority("low"), harness.Annotation(gates, "example.com/a,example.com/b"))
	e.WorkloadOf("job")
	state := func() []any {
		wl := e.WorkloadOf("job")
		return []any{wl.Spec.QueueName, wl.Annotations[gates], *wl.Spec.Priority}
	}
	lift := e.Refuse("workloads", "")
	updates := cluster.Write{Verb: "patch", Resource: "workloads", At: time.Now()}
	edit(e, "job", harness.Label(harness.QueueLabel, "new"), e.Priority("high"), harness.Annotation(gates, "example.com/b"))
	e.Eventually("the refused write to be retried", func() error {
		return harness.Differ(len(slices.DeleteFunc(e.Writes().Like(updates), func(w cluster.Write) bool { return !refused(w) })) > 2, true)
	})
	e.Must(harness.Differ(state(), []any{"old", "example.com/a,example.com/b", int32(1)}))
	e.Must(harness.Differ(len(e.Events("job", "UpdatedWorkload")), 0))

	lift()
	event := e.WantEvent("job", "UpdatedWorkload", "")
	e.Settle()
	e.Must(harness.Differ(state(), []any{"new", "example.com/b", int32(9)}))
	updates.Code = 200
	e.Must(harness.Differ(len(e.Writes().Like(updates)), 1))
	e.Must(harness.Differ(event.Count, 1))
}

func TestAReservationIsReleasedBeforeTheQueueChanges(t *testing.T) {
	e := suite.Parallel(t)
	checkedQueue(e, "checked")
	e.Queue("main", "cpu=1")
	e.Queue("last", "cpu=1")
	e.Job("job", "checked")
	uid := e.WantCondition("job", is("QuotaReserved", "")).UID
	edit(e, "job", harness.Label(harness.QueueLabel, "main"))
	e.WantEvent("job", "Started", e.Name("main"))

	edit(e, "job", harness.Label(harness.QueueLabel, "last"), suspend(true))
	e.WantEvent("job", "Started", e.Name("last"))
	e.Must(harness.Differ(e.WorkloadOf("job").UID, uid))
	e.Must(harness.Differ(harness.Get(e, e.Jobs, "job").Spec.Template.Labels["kueue.x-k8s.io/local-queue-name"], "last"))
	e.Must(harness.Differ(slices.ContainsFunc(e.Writes(), refused), false))
}

func TestAJobWaitsForItsPriorityClass(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=2")
	e.PriorityClass("urgent", 9)
	e.Job("labelled", "main", e.Priority("urgnt"))
	e.Job("templated", "main", func(job *batchv1.Job) { job.Spec.Template.Spec.PriorityClassName = e.Name("pods") })
	e.Must(harness.Differ(e.WantEvent("labelled", "WorkloadPriorityClassNotFound", `did you mean "`+e.Name("urgent")).Type, "Warning"))
	e.WantEvent("templated", "PriorityClassNotFound", `PriorityClass "`+e.Name("pods"))
	wantNoWorkloads(e)

	e.PriorityClass("urgnt", 5)
	harness.Create(e, e.Kube.SchedulingV1().PriorityClasses(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: e.Name("pods")}, Value: 7})
	e.WantRunning("labelled")
	e.WantRunning("templated")
	e.Must(harness.Differ(*e.WorkloadOf("templated").Spec.Priority, 7))

	edit(e, "labelled", e.Priority("urgent"))
	e.Eventually("the new priority", func() error { return harness.Differ(*e.WorkloadOf("labelled").Spec.Priority, 9) })
	e.Must(harness.Differ(len(e.Events("labelled", "Stopped")), 0))
}

func TestAJobEditedToAMissingClassCompetesNowhere(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("old", "cpu=1")
	e.Queue("new", "cpu=1")
	e.Run("first", "old")
	e.Job("job", "old")
	e.WantWaiting("job", "too little cpu")
	edit(e, "job", harness.Label(harness.QueueLabel, "new"), e.Priority("late"))
	e.WantCondition("job", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Reason: "OnHold"})
	e.Finish("first")
	e.Settle()
	e.WantWaiting("job", "priority class that does not exist")

	e.PriorityClass("late", 3)
	e.WantRunning("job")
	e.Must(harness.Differ(e.WorkloadOf("job").Status.Admission.ClusterQueue, e.Name("new")))
}

func TestAJobWaitsForItsQueue(t *testing.T) {
	e := suite.Parallel(t)
	e.Job("job", "main")
	e.Job("huge", "main", harness.Pods(100_000), harness.Requests("cpu=5P"))
	e.Must(harness.Differ(e.WantEvent("job", "", "LocalQueue").Type, "Warning"))
	e.Queue("main", "cpu=1")
	e.WantRunning("job")
	e.WantWaiting("huge", "cpu")
}

func TestARefusedWorkloadIsReportedAndTriedAgain(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=1")
	lift := e.Refuse("workloads", "")
	e.Job("job", "main")
	e.WantEvent("job", "FailedCreate", "refused")
	lift()
	e.WantRunning("job")
}

func TestPrebuiltWorkloads(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=4")
	created := e.Job("job", "main", harness.Label(prebuilt, "mine"), harness.PodAnnotation("note", "kept"))
	e.WantEvent("job", "WorkloadNotFound", `"mine"`)
	e.BareWorkload("mine", "main", 3, harness.Requests("cpu=1000m"))
	e.WantRunning("job")
	e.Must(harness.Differ(e.WorkloadOf("job").Name, "mine"))

	e.Job("rival", "main", harness.Annotation(prebuilt, "mine"))
	e.WantEvent("rival", "WorkloadNameConflict", "Job job")
	e.BareWorkload("small", "main", 0)
	e.Job("large", "main", harness.Label(prebuilt, "small"), harness.Requests("cpu=2"))
	e.WantCondition("small", is("Finished", "OutOfSync"))
	e.WantSuspended("large")

	setActive(e, "job", false)
	e.WantCondition("job", isNot("QuotaReserved", ""))
	e.Must(harness.Differ(harness.Get(e, e.Jobs, "job").Spec, created.Spec))
}

func TestAChildJobRunsOnItsAncestorsWorkload(t *testing.T) {
	e := suite.Parallel(t)
	parent := e.Job("parent", "main", func(job *batchv1.Job) { job.Finalizers = []string{"example.com/cleanup"} })
	owned := func(job *batchv1.Job) {
		job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(parent, batchv1.SchemeGroupVersion.WithKind("Job"))}
	}
	child := e.Job("child", "main", owned)
	e.Must(harness.Differ(*child.Spec.Suspend, false))
	e.WantSuspended("child")

	e.Queue("main", "cpu=1")
	e.WantRunning("parent")
	edit(e, "child", suspend(false))
	e.Settle()
	e.WantRunning("child")
	e.Must(harness.Differ(len(e.Writes().Like(cluster.Write{Verb: "create", Resource: "workloads"})), 1))
	setActive(e, "parent", false)
	e.WantSuspended("child")

	e.Must(e.Jobs.Delete(e.Ctx, "parent", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	e.Job("cleanup", "main", owned)
	e.Settle()
	e.Must(harness.Differ(*harness.Get(e, e.Jobs, "cleanup").Spec.Suspend, false))
	edit(e, "parent", func(job *batchv1.Job) { job.Finalizers = nil })
	harness.WantGone(e, e.Jobs, "cleanup")
}
