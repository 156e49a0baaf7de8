//go:build browser

package browser_test

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/test/integration/harness"
)

// enterDays stores the ledger of a LocalQueue that used so many GPU-hours more on each of the first 28 days of some months.
func (l lab) enterDays(team string, step int, months ...string) {
	l.T.Helper()
	stored := &sluice.UsageLedger{ObjectMeta: metav1.ObjectMeta{Name: "earlier"}, CountedUntil: metav1.Now()}
	var recent ledger.Recent
	for _, month := range months {
		total := 0
		for day := 1; day <= 28; day++ {
			seconds := 3600 * step * day
			total += seconds
			key := ledger.DayKey{Day: fmt.Sprintf("%s-%02d", month, day), ClusterQueue: team, Flavor: "h100"}
			recent.Days = append(recent.Days, ledger.Day{DayKey: key, Used: ledger.Sums{"nvidia.com/gpu": float64(seconds)}})
		}
		stored.Entries = append(stored.Entries, sluice.UsageEntry{Month: month, Flavor: "h100", ResourceSeconds: harness.Resources(fmt.Sprint("nvidia.com/gpu=", total))})
	}
	var err error
	stored.Recent, err = packed.Encode(recent)
	l.Must(err)
	harness.Create(l.Env, versioned.NewForConfigOrDie(l.Cluster.Config).SluiceV1alpha1().UsageLedgers(team), stored)
}

func (l lab) usageIsCharted() {
	// These months lie before the year whose budgets are tested, and within the time for which days are kept.
	year := time.Now().UTC().Year() - 1
	month := func(number int) string { return fmt.Sprintf("%d-%02d", year, number) }
	l.enterDays("vision", 10, month(9), month(11))
	l.enterDays("speech", 5, month(10), month(11))
	want := func(label string) {
		l.T.Helper()
		l.Until(fmt.Sprintf(`!!document.querySelector('.chart > [aria-label="%s"]')`, label))
	}

	l.Visit("/usage?from=" + month(9) + "&to=" + month(11))
	l.WantOnly(".legend span", "vision", "speech")
	want(month(10) + ": 2,030")
	want(month(11) + ": 6,090")
	want(month(11) + "-28: 420")
	want(month(11) + "-30: 0")
	l.Photograph("usage")

	l.Click(".chart a", "Oct")
	l.WantOnly("figcaption", "By day in "+month(10))
	want(month(10) + "-02: 10")
	l.Want("tr", "Total 2,030")

	l.Visit("/usage?from=" + month(11) + "-02&to=" + month(11) + "-03")
	want(month(11) + "-03: 45")
	want(month(11) + "-01: 0")
	want(month(11) + "-04: 0")
	l.Want("tr", "Total 75")
}
