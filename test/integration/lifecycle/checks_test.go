package lifecycle

import (
	"testing"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestRetryOnARunningJob(t *testing.T) {
	e := suite.Parallel(t)
	e.Apply(examples + "admission-check.yaml")
	e.WantWaiting("costly", "budget")
	activate(e, "budget")
	e.WantCondition("costly", is("QuotaReserved", ""))
	e.Settle()
	e.WantSuspended("costly")

	paidBy := func(account string) kueue.AdmissionCheckState {
		updates := []kueue.PodSetUpdate{{Name: "main", Labels: map[string]string{"account": account}}}
		return kueue.AdmissionCheckState{Name: "budget", State: kueue.CheckReady, PodSetUpdates: updates}
	}
	account := func() string { return harness.Get(e, e.Jobs, "costly").Spec.Template.Labels["account"] }
	answer(e, "costly", paidBy("first"))
	e.WantRunning("costly")
	e.Must(harness.Differ(account(), "first"))

	answer(e, "costly", kueue.AdmissionCheckState{Name: "budget", State: kueue.CheckRetry})
	e.WantCondition("costly", is("Requeued", "BackoffFinished"))
	e.WantSuspended("costly")
	e.Must(harness.Differ(account(), ""))
	check := e.WantCondition("costly", is("QuotaReserved", "")).Status.AdmissionChecks[0]
	e.Must(harness.Differ(check.State, kueue.CheckPending))
	e.Must(harness.Differ(check.RetryCount, new(int32(1))))

	answer(e, "costly", paidBy("second"))
	e.WantRunning("costly")
	e.Must(harness.Differ(account(), "second"))
}

func TestRetryWithADelayFreesTheQuotaAtOnce(t *testing.T) {
	e := suite.Parallel(t)
	check := checkedQueue(e)
	e.Job("first", "main")
	answer(e, "first", kueue.AdmissionCheckState{Name: check, State: kueue.CheckReady})
	e.WantRunning("first")
	e.Job("second", "main")

	answer(e, "first", kueue.AdmissionCheckState{Name: check, State: kueue.CheckRetry, RequeueAfterSeconds: new(int32(3600))})
	e.WantCondition("second", is("QuotaReserved", ""))
	first := e.WantCondition("first", isNot("Requeued", "AdmissionCheck"))
	if left := time.Until(first.Status.RequeueState.RequeueAt.Time); left < 55*time.Minute {
		t.Errorf("the Workload returns in %s, want an hour", left)
	}

	answer(e, "second", kueue.AdmissionCheckState{Name: check, State: kueue.CheckRetry, RequeueAfterSeconds: new(int32(2))})
	e.WantCondition("second", is("Requeued", "BackoffFinished"))
	e.WantCondition("second", is("QuotaReserved", ""))
}

func TestRejectionDeactivatesUntilSomebodyReactivates(t *testing.T) {
	e := suite.Parallel(t)
	check := checkedQueue(e)
	e.Job("job", "main")
	answer(e, "job", kueue.AdmissionCheckState{Name: check, State: kueue.CheckRejected, Message: "over budget"})
	e.WantEvent("job", "AdmissionCheckRejected", "over budget")
	wl := e.WantCondition("job", isNot("Requeued", "DeactivatedDueToAdmissionCheck"))
	e.Must(harness.Differ(wl.Spec.Active, new(false)))

	setActive(e, "job", true)
	e.WantCondition("job", is("Requeued", "Reactivated"))
	answer(e, "job", kueue.AdmissionCheckState{Name: check, State: kueue.CheckReady})
	e.WantRunning("job")
}
