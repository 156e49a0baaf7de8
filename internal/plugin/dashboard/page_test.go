//go:build browser

package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/test/browser"
)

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
}
