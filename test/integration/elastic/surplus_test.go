package elastic

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestTheExamples(t *testing.T) {
	e := env{suite.Parallel(t)}
	e.WatchPromises()
	e.Apply(examples + "queue.yaml")
	e.Apply(examples + "job.yaml")
	four := e.WantSize(podsOf("render"), 4, 0)
	_, err := e.Cluster.Kubectl(e.Ctx, "patch", "--namespace", e.Namespace, "job/render", "--patch", `{"spec": {"parallelism": 10}}`)
	e.Must(err)
	eight := e.WantSize(podsOf("render"), 8, 2)
	e.WantSurvivors(four, eight)
	e.wantSaid("why job/render", "quota for 8 of 10 pods")

	e.Apply(examples + "urgent.yaml")
	e.WantRunning("urgent")
	e.WantEvent("render", "Shrunk", "from 8 to 5 pods")
	five := e.WantSize(podsOf("render"), 5, 5)
	e.WantSurvivors(eight, five)
	e.WantSurvivors(four, five)
	e.Finish("urgent")
	e.WantSurvivors(five, e.WantSize(podsOf("render"), 8, 2))
	e.WantEvictions()
	e.Must(harness.Differ(harness.Get(e.Env, e.Jobs, "render").Status.Failed, 0))
}

func TestApplyingTheFileAgainResizes(t *testing.T) {
	e := env{suite.Parallel(t)}
	e.Queue("main", "cpu=9")
	apply := func(pods int32, flags ...string) string {
		job := harness.NewJob("job", "main", harness.Elastic(pods, 1))
		job.APIVersion, job.Kind = "batch/v1", "Job"
		text, err := json.Marshal(job)
		path := filepath.Join(t.TempDir(), "job.json")
		e.Must(errors.Join(err, os.WriteFile(path, text, 0o600)))
		_, err = e.Cluster.Kubectl(e.Ctx, append([]string{"apply", "--namespace", e.Namespace, "--filename", path}, flags...)...)
		e.Must(err)
		return path
	}
	apply(1)
	one := e.wantSize(1, 0)
	e.Run("other", "main", harness.Requests("cpu=8"))
	e.wantSaid("simulate --live -o wide -f "+apply(4, "--dry-run=server"), "job/job (growth)", "Starts after job/other")
	e.Finish("other")
	e.wantSaid("simulate --live -o wide -f "+apply(4, "--dry-run=server"), "Starts")
	apply(2)
	e.wantSize(2, 0)
	apply(3, "--server-side", "--force-conflicts")
	e.WantSurvivors(one, e.wantSize(3, 0))
}

func TestThePreemptorWaitsForTheSurplusPodsAndNoWholeJobStops(t *testing.T) {
	e := begin(t, "cpu=5")
	e.Run("lowest", "main", e.PriorityOf(-1))
	four := e.run(4, 2, harness.SlowToStop(3600))
	e.Job("urgent", "main", e.PriorityOf(5), harness.Requests("cpu=2"))
	var going []string
	e.Eventually("two pods to be deleted", func() error {
		going = nil
		for _, pod := range e.PodsOf("job") {
			if pod.DeletionTimestamp != nil {
				going = append(going, pod.Name)
			}
		}
		return harness.Differ(len(going), 2)
	})
	e.wantIndexes("0", "1")
	e.Settle()
	e.WantWaiting("urgent", "kept for this job")
	for _, pod := range going {
		e.LetStop(pod)
	}
	e.WantRunning("urgent")
	e.WantSurvivors(four, e.wantSize(2, 2))
	e.WantEvictions()
}

// In kueue#15661 the job ran on beside its preemptor.
func TestAJobThatIsEvictedWhileAGrowthWaitsStopsAndReturnsAtItsOldSize(t *testing.T) {
	e := begin(t, "cpu=4")
	e.Run("top", "main", e.PriorityOf(9))
	e.run(3, 2)
	e.Scale("job", 5)
	growth := e.WantGrowth(waitsFor("cpu"))
	e.Job("urgent", "main", e.PriorityOf(5), harness.Requests("cpu=2"))
	e.WantPreempted("job", "InClusterQueue")
	e.WantCondition(growth.Name, is("Finished", "OutOfSync"))
	e.WantRunning("urgent")
	e.Finish("urgent")
	e.wantSize(3, 2)
	e.WantEvictions("job")
}

func TestAJobWithoutAFailurePolicyIsWarned(t *testing.T) {
	e := suite.Parallel(t)
	job := harness.NewJob("job", "main", harness.Elastic(2, 1))
	job.Spec.PodFailurePolicy = nil
	created := e.Kube.BatchV1().RESTClient().Post().Namespace(e.Namespace).Resource("jobs").Body(job).Do(e.Ctx)
	e.Must(created.Error())
	e.Must(harness.Differ(strings.Contains(fmt.Sprint(created.Warnings()), "counts towards backoffLimit"), true))
}

func TestAJobGrowsAndIsShrunkWithinItsRack(t *testing.T) {
	e := env{suite.Parallel(t)}
	e.WatchPromises()
	e.TopologyFlavor("racks", harness.Rack, harness.Host)
	e.Node("racks", "r1/n1", "cpu=2")
	e.Node("racks", "r1/n2", "cpu=2")
	e.TopologyQueue("main", "racks", "cpu=20", preempting)
	two := e.run(2, 1, harness.Required(harness.Rack))
	e.Node("racks", "r2/n3", "cpu=1")
	wantHosts := func(want map[string]string) {
		t.Helper()
		e.WantHosts(podsOf("job")+",batch.kubernetes.io/job-completion-index<"+fmt.Sprint(len(want)), batchv1.JobCompletionIndexAnnotation, want)
	}
	whole := map[string]string{"0": "n1", "1": "n1", "2": "n2", "3": "n2"}

	e.Scale("job", 5)
	e.WantSurvivors(two, e.wantSize(4, 1))
	wantHosts(whole)
	e.WantGrowth(waitsFor(""))

	e.Job("urgent", "main", e.PriorityOf(5), harness.Requests("cpu=2"), harness.Required(harness.Host))
	e.WantHosts(podsOf("urgent"), "", map[string]string{"n2": "1"})
	e.Must(harness.Differ(e.wantSize(2, 3), two))
	e.Finish("urgent")
	e.wantSize(4, 1)
	wantHosts(whole)

	// A shrink of its own frees nodes too.
	e.Scale("job", 1)
	e.Run("next", "main", harness.Requests("cpu=2"), harness.Required(harness.Host))
	e.WantSize(podsOf("next"), 1, 0)
	e.wantSize(1, 0)
	e.WantEvictions()
}
