//go:build browser

package dashboard

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/test/browser"
)

// setLarge gives the cluster 1,000 teams, each with a ClusterQueue, five nodes, ten jobs, ten ended jobs and a year of usage.
func (s *standIn) setLarge(t *testing.T) {
	var (
		queues  api.Queues
		nodes   []corev1.Node
		ledgers sluice.UsageLedgerList
	)
	now, jobs := time.Now().Unix(), backlog(1, 10000)
	var quotas []api.Quota
	for _, name := range []corev1.ResourceName{"example.com/gpu", "cpu", "memory"} {
		quotas = append(quotas, api.Quota{Flavor: "spot", Resource: name, Used: resource.MustParse("24"), Nominal: new(resource.MustParse("40")), Free: new(resource.MustParse("16"))})
	}
	for i := range 1000 {
		team := fmt.Sprintf("team-%03d", i)
		queues.Items = append(queues.Items, api.Queue{Kind: api.ClusterQueue, Name: team, Waiting: 10, Quotas: quotas},
			api.Queue{Kind: api.LocalQueue, Namespace: team, Name: "main", Parent: team, Depth: 1, Waiting: 10, Quotas: quotas})
		for n := range 5 {
			nodes = append(nodes, rackedNode(fmt.Sprint("rack-", i/4), fmt.Sprint(team, "-", n)))
		}
		var recent ledger.Recent
		for n := range 10 {
			job := &jobs.Items[10*i+n]
			job.Namespace, job.ClusterQueue, job.User = team, team, fmt.Sprint("user-", i, "-", n%3)
			recent.Jobs = append(recent.Jobs, ledger.Record{ID: job.Name, Kind: "Job", Name: job.Name, Workload: job.Workload, Outcome: ledger.Succeeded, QueuedAt: now, End: now})
		}
		for day := 1; day <= 31; day++ {
			key := ledger.DayKey{Day: fmt.Sprintf("2026-12-%02d", day), Flavor: "spot"}
			recent.Days = append(recent.Days, ledger.Day{DayKey: key, Used: ledger.Sums{"example.com/gpu": 3600, "cpu": 3600e3}})
		}
		var entries []sluice.UsageEntry
		for month := 1; month <= 12; month++ {
			seconds := resource.MustParse("111600")
			entries = append(entries, sluice.UsageEntry{Month: fmt.Sprintf("2026-%02d", month), Flavor: "spot", ResourceSeconds: corev1.ResourceList{"example.com/gpu": seconds, "cpu": seconds}})
		}
		ledgers.Items = append(ledgers.Items, ledgerOf(t, team, recent, entries...))
	}
	s.set("Queues", queues)
	s.set("Jobs", jobs)
	s.set("usageledgers", ledgers)
	s.setRacks("spot", nodes...)
}

// prepare opens a view that is shown its answer only on demand, and returns the size of that in kB.
const prepare = `(async () => {
	const view = (await import('/page/views/%s.js')).%s();
	const text = JSON.stringify((await (await import('/page/live.js')).ask(view.source)).data);
	document.querySelector('#state').hidden = true;
	document.querySelector('#view').hidden = false;
	document.querySelector('#view').replaceChildren(view.element);
	window.refresh = () => view.show(JSON.parse(text));
	return Math.round(text.length / 1000);
})()`

// This prints what each view costs. It asserts what is shown, and no time.
func TestALargeCluster(t *testing.T) {
	cluster, server := start(t)
	cluster.setLarge(t)
	tab := browser.Open(t)
	tab.Visit(server.URL())
	tab.Visit("/no-view") // No view's own updates are then counted.
	for _, view := range []struct{ file, function, selector, shows string }{
		{"queues", "queues", ".heading", "1,000 ClusterQueues · 0 running · 10,000 waiting"},
		{"users", "users", ".list-row", "user-0-0 in team-000 0 4"},
		{"history", "ended", ".list-row", "Succeeded"},
		{"nodes", "nodes", ".rack", "rack-249 160 free"},
		{"usage", "usage", "tr:last-child", "Total 372,000 372,000"},
		{"jobs", "jobs", ".segments", "All10,000"},
	} {
		began := time.Now()
		size := browser.Eval[int](tab, fmt.Sprintf(prepare, view.file, view.function))
		read := time.Since(began).Round(time.Millisecond)
		first, again := tab.FrameCost(1, "refresh()"), tab.FrameCost(3, "refresh()")
		tab.Want(view.selector, view.shows)
		t.Logf("%s: %d kB read in %v; a frame takes %v to show them first, and %v to show them again", view.file, size, read, first, again)
		tab.Photograph("large-" + view.file)
	}
	t.Log("a frame that scrolls the jobs by a screen takes", tab.FrameCost(30, "document.querySelector('.list').scrollTop += 670"))

	tab.Visit("/")
	tab.Want(".node h2", "team-000")
	const inSight = `(r => r.top >= 0 && r.bottom <= innerHeight)(document.querySelector("[data-key='ClusterQueue team-600']")?.getBoundingClientRect() ?? {})`
	browser.Eval[bool](tab, `(document.querySelector("[data-key='ClusterQueue team-600']").scrollIntoView({ block: 'center' }), true)`)
	tab.Click(".node a", "team-600")
	tab.Want("h1", "team-600")
	browser.Eval[bool](tab, "(history.back(), true)")
	tab.Until(inSight)
	tab.Press("/team-777")
	tab.WantOnly(".node h2", "team-777")
}
