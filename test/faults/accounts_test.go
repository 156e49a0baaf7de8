package faults

import (
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kubewatch "k8s.io/apimachinery/pkg/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/kube/ledgerreader"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/test/integration/harness"
)

// wantAccountsAgree checks that no job has two records and that the history adds up to the usage, once all jobs are gone.
func (r *run) wantAccountsAgree(jobs int) {
	r.T.Helper()
	ours := versioned.NewForConfigOrDie(r.Cluster.Config)
	history, err := client.ReadHistory(r.Ctx, ours, client.HistoryQuery{Query: ledgerreader.Query{Namespace: r.Namespace}})
	r.Must(err)
	usage, err := client.ReadUsage(r.Ctx, ours, client.UsageQuery{Namespace: r.Namespace, By: []string{"user"}})
	r.Must(err)
	names, hours := sets.New[string](), map[string]float64{}
	for _, job := range history.Items {
		names.Insert(job.Name)
		hours[job.User] += job.ResourceHours["cpu"]
	}
	if len(names) != jobs || len(history.Items) != jobs || len(usage.Items) != len(hours) {
		r.T.Errorf("%d jobs have %d records under %d names, and %d of %d users have usage", jobs, len(history.Items), len(names), len(usage.Items), len(hours))
	}
	for _, item := range usage.Items {
		if apart := math.Round((item.ResourceHours["cpu"] - hours[item.User]) * 3600); apart != 0 {
			r.T.Errorf("%q has %v more CPU-seconds in the usage than in the history", item.User, apart)
		}
	}
}

// Each job may run for an hour, and ends after a second or two. So alice's budget lets three run at once, and bob's cap two.
func TestFaultsPassNoBudgetOrCapAndLoseNoRecord(t *testing.T) {
	const jobs, userKey = 24, "sluice.dev/user"
	r := begin(t, "--leader-elect-renew-deadline=3s")
	r.Queue("main", "cpu=100")
	ours := versioned.NewForConfigOrDie(r.Cluster.Config)
	policy := harness.Create(r.Env, ours.SluiceV1alpha1().QueuePolicies(), &sluice.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: r.Name("main")}, Spec: sluice.QueuePolicySpec{
		DefaultRunTime: &metav1.Duration{Duration: time.Hour}, PerUser: &sluice.UserCaps{MaxResources: corev1.ResourceList{"cpu": resource.MustParse("4")}},
		Budgets: []sluice.Budget{{Per: sluice.PerUser, Name: "alice", Resource: "cpu", Hours: 3.5}},
	}})
	r.Eventually("the policy to be in force", func() error {
		return harness.Differ(meta.IsStatusConditionTrue(harness.Get(r.Env, ours.SluiceV1alpha1().QueuePolicies(), policy.Name).Status.Conditions, "Active"), true)
	})
	changes, err := r.Workloads.Watch(r.Ctx, metav1.ListOptions{})
	r.Must(err)
	most, watched := map[string]int{}, make(chan struct{})
	go func() {
		defer close(watched)
		running := map[string]sets.Set[string]{"alice": {}, "bob": {}}
		for event := range changes.ResultChan() {
			if wl, ok := event.Object.(*kueue.Workload); ok {
				user := wl.Annotations[userKey]
				running[user].Delete(wl.Name)
				if event.Type != kubewatch.Deleted && is("QuotaReserved")(wl) && !is("Finished")(wl) {
					running[user].Insert(wl.Name)
				}
				most[user] = max(most[user], len(running[user]))
			}
		}
	}()

	stories := make([]func(), jobs)
	for i := range stories {
		stories[i] = func() {
			job := harness.NewJob(fmt.Sprint("n", i), "main", harness.Annotation(userKey, []string{"alice", "bob"}[i%2]), harness.Requests(fmt.Sprint("cpu=", 1+i%2)))
			sleeps(1 + i%3)(job)
			stored := r.createJob(job)
			r.awaitWorkload(stored, "admitted", is("Admitted"))
			if i%3 != 2 {
				r.awaitWorkload(stored, "finished", is("Finished"))
			}
			r.deleteJob(job)
			r.awaitNoWorkload(stored)
		}
	}
	r.play(atRandom(1, 0.15), jobs, stories...)
	changes.Stop()
	<-watched
	t.Logf("%d faults: %s", r.faults.count(), r.faults)
	r.Must(harness.Differ(most, map[string]int{"alice": 3, "bob": 2}))
	r.wantAccountsAgree(jobs)
}

func TestAJobDoesNotGoWithoutItsRecordBecauseTheLedgerWasRefusedOnce(t *testing.T) {
	r := begin(t)
	r.Queue("main", "cpu=1")
	everyOtherRead := func(asked request) fault {
		if asked.method == http.MethodGet && asked.resource == "usageledgers" && asked.nth%2 == 1 {
			return fault{kind: refuse, code: http.StatusForbidden}
		}
		return fault{}
	}
	r.play(everyOtherRead, 1, func() {
		job := harness.NewJob("only", "main")
		sleeps(2)(job)
		stored := r.createJob(job)
		r.awaitWorkload(stored, "finished", is("Finished"))
		r.deleteJob(job)
		r.awaitNoWorkload(stored)
	})
	r.Must(harness.Differ(r.faults.count(refuse) > 0, true))
	r.wantAccountsAgree(1)
}
