package install

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestABudgetHoldsAJobBackUntilItIsRaised(t *testing.T) {
	e := suite.Parallel(t)
	alice, bob := member(e, "alice", nil), member(e, "bob", nil)
	reader, admin, scraper := newPerson(e, "sluice-batch-user", false), newPerson(e, "sluice-batch-admin", true), account(e, "sluice-metrics-reader", true)
	e.Queue("main", "cpu=8")
	applyPolicy(e, sluice.QueuePolicySpec{Budgets: []sluice.Budget{{Per: sluice.PerUser, Resource: "cpu", Hours: 2.5, Period: sluice.Year}}})
	twoHours := harness.Label(limitLabel, "7200")
	alice.submit("first", "main", twoHours)
	e.WantRunning("first")
	alice.submit("second", "main", twoHours)
	bob.submit("other", "main", twoHours)
	bob.submit("large", "main", twoHours, harness.Pods(2))
	e.WantRunning("other")
	renewal := time.Date(time.Now().UTC().Year()+1, 1, 1, 0, 0, 0, 0, time.UTC)
	reader.await("why second", `takes 2 hours, which is more than is left of the budget of user "alice", 2.5 hours of cpu a year`,
		"renewed on "+renewal.Format(time.DateOnly), "0.5 hours are left", "at "+renewal.Local().Format(time.RFC3339))
	reader.await("why large", "can never start", "takes 4 hours")
	admin.want(3, `is left of the budget of user "alice"`, "simulate --live -o wide")
	admin.await("queues --budgets", "User alice cpu 2.50 0.0", "User bob cpu 2.50")
	if said := reader.await("queues --budgets", "User (each) cpu 2.50 0.00 0.00 2.50 "+renewal.Format(time.DateOnly)); strings.Contains(said, "alice") {
		t.Errorf("somebody who is not alice is shown her budget:\n%s", said)
	}
	_, body := askReplica(e, "metrics", "/metrics", http.Header{"Authorization": {"Bearer " + scraper.BearerToken}})
	if series := `sluice_budget_hours{cluster_queue="` + e.Name("main") + `",name="alice",per="User",period="Year",`; !strings.Contains(body, series) {
		t.Errorf("there is no series %s", series)
	}

	harness.Update(e, versioned.NewForConfigOrDie(e.Cluster.Config).SluiceV1alpha1().QueuePolicies(), e.Name("main"), func(policy *sluice.QueuePolicy) {
		policy.Spec.Budgets = append(policy.Spec.Budgets, sluice.Budget{Per: sluice.PerUser, Name: "alice", Resource: "cpu", Hours: 4, Period: sluice.Year})
	})
	e.WantRunning("second")
	harness.Delete(e, e.Jobs, "large")
}

func TestBadBudgetsAreRefused(t *testing.T) {
	policies := suite.Parallel(t).Objects("queuepolicies.v1alpha1.sluice.dev").Cluster()
	for budgets, want := range map[string]string{
		"{per: User, resource: cpu, hours: 0.5}, {per: User, name: alice, resource: cpu, hours: 7}": "<nil>",
		"{per: User, resource: cpu, hours: 1}, {per: User, resource: cpu, hours: 2, period: Month}": "Duplicate value",
		"{per: LocalQueue, name: main, resource: cpu, hours: 1}":                                    "namespace/name",
		"{per: ClusterQueue, name: main, resource: cpu, hours: 1}":                                  "takes no name",
		"{per: User, resource: cpu, hours: -1}":                                                     "greater than or equal to 0",
		"{per: User, resource: memory, hours: 10Gi}":                                                "must be of type number",
		"{per: User, resource: cpu}":                                                                "hours: Required value",
		"{per: User, resource: cpu, hours: 1, period: Week}":                                        `supported values: "Month"`,
	} {
		_, err := policies.TryCreate("{apiVersion: sluice.dev/v1alpha1, kind: QueuePolicy, metadata: {name: tried}, spec: {budgets: ["+budgets+"]}}", metav1.DryRunAll)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", budgets, err, want)
		}
	}
}

func TestASpentBudgetStopsAJobAndOutlivesTheOperatorAndTheNamespace(t *testing.T) {
	e := suite.Serial(t)
	reader, ours := newPerson(e.Env, "sluice-batch-user", false), versioned.NewForConfigOrDie(e.Cluster.Config)
	e.Queue("main", "cpu=8")
	harness.Update(e.Env, e.Kueue.ClusterQueues(), e.Name("main"), func(cq *kueue.ClusterQueue) { cq.Spec.NamespaceSelector = &metav1.LabelSelector{} })
	applyPolicy(e.Env, sluice.QueuePolicySpec{Budgets: []sluice.Budget{{Per: sluice.PerClusterQueue, Resource: "cpu", Hours: 3.0 / 3600, Period: sluice.Year}}})

	other := harness.Create(e.Env, e.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name("other")}}).Name
	harness.Create(e.Env, e.Kueue.LocalQueues(other), &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, Spec: kueue.LocalQueueSpec{ClusterQueue: e.Name("main")}})
	harness.Create(e.Env, e.Kube.BatchV1().Jobs(other), harness.NewJob("endless", "theirs"))
	e.Eventually("the job to be stopped", func() error {
		list, err := e.Kueue.Workloads(other).List(e.Ctx, metav1.ListOptions{})
		e.Must(err)
		return harness.Differ(len(list.Items) == 1 && list.Items[0].Status.Admission == nil && list.Items[0].Status.SchedulingStats != nil &&
			list.Items[0].Status.SchedulingStats.Evictions[0].Reason == "BudgetSpent", true)
	})

	harness.Delete(e.Env, e.Kube.CoreV1().Namespaces(), other)
	e.Must(ours.SluiceV1alpha1().UsageLedgers(other).DeleteCollection(e.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	e.Must(e.Kube.BatchV1().Jobs(other).DeleteCollection(e.Ctx, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, metav1.ListOptions{}))
	harness.WantGone(e.Env, ours.SluiceV1alpha1().UsageLedgers(other), "theirs")
	e.Restart(cluster.OperatorOptions{})
	e.Job("next", "main", harness.Label(limitLabel, "2"))
	if said := reader.await("why next", "Waiting for budget", "0 hours are left"); strings.Contains(said, other) || strings.Contains(said, "endless") {
		t.Errorf("another namespace shows in:\n%s", said)
	}
	harness.Delete(e.Env, e.Jobs, "next")
}
