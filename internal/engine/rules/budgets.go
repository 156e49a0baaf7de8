package rules

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/ledger"
)

// Budgets is spec.budgets. What is left of a budget is its hours, less what is spent in this period, less what the booked Workloads
// may still use. A Workload with a run time limit starts only if its whole limit fits that, even if it would run into the next
// period: what it carries over then fits there too. One without a limit runs for as long as anything is left.
type Budgets struct {
	kinds    []*budgetKind
	spending *Spending
	// clusterQueue is set together with spending.
	clusterQueue string
	// month is the one for which the accounts have their spending. It is zero if that must be read again.
	month ledger.Period
	// booked has the accounts of each booked Workload, and unlimited those accounts that have one without a limit.
	booked    map[types.UID][]*account
	unlimited sets.Set[*account]
}

// budgetKind is the budgets that differ only in their name and hours.
type budgetKind struct {
	per      sluice.BudgetScope
	resource corev1.ResourceName
	period   sluice.BudgetPeriod
	// hours is by name. The one without a name is for all others.
	hours    map[string]float64
	current  ledger.Period
	accounts map[consumer]*account
}

func newBudgets(all []sluice.Budget, groups kueue.ResourceGroups) *Budgets {
	b := &Budgets{booked: map[types.UID][]*account{}, unlimited: sets.New[*account]()}
	for _, budget := range all {
		if !Covers(groups, budget.Resource) {
			continue
		}
		period := cmp.Or(budget.Period, sluice.Month)
		i := slices.IndexFunc(b.kinds, func(k *budgetKind) bool {
			return k.per == budget.Per && k.resource == budget.Resource && k.period == period
		})
		if i < 0 {
			i = len(b.kinds)
			b.kinds = append(b.kinds, &budgetKind{per: budget.Per, resource: budget.Resource, period: period, hours: map[string]float64{}, accounts: map[consumer]*account{}})
		}
		b.kinds[i].hours[budget.Name] = budget.Hours
	}
	if len(b.kinds) == 0 {
		return nil
	}
	return b
}

// accountOf returns nil if no budget of this kind is for that LocalQueue and user. Jobs without a user are not one person's.
func (k *budgetKind) accountOf(localQueue types.NamespacedName, user string) *account {
	var who consumer
	switch k.per {
	case sluice.PerLocalQueue:
		who.localQueue = localQueue
	case sluice.PerUser:
		who.user = user
		if user == "" {
			return nil
		}
	}
	if a := k.accounts[who]; a != nil {
		return a
	}
	hours, set := k.hours[who.name()]
	if !set {
		hours, set = k.hours[""]
		if !set {
			return nil
		}
	}
	k.accounts[who] = &account{kind: k, consumer: who, hours: hours, allowed: math.Round(hours * ledger.OneHour(k.resource)), bookings: map[types.UID]commitment{}}
	return k.accounts[who]
}

// name is how a budget names the consumer.
func (who consumer) name() string {
	if who.localQueue.Name != "" {
		return who.localQueue.String()
	}
	return who.user
}

// commitments yields each account that a request draws on, with what it would commit there.
func (b *Budgets) commitments(r Request) iter.Seq2[*account, commitment] {
	return func(yield func(*account, commitment) bool) {
		for _, k := range b.kinds {
			if amount := r.Amount(k.resource); amount > 0 {
				if a := k.accountOf(r.LocalQueue, r.User); a != nil && !yield(a, commitment{float64(amount), r.Term}) {
					return
				}
			}
		}
	}
}

// Reads implements Rule.
func (b *Budgets) Reads() Input {
	if slices.ContainsFunc(b.kinds, func(k *budgetKind) bool { return k.per == sluice.PerUser }) {
		return State | RunTimes | Terms | Submitters
	}
	return State | RunTimes | Terms
}

// Bars implements Rule.
func (b *Budgets) Bars(r Request) cause.Fact {
	for a, c := range b.commitments(r) {
		if b.spending.NoLedgers {
			return cause.BudgetsWithoutLedgers{}
		}
		// One without a limit needs a second at least, and so does a growth, which needs ever less as its job nears the end.
		if cmp.Or(c.wholeLimit(), c.at(c.Ends)+c.amount) > a.allowed {
			return cause.AboveBudget{Allowance: a.allowance(), Needed: a.inHours(c.wholeLimit())}
		}
	}
	return nil
}

// MayBlock implements Rule.
func (b *Budgets) MayBlock(r Request) (facts []cause.Fact) {
	b.spending.load(b, r.Now)
	for a, c := range b.commitments(r) {
		facts = append(facts, cause.BudgetShort{Allowance: a.allowance(), Needed: a.inHours(c.wholeLimit())})
	}
	return facts
}

// Blocks implements Rule.
func (b *Budgets) Blocks(r Request) (_ cause.Fact, until time.Time) {
	now := b.spending.load(b, r.Now)
	for a, c := range b.commitments(r) {
		spare := a.left(now) - c.at(now)
		if !c.Limited() {
			// Otherwise it would be stopped again at once.
			spare -= c.amount + a.unlimitedAmount
		}
		if spare >= 0 {
			until = sooner(until, a.whenUsedUp(spare, now))
			continue
		}
		// If an earlier budget runs out meanwhile, the cause names that one from then on.
		until = sooner(until, a.kind.current.End)
		if fitsAt := float64(now) + math.Ceil(-spare/c.amount); c.Ends != 0 && fitsAt < float64(c.Ends) {
			until = sooner(until, time.Unix(int64(fitsAt), 0))
		}
		return cause.BudgetShort{Allowance: a.allowance(), Needed: a.inHours(c.wholeLimit()), Spent: a.inHours(a.spent(now)), Committed: a.inHours(a.committed(now))}, until
	}
	return nil, until
}

// Book implements Rule.
func (b *Budgets) Book(r Request) {
	for a, c := range b.commitments(r) {
		a.book(r.UID, c)
		b.booked[r.UID] = append(b.booked[r.UID], a)
		if !c.Limited() {
			b.unlimited.Insert(a)
		}
	}
}

// Unbook implements Rule.
func (b *Budgets) Unbook(r Request) {
	for _, a := range b.booked[r.UID] {
		a.unbook(r.UID)
		if a.unlimitedAmount == 0 {
			b.unlimited.Delete(a)
		}
	}
	delete(b.booked, r.UID)
}

// Exhausted returns the booked Workloads that have no run time limit and nothing left to run on, and when to ask again.
func (b *Budgets) Exhausted(moment time.Time) (exhausted map[types.UID]cause.NothingLeft, until time.Time) {
	now := b.spending.load(b, moment)
	for a := range b.unlimited {
		if spare := a.left(now) - a.unlimitedAmount; spare >= 0 {
			until = sooner(until, a.whenUsedUp(spare, now))
			if a.mayRunOutNextPeriod(now) {
				until = sooner(until, a.kind.current.End)
			}
			continue
		}
		if exhausted == nil {
			exhausted = map[types.UID]cause.NothingLeft{}
		}
		for uid, c := range a.bookings {
			// Of several budgets, the one that is renewed last says most.
			if fact := a.allowance(); !c.Limited() && fact.Renewal.After(exhausted[uid].Renewal) {
				exhausted[uid] = cause.NothingLeft{Allowance: fact}
			}
		}
	}
	return exhausted, until
}

// Balance is one consumer's budget in the present period, in resource-hours.
type Balance struct {
	// Budget has the name of the consumer, even if it is under the one for all.
	sluice.Budget
	Spent, Committed float64
}

// Balances returns those of the consumers that have used or booked anything, or have a budget of their own, in no order. A budget for
// each LocalQueue or user also has one without a name, which stands for all the others.
func (b *Budgets) Balances(moment time.Time) (balances []Balance) {
	now := b.spending.load(b, moment)
	for _, k := range b.kinds {
		unseen := maps.Clone(k.hours)
		budget := func(name string, hours float64) sluice.Budget {
			return sluice.Budget{Per: k.per, Name: name, Resource: k.resource, Hours: hours, Period: k.period}
		}
		for who, a := range k.accounts {
			if a.spent(now) > 0 || len(a.bookings) > 0 {
				balances = append(balances, Balance{budget(who.name(), a.hours), a.inHours(a.spent(now)), a.inHours(a.committed(now))})
				delete(unseen, who.name())
			}
		}
		for name, hours := range unseen {
			balances = append(balances, Balance{Budget: budget(name, hours)})
		}
	}
	return balances
}

// sooner returns the earlier of two times, of which zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
