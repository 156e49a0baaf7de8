package api

import (
	"cmp"
	"fmt"
	"strings"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// These values of Job.Reason change what an answer says or advises. Most others are the kinds of package cause.
const (
	ReasonHeld        = "Held"
	ReasonTimedOut    = "TimedOut"
	ReasonFailed      = workload.ReasonFailed
	ReasonSucceeded   = workload.ReasonSucceeded
	ReasonNodesDown   = string(cause.NodesDown)
	ReasonPodsPending = string(PodsPending)
)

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
	case workload.TimedOut(wl) && deactivatedBySluice(wl):
		return ReasonTimedOut
	case !workload.Active(wl) && deactivatedBySluice(wl):
		return string(cause.Deactivated)
	case !workload.Active(wl), workload.OnHold(wl) && strings.Contains(reserved.Message, jobkind.HoldAnnotation):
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

// deactivatedBySluice tells the operator's deactivation of an inactive Workload from a person's hold. The reason of an eviction outlives a
// reactivation, so with Requeued it is a person who has deactivated the Workload since.
func deactivatedBySluice(wl *kueue.Workload) bool {
	if jobkind.HasHoldNote(wl.Annotations) && !workload.Active(wl) {
		return false
	}
	return workload.Is(wl, workload.DeactivationTarget) || workload.Is(wl, workload.Evicted) &&
		strings.HasPrefix(workload.Condition(wl, workload.Evicted).Reason, workload.DeactivatedDueTo) && (workload.HasQuota(wl) || !workload.Is(wl, workload.Requeued))
}

// whyInactive says who has deactivated a Workload, and why.
func whyInactive(wl *kueue.Workload) string {
	switch {
	case !deactivatedBySluice(wl):
		return HoldNote(wl.Annotations, "an administrator")
	case workload.Is(wl, workload.DeactivationTarget):
		return workload.Condition(wl, workload.DeactivationTarget).Message
	}
	return workload.Condition(wl, workload.Evicted).Message
}

// HoldNote says who has held an object with these annotations, and why. It names the likely holder if they do not say.
func HoldNote(annotations map[string]string, likely string) string {
	text := "It is held by " + cmp.Or(annotations[jobkind.HeldByAnnotation], likely)
	if reason := annotations[jobkind.HoldReasonAnnotation]; reason != "" {
		text += fmt.Sprintf(": %q", reason)
	}
	return text
}
