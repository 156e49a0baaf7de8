package workload

import (
	"strconv"
	"strings"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// waitForStage, followed by the number of a stage, is the reason of PodsReady=False for a job that has made progress
// since its admission. It is a stored format.
const waitForStage = "WaitForStage"

// ReasonWaitForStage returns the reason of PodsReady=False for a job whose pods of that stage, counted from 1, are late.
func ReasonWaitForStage(stage int) string { return waitForStage + strconv.Itoa(stage) }

// AwaitedStage returns the stage that ReasonWaitForStage has recorded in wl, or 0.
func AwaitedStage(wl *kueue.Workload) (stage int) {
	if ready := Condition(wl, PodsReady); ready != nil {
		if number, staged := strings.CutPrefix(ready.Reason, waitForStage); staged {
			stage, _ = strconv.Atoi(number) // Anything else names no stage.
		}
	}
	return stage
}

// AwaitsRecovery reports whether the pods of wl were ready and no longer are.
func AwaitsRecovery(wl *kueue.Workload) bool {
	ready := Condition(wl, PodsReady)
	return ready != nil && ready.Reason == ReasonWaitForRecovery
}

// UnreadySince returns when the timeout began for an admitted Workload that is not PodsReady.
func UnreadySince(wl *kueue.Workload) time.Time {
	if AwaitsRecovery(wl) || AwaitedStage(wl) > 0 {
		return Condition(wl, PodsReady).LastTransitionTime.Time
	}
	return Condition(wl, Admitted).LastTransitionTime.Time
}

// SetUnready sets PodsReady=False, and begins its timeout at a given time even if it was false before.
func SetUnready(wl *kueue.Workload, reason, message string, since time.Time) {
	SetCondition(wl, PodsReady, false, reason, message, since)
	Condition(wl, PodsReady).LastTransitionTime = storedTime(since)
}
