package v1alpha1

// JobKindActive is the condition that says whether jobs of a kind are being queued.
const JobKindActive = "Active"

// The reasons of JobKindActive, whose message names what to mend. QueuePolicyActive has ReasonReady too.
const (
	ReasonReady           = "Ready"
	ReasonInvalid         = "Invalid"
	ReasonCRDNotFound     = "CRDNotFound"
	ReasonConflict        = "Conflict"
	ReasonMissingRights   = "MissingRights"
	ReasonWebhooksPending = "WebhooksPending"
)
