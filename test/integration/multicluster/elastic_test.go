package multicluster

import (
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAnElasticJobGrowsAndShrinksOnItsWorker(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 4)
	w, pods := p.Workers[1], batchv1.JobNameLabel+"=job"
	w.WatchPods()
	jobs := countLives(w.Env, w.Jobs.Watch)
	p.Job("job", "main", harness.Elastic(1, 0))
	p.wantRunningOn("job", 1)
	one := w.WantSize(pods, 1, 0)

	// The other worker has more room, but not the job.
	p.setCPUs(0, 9)
	// A worker that lets the manager resize no job keeps it as it is.
	lift := refuse(w.Env, admissionv1.Update, "jobs", "request.dryRun")
	p.Scale("job", 3)
	p.WantEvent("job", "MultiKueue", "cannot be resized there")
	lift()
	w.WantSurvivors(one, w.WantSize(pods, 3, 0))
	p.WantUsage("main", "default", "cpu=3")
	w.WantUsage("main", "default", "cpu=3")

	three := w.WantSize(pods, 3, 0)
	p.Scale("job", 5)
	w.WantGrowth(harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "cpu"})
	p.Settle()
	p.wantClean(0)
	p.Scale("job", 2)
	two := w.WantSize(pods, 2, 0)
	w.WantSurvivors(three, two)
	p.WantUsage("main", "default", "cpu=2")
	w.WantUsage("main", "default", "cpu=2")
	p.Scale("job", 4)
	w.WantSurvivors(two, w.WantSize(pods, 4, 0))
	jobs.want(w.Env, "job", 1, 0)
	p.WantEvictions()

	harness.Delete(p.Env, p.Jobs, "job")
	p.wantClean(1)
}

func TestAJobKeepsItsPodsIfItsSliceIsGoneBeforeItAdoptsTheGrowth(t *testing.T) {
	p := connect(fleet.Parallel(t), 0, 4)
	w, pods := p.Workers[1], batchv1.JobNameLabel+"=job"
	w.WatchPods()
	p.Job("job", "main", harness.Elastic(1, 0))
	p.wantRunningOn("job", 1)
	one := w.WantSize(pods, 1, 0)

	lift := refuse(w.Env, admissionv1.Update, "workloads", "has(object.metadata.ownerReferences) && !has(oldObject.metadata.ownerReferences)")
	p.Scale("job", 3)
	w.Eventually("only the growth to be left", func() error {
		stored, err := w.Workloads.List(w.Ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return harness.Differ(len(stored.Items) == 1 && workload.Predecessor(&stored.Items[0]) != "", true)
	})
	lift()
	w.WantSurvivors(one, w.WantSize(pods, 3, 0))
	p.WantUsage("main", "default", "cpu=3")

	harness.Delete(p.Env, p.Jobs, "job")
	p.wantClean(1)
}
