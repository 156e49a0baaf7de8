package jobkind

// These annotations of a held object say who has held it, and why. Anybody who may edit the object can write them.
const (
	HeldByAnnotation     = "sluice.dev/held-by"
	HoldReasonAnnotation = "sluice.dev/hold-reason"
)

// HasHoldNote reports whether the annotations name a holder, who may be unknown. On an inactive Workload that means that an
// administrator holds it, even if Sluice had deactivated it first.
func HasHoldNote(annotations map[string]string) bool {
	_, noted := annotations[HeldByAnnotation]
	return noted
}
