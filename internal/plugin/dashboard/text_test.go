//go:build browser

package dashboard

import (
	"net/url"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/test/browser"
)

func TestNamesAndMessagesAreText(t *testing.T) {
	const markup = browser.Markup
	cluster, server := start(t)
	now, jobs, queues := time.Now(), backlog(1, 1), oneQueue(markup)
	job := &jobs.Items[0]
	job.Name, job.User, job.Cause, job.ClusterQueue, job.Worker = markup, markup, markup, markup, markup
	queues.Budgets = []api.Budget{{ClusterQueue: markup, Budget: sluice.Budget{Per: sluice.PerUser, Name: markup, Resource: markup, Hours: 1, Period: sluice.Month}, Renewal: now}}
	queues.Reservations = []api.Reservation{{Name: markup, NodeSelector: markup, ClusterQueues: []string{markup}, From: now, Until: now.Add(time.Hour)}}
	queues.Overrides = []api.Override{{Name: markup, From: now, Until: now.Add(time.Hour), OverriddenQuota: sluice.OverriddenQuota{ClusterQueue: markup, Flavor: markup, Resource: "cpu"}}}
	conditions := []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue, Message: markup, LastTransitionTime: metav1.Now()}}
	cluster.set("Queues", queues)
	cluster.set("Jobs", jobs)
	cluster.set("Why", api.Why{Job: *job, NextStep: markup})
	cluster.set(job.Workload, kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: job.Workload}, Status: kueue.WorkloadStatus{Conditions: conditions}})
	cluster.set("multikueueclusters", kueue.MultiKueueClusterList{Items: []kueue.MultiKueueCluster{
		{ObjectMeta: metav1.ObjectMeta{Name: markup}, Status: kueue.MultiKueueClusterStatus{Conditions: conditions}},
	}})
	ended := ledger.Record{ID: "1", Kind: "Job", Name: markup, User: markup, Workload: "job-old", Outcome: ledger.Failed, QueuedAt: now.Unix(), End: now.Unix()}
	cluster.set("usageledgers", sluice.UsageLedgerList{Items: []sluice.UsageLedger{
		ledgerOf(t, markup, ledger.Recent{Jobs: []ledger.Record{ended}}, sluice.UsageEntry{Month: "2026-01", Flavor: markup, ResourceSeconds: job.Requests}),
	}})
	cluster.setRacks(markup, rackedNode(markup, markup))
	cluster.set("api", metav1.APIVersions{})
	cluster.set("apis", metav1.APIGroupList{})

	tab := browser.Open(t)
	tab.Visit(server.URL())
	for _, step := range []struct {
		link, text string
		shows      []string
	}{
		{"nav a", "Queues", []string{".node h2"}},
		{".node a", markup, []string{"h1", "[data-key=Budgets] td", ".lane a", ".lane:has(.reserved)", ".lane:has(.overridden)", ".user"}},
		{".list a", markup, []string{".lead", ".facts", "[data-key=Conditions] td"}},
		{"nav a", "Users", []string{".list a", ".list small"}},
		{"nav a", "History", []string{".ended a", ".ended small"}},
		{"nav a", "Nodes", []string{".card h2", ".rack"}},
		{"nav a", "Usage", []string{".legend", "td"}},
		{"nav a", "Clusters", []string{"td"}},
		{"td a", "1 job", []string{".cause", ".chip"}},
	} {
		tab.Click(step.link, step.text)
		for _, selector := range step.shows {
			tab.WantAsText(selector)
		}
	}
	tab.Visit("/find/" + url.PathEscape(markup))
	tab.WantAsText("h1")
}
