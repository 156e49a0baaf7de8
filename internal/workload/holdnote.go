package workload

import (
	"cmp"
	"fmt"
	"strings"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// These annotations of a held object say who has held it, and why. Anybody who may edit the object can write them.
const (
	HeldByAnnotation     = "sluice.dev/held-by"
	HoldReasonAnnotation = "sluice.dev/hold-reason"
)

// These are how the stored cause of a job that its owner holds begins, with a note and without one.
const (
	HoldNoteOpening  = "It is held by "
	PlainHoldOpening = "The job is on hold until "
)

// HasHoldNote reports whether the annotations name a holder, who may be unknown. On an inactive Workload that means that an
// administrator holds it, even if Sluice had deactivated it first.
func HasHoldNote(annotations map[string]string) bool {
	_, noted := annotations[HeldByAnnotation]
	return noted
}

// HoldNote says who has held an object with these annotations, and why. It names the likely holder if they do not say. Long values
// are cut, since the note goes into conditions and events.
func HoldNote(annotations map[string]string, likely string) string {
	text := fmt.Sprintf(HoldNoteOpening+"%.256s", cmp.Or(annotations[HeldByAnnotation], likely))
	if reason := annotations[HoldReasonAnnotation]; reason != "" {
		text += fmt.Sprintf(": %.500q", reason)
	}
	return text
}

// DeactivatedBySluice tells the operator's deactivation of an inactive Workload from a person's hold. The reason of an eviction outlives a
// reactivation, so with Requeued it is a person who has deactivated the Workload since.
func DeactivatedBySluice(wl *kueue.Workload) bool {
	if Active(wl) || HasHoldNote(wl.Annotations) {
		return false
	}
	return Is(wl, DeactivationTarget) ||
		Is(wl, Evicted) && strings.HasPrefix(Condition(wl, Evicted).Reason, DeactivatedDueTo) && (HasQuota(wl) || !Is(wl, Requeued))
}
