package client

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

func admitted(name string, also ...string) *kueue.Workload {
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: kueue.WorkloadStatus{Admission: &kueue.Admission{ClusterQueue: "gpu"}}}
	for _, condition := range append(also, workload.QuotaReserved, workload.Admitted) {
		workload.SetCondition(wl, condition, true, condition, "", time.Now())
	}
	return wl
}

func TestOfAdmittedWorkloadsTheOneWithoutItsPodsIsExplained(t *testing.T) {
	if got := worstOff([]*kueue.Workload{admitted("ready", workload.PodsReady), admitted("stuck")}); got.Name != "stuck" {
		t.Errorf("got %s", got.Name)
	}
}

func TestTheStoredStateGoesByTheReasonAlone(t *testing.T) {
	for reason, want := range map[string]api.State{
		workload.ReasonPending: api.Waiting, workload.ReasonWaiting: api.Waiting,
		workload.ReasonInadmissible: api.Blocked, workload.ReasonOnHold: api.Blocked, workload.ReasonAdmissionGated: api.Blocked,
	} {
		const cause = "something does not exist"
		wl := new(kueue.Workload)
		workload.SetCondition(wl, workload.QuotaReserved, false, reason, cause, time.Now())
		if job := api.StoredJob(wl); job.State != want || job.Cause != cause {
			t.Errorf("%s gives %s with %q, want %s", reason, job.State, job.Cause, want)
		}
	}
}

// The client has no connection, so this also shows that the manager's pods are not looked at.
func TestAJobOnAWorkerIsFollowedThere(t *testing.T) {
	wl := admitted("train")
	wl.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "train"}}
	workload.Dispatch(wl, "east", time.Now())
	why := new(Client).WhyWorkload(t.Context(), wl)
	if why.State != api.Running || !strings.Contains(why.Cause, `worker cluster "east"`) || !strings.Contains(why.NextStep, "in that cluster") {
		t.Errorf("got %+v", why)
	}
}
