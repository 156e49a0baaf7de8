package cause

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// Fact is what decides a cause. A new rule adds a type here, with the clause that states it.
type Fact interface{ text() string }

// Amounts sets what is needed of a resource against the most that can be had.
type Amounts struct {
	Resource corev1.ResourceName
	Needed   quota.Amount
	// Limit is left out of a shortage of free quota, because what is free changes all the time.
	Limit quota.Amount
}

const mebibyte = 1 << 20

func (a Amounts) format(amount quota.Amount) string {
	if amount == quota.Unlimited {
		return "more than can be counted"
	}
	quantity := amount.Quantity(a.Resource)
	// Bytes that are no multiple of a binary unit would be printed as ten digits.
	if quantity.Format == resource.BinarySI && amount > mebibyte && amount%mebibyte != 0 {
		return fmt.Sprintf("about %.1fMi", float64(amount)/mebibyte)
	}
	return quantity.String()
}

func (a Amounts) limitAndNeed() string {
	return fmt.Sprintf("%s %s (%s needed)", a.format(a.Limit), a.Resource, a.format(a.Needed))
}

func (a Amounts) tooLittleFree() string {
	return "has too little " + string(a.Resource) + " free (" + a.format(a.Needed) + " needed)"
}

// Shortage says, for each flavor of one resource group, why the pods cannot have it.
type Shortage struct {
	// PodSet is empty if the Workload has only one.
	PodSet  string
	Flavors []Flavor
	// Ever means that the amounts would not fit even if nothing else ran.
	Ever bool
}

// Flavor has either a problem or resources that are short.
type Flavor struct {
	Name    string
	Problem FlavorProblem
	Short   []Amounts
}

const betweenFlavors = "; "

func (f Flavor) subject() string { return "flavor " + strconv.Quote(f.Name) + " " }

func (s Shortage) text() string {
	clauses := make([]string, 0, mostListed)
	for _, flavor := range s.Flavors {
		lacks := make([]string, 0, mostListed)
		for _, a := range flavor.Short {
			if s.Ever {
				lacks = append(lacks, "can give at most "+a.limitAndNeed())
			} else {
				lacks = append(lacks, a.tooLittleFree())
			}
		}
		clauses = append(clauses, flavor.subject()+string(flavor.Problem)+List(lacks, " and "))
	}
	if s.PodSet != "" {
		return fmt.Sprintf("for pod set %q, %s", s.PodSet, List(clauses, betweenFlavors))
	}
	return List(clauses, betweenFlavors)
}

// mostListed is how many items a message names, which bounds its length.
const mostListed = 8

// List joins the first few parts, and counts the rest.
func List(parts []string, separator string) string {
	if len(parts) > mostListed {
		parts = append(parts[:mostListed:mostListed], fmt.Sprintf("and %d more", len(parts)-mostListed))
	}
	return strings.Join(parts, separator)
}

// PodSetsDoNotFitTogether means that each pod set fits by itself.
type PodSetsDoNotFitTogether struct{}

func (PodSetsDoNotFitTogether) text() string { return "its pod sets do not fit together" }

// KeptForPreemptor means that the Workload could get in the way of the one that has evicted it.
type KeptForPreemptor struct{}

func (KeptForPreemptor) text() string {
	return "they are kept for a preemptor that has not started yet"
}

// AboveCap means that the Workload alone is more than a LocalQueue, or a user, may have.
type AboveCap struct {
	PerUser bool
	Amounts
}

func (f AboveCap) text() string {
	if f.PerUser {
		return "its QueuePolicy caps each user at " + f.limitAndNeed()
	}
	return "its QueuePolicy caps each LocalQueue at " + f.limitAndNeed()
}

// CapReached means that a LocalQueue or a user would pass a cap with the Workload: that on Workloads if it is set, or else that on a resource.
type CapReached struct {
	// One of these is set.
	LocalQueue, User string
	Workloads        int32
	Amounts
}

func (f CapReached) text() string {
	who, most := fmt.Sprintf("LocalQueue %q", f.LocalQueue), fmt.Sprintf("run at most %d Workloads at once", f.Workloads)
	if f.User != "" {
		who = fmt.Sprintf("user %q", f.User)
	}
	if f.Workloads == 0 {
		most = "use at most " + f.limitAndNeed()
	}
	return fmt.Sprintf(capOpening+"%s %s, and others must end first", who, most)
}

// PriorityRestricted means that the user who chose the Workload's priority class may not use it in this queue.
type PriorityRestricted struct{ Class, User string }

func (f PriorityRestricted) text() string {
	return fmt.Sprintf("its QueuePolicy keeps the priority class %q for certain users and groups, and %q is not among them; use another class", f.Class, f.User)
}

// AboveMaxRunTime means that the Workload asks to run for longer than its queue allows.
type AboveMaxRunTime struct{ Limit, Max time.Duration }

func (f AboveMaxRunTime) text() string {
	return fmt.Sprintf("its run time limit of %s is above the maxRunTime of %s; lower the label %s, or use another queue", f.Limit, f.Max, workload.MaxExecTimeLabel)
}

// AboveMaxGracePeriod means that the Workload's pods may take longer to stop than its queue allows.
type AboveMaxGracePeriod struct{ Grace, Max time.Duration }

func (f AboveMaxGracePeriod) text() string {
	return fmt.Sprintf("its pods may take %s to stop, which is above the maxGracePeriod of %s; lower their terminationGracePeriodSeconds, or use another queue", f.Grace, f.Max)
}

// VictimsWithinMinRunTime means that the Workload will be able to preempt.
type VictimsWithinMinRunTime struct{}

func (VictimsWithinMinRunTime) text() string {
	return "the Workloads that could be preempted to make room have not run for their minRunTime yet"
}

// WouldDelaySlot means that the Workload fits, but might still run when the one with a backfill slot is due.
type WouldDelaySlot struct {
	// OtherQueue is the ClusterQueue that has the slot, unless that is the Workload's own.
	OtherQueue string
	Length
}

func (f WouldDelaySlot) text() string {
	job := "an earlier job"
	if f.OtherQueue != "" {
		job = fmt.Sprintf("a job in ClusterQueue %q", f.OtherQueue)
	}
	return fmt.Sprintf("it could delay %s"+backfillMark+"because it %s", job, f.Length)
}

// Length is how long a Workload may keep what it gets. Its RunTime is zero if it has no limit.
type Length struct{ RunTime, Grace time.Duration }

func (l Length) String() string {
	switch {
	case l.RunTime == 0:
		return fmt.Sprintf("has no run time limit (label %s)", workload.MaxExecTimeLabel)
	case l.Grace == 0:
		return fmt.Sprint("may run for ", l.RunTime)
	}
	return fmt.Sprintf("may run for %s, and take %s to stop", l.RunTime, l.Grace)
}

// Excess means that the pods of a Workload request more than was admitted, which is the Limit of each of the amounts.
type Excess struct {
	ClusterQueue string
	Amounts      []Amounts
	// Repeated means that it was evicted for that before.
	Repeated bool
}

func (f Excess) text() string {
	var parts []string
	for _, a := range f.Amounts {
		parts = append(parts, fmt.Sprintf("%s %s where %s was admitted", a.format(a.Needed), a.Resource, a.format(a.Limit)))
	}
	text := fmt.Sprintf("Its pods request %s, and ClusterQueue %q has no room for the difference", List(parts, " and "), f.ClusterQueue)
	if f.Repeated {
		text += ". It has happened before, so the Workload now asks for what its pods request"
	}
	return text
}
