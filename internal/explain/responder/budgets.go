package responder

import (
	"cmp"
	"slices"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
)

// hasBudgetOfUserBeside reports whether any budget names another user. Only then does an answer depend on who may be named.
func (r *report) hasBudgetOfUserBeside(user string) bool {
	for _, q := range r.queues {
		for _, b := range q.balances {
			if b.Per == sluice.PerUser && b.Name != "" && b.Name != user {
				return true
			}
		}
	}
	return false
}

// budgetsOf returns the budgets of the queues that an answer shows, and those of the users who may be named.
func (r *report) budgetsOf(queues []api.Queue, mayName func(user string) bool) (budgets []api.Budget) {
	locals := localsIn(queues)
	for _, shown := range queues {
		if shown.Kind != api.ClusterQueue {
			continue
		}
		for _, b := range r.queues[shown.Name].balances {
			if b.Name == "" || b.Per == sluice.PerLocalQueue && locals.Has(b.Name) || b.Per == sluice.PerUser && mayName(b.Name) {
				budgets = append(budgets, api.Budget{
					ClusterQueue: shown.Name, Budget: b.Budget, Spent: b.Spent, Committed: b.Committed, Left: max(b.Hours-b.Spent-b.Committed, 0),
					Renewal: ledger.PeriodAt(b.Period, r.basis.Time.Time).End,
				})
			}
		}
	}
	slices.SortFunc(budgets, func(a, b api.Budget) int {
		return cmp.Or(cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(a.Per, b.Per), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Period, b.Period))
	})
	return budgets
}
