package workload

import (
	"encoding/json"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Earmark is the quota that is kept for a preemptor while its victims stop. It is a stored format. It has no
// amounts, because those follow from the Workload. So an earmark is never larger than the admission that it becomes.
type Earmark struct {
	ClusterQueue string `json:"clusterQueue"`
	// Counts has the number of pods of each pod set.
	Counts []int32 `json:"counts"`
	// Flavors has one flavor for each resource group that a pod set draws on, in the order of both.
	Flavors []string `json:"flavors"`
}

// EarmarkOf returns the earmark of wl, or nil if it has none that can be read.
func EarmarkOf(wl *kueue.Workload) *Earmark {
	if !Is(wl, QuotaHeld) {
		return nil
	}
	earmark := new(Earmark)
	if json.Unmarshal([]byte(Condition(wl, QuotaHeld).Message), earmark) != nil {
		return nil
	}
	return earmark
}

// SetEarmark records earmark on wl.
func SetEarmark(wl *kueue.Workload, earmark Earmark, now time.Time) {
	message, _ := json.Marshal(earmark) // Strings and numbers always encode.
	SetCondition(wl, QuotaHeld, true, "Preempting", string(message), now)
}

// ClearEarmark removes the earmark of wl.
func ClearEarmark(wl *kueue.Workload) { removeCondition(wl, QuotaHeld) }
