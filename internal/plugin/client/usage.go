package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/kube/ledgerreader"
	"github.com/sluice/sluice/internal/ledger"
)

// Dimension is something by which usage can be grouped.
type Dimension string

// The dimensions. A LocalQueue comes with its namespace.
const (
	ByUser         Dimension = "user"
	ByLocalQueue   Dimension = "localqueue"
	ByNamespace    Dimension = "namespace"
	ByClusterQueue Dimension = "clusterqueue"
	ByCohort       Dimension = "cohort"
	ByFlavor       Dimension = "flavor"
)

// Dimensions lists them all.
var Dimensions = []string{string(ByUser), string(ByLocalQueue), string(ByNamespace), string(ByClusterQueue), string(ByCohort), string(ByFlavor)}

// UsageQuery selects usage. An empty field selects all.
type UsageQuery struct {
	Namespace, Queue string
	// From and To are the first and the last month or day.
	From, To  string
	Resources []string
	// By has Dimensions. Without any, usage is by LocalQueue and flavor.
	By []string
	// ByMonth and ByDay keep those apart.
	ByMonth, ByDay bool
}

// UsageReport is the answer to a UsageQuery.
type UsageReport struct {
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Items are sorted by their fields, in the order of UsageKey.
	Items  []UsageItem                     `json:"items"`
	Totals map[corev1.ResourceName]float64 `json:"totals"`
	// Incomplete has the months of which only some days were asked for, and that have usage whose day is not known. That is left out.
	Incomplete []string `json:"incomplete,omitempty"`
	// OtherResources were used, but not asked for.
	OtherResources []string `json:"-"`
}

// UsageKey has the fields that usage is grouped by. One that is not known is empty too.
type UsageKey struct {
	Cohort       string `json:"cohort,omitempty"`
	ClusterQueue string `json:"clusterQueue,omitempty"`
	Namespace    string `json:"namespace,omitempty"`
	LocalQueue   string `json:"localQueue,omitempty"`
	User         string `json:"user,omitempty"`
	Month        string `json:"month,omitempty"`
	Day          string `json:"day,omitempty"`
	Flavor       string `json:"flavor,omitempty"`
}

// UsageItem is what one group has used.
type UsageItem struct {
	UsageKey
	// ResourceHours are in cores or pieces, and in GiB for resources that count bytes.
	ResourceHours map[corev1.ResourceName]float64 `json:"resourceHours"`
	// CountedUntil is the latest among the ledgers that it comes from.
	CountedUntil time.Time `json:"countedUntil"`
}

// GroupsBy reports whether the items of the report have a dimension.
func (q UsageQuery) GroupsBy(d Dimension) bool {
	if len(q.By) == 0 {
		return d == ByNamespace || d == ByLocalQueue || d == ByFlavor
	}
	return slices.Contains(q.By, string(d)) || d == ByNamespace && q.GroupsBy(ByLocalQueue)
}

// Check refuses a query that cannot be answered.
func (q UsageQuery) Check() error {
	for _, d := range q.By {
		if !slices.Contains(Dimensions, d) {
			return fmt.Errorf("usage cannot be grouped by %q, only by %s", d, strings.Join(Dimensions, ", "))
		}
	}
	_, err := q.interval()
	return err
}

// interval is from one moment until before another. Either may be zero.
type interval struct{ from, until time.Time }

func (i interval) has(other interval) bool {
	return !other.from.Before(i.from) && (i.until.IsZero() || !other.until.After(i.until))
}

func (i interval) overlaps(other interval) bool {
	return other.until.After(i.from) && (i.until.IsZero() || other.from.Before(i.until))
}

// intervalOf reads a month or a day in UTC.
func intervalOf(text string) (interval, error) {
	if month, err := time.Parse(sluice.UsageMonthLayout, text); err == nil {
		return interval{month, month.AddDate(0, 1, 0)}, nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return interval{day, day.AddDate(0, 0, 1)}, nil
	}
	return interval{}, fmt.Errorf("%q is not a month such as 2026-01 or a day such as 2026-01-15", text)
}

func (q UsageQuery) interval() (_ interval, err error) {
	var first, last interval
	if q.From != "" {
		first, err = intervalOf(q.From)
	}
	if q.To != "" && err == nil {
		if last, err = intervalOf(q.To); err == nil && !last.until.After(first.from) {
			err = fmt.Errorf("the end, %s, is before the start, %s", q.To, q.From)
		}
	}
	return interval{first.from, last.until}, err
}

// needsDays reports whether the monthly entries of the ledgers are not enough.
func (q UsageQuery) needsDays() bool {
	return q.ByDay || max(len(q.From), len(q.To)) > len(sluice.UsageMonthLayout) || slices.ContainsFunc([]Dimension{ByUser, ByClusterQueue, ByCohort}, q.GroupsBy)
}

// ReadUsage reads the ledgers in which the operator adds up usage. It needs only the right to list UsageLedgers in the query's
// namespace, and UsagePages too for what goes by days or users.
func ReadUsage(ctx context.Context, client versioned.Interface, q UsageQuery) (*UsageReport, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	ledgers, err := ledgerreader.Ledgers(ctx, client, q.Namespace, q.Queue)
	if err != nil {
		return nil, err
	}
	var days map[types.NamespacedName][]ledger.Day
	if q.needsDays() {
		// What a month has beyond its days only shows if all of those are read.
		months, _ := q.interval()
		months.from = ledger.PeriodAt(sluice.Month, months.from).Start
		if !months.until.IsZero() {
			months.until = ledger.PeriodAt(sluice.Month, months.until.Add(-time.Second)).End
		}
		if days, err = readDays(ctx, client, q.Namespace, ledgers, months); err != nil {
			return nil, err
		}
	}
	return q.sum(ledgers, days), nil
}

// readDays returns the days of each ledger, those of an interval at least.
func readDays(ctx context.Context, client versioned.Interface, namespace string, ledgers []sluice.UsageLedger, wanted interval) (map[types.NamespacedName][]ledger.Day, error) {
	recents, err := ledgerreader.DecodeEach(ledgers, ledger.RecentOf)
	if err != nil {
		return nil, err
	}
	days, sealed := map[types.NamespacedName][]ledger.Day{}, map[types.NamespacedName]ledger.Recent{}
	for i, recent := range recents {
		queue := types.NamespacedName{Namespace: ledgers[i].Namespace, Name: ledgers[i].Name}
		days[queue] = recent.Days
		if recent.DayPages > 0 {
			sealed[queue] = recent
		}
	}
	if len(sealed) == 0 {
		return days, nil
	}
	pages, contents, err := ledgerreader.Pages(ctx, client, namespace, ledger.Days, wanted.from, wanted.until,
		func(page *sluice.UsagePage) bool { return sealed[ledgerreader.QueueOf(page)].DayPages > 0 },
		func(text []byte, page *ledger.DayPage) error { return json.Unmarshal(text, page) })
	type pageID struct {
		queue  types.NamespacedName
		number int
	}
	seen := sets.New[pageID]()
	for i, content := range contents {
		id := pageID{ledgerreader.QueueOf(&pages[i]), content.Number}
		if recent := sealed[id.queue]; content.Series == recent.Series && content.Number < recent.DayPages && !seen.Has(id) {
			seen.Insert(id)
			days[id.queue] = append(days[id.queue], content.Days...)
		}
	}
	return days, err
}

// sum goes by the monthly entries, and uses the days to tell their parts apart. So every grouping has the same total.
func (q UsageQuery) sum(ledgers []sluice.UsageLedger, days map[types.NamespacedName][]ledger.Day) *UsageReport {
	wanted, _ := q.interval()
	groups, incomplete := usageGroups{query: q, sums: map[UsageKey]*usageGroup{}, others: sets.New[string]()}, sets.New[string]()
	for i := range ledgers {
		stored := &ledgers[i]
		dated, inInterval := map[[2]string]ledger.Sums{}, map[string]bool{}
		for _, row := range days[types.NamespacedName{Namespace: stored.Namespace, Name: stored.Name}] {
			entry := [2]string{row.Month(), row.Flavor}
			sums := dated[entry]
			sums.Add(row.Used)
			dated[entry] = sums
			if _, known := inInterval[row.Day]; !known {
				day, _ := intervalOf(row.Day) // The operator wrote it.
				inInterval[row.Day] = wanted.has(day)
			}
			if inInterval[row.Day] {
				groups.add(stored, row.Month(), row)
			}
		}
		for _, entry := range stored.Entries {
			month, _ := intervalOf(entry.Month) // The schema has checked it.
			switch undated := ledger.SumsOf(entry).Less(dated[[2]string{entry.Month, entry.Flavor}]); {
			case wanted.has(month):
				groups.add(stored, entry.Month, ledger.Day{DayKey: ledger.DayKey{Flavor: entry.Flavor}, Used: undated})
			case wanted.overlaps(month) && len(undated) > 0:
				incomplete.Insert(entry.Month)
			}
		}
	}
	report := &UsageReport{From: q.From, To: q.To, Items: []UsageItem{}, Incomplete: sets.List(incomplete), OtherResources: sets.List(groups.others)}
	var total ledger.Sums
	for key, group := range groups.sums {
		report.Items = append(report.Items, UsageItem{UsageKey: key, ResourceHours: group.used.Hours(), CountedUntil: group.countedUntil.UTC()})
		total.Add(group.used)
	}
	report.Totals = total.Hours()
	slices.SortFunc(report.Items, func(a, b UsageItem) int {
		return cmp.Or(cmp.Compare(a.Cohort, b.Cohort), cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.LocalQueue, b.LocalQueue),
			cmp.Compare(a.User, b.User), cmp.Compare(a.Month, b.Month), cmp.Compare(a.Day, b.Day), cmp.Compare(a.Flavor, b.Flavor))
	})
	return report
}

type usageGroups struct {
	query UsageQuery
	sums  map[UsageKey]*usageGroup
	// others are the resources that the query leaves out.
	others sets.Set[string]
}

type usageGroup struct {
	used         ledger.Sums
	countedUntil time.Time
}

func (g usageGroups) add(from *sluice.UsageLedger, month string, row ledger.Day) {
	q := &g.query
	only := func(wanted bool, value string) string {
		if wanted {
			return value
		}
		return ""
	}
	key := UsageKey{
		Cohort: only(q.GroupsBy(ByCohort), row.Cohort), ClusterQueue: only(q.GroupsBy(ByClusterQueue), row.ClusterQueue),
		Namespace: only(q.GroupsBy(ByNamespace), from.Namespace), LocalQueue: only(q.GroupsBy(ByLocalQueue), from.Name), User: only(q.GroupsBy(ByUser), row.User),
		Month: only(q.ByMonth || q.ByDay, month), Day: only(q.ByDay, row.Day), Flavor: only(q.GroupsBy(ByFlavor), row.Flavor),
	}
	group := g.sums[key]
	for name, sum := range row.Used {
		if len(q.Resources) > 0 && !slices.Contains(q.Resources, string(name)) {
			g.others.Insert(string(name))
			continue
		}
		if group == nil {
			group = &usageGroup{used: ledger.Sums{}}
			g.sums[key] = group
		}
		group.used[name] += sum
		if from.CountedUntil.After(group.countedUntil) {
			group.countedUntil = from.CountedUntil.Time
		}
	}
}
