package rules

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/ledger"
)

// account is one consumer's budget. Its sums are like those of package ledger, and its times are Unix seconds.
type account struct {
	kind *budgetKind
	consumer
	hours, allowed float64
	// What is spent at some time is settled, plus rate for each second since the period began.
	settled, rate float64

	bookings map[types.UID]commitment
	// unlimitedAmount is what the bookings without a limit have, and burning the part of it that is running.
	unlimitedAmount, burning float64
	// total is what all bookings may still use at the time totalAt. It is added up anew at most once a second.
	total   float64
	totalAt int64
}

// commitment is what one Workload has of an account's resource, and for how long.
type commitment struct {
	amount float64
	Term
}

// freeGrace is the part of a grace period that need not fit a budget. It is Kubernetes' default, so that a job whose limit
// is exactly what is left can start.
const freeGrace = corev1.DefaultTerminationGracePeriodSeconds * time.Second

// at returns what the Workload may still use, if one without a limit were stopped now.
func (c commitment) at(now int64) float64 {
	seconds := (c.Lasts + max(c.Grace-freeGrace, 0)).Seconds()
	if c.Ends != 0 {
		seconds += float64(c.Ends - now)
	}
	return c.amount * max(seconds, 0)
}

// wholeLimit is what a run that has not begun may use, or else 0.
func (c commitment) wholeLimit() float64 {
	if c.Lasts == 0 {
		return 0
	}
	return c.at(0)
}

func (a *account) book(uid types.UID, c commitment) {
	a.bookings[uid] = c
	a.count(c, 1)
}

func (a *account) unbook(uid types.UID) {
	a.count(a.bookings[uid], -1)
	delete(a.bookings, uid)
}

func (a *account) count(c commitment, sign float64) {
	a.total += sign * c.at(a.totalAt)
	if !c.Limited() {
		a.unlimitedAmount += sign * c.amount
		if c.Runs {
			a.burning += sign * c.amount
		}
	}
}

func (a *account) committed(now int64) float64 {
	if a.totalAt != now {
		a.total, a.totalAt = 0, now
		for _, c := range a.bookings {
			a.total += c.at(now)
		}
	}
	return a.total
}

// flow has an amount used from some time on or, if it is negative, no longer.
func (a *account) flow(amount float64, from int64) {
	a.rate += amount
	a.settled -= amount * float64(max(from-a.kind.current.Start.Unix(), 0))
}

func (a *account) spent(now int64) float64 {
	return max(a.settled+a.rate*float64(now-a.kind.current.Start.Unix()), 0)
}

func (a *account) left(now int64) float64 { return a.allowed - a.spent(now) - a.committed(now) }

// whenUsedUp returns when the Workloads without a limit will have used more than spare, or zero if not in this period.
func (a *account) whenUsedUp(spare float64, now int64) time.Time {
	if a.burning == 0 || spare/a.burning >= float64(a.kind.current.End.Unix()-now) {
		return time.Time{}
	}
	return time.Unix(now+int64(spare/a.burning)+1, 0)
}

// mayRunOutNextPeriod is false if the Workloads without a limit could go on for ever. A forecast would never end if it
// were woken at each renewal for those.
func (a *account) mayRunOutNextPeriod(now int64) bool {
	days := map[sluice.BudgetPeriod]float64{sluice.Month: 31, sluice.Quarter: 92, sluice.Year: 366}[a.kind.period]
	return a.burning > 0 && a.burning*days*24*60*60+a.committed(now) > a.allowed
}

func (a *account) inHours(sum float64) float64 { return sum / ledger.OneHour(a.kind.resource) }

func (a *account) allowance() cause.Allowance {
	return cause.Allowance{LocalQueue: a.localQueue.Name, User: a.user, Resource: a.kind.resource, Period: a.kind.period, Hours: a.hours, Renewal: a.kind.current.End}
}
