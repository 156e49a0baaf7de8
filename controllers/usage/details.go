package usage

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/ledger"
)

const (
	day = 24 * time.Hour
	// A ledger tells this many users apart in a year, which bounds its size. What further ones use counts as nobody's.
	mostUsers = 5000
)

// details are the sums of a ledger that name users: those by day, and those that budgets go by.
type details struct {
	days     map[ledger.DayKey]ledger.Sums
	spending map[ledger.SpentKey]ledger.Sums
	// inPeriod counts the keys of spending by their period.
	inPeriod map[string]int
}

func newDetails(days []ledger.Day, spending []ledger.Spent) details {
	d := details{days: make(map[ledger.DayKey]ledger.Sums, len(days)), spending: make(map[ledger.SpentKey]ledger.Sums, len(spending)), inPeriod: map[string]int{}}
	for _, row := range days {
		d.days[row.DayKey] = row.Used
	}
	for _, row := range spending {
		d.spending[row.SpentKey] = row.Used
		d.inPeriod[row.Period]++
	}
	return d
}

// add adds what was used on the day of a moment.
func (d details) add(moment time.Time, s span, cohort string, used ledger.Sums) {
	key := ledger.SpentKey{ClusterQueue: s.clusterQueue, User: s.user, Period: ledger.PeriodAt(sluice.Year, moment).Name}
	if d.spending[key] == nil && d.inPeriod[key.Period] >= mostUsers {
		key.User = ""
	}
	for _, kind := range ledger.Periods {
		key.Period = ledger.PeriodAt(kind, moment).Name
		if d.spending[key] == nil {
			d.inPeriod[key.Period]++
		}
		addTo(d.spending, key, used)
	}
	addTo(d.days, ledger.DayKey{Day: moment.Format(time.DateOnly), ClusterQueue: s.clusterQueue, Cohort: cohort, Flavor: s.Flavor, User: key.User}, used)
}

func addTo[K comparable](all map[K]ledger.Sums, key K, used ledger.Sums) {
	sums := all[key]
	sums.Add(used)
	all[key] = sums
}

func (d details) sortedDays() (days []ledger.Day) {
	for key, used := range d.days {
		days = append(days, ledger.Day{DayKey: key, Used: used})
	}
	slices.SortFunc(days, func(a, b ledger.Day) int {
		return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(a.Cohort, b.Cohort), cmp.Compare(a.Flavor, b.Flavor), cmp.Compare(a.User, b.User))
	})
	return days
}

// currentSpending leaves out the periods that have ended by the time up to which the ledger has counted. A run that is counted ahead of
// that may have begun the next ones.
func (d details) currentSpending(until time.Time) (spending []ledger.Spent, clusterQueues []string) {
	current, names := sets.New[string](), sets.New[string]()
	for _, kind := range ledger.Periods {
		period := ledger.PeriodAt(kind, until)
		current.Insert(period.Name, ledger.PeriodAt(kind, period.End).Name)
	}
	for key, used := range d.spending {
		if current.Has(key.Period) {
			spending = append(spending, ledger.Spent{SpentKey: key, Used: used})
			names.Insert(key.ClusterQueue)
		}
	}
	// The rows of one user compress best side by side.
	slices.SortFunc(spending, func(a, b ledger.Spent) int {
		return cmp.Or(cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(a.User, b.User), cmp.Compare(a.Period, b.Period))
	})
	return spending, sets.List(names)
}
