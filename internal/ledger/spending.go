package ledger

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/packed"
)

// Period is one calendar month, quarter or year in UTC.
type Period struct {
	// Name is such as 2026-01, 2026-Q1 or 2026.
	Name       string
	Start, End time.Time
}

// Periods are the kinds of period, the shortest first.
var Periods = []sluice.BudgetPeriod{sluice.Month, sluice.Quarter, sluice.Year}

// PeriodAt returns the period of that kind in which a moment lies. The default is a month.
func PeriodAt(kind sluice.BudgetPeriod, moment time.Time) Period {
	year, month, _ := moment.UTC().Date()
	name, months := fmt.Sprintf("%04d-%02d", year, month), 1
	switch kind {
	case sluice.Quarter:
		month -= (month - 1) % 3
		name, months = fmt.Sprintf("%04d-Q%d", year, month/3+1), 3
	case sluice.Year:
		name, month, months = fmt.Sprintf("%04d", year), time.January, 12
	}
	start := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return Period{Name: name, Start: start, End: start.AddDate(0, months, 0)}
}

// Spent is what one user has used in one ClusterQueue and period. The field spending of a UsageLedger is a list of these.
type Spent struct {
	SpentKey
	Used Sums `json:"used"`
}

// SpentKey tells those of a LocalQueue apart.
type SpentKey struct {
	ClusterQueue string `json:"clusterQueue"`
	User         string `json:"user,omitempty"`
	Period       string `json:"period"`
}

// SpendingOf decodes that field.
func SpendingOf(stored *sluice.UsageLedger) (spending []Spent, _ error) {
	if err := packed.Decode(stored.Spending, &spending); err != nil {
		return nil, fmt.Errorf("UsageLedger %s/%s is damaged in the field spending: %w", stored.Namespace, stored.Name, err)
	}
	return spending, nil
}

// Unattributed returns what the monthly entries of a ledger have for a period beyond its spending. That was counted by a
// release which kept no ClusterQueue or user.
func Unattributed(stored *sluice.UsageLedger, spending []Spent, period Period) Sums {
	var all, attributed Sums
	from, until := period.Start.Format(sluice.UsageMonthLayout), period.End.Format(sluice.UsageMonthLayout)
	for _, entry := range stored.Entries {
		if from <= entry.Month && entry.Month < until {
			all.Add(SumsOf(entry))
		}
	}
	for _, spent := range spending {
		if spent.Period == period.Name {
			attributed.Add(spent.Used)
		}
	}
	return all.Less(attributed)
}

// PodsKey is the key in countedAhead for what the live pods of a Workload are charged beyond its admission.
func PodsKey(uid types.UID) types.UID { return uid + "/pods" }

// CountedUntil returns how far a ledger has counted the runs of a key, in Unix seconds.
func CountedUntil(stored *sluice.UsageLedger, key types.UID) int64 {
	return max(stored.CountedUntil.Unix(), stored.CountedAhead[string(key)].Unix())
}
