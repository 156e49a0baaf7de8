package engine

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// Action is the kind of a decision.
type Action int

const (
	// Admit reserves quota.
	Admit Action = iota
	// Earmark keeps quota for a preemptor. Its victims are evicted only once that is stored.
	Earmark
	// DropEarmark gives that quota up.
	DropEarmark
	// Evict tells a job to stop.
	Evict
	// Regrow charges a Workload for its reclaimable pods again.
	Regrow
	// Place gives nodes to the pods of a Workload that has quota: those that were put off, or those of a failed node.
	Place
	// Postpone says why pods that were put off have no nodes yet.
	Postpone
	// AllowExcess records that there is quota for the pods that a Workload runs beyond its admission.
	AllowExcess
	// Replace finishes a slice whose growth is admitted.
	Replace
	// Shrink takes surplus pods from an elastic job, for a preemptor.
	Shrink
	// Extend answers a request for more time.
	Extend
	// Explain says why a Workload waits. It changes nothing in the engine, and is never in flight.
	Explain
)

// Decision is one change to the status of one Workload.
type Decision struct {
	Action Action
	// Workload is the version that was read. The write must be conditional on it.
	Workload *kueue.Workload

	// Admission is for Admit and Place, and the next two for Admit. Decisions share an Admission and Requests, so neither may be changed.
	Admission      *kueue.Admission
	Checks         []string
	DefaultRunTime time.Duration
	// Earmark is for the action of that name.
	Earmark *workload.Earmark
	// Cause and Requests are for Earmark and Explain. Postpone has a Cause too, and so has an Evict for a failed node, excess pods, a budget, a
	// NodeReservation or a drained flavor, and an Extend that refuses.
	Cause    *cause.Cause
	Requests []kueue.PodSetRequest
	// Preemption is for Shrink and Evict. Without it or a Cause, an evicted Workload wants back pods for which there is no room.
	Preemption *Preemption
	// Amounts are those of workload.ExcessAllowed for AllowExcess. An Evict may have those of workload.LargerPods.
	Amounts workload.Amounts
	// OtherSlice is the growth for Replace, and the predecessor for the Admit of a growth.
	OtherSlice *kueue.Workload
	// Left is for Shrink. It has the pods that are left to the pod sets which lose some.
	Left workload.Counts

	// TimeRequest is for Extend, and MoreTime what it grants.
	TimeRequest *workload.TimeRequest
	MoreTime    time.Duration

	// finerReasons is that of the Config, for Admit, Earmark and Explain.
	finerReasons bool
	// recordedFor is the preemptor in whose history this decision has put the Workload.
	recordedFor types.UID
}

// Preemption says for whom a Workload is evicted.
type Preemption struct {
	For          *kueue.Workload
	ClusterQueue string
	// Reason is that of the Preempted condition.
	Reason string
	// Last means that the victim has reached its queue's maxPreemptions, and is to be deactivated.
	Last bool
}

// Apply returns the Workload with the status that d gives it.
func (d *Decision) Apply(now time.Time) *kueue.Workload {
	wl := workload.EditStatus(d.Workload)
	switch d.Action {
	case Admit:
		workload.Reserve(wl, d.Admission, d.Checks, now)
		workload.SetDefaultRunTime(wl, d.DefaultRunTime, now)
		if d.OtherSlice != nil {
			workload.ContinueRun(wl, d.OtherSlice, now)
		}
	case Replace:
		workload.Replace(wl, d.OtherSlice)
	case Shrink:
		workload.Shrink(wl, d.Left, d.Preemption.Reason, now)
	case Earmark, Explain:
		if d.Earmark != nil {
			workload.SetEarmark(wl, *d.Earmark, now)
		}
		workload.SetCondition(wl, workload.QuotaReserved, false, d.Cause.Reason(), d.Cause.Message(), now)
		workload.SetBlockedOnGates(wl, d.Cause.Is(cause.PreemptionGate), now)
		wl.Status.ResourceRequests = d.Requests
	case DropEarmark:
		workload.ClearEarmark(wl)
	case Evict:
		if d.Preemption != nil {
			workload.Preempt(wl, d.Preemption.Reason, "Preempted "+d.Preemption.ForWhom(wl), now)
			if d.Preemption.Last {
				workload.SetCondition(wl, workload.DeactivationTarget, true, workload.CausePreemptionLimit,
					"The Workload was preempted, and has reached the maxPreemptions of its queue", now)
			}
		} else if d.Cause != nil {
			workload.Evict(wl, d.Cause.Reason(), "", d.Cause.Message(), now)
			if d.Amounts != nil {
				workload.SetAmounts(wl, workload.LargerPods, d.Amounts, now)
			}
		} else {
			workload.Evict(wl, workload.ReasonPodsWanted, "", "The job needs its finished pods back, and there is no quota for them", now)
		}
	case Place:
		wl.Status.Admission, wl.Status.UnhealthyNodes = d.Admission, nil
		workload.SetBlockedOnGates(wl, false, now)
		workload.AdmitIfReady(wl, now)
	case Postpone:
		workload.SetCondition(wl, workload.Admitted, false, d.Cause.Reason(), d.Cause.Message(), now)
		workload.SetBlockedOnGates(wl, d.Cause.Is(cause.GateOnNodes), now)
	case Extend:
		workload.AnswerTimeRequest(wl, d.TimeRequest, d.MoreTime, d.Cause.Message(), now)
	case AllowExcess:
		workload.SetAmounts(wl, workload.ExcessAllowed, d.Amounts, now)
	case Regrow:
		wl.Status.ReclaimablePods = workload.WithWantedPods(wl).Status.ReclaimablePods
		meta.RemoveStatusCondition(&wl.Status.Conditions, workload.PodsWanted)
	}
	if d.finerReasons {
		workload.SayWhyNotAdmitted(wl, now)
	}
	return wl
}

// ForWhom ends a sentence about the victim. It names the preemptor only to its own namespace.
func (p *Preemption) ForWhom(victim *kueue.Workload) string {
	who := "a Workload"
	if p.For.Namespace == victim.Namespace {
		who = "Workload " + p.For.Name
	}
	why := map[string]string{
		workload.ReasonInClusterQueue:        "comes first in the same queue",
		workload.ReasonReclamation:           "takes back quota that was borrowed",
		workload.ReasonFairSharing:           "has a lower share of the cohort",
		workload.ReasonReclaimWhileBorrowing: "has a higher priority for borrowed quota",
	}[p.Reason]
	return fmt.Sprintf("for %s in ClusterQueue %q (UID %s), which %s", who, p.ClusterQueue, p.For.UID, why)
}
