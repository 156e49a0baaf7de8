package multicluster

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/cli"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const blockedOnGates, preemptionAllowed = "BlockedOnPreemptionGates", "sluice.dev/PreemptionAllowed"

var orchestrating = cluster.OperatorOptions{Config: managerConfig, Amend: "featureGates: {MultiKueueOrchestratedPreemption: true}"}

func wantWhy(e *harness.Env, subject, text string) {
	e.T.Helper()
	cache := e.T.TempDir()
	e.Eventually("why "+subject+" to say "+text, func() error {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		cli.Run(e.Ctx, []string{"why", subject, "--namespace", e.Namespace, "--kubeconfig", e.Cluster.Kubeconfig, "--cache-dir", cache}, streams)
		if all := strings.Join(strings.Fields(out.String()+errOut.String()), " "); !strings.Contains(all, text) {
			return harness.Differ(all, text)
		}
		return nil
	})
}

// fillWorkers gives each worker a Job "low" that takes all its quota, and then a check that keeps any other Workload from being admitted.
func (p managerEnv) fillWorkers() {
	p.T.Helper()
	p.PriorityClass("high", 10)
	for _, w := range p.Workers {
		w.PriorityClass("high", 10)
		w.Job("low", "main")
		w.WantRunning("low")
		createApproval(w.Env)
		harness.Update(w.Env, w.Kueue.ClusterQueues(), w.Name("main"), func(queue *kueue.ClusterQueue) {
			queue.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: w.Name("approval")}}}
		})
		w.Eventually("the check to be in force", func() error { return harness.Differ(len(w.WorkloadOf("low").Status.AdmissionChecks), 1) })
	}
}

func (p managerEnv) letPreempt(worker int) {
	p.T.Helper()
	w := p.Workers[worker]
	harness.Update(w.Env, w.Kueue.ClusterQueues(), w.Name("main"), func(queue *kueue.ClusterQueue) {
		queue.Spec.Preemption.WithinClusterQueue = kueue.PreemptLowerPriority
	})
}

// takeFirstTurn leaves a Job "high" for which the second worker has preempted, and the first waits to. It returns the name of its Workload.
func (p managerEnv) takeFirstTurn() string {
	p.T.Helper()
	first, second := p.Workers[0], p.Workers[1]
	p.fillWorkers()
	p.Job("high", "main", p.Priority("high"))
	name := p.WorkloadOf("high").Name
	first.WantCondition(name, harness.Condition{Type: "QuotaReserved", Text: "too little cpu"})
	p.letPreempt(1)
	second.WantCondition(name, isTrue("QuotaReserved", ""))
	second.WantSuspended("low")
	p.letPreempt(0)
	first.WantCondition(name, isTrue(blockedOnGates, "PreemptionGated"))
	p.wantCheck(name, kueue.CheckPending, first.ClusterName+" (could preempt, but workers take turns of 5 minutes); "+second.ClusterName+" (may preempt)")
	return name
}

func TestWorkersTakeTurnsToPreemptAcrossARestart(t *testing.T) {
	e, manager := fleet.Serial(t)
	manager.Restart(orchestrating)
	p := connect(e, 1, 1)
	first, second := p.Workers[0], p.Workers[1]
	name := p.takeFirstTurn()
	p.WantEvent(name, "MultiKueue", "Worker "+second.ClusterName+" may preempt")
	wantWhy(p.Env, "job/high", second.ClusterName+" (may preempt)")
	wantWhy(first.Env, "workload/"+name, "by preempting others, but one of its spec.preemptionGates is closed")
	second.WantCondition(name, harness.Condition{Type: blockedOnGates, Status: metav1.ConditionFalse, Reason: "QuotaReserved"})
	p.Must(harness.Differ(first.WorkloadOf(name).Status.PreemptionGates[0].Position, kueue.GateClosed))

	before := p.WorkloadOf(name)
	manager.Kill()
	manager.Restart(orchestrating)
	for _, w := range p.Workers {
		wantSeries(p.Env, `sluice_worker_cluster_connected{cluster="`+w.ClusterName+`"`, "1")
	}
	p.Settle()
	p.Must(harness.Differ(p.WorkloadOf(name), before))
	first.WantRunning("low")

	// The turn has two seconds left, so that a timer has to end it.
	editStatus(p.Env, name, func(status *kueue.WorkloadStatus) {
		meta.FindStatusCondition(status.Conditions, preemptionAllowed).LastTransitionTime = metav1.NewTime(time.Now().Add(2*time.Second - 5*time.Minute))
	})
	first.WantCondition(name, isTrue("QuotaReserved", ""))
	first.WantSuspended("low")
	editStatus(first.Env, name, func(status *kueue.WorkloadStatus) { status.AdmissionChecks[0].State = kueue.CheckReady })
	p.Must(harness.Differ(meta.FindStatusCondition(p.wantRunningOn("high", 0).Status.Conditions, preemptionAllowed), nil))
	harness.WantGone(second.Env, second.Workloads, name)
}

func TestAGatedCopyThatFitsStartsAndNoneStaysGatedWithoutOrchestration(t *testing.T) {
	e, manager := fleet.Serial(t)
	manager.Restart(orchestrating)
	p := connect(e, 1, 0)
	p.Job("fits", "main")
	copied := p.Workers[0].WorkloadOf(p.wantRunningOn("fits", 0).Name)
	p.Must(harness.Differ(copied.Spec.PreemptionGates, []kueue.PreemptionGate{{Name: multiKueue}}))
	p.Must(harness.Differ(copied.Status.PreemptionGates, nil))
	harness.Delete(p.Env, p.Jobs, "fits")
	p.wantClean(0)

	p.setCPUs(1, 1)
	name := p.takeFirstTurn()
	manager.Restart(fleet.Manager)
	p.Workers[0].WantCondition(name, isTrue("QuotaReserved", ""))
	p.Job("later", "main")
	p.Must(harness.Differ(p.Workers[0].WantCondition(p.WorkloadOf("later").Name, harness.Condition{Type: "QuotaReserved"}).Spec.PreemptionGates, nil))
}
