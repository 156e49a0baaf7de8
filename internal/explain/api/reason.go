package api

import (
	"cmp"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/workload"
)

// These values of Job.Reason change what an answer says or advises. Most others are the kinds of package cause.
const (
	ReasonHeld        = string(cause.Held)
	ReasonTimedOut    = "TimedOut"
	ReasonFailed      = workload.ReasonFailed
	ReasonSucceeded   = workload.ReasonSucceeded
	ReasonNodesDown   = string(cause.NodesDown)
	ReasonPodsPending = string(PodsPending)
)

// HasFailed reports whether the job has ended badly, be it before or after its start.
func (j *Job) HasFailed() bool {
	return j.State == Finished && (j.Reason == ReasonFailed || j.Reason == workload.ReasonFailedToStart || j.Reason == workload.ReasonOutOfSync)
}

// shortKinds has a plainer word for each kind of cause whose own name would tell a user little.
var shortKinds = map[cause.Kind]string{
	cause.Behind: string(cause.Turn), cause.Victims: "Preempting", cause.VictimsOnNodes: "Preempting", cause.PreemptionGate: string(cause.Gated),
	cause.GateOnNodes: string(cause.Gated), cause.NotPlaced: string(cause.Nodes), cause.TooLargeForNodes: string(cause.TooLarge),
	cause.OtherPodsNotReady: "OtherPods", cause.BrokenDependency: string(cause.Dependency), cause.QueueStopped: "QueueHeld", cause.FlavorOnHold: "FlavorHeld",
}

// ReasonFor returns a cause in one word. It returns "" for a nil cause, and for one of which only the text is known.
func ReasonFor(c *cause.Cause) string {
	if c == nil || c.Is(cause.Other) {
		return ""
	}
	switch c.Fact.(type) {
	case cause.CapReached, cause.AboveCap:
		return "Cap"
	case cause.WouldDelaySlot:
		return "Backfill"
	case cause.WouldCrossReservation:
		return "Reservation"
	case cause.AboveMaxRunTime:
		return "TimeLimit"
	case cause.AboveBudget:
		return string(cause.Budget)
	case cause.PriorityRestricted:
		return "Priority"
	}
	return cmp.Or(shortKinds[c.Kind], string(c.Kind))
}

// storedReason returns the Reason of a job in that state, as far as its Workload tells.
func storedReason(wl *kueue.Workload, state State) string {
	reserved := workload.Condition(wl, workload.QuotaReserved)
	switch {
	case state == Finished:
		return workload.Condition(wl, workload.Finished).Reason
	case state == Running:
		return ""
	case workload.TimedOut(wl) && workload.DeactivatedBySluice(wl):
		return ReasonTimedOut
	case workload.DeactivatedBySluice(wl):
		return string(cause.Deactivated)
	case !workload.Active(wl):
		return ReasonHeld
	case state == Stopping && workload.Is(wl, workload.Evicted):
		return workload.Condition(wl, workload.Evicted).Reason
	case state == Starting && !workload.ChecksReady(wl):
		return string(cause.AdmissionCheck)
	case state == Blocked:
		return cmp.Or(ReasonFor(cause.Read(reserved)), reserved.Reason)
	}
	return ReasonFor(cause.Read(reserved))
}

// whyInactive says who has deactivated a Workload, and why.
func whyInactive(wl *kueue.Workload) string {
	switch {
	case !workload.DeactivatedBySluice(wl):
		return workload.HoldNote(wl.Annotations, "an administrator")
	case workload.Is(wl, workload.DeactivationTarget):
		return workload.Condition(wl, workload.DeactivationTarget).Message
	}
	return workload.Condition(wl, workload.Evicted).Message
}
