package usage

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
)

// addUsage returns a copy of a ledger that has also counted the time up to until, and the resource-seconds that this added.
func addUsage(read *sluice.UsageLedger, used spans, until int64) (*sluice.UsageLedger, map[engine.FlavorResource]float64) {
	ledger, added := read.DeepCopy(), map[engine.FlavorResource]float64{}
	ledger.CountedUntil = metav1.Unix(until, 0)
	for s, amount := range used {
		for from, end := max(s.from, read.CountedUntil.Unix()), min(s.to, until); from < end; {
			start := time.Unix(from, 0).UTC()
			to := min(end, time.Date(start.Year(), start.Month()+1, 1, 0, 0, 0, 0, time.UTC).Unix())
			// A Quantity stays exact beyond 64 bits, which a month of byte-seconds can pass.
			seconds := amount.Quantity(s.Resource)
			seconds.Mul(to - from)
			added[s.FlavorResource] += seconds.AsApproximateFloat64()

			sums := sumsOf(ledger, start.Format(sluice.UsageMonthLayout), s.Flavor)
			sum := sums[s.Resource]
			sum.Add(seconds)
			// The other formats have no suffix for the largest numbers.
			sum.Format = resource.DecimalExponent
			sums[s.Resource], from = sum, to
		}
	}
	return ledger, added
}

func sumsOf(ledger *sluice.UsageLedger, month, flavor string) corev1.ResourceList {
	i, found := slices.BinarySearchFunc(ledger.Entries, sluice.UsageEntry{Month: month, Flavor: flavor}, func(a, b sluice.UsageEntry) int {
		return cmp.Or(cmp.Compare(a.Month, b.Month), cmp.Compare(a.Flavor, b.Flavor))
	})
	if !found {
		ledger.Entries = slices.Insert(ledger.Entries, i, sluice.UsageEntry{Month: month, Flavor: flavor, ResourceSeconds: corev1.ResourceList{}})
	}
	return ledger.Entries[i].ResourceSeconds
}
