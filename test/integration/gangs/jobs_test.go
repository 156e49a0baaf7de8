package gangs

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

func TestAGangIsStartedStoppedAndStartedAgain(t *testing.T) {
	e := begin(t, "cpu=3")
	e.WatchPromises()
	sent := harness.NewJob("job", "main", harness.Pods(3), gang(2))
	e.Must(harness.Differ(harness.Create(e.Env, e.Jobs, sent).Spec.Scheduling, sent.Spec.Scheduling))
	e.wantGang(3, 2)

	e.Run("urgent", "main", e.PriorityOf(5))
	e.WantPreempted("job", "InClusterQueue")
	e.WantSize(ofJob, 0, 0)
	e.Finish("urgent")
	e.wantGang(3, 2)
	e.Must(harness.Differ(harness.Get(e.Env, e.Jobs, "job").Spec.Scheduling, sent.Spec.Scheduling))
	e.Finish("job")
}

func TestPartialAdmissionGivesAGangAtLeastItsMinCount(t *testing.T) {
	e := begin(t, "cpu=2")
	e.AwaitAddedWebhooks()
	job := harness.NewJob("job", "main", harness.Pods(5), atLeast("1"), gang(3))
	result := e.Kube.BatchV1().RESTClient().Post().Namespace(e.Namespace).Resource("jobs").Body(job).Do(e.Ctx)
	e.Must(result.Error())
	// The job is also told that it is too large, once the webhook has seen its queue.
	var aboutGang []string
	for _, warning := range result.Warnings() {
		if !strings.Contains(warning.Text, "can give at most 2") {
			aboutGang = append(aboutGang, warning.Text)
		}
	}
	e.Must(harness.Differ(aboutGang,
		[]string{"the annotation kueue.x-k8s.io/job-min-parallelism is 1, but the job never gets fewer pods than the minCount of its gang, which is 3"}))
	e.Must(harness.Differ(e.WantWaiting("job", "cpu").Spec.PodSets[0].MinCount, new(int32(3))))

	e.setQuota("cpu=4")
	e.wantGang(4, 3)
	before := e.WantSize(ofJob, 4, 0)

	// The gang may change its size while it runs, and the next start follows that.
	e.resize(4, 4)
	e.wantGang(4, 4)
	e.Settle()
	e.Must(harness.Differ(e.WantSize(ofJob, 4, 0), before))
	e.Run("urgent", "main", e.PriorityOf(5))
	e.Eventually("the Workload to follow the gang", func() error {
		return harness.Differ(e.WorkloadOf("job").Spec.PodSets[0].MinCount, new(int32(4)))
	})
	e.WantWaiting("job", "cpu")
	e.Finish("urgent")
	e.wantGang(4, 4)
}

func TestAGangOfAllItsPodsBecomesSmallerWithItsJob(t *testing.T) {
	e := begin(t, "cpu=0")
	e.Job("job", "main", harness.Pods(4), atLeast("2"), gang(0))
	e.WantWaiting("job", "cpu")
	e.setQuota("cpu=3")
	e.wantGang(3, 3)
}

func TestAJobThatNamesAPodGroupStartsWholeOrNotAtAll(t *testing.T) {
	e := begin(t, "cpu=2")
	e.WatchPromises()
	e.podGroup(3)
	e.Job("job", "main", harness.Pods(3), atLeast("1"), inPodGroup)
	e.wantTemplateInGroup("job")
	e.WantWaiting("job", "cpu")
	e.setQuota("cpu=3")
	e.wantGang(3, 3)
}

// wantTemplateInGroup expects the Workload of that name, or of that Job, to have kept the name of the PodGroup "group".
func (e env) wantTemplateInGroup(name string) {
	e.T.Helper()
	var template corev1.PodTemplateSpec
	e.Must(json.Unmarshal(e.WorkloadOf(name).Spec.PodSets[0].Template.Raw, &template))
	e.Must(harness.Differ(template.Spec.SchedulingGroup, &corev1.PodSchedulingGroup{PodGroupName: new("group")}))
}

func TestPodsThatAreQueuedAsAGroupAreBoundAsAGang(t *testing.T) {
	e := begin(t, "cpu=1")
	e.WatchPods()
	e.podGroup(2)
	for _, name := range []string{"first", "second"} {
		e.pod(name, inPodGroup, harness.Label("kueue.x-k8s.io/pod-group-name", "pods"), harness.Annotation("kueue.x-k8s.io/pod-group-total-count", "2"))
	}
	e.wantTemplateInGroup("pods")
	e.WantPods(0, 2)
	e.setQuota("cpu=2")
	e.WantPods(2, 0)
}

func TestAPreemptorLeavesAnElasticGangItsMinCount(t *testing.T) {
	e := begin(t, "cpu=4")
	e.Job("job", "main", harness.Elastic(4, 1), gang(3))
	four := e.WantSize(ofJob, 4, 0)
	e.Run("small", "main", e.PriorityOf(5))
	e.WantEvent("job", "Shrunk", "from 4 to 3 pods")
	e.WantSurvivors(four, e.WantSize(ofJob, 3, 1))
	e.WantEvictions()
	e.Finish("small")
	e.WantSize(ofJob, 4, 0)

	e.Run("large", "main", e.PriorityOf(5), harness.Requests("cpu=2"))
	e.WantPreempted("job", "InClusterQueue")
	e.WantSize(ofJob, 0, 0)
}

func TestAnElasticGangOfAllItsPodsGrowsWholeAndIsNotShrunk(t *testing.T) {
	e := begin(t, "cpu=4")
	e.Job("job", "main", harness.Elastic(2, 1), gang(0))
	two := e.WantSize(ofJob, 2, 0)

	// Two more pods would fit, but kube-scheduler would not bind them.
	e.Scale("job", 5)
	e.WantGrowth(harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "cpu"})
	e.WantSize(ofJob, 2, 3)
	e.Settle()
	e.WantUsage("main", "default", "cpu=2")
	e.setQuota("cpu=5")
	e.wantGang(5, 5)
	e.WantSurvivors(two, e.WantSize(ofJob, 5, 0))

	e.Run("urgent", "main", e.PriorityOf(5))
	e.WantPreempted("job", "InClusterQueue")
}

// kube-scheduler binds no pod of a PodGroup, whatever its policy, while another is gated.
func TestAnElasticJobWithAPodGroupGrowsAndReturnsWhole(t *testing.T) {
	for name, policy := range map[string]harness.JobOption{"gang": gang(1), "basic": basic} {
		t.Run(name, func(t *testing.T) {
			e := begin(t, "cpu=3")
			e.Job("job", "main", harness.Elastic(2, 0), policy)
			e.WantSize(ofJob, 2, 0)
			e.Scale("job", 4)
			e.WantGrowth(harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse, Text: "2 needed"})
			e.WantUsage("main", "default", "cpu=2")

			e.Run("urgent", "main", e.PriorityOf(5), harness.Requests("cpu=3"))
			e.Eventually("the job to ask for its whole size", func() error { return harness.Differ(e.WorkloadOf("job").Spec.PodSets[0].Count, 4) })
			e.Finish("urgent")
			e.WantWaiting("job", "cpu")
			e.setQuota("cpu=4")
			e.WantSize(ofJob, 4, 0)
		})
	}
}

func TestAGangRunsAndIsResizedOnAWorker(t *testing.T) {
	f := fleet.Parallel(t)
	manager, worker := env{f.Env}, env{f.Workers[0].Env}
	manager.Queue("main", "cpu=9", f.Connect())
	worker.Queue("main", "cpu=9")
	manager.Job("job", "main", harness.Elastic(3, 0), gang(3))
	worker.wantGang(3, 3)
	three := worker.WantSize(ofJob, 3, 0)

	// The worker's API server would refuse the lower parallelism without the lower minCount.
	manager.resize(2, 2)
	worker.wantGang(2, 2)
	worker.WantSurvivors(three, worker.WantSize(ofJob, 2, 0))
	manager.resize(4, 4)
	worker.wantGang(4, 4)
	harness.Delete(f.Env, f.Jobs, "job")
	harness.WantGone(worker.Env, worker.Jobs, "job")
}

func TestThePodGroupThatAJobNamesIsNeededOnItsWorker(t *testing.T) {
	f := fleet.Parallel(t)
	manager, worker := env{f.Env}, env{f.Workers[0].Env}
	manager.Queue("main", "cpu=9", f.Connect())
	worker.Queue("main", "cpu=9")
	manager.podGroup(2)
	manager.Job("job", "main", harness.Pods(2), inPodGroup)
	worker.wantSaid("why job/job", "PodGroup group does not exist")
	worker.podGroup(2)
	worker.wantGang(2, 2)
}
