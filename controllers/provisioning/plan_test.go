package provisioning

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestACheckFollowsItsRequest(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	with := func(conditionType string) func(*plan) {
		return func(p *plan) { workload.SetCondition(p.wl, conditionType, true, "Reason", "", now) }
	}
	for name, test := range map[string]struct {
		state kueue.CheckState
		// request is the True condition of the Workload's request. It is empty if there is no request.
		request string
		edit    func(*plan)
		want    string
	}{
		"no request yet":         {kueue.CheckPending, "", nil, "Pending, keeps 0, creates 1"},
		"accepted":               {kueue.CheckPending, "Accepted", nil, "Pending, keeps 1, creates 0"},
		"provisioned":            {kueue.CheckPending, "Provisioned", nil, "Ready, keeps 1, creates 0"},
		"failed":                 {kueue.CheckPending, "Failed", nil, "Retry, keeps 1, creates 0"},
		"revoked":                {kueue.CheckReady, "CapacityRevoked", with(workload.Admitted), "Rejected, keeps 1, creates 0"},
		"expired before a start": {kueue.CheckReady, "BookingExpired", nil, "Retry, keeps 1, creates 0"},
		"expired after a start":  {kueue.CheckReady, "BookingExpired", with(workload.Admitted), "Ready, keeps 1, creates 0"},
		// The check must be stored as Pending before the next request is made.
		"gone before a start":     {kueue.CheckReady, "", nil, "Pending, keeps 0, creates 0"},
		"gone after a start":      {kueue.CheckReady, "", with(workload.Admitted), "Ready, keeps 0, creates 0"},
		"of another class":        {kueue.CheckPending, "Provisioned", func(p *plan) { p.requests[0].Spec.Class = "other" }, "Pending, keeps 0, creates 1"},
		"without settings":        {kueue.CheckPending, "Provisioned", func(p *plan) { p.settings["check"] = settings{err: errors.New("why")} }, "Pending, keeps 0, creates 0"},
		"ready, without settings": {kueue.CheckReady, "Provisioned", func(p *plan) { p.settings["check"] = settings{err: errors.New("why")} }, "Pending, keeps 0, creates 0"},
		"without the API":         {kueue.CheckPending, "", func(p *plan) { p.unavailable = "why" }, "Pending, keeps 0, creates 0"},
		"evicted":                 {kueue.CheckReady, "Provisioned", with(workload.Evicted), "Ready, keeps 0, creates 0"},
	} {
		wl := reserved(t, "containers: [{}]")
		wl.Status.AdmissionChecks = []kueue.AdmissionCheckState{{Name: "check", State: test.state}}
		p := &plan{wl: wl, now: now, settings: map[string]settings{"check": {config: &kueue.ProvisioningRequestConfigSpec{ProvisioningClassName: "class"}}}}
		with(workload.QuotaReserved)(p)
		if test.request != "" {
			r := &request{ObjectMeta: metav1.ObjectMeta{Name: "w-check-1", OwnerReferences: controller(kueue.SchemeGroupVersion.WithKind("Workload"), wl)}, Spec: requestSpec{Class: "class"}}
			r.Status.Conditions = []metav1.Condition{{Type: test.request, Status: metav1.ConditionTrue}}
			p.requests = []*request{r}
		}
		if test.edit != nil {
			test.edit(p)
		}
		p.decide()
		check := cmp.Or(p.want, wl).Status.AdmissionChecks[0]
		if got := fmt.Sprintf("%s, keeps %d, creates %d", check.State, len(p.kept), len(p.missing)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		if check.State != test.state && !check.LastTransitionTime.Time.Equal(now) {
			t.Errorf("%s: the check changed at %s", name, check.LastTransitionTime)
		}
	}
}
