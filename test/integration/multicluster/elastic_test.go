package multicluster

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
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
	p.Workers[0].EditQueue("main", func(spec *kueue.ClusterQueueSpec) {
		spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = resource.MustParse("9")
	})
	p.Scale("job", 3)
	w.WantSurvivors(one, w.WantSize(pods, 3, 0))
	p.WantUsage("main", "default", "cpu=3")
	w.WantUsage("main", "default", "cpu=3")

	p.Scale("job", 5)
	w.WantGrowth(harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "cpu"})
	p.Settle()
	p.wantClean(0)
	p.Scale("job", 2)
	w.WantSurvivors(one, w.WantSize(pods, 2, 0))
	p.WantUsage("main", "default", "cpu=2")
	w.WantUsage("main", "default", "cpu=2")
	p.Scale("job", 4)
	w.WantSurvivors(one, w.WantSize(pods, 4, 0))
	jobs.want(w.Env, "job", 1, 0)
	p.WantEvictions()

	harness.Delete(p.Env, p.Jobs, "job")
	p.wantClean(1)
}
