package cause

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Allowance is one holder's budget in the present period. All its amounts are resource-hours.
type Allowance struct {
	// With neither of these it is the ClusterQueue's.
	LocalQueue, User string
	Resource         corev1.ResourceName
	Period           sluice.BudgetPeriod
	Hours            float64
	Renewal          time.Time
}

func (a Allowance) String() string {
	who := "the ClusterQueue"
	if a.LocalQueue != "" {
		who = fmt.Sprintf("LocalQueue %q", a.LocalQueue)
	} else if a.User != "" {
		who = fmt.Sprintf("user %q", a.User)
	}
	return fmt.Sprintf("the budget of %s, %s of %s a %s", who, a.hours(a.Hours), a.Resource, strings.ToLower(string(a.Period)))
}

func (a Allowance) hours(hours float64) string {
	// Three significant digits tell small amounts apart, and large ones keep all their whole hours.
	decimals := 2
	if hours > 0 && hours < 1 {
		decimals -= int(math.Floor(math.Log10(hours)))
	}
	number := strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(hours, 'f', decimals, 64), "0"), ".")
	if quota.CountsBytes(a.Resource) {
		return number + " GiB-hours"
	}
	return number + " hours"
}

func (a Allowance) renewal() string {
	return "it is renewed on " + a.Renewal.Format(time.DateOnly) + " (UTC)"
}

// AboveBudget means that the Workload's run time limit alone takes more than a whole budget.
type AboveBudget struct {
	Allowance
	// Needed is 0 if the Workload has no limit.
	Needed float64
}

func (f AboveBudget) text() string {
	if f.Needed == 0 {
		return fmt.Sprintf("%s, is too small to start it", f.Allowance)
	}
	return fmt.Sprintf("its run time limit takes %s, which is more than %s; lower the label %s", f.hours(f.Needed), f.Allowance, workload.MaxExecTimeLabel)
}

// BudgetShort means that too little is left of a budget.
type BudgetShort struct {
	Allowance
	// Needed is 0 if the Workload has no limit, or is the growth of a job, which needs less with every second.
	Needed float64
	// Spent and Committed, which is what running jobs may still use, change all the time. Only WithRemainder states them.
	Spent, Committed float64
}

func (f BudgetShort) text() string {
	if f.Needed == 0 {
		return fmt.Sprintf("too little is left of %s; %s", f.Allowance, f.renewal())
	}
	return fmt.Sprintf("its run time limit takes %s, which is more than is left of %s; %s", f.hours(f.Needed), f.Allowance, f.renewal())
}

func (f BudgetShort) left() float64 { return max(f.Hours-f.Spent-f.Committed, 0) }

// WithRemainder returns c, if it is about a budget, followed by how much of that is left. It is only given to somebody who asks.
func (c *Cause) WithRemainder() *Cause {
	if !c.Is(Budget) || c.Fact == nil {
		return c
	}
	f := c.Fact.(BudgetShort)
	return c.withNote(fmt.Sprintf(". %s are left: %s are spent, and running jobs may still use %s",
		f.hours(f.left()), f.hours(f.Spent), f.hours(f.Committed)))
}

// NothingLeft is why a Workload without a run time limit is stopped.
type NothingLeft struct{ Allowance }

func (f NothingLeft) text() string {
	return fmt.Sprintf("it has no run time limit, and nothing is left of %s; %s", f.Allowance, f.renewal())
}

// BudgetsWithoutLedgers means that nothing would remember what was spent.
type BudgetsWithoutLedgers struct{}

func (BudgetsWithoutLedgers) text() string {
	return "its QueuePolicy has a budget, but the operator keeps no usage (--usage-interval=0)"
}
