package multicluster

import (
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAJobThatIsEvictedOnEitherSideMoves(t *testing.T) {
	p := connect(fleet.Parallel(t), 2, 0).onOneWorker()
	p.Job("job", "main", harness.Pods(2), slowToStop)
	name := p.wantRunningOn("job", 0).Name
	// Kubernetes will not let the next run take this back.
	p.endPods(0, 0, 1)
	p.Eventually("one success", func() error { return harness.Differ(harness.Get(p.Env, p.Jobs, "job").Status.Succeeded, 1) })

	p.setCPUs(1, 2)
	p.setCPUs(0, 0)
	setActive(p.Workers[0].Env, "job", false)
	p.wantEvicted(name, "has evicted the Workload")
	p.wantRunningOn("job", 1)
	p.wantClean(0)

	told := make(chan struct{}, 1)
	record(p.Workers[1].Env, p.Workers[1].Workloads.Watch, func(event watch.Event) {
		if wl, ok := event.Object.(*kueue.Workload); ok && len(told) == 0 && isTrue("DeactivationTarget", "EvictedOnManagerCluster").In(wl.Status.Conditions) == nil {
			told <- struct{}{}
		}
	})
	setActive(p.Env, "job", false)
	p.WantCondition("job", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})
	p.Must(harness.Differ(len(p.Workers[1].PodsOf("job")), 0))
	p.Eventually("the worker to have been told", func() error { return harness.Differ(len(told), 1) })
	p.WantSuspended("job")
	p.wantClean(1)

	p.setCPUs(1, 0)
	p.setCPUs(0, 2)
	setActive(p.Env, "job", true)
	p.wantRunningOn("job", 0)
	p.endPods(0, 0, 2)
	p.WantCondition("job", isTrue("Finished", "Succeeded"))
}

func TestEditsAndDeletionsByHand(t *testing.T) {
	p := connect(fleet.Parallel(t), 2, 0).onOneWorker()
	p.Job("job", "main", slowToStop, func(job *batchv1.Job) { job.Spec.Completions = new(int32(2)) })
	name := p.wantRunningOn("job", 0).Name
	on := 0
	moves := func(cause func(w *harness.Worker)) {
		t.Helper()
		p.setCPUs(1-on, 2)
		p.setCPUs(on, 0)
		cause(p.Workers[on])
		p.wantClean(on)
		on = 1 - on
		p.wantRunningOn("job", on)
	}
	moves(func(w *harness.Worker) { harness.Delete(w.Env, w.Workloads, name) })
	moves(func(*harness.Worker) { harness.Delete(p.Env, p.Workloads, name) })
	moves(func(*harness.Worker) {
		harness.Update(p.Env, p.Jobs, "job", func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(2)) })
	})
	p.Workers[on].WantPods(2, 0)

	harness.Delete(p.Workers[on].Env, p.Workers[on].Jobs, "job")
	p.WantCondition("job", isTrue("Finished", "OwnerNotFound"))
	p.wantClean(on)
	p.Eventually("the Job to show no pods", func() error { return harness.Differ(harness.Get(p.Env, p.Jobs, "job").Status.Active, 0) })
}

func TestAWorkerThatLeavesTheConfigIsCleaned(t *testing.T) {
	p := connect(fleet.Parallel(t), 1, 0).onOneWorker()
	p.Job("job", "main", slowToStop)
	name := p.wantRunningOn("job", 0).Name
	p.setCPUs(1, 1)
	harness.Update(p.Env, p.Kueue.MultiKueueConfigs(), p.Name("dispatch"), func(config *kueue.MultiKueueConfig) { config.Spec.Clusters = config.Spec.Clusters[1:] })
	p.wantEvicted(name, "no longer in the MultiKueueConfig")
	p.wantRunningOn("job", 1)
	p.wantClean(0)
}

func TestAJobRunsOnWhenItsQueueGetsAnotherCheck(t *testing.T) {
	p := connect(fleet.Parallel(t), 2, 0)
	p.Job("job", "main", harness.Pods(2))
	p.wantRunningOn("job", 0)
	p.DispatchCheck("next", p.Workers[0].ClusterName)
	harness.Update(p.Env, p.Kueue.ClusterQueues(), p.Name("main"), func(queue *kueue.ClusterQueue) {
		queue.Spec.AdmissionChecksStrategy.AdmissionChecks[0].Name = p.Name("next")
	})
	p.Eventually("the new check to be answered", func() error {
		state := p.WorkloadOf("job").Status.AdmissionChecks[0]
		return harness.Differ([]any{state.Name, state.State}, []any{p.Name("next"), kueue.CheckReady})
	})
	p.endPods(0, 0, 1)
	p.Eventually("one success", func() error { return harness.Differ(harness.Get(p.Env, p.Jobs, "job").Status.Succeeded, 1) })
	p.Must(harness.Differ(p.WorkloadOf("job").Status.SchedulingStats, nil))
}

func TestAShortCutEvictsNothingAndHoldsAnEvictedJobBack(t *testing.T) {
	p := connect(fleet.Parallel(t), 2, 0).onOneWorker()
	w := p.Workers[0]
	jobs := countLives(w.Env, w.Jobs.Watch)
	p.Job("stays", "main")
	p.Job("evicted", "main", slowToStop)
	p.wantRunningOn("stays", 0)
	p.wantRunningOn("evicted", 0)
	p.setCPUs(1, 2)
	p.setCPUs(0, 0)

	w.Link.Cut()
	p.WantCluster(w.ClusterName, "ClientConnectionFailed", "")
	evict(p.Env, "evicted")
	p.WantCondition("evicted", isTrue("Evicted", ""))
	p.Settle()
	p.WantCondition("evicted", isTrue("QuotaReserved", ""))
	p.wantClean(1)

	w.Link.Restore()
	jobs.want(w.Env, "evicted", 1, 1)
	p.wantRunningOn("evicted", 1)
	p.Must(harness.Differ(p.wantRunningOn("stays", 0).Status.SchedulingStats, nil))
	jobs.want(w.Env, "stays", 1, 0)
}

func TestAStalledWorkerHoldsUpNoOther(t *testing.T) {
	p := connect(fleet.Parallel(t), 20, 20).onOneWorker()
	p.Workers[0].Link.Stall()
	// They are more than any loop has workers, and nothing ends the stall until all run.
	names := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"}
	for _, name := range names {
		p.Job(name, "main")
	}
	for _, name := range names {
		p.wantRunningOn(name, 1)
	}
	// What was sent meanwhile arrives now.
	p.Workers[0].Link.Restore()
	p.WantCluster(p.Workers[0].ClusterName, "Active", "")
	p.Settle()
	p.wantClean(0)
}

func TestALostWorkersJobsMoveAndAreRemovedWhenItReturns(t *testing.T) {
	e, manager := fleet.Serial(t)
	p := connect(e, 2, 0)
	first := p.Workers[0]
	first.LocalQueue("only-first", "main")
	p.LocalQueue("only-first", "main")
	jobs := countLives(first.Env, first.Jobs.Watch)
	p.Job("moves", "main")
	p.Job("returns", "only-first")
	name := p.wantRunningOn("moves", 0).Name
	p.wantRunningOn("returns", 0)
	p.setCPUs(1, 2)

	first.Link.Cut()
	manager.Restart(cluster.OperatorOptions{Config: baseConfig + "multiKueue: {workerLostTimeout: 3s}"})
	p.wantEvicted(name, "has been unreachable for 3s")
	p.wantRunningOn("moves", 1)
	p.wantNominated("returns", 1)
	p.WantSuspended("returns")
	first.WantRunning("moves")

	// The worker's admitted copy is of an earlier attempt, and must not win.
	first.Link.Restore()
	jobs.want(first.Env, "moves", 1, 1)
	jobs.want(first.Env, "returns", 2, 1)
	p.wantRunningOn("returns", 0)

	// A worker whose MultiKueueCluster is deleted is lost like any other.
	harness.Delete(p.Env, p.Kueue.MultiKueueClusters(), p.Workers[1].ClusterName)
	p.wantRunningOn("moves", 0)
	p.Workers[1].WantRunning("moves")

	// One that is connected, but does not take a job or let go of one, is given up too.
	p.setCPUs(0, 3)
	breakWebhook(first.Env, "unsent")
	p.Job("unsent", "main")
	p.WantEvent("unsent", "MultiKueue", "fails to store the job")
	lift := refuse(first.Env, admissionv1.Delete, "jobs", "true")
	setActive(p.Env, "returns", false)
	p.WantEvent("returns", "MultiKueue", "not today")
	stuck := p.WantCondition("returns", harness.Condition{Type: "QuotaReserved", Status: metav1.ConditionFalse})
	p.WantEvent(stuck.Name, "MultiKueue", "has not given the job back within 6s")
	lift()
	harness.WantGone(first.Env, first.Jobs, "returns")
	p.wantEvicted("unsent", "has not taken the job within 3s")
	harness.Delete(p.Env, p.Jobs, "unsent")
}

// breakWebhook makes a cluster answer the creation of one Job with a server error, for want of a webhook's Service.
func breakWebhook(e *harness.Env, job string) {
	e.T.Helper()
	hooks := e.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	broken := harness.Create(e, hooks, &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("broken")},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "broken.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: e.Namespace, Name: "absent"}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{"batch"}, APIVersions: []string{"v1"}, Resources: []string{"jobs"}},
			}},
			MatchConditions: []admissionv1.MatchCondition{{Name: "job", Expression: fmt.Sprintf("request.namespace == %q && object.metadata.name == %q", e.Namespace, job)}},
		}},
	})
	e.T.Cleanup(func() { harness.Delete(e, hooks, broken.Name) })
	e.Eventually("the webhook to be in force", func() error {
		_, err := e.Jobs.Create(e.Ctx, harness.NewJob(job, ""), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return harness.Differ(apierrors.IsInternalError(err), true)
	})
}
