package dependency

import (
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

func TestAJobThatEndsAfterItsTimeLimitHasTheOutcomeOfItsRecord(t *testing.T) {
	for reason, want := range map[string]ledger.Outcome{"": ledger.TimedOut, workload.ReasonSucceeded: ledger.Succeeded, workload.ReasonFailed: ledger.TimedOut} {
		wl := &kueue.Workload{Spec: kueue.WorkloadSpec{Active: new(false)}}
		workload.SetCondition(wl, workload.Evicted, true, workload.DeactivatedDueTo+workload.CauseOutOfTime, "", time.Time{})
		if reason != "" {
			workload.Finish(wl, reason, "", time.Time{})
		}
		if got := ProgressOf(wl).Outcome; got != want {
			t.Errorf("finished as %q, its dependents see %q, and not %q", reason, got, want)
		}
	}
}
