package install

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func after(jobs string) harness.JobOption { return harness.Annotation("sluice.dev/after", jobs) }

func TestAJobWaitsForOthers(t *testing.T) {
	e := suite.Parallel(t)
	reader := newPerson(e, "sluice-batch-user", false)
	e.Queue("main", "cpu=8", harness.StrictFIFO)
	e.Job("train", "main", after("job/prepare, job/fetch"))
	e.Job("report", "main", after("job/train"))
	e.Job("cleanup", "main", harness.Annotation("sluice.dev/after-any", "train"))
	e.Run("prepare", "main", harness.Label(limitLabel, "1h"))
	e.Run("fetch", "main", harness.Label(limitLabel, "2h"))
	reader.await("why train -o wide", "is waiting", "Waiting for job/prepare to succeed", "Start: in 2h", "A job that another waits for succeeds")

	e.Finish("prepare")
	e.WantWaiting("train", "Waiting for job/fetch to succeed")
	harness.Delete(e, e.Jobs, "prepare")
	e.Finish("fetch")
	e.WantRunning("train")
	e.Fail("train")
	e.WantRunning("cleanup")
	reader.await("why report", "is blocked", "job/train to succeed, whose outcome was Failed")
	harness.Update(e, e.Jobs, "report", func(job *batchv1.Job) { delete(job.Annotations, "sluice.dev/after") })
	e.WantRunning("report")
}

func TestBrokenDependenciesSaySo(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=8")
	_, err := e.Jobs.Create(e.Ctx, harness.NewJob("bad", "main", after("other/job/a")), metav1.CreateOptions{})
	e.Must(harness.Differ(strings.Contains(fmt.Sprint(err), "each must name a job of the same namespace"), true))
	e.Job("hen", "main", after("job/egg"))
	e.Job("egg", "main", after("job/hen"))
	e.Job("early", "main", after("job/late"))
	e.WantWaiting("hen", "job/egg to succeed, which itself waits for this job")
	e.WantWaiting("egg", "job/hen to succeed, which itself waits for this job")
	e.WantEvent("early", "Inadmissible", "neither exists in this namespace nor is in its history")

	// A job that is not queued counts too.
	harness.Create(e, e.Jobs, harness.NewJob("late", "main", func(job *batchv1.Job) { job.Labels = nil }))
	e.Finish("late")
	e.WantRunning("early")
	harness.Delete(e, e.Jobs, "egg")
	e.WantWaiting("hen", "whose outcome was Deleted")
}

func TestAJobThatSucceededAndWasDeletedStillCounts(t *testing.T) {
	e := suite.Serial(t)
	e.Queue("main", "cpu=8")
	e.Run("prepare", "main")
	workload := e.WorkloadOf("prepare").Name
	e.Finish("prepare")
	e.WantCondition("prepare", harness.Condition{Type: "Finished", Status: metav1.ConditionTrue})
	harness.Delete(e.Env, e.Jobs, "prepare")
	harness.WantGone(e.Env, e.Workloads, workload)
	e.Restart(cluster.OperatorOptions{})
	e.Run("train", "main", after("job/prepare"))
}

func TestAPodGroupWaitsForTheJobThatAnyMemberNames(t *testing.T) {
	e := suite.Parallel(t)
	e.Queue("main", "cpu=8")
	e.Run("prepare", "main")
	pods := e.WatchPods()
	for i, opt := range []harness.JobOption{harness.Annotation("note", "none"), after("job/prepare")} {
		job := harness.NewJob(fmt.Sprint("member-", i), "main", opt, harness.Label(keyPrefix+"pod-group-name", "group"), harness.Annotation(keyPrefix+"pod-group-total-count", "2"))
		harness.Create(e, pods, &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec})
	}
	e.WantCondition("group", harness.Condition{Type: "sluice.dev/DependenciesMet", Status: metav1.ConditionFalse, Reason: "Waiting"})
	e.Finish("prepare")
	e.WantCondition("group", harness.Condition{Type: "Admitted", Status: metav1.ConditionTrue})
}
