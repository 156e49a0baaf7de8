//go:build browser

package dashboard

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/test/browser"
)

func TestTheViewsSayWhatIsKnown(t *testing.T) {
	cluster, server := start(t)
	now, queues, jobs := time.Now(), oneQueue("gpu"), backlog(1, 500)
	used := api.Quota{Flavor: "spot", Resource: "cpu", Used: resource.MustParse("113500m"), Nominal: new(resource.MustParse("244")), Free: new(resource.MustParse("130500m"))}
	queues.Items[0].Quotas = []api.Quota{used}
	queues.Items = append(queues.Items, api.Queue{Kind: api.LocalQueue, Namespace: "team", Name: "main", Parent: "gpu", Depth: 1, Quotas: []api.Quota{used}})
	queues.Budgets = []api.Budget{{ClusterQueue: "gpu", Budget: sluice.Budget{Per: sluice.PerUser, Name: "user-a", Resource: "cpu", Hours: 100}, Spent: 60, Committed: 15, Left: 25, Renewal: now}}
	queues.Reservations = []api.Reservation{{Name: "repair", ClusterQueues: []string{"gpu"}, From: now.Add(3 * time.Minute), Until: now.Add(time.Hour)}}
	queues.Overrides = []api.Override{{Name: "deadline", From: now, Until: now.Add(time.Hour), OverriddenQuota: sluice.OverriddenQuota{ClusterQueue: "gpu", Flavor: "spot", Resource: "cpu", NominalQuota: *used.Nominal}}}
	jobs.Items[0].Namespace, jobs.Items[0].User, jobs.Items[0].Reason = "other", "user-a", "Quota"
	jobs.Items[1].Name = "a-very-long-name-that-differs-only-at-its-very-end-seed-7"
	jobs.Items[3].RoughEstimate = true
	jobs.Items[2].State, jobs.Items[2].Cause = api.Never, "until 2020-02-03T12:00:00Z"
	stored := ledgerOf(t, "team", ledger.Recent{Jobs: []ledger.Record{{ID: "1", Kind: "Job", Name: "old", Workload: "job-old", Outcome: ledger.Failed, QueuedAt: now.Unix(), End: now.Unix()}}})
	for month, flavor := range map[string]string{"2026-01": "spot", "2026-03": "standard"} {
		entry := sluice.UsageEntry{Month: month, Flavor: flavor, ResourceSeconds: jobs.Items[0].Requests.DeepCopy()}
		entry.ResourceSeconds["example.com/gpu"] = resource.MustParse("36000")
		stored.Entries = append(stored.Entries, entry)
	}
	cluster.set("Queues", queues)
	cluster.set("Jobs", jobs)
	cluster.set("usageledgers", sluice.UsageLedgerList{Items: []sluice.UsageLedger{stored}})

	tab := browser.Open(t)
	tab.Resize(800, 900)
	tab.Visit(server.URL())
	tab.Want(".quotas", "113.5 of 244 – 130.5")
	tab.Want(".local", "team/main", "113.5 cpu of spot")
	tab.Click("h2 a", "gpu")
	tab.Want("[data-key=Budgets] tr", "user-a User cpu 60 15 25 of 100")
	for _, lane := range []string{"other/sweep-1", "repair for maintenance, on all nodes", "deadline 244 cpu of spot"} {
		tab.Want(".lane", lane)
	}
	tab.Want(".lane:has(.rough)", "sweep-4", "roughly ")
	tab.Want(".list-row", "Waiting Quota user-a", "starts ")
	tab.Until(`[...document.querySelectorAll('.list, .name')].every(e => e.scrollWidth <= e.clientWidth)`)
	tab.Photograph("at-800")

	browser.Eval[float64](tab, "document.querySelector('.list').scrollTop = 9600")
	tab.Click(".list a", "sweep-205")
	tab.Want("[data-state=missing] #state", "may have been deleted")
	browser.Eval[bool](tab, "(history.back(), true)")
	tab.Until("document.querySelector('.list')?.scrollTop === 9600")

	tab.Resize(1280, 900)
	tab.Visit("/jobs/?q=never+fits")
	tab.WantOnly(".cause", "until "+browser.Eval[string](tab, "import('/page/format.js').then(f => f.clock('2020-02-03T12:00:00Z'))"))
	for _, malformed := range []string{"/jobs/team/%E0", "/jobs/team/100%", "/%zz"} {
		tab.Visit(malformed)
		tab.Want("[data-state=invalid] #state", "not valid")
	}
	tab.Click("nav a", "History")
	tab.Want(".list-row", "old", "Failed")
	tab.Click(".list a", "old")
	tab.Want(".summary", "no longer exists", "Failed")

	tab.Click("nav a", "Usage")
	tab.Want(".chart", "10 5 0 Jan Feb Mar")
	tab.Want(".footnote", "10 hours of 2026-03 have no known day")
	tab.Want("tr", "team Subtotal 20")
	tab.Photograph("chart")
	browser.Eval[string](tab, "document.querySelector('[name=from]').value = '2026-02'")
	tab.Click("form button", "Show")
	tab.Want("tr", "Total 10")

	tab.Resize(800, 400)
	tab.Visit("/queues/gpu")
	tab.Want(".lane", "repair")
	cluster.fail(500)
	tab.Want("[data-state=stale] #state", "This is from")
	tab.Until("(scrollTo(0, 400), scrollY > 200 && document.querySelector('#state').getBoundingClientRect().top === 0)")

	// Another tab stores the key of a command that was restarted with another namespace.
	cluster.fail(0)
	tab.Want("#session", "all namespaces")
	browser.Eval[bool](tab, fmt.Sprintf(`(() => {
		const real = fetch;
		window.fetch = (path) => path === '/api/session' ? Response.json({ namespace: 'other' }) : real(path, { headers: { Authorization: 'Bearer %s' } });
		localStorage.setItem('key', 'new');
		return true;
	})()`, server.key))
	tab.Want("#session", "namespace other")
}
