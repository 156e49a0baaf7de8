package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/engine/quota"
)

// UsageQuery selects usage. An empty field selects all.
type UsageQuery struct {
	Namespace, Queue string
	// From and To are the first and the last month.
	From, To string
	// ByMonth keeps the months apart.
	ByMonth bool
}

// UsageReport is the answer to a UsageQuery.
type UsageReport struct {
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Items are sorted by namespace, queue, month and flavor.
	Items []UsageItem `json:"items"`
}

// UsageItem is what one LocalQueue has used of one flavor.
type UsageItem struct {
	Namespace  string `json:"namespace"`
	LocalQueue string `json:"localQueue"`
	Month      string `json:"month,omitempty"`
	Flavor     string `json:"flavor"`
	// ResourceHours are in cores or pieces, and in GiB for resources that count bytes.
	ResourceHours map[corev1.ResourceName]float64 `json:"resourceHours"`
	CountedUntil  time.Time                       `json:"countedUntil"`
}

// Check refuses months that are not written as such, or are in the wrong order.
func (q UsageQuery) Check() error {
	for _, month := range []string{q.From, q.To} {
		if _, err := time.Parse(sluice.UsageMonthLayout, month); month != "" && err != nil {
			return fmt.Errorf("%q is not a month such as 2026-01: usage is kept by calendar month", month)
		}
	}
	if q.To != "" && q.To < q.From {
		return fmt.Errorf("the last month, %s, is before the first, %s", q.To, q.From)
	}
	return nil
}

// ReadUsage reads the ledgers in which the operator adds up usage. It needs only the right to list UsageLedgers in the query's namespace.
func ReadUsage(ctx context.Context, client versioned.Interface, q UsageQuery) (*UsageReport, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	var opts metav1.ListOptions
	if q.Queue != "" {
		opts.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, q.Queue).String()
	}
	ledgers, err := client.SluiceV1alpha1().UsageLedgers(q.Namespace).List(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("reading the usage ledgers: %w", err)
	}
	return q.sum(ledgers.Items), nil
}

func (q UsageQuery) sum(ledgers []sluice.UsageLedger) *UsageReport {
	report := &UsageReport{From: q.From, To: q.To, Items: []UsageItem{}}
	for _, ledger := range ledgers {
		var items []UsageItem
		for _, entry := range ledger.Entries {
			if entry.Month < q.From || q.To != "" && entry.Month > q.To {
				continue
			}
			if !q.ByMonth {
				entry.Month = ""
			}
			i := slices.IndexFunc(items, func(item UsageItem) bool { return item.Month == entry.Month && item.Flavor == entry.Flavor })
			if i < 0 {
				i, items = len(items), append(items, UsageItem{
					Namespace: ledger.Namespace, LocalQueue: ledger.Name, Month: entry.Month, Flavor: entry.Flavor,
					ResourceHours: map[corev1.ResourceName]float64{}, CountedUntil: ledger.CountedUntil.UTC(),
				})
			}
			for name, seconds := range entry.ResourceSeconds {
				hours := seconds.AsApproximateFloat64() / time.Hour.Seconds()
				if quota.CountsBytes(name) {
					hours /= 1 << 30
				}
				items[i].ResourceHours[name] += hours
			}
		}
		report.Items = append(report.Items, items...)
	}
	slices.SortFunc(report.Items, func(a, b UsageItem) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.LocalQueue, b.LocalQueue), cmp.Compare(a.Month, b.Month), cmp.Compare(a.Flavor, b.Flavor))
	})
	return report
}
