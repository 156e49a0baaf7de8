package workload

import (
	"encoding/json"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Hold is the quota that is kept for a preemptor while its victims stop. It is a stored format. It names
// no amounts: those follow from the Workload, so a hold is never larger than the admission it becomes.
type Hold struct {
	ClusterQueue string `json:"clusterQueue"`
	// Counts has the number of pods of each pod set.
	Counts []int32 `json:"counts"`
	// Flavors has one flavor for each resource group that a pod set draws on, in the order of both.
	Flavors []string `json:"flavors"`
}

// HoldOf returns the hold of wl, or nil if it has none that can be read.
func HoldOf(wl *kueue.Workload) *Hold {
	if !Is(wl, QuotaHeld) {
		return nil
	}
	hold := new(Hold)
	if json.Unmarshal([]byte(Condition(wl, QuotaHeld).Message), hold) != nil {
		return nil
	}
	return hold
}

// SetHold records hold on wl.
func SetHold(wl *kueue.Workload, hold Hold, now time.Time) {
	message, _ := json.Marshal(hold) // Strings and numbers always encode.
	SetCondition(wl, QuotaHeld, true, "Preempting", string(message), now)
}

// ClearHold removes the hold of wl.
func ClearHold(wl *kueue.Workload) { removeCondition(wl, QuotaHeld) }
