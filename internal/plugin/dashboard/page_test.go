//go:build browser

package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/test/browser"
)

func oneQueue(name string) api.Queues {
	return api.Queues{Items: []api.Queue{{Kind: api.ClusterQueue, Name: name}}}
}

// backlog has the jobs from first to last, waiting in that order.
func backlog(first, last int) (jobs api.Jobs) {
	for i := first; i <= last; i++ {
		name, start := fmt.Sprint("sweep-", i), time.Now().Add(time.Duration(i)*time.Minute)
		jobs.Items = append(jobs.Items, api.Job{
			Object:   api.Object{APIVersion: "batch/v1", Kind: "Job", Namespace: "team", Name: name},
			Workload: "job-" + name, UID: types.UID(fmt.Sprintf("%036d", i)), LocalQueue: "main", ClusterQueue: "gpu",
			Requests: corev1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("1536Mi"), "example.com/gpu": resource.MustParse("1")},
			State:    api.Waiting, Position: i - first + 1, Cause: `Waiting for quota in ClusterQueue "gpu": flavor "spot" has too little example.com/gpu free (1 needed)`,
			QueuedAt: new(metav1.Now()), EstimatedStart: api.TimeOrNil(start), EstimatedEnd: api.TimeOrNil(start.Add(time.Minute)),
		})
	}
	return jobs
}

func TestEachStateLooksDifferent(t *testing.T) {
	cluster, server := start(t)
	tab := browser.Open(t)
	keyless, _, _ := strings.Cut(server.URL(), "#")
	tab.Visit(keyless)
	tab.Want("[data-state=locked] #state", "needs its key")

	cluster.mu.Lock()
	answer := sync.OnceFunc(cluster.mu.Unlock)
	defer answer()
	browser.Eval[string](tab, fmt.Sprintf("location.href = %q", server.URL()))
	tab.Want("[data-state=loading] #state", "Loading")
	tab.Until("location.hash === ''")
	answer()
	tab.Want("[data-state=ready] .empty", "No queues yet")

	cluster.set("Queues", oneQueue("gpu"))
	tab.WantOnly(".node h2", "gpu")
	cluster.fail(http.StatusInternalServerError)
	tab.Want("[data-state=stale] #state", "This is from", "Internal Server Error")
	tab.WantOnly(".node h2", "gpu")
	tab.Photograph("stale")
	cluster.fail(http.StatusForbidden)
	tab.Want("[data-state=forbidden] #state", "You may not see this", "Forbidden")
	tab.WantOnly(".node h2")
	cluster.fail(http.StatusInternalServerError)
	tab.Want("[data-state=failed] #state", "could not be read", "Internal Server Error")
	cluster.fail(0)
	tab.WantOnly(".node h2", "gpu")
	fractions := oneQueue("gpu")
	fractions.Items[0].Quotas = []api.Quota{{
		Flavor: "spot", Resource: "cpu", Used: resource.MustParse("100m"), Nominal: new(resource.MustParse("300m")), Free: new(resource.MustParse("200m")),
	}}
	cluster.set("Queues", fractions)
	tab.WantOnly(".quotas", "spot cpu 0.1 of 0.3 – 0.2")
	// A tunnel that has stalled gives no answer and no error.
	browser.Eval[bool](tab, `(() => {
		const timeout = AbortSignal.timeout;
		AbortSignal.timeout = () => timeout.call(AbortSignal, 1);
		window.fetch = (_, { signal }) => new Promise((_, reject) => signal.addEventListener('abort', reject));
		return true;
	})()`)
	tab.Want("[data-state=stale] #state", "does not answer")
	tab.Visit("/usage?from=May")
	tab.Want("[data-state=invalid] #state", "not valid", "May")
	tab.Visit("/queues/gone")
	tab.Want("[data-state=missing] #state", `"gone" not found`)

	const red = `getComputedStyle(document.documentElement).backgroundColor.match(/\d+/)[0]`
	tab.Prefer("dark")
	tab.Until(red + " < 64")
	tab.Prefer("light")
	tab.Until(red + " > 192")
}

func TestNamesAndMessagesAreText(t *testing.T) {
	const markup = `"><img src=x onerror=alert(1)>`
	cluster, server := start(t)
	jobs := backlog(1, 1)
	job := &jobs.Items[0]
	job.Name, job.Cause, job.ClusterQueue, job.Worker = markup, markup, markup, markup
	conditions := []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue, Message: markup, LastTransitionTime: metav1.Now()}}
	cluster.set("Queues", oneQueue(markup))
	cluster.set("Jobs", jobs)
	cluster.set("Why", api.Why{Job: *job, NextStep: markup})
	cluster.set(job.Workload, kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: job.Workload}, Status: kueue.WorkloadStatus{Conditions: conditions}})
	cluster.set("multikueueclusters", kueue.MultiKueueClusterList{Items: []kueue.MultiKueueCluster{
		{ObjectMeta: metav1.ObjectMeta{Name: markup}, Status: kueue.MultiKueueClusterStatus{Conditions: conditions}},
	}})
	cluster.set("usageledgers", sluice.UsageLedgerList{Items: []sluice.UsageLedger{
		{Entries: []sluice.UsageEntry{{Month: "2026-01", Flavor: markup, ResourceSeconds: job.Requests}}},
	}})

	tab := browser.Open(t)
	tab.Visit(server.URL())
	for _, step := range []struct{ link, text, shows string }{
		{"nav a", "Queues", ".node h2"},
		{".node a", markup, ".lane"},
		{".list a", markup, ".lead"},
		{"nav a", "Usage", "td"},
		{"nav a", "Clusters", "td"},
		{"td a", "1 job", ".cause"},
	} {
		tab.Click(step.link, step.text)
		tab.Want(step.shows, markup)
		if browser.Eval[bool](tab, "!!document.querySelector('main img')") {
			t.Errorf("the markup became an element beside %s", step.shows)
		}
	}
}

// prepare opens a second list of the same jobs, which is shown an answer only on demand.
const prepare = `(async () => {
	const view = (await import('/page/views/jobs.js')).jobs('gpu');
	const text = JSON.stringify((await (await import('/page/live.js')).ask('queues/gpu')).data);
	document.querySelector('#view').replaceChildren(view.element);
	window.refresh = () => view.show(JSON.parse(text));
	refresh();
	return true;
})()`

func TestTenThousandWaitingJobs(t *testing.T) {
	cluster, server := start(t)
	cluster.set("Queues", oneQueue("gpu"))
	cluster.set("Jobs", backlog(1, 10000))
	tab := browser.Open(t)
	tab.Visit(server.URL())
	tab.Click(".node a", "gpu")
	tab.Want(".list-row", "1 sweep-1 ", "1 gpu · 0.5 cpu · 1.5 GiB", "too little example.com/gpu", "starts ")
	tab.Want(".segments", "Waiting10,000")
	tab.Want(".footnote", "9,995 more waiting")
	wantFewElements := func() {
		t.Helper()
		if count := browser.Eval[int](tab, "document.querySelectorAll('*').length"); count > 1000 {
			t.Errorf("the page has %d elements", count)
		}
	}
	wantFewElements()

	// From the filter, Tab leads over the four states to the first row.
	tab.Press("/" + strings.Repeat(kb.Tab, 5))
	tab.WantOnly(":focus", "sweep-1")
	tab.Press(kb.End + kb.ArrowUp)
	tab.WantOnly(":focus", "sweep-9999")
	tab.Want(".list-row", "10,000 sweep-10000")
	wantFewElements()

	// When jobs ahead start, the rows in sight stay where they are, and so does the focus.
	browser.Eval[float64](tab, "document.querySelector('.list').scrollTop /= 2")
	tab.Want(".list-row", "5,000 sweep-5000 ")
	const top = `[...document.querySelectorAll('.list a')].find(a => a.text === 'sweep-5000')?.getBoundingClientRect().top ?? -1`
	before := browser.Eval[float64](tab, top)
	cluster.set("Jobs", backlog(101, 10100))
	tab.Want(".list-row", "4,900 sweep-5000 ")
	if after := browser.Eval[float64](tab, top); after != before {
		t.Errorf("a row moved from %v to %v", before, after)
	}
	tab.WantOnly(":focus", "sweep-9999")
	tab.Photograph("backlog")

	// A job that is being stopped has no end in the answer, although it may have a limit.
	stopping := backlog(101, 10100)
	stopping.Items[4899].State = api.Stopping
	cluster.set("Jobs", stopping)
	tab.Want(".list-row", "sweep-5000 ", "Stopping", "unknown")
	tab.Want(".lane", "sweep-5000", "stopping")

	tab.Press("/eep-777 gpu")
	tab.Want(".segments", "All11")
	tab.Want(".list-row", "677 sweep-777 ")
	tab.Until("location.search === '?q=eep-777+gpu'")
	tab.Press("x")
	tab.Want(".empty", "No job matches")

	tab.Click("nav a", "Queues")
	tab.WantOnly(".node h2", "gpu")
	browser.Eval[bool](tab, prepare)
	tab.Want(".segments", "All10,000")
	t.Log("a frame that scrolls by two rows takes", tab.FrameCost(60, "document.querySelector('.list').scrollTop += 96"))
	t.Log("one that scrolls by a screen takes", tab.FrameCost(30, "document.querySelector('.list').scrollTop += 670"))
	t.Log("one that shows a new answer takes", tab.FrameCost(10, "refresh()"))
}
