package client

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

func TestEachWayToBeStoppedHasItsOwnReasonAndAdvice(t *testing.T) {
	now := time.Now()
	keptOut := func(message string) func(*kueue.Workload) {
		return func(wl *kueue.Workload) {
			workload.SetCondition(wl, workload.QuotaReserved, false, workload.ReasonOnHold, message, now)
		}
	}
	for _, c := range []struct {
		edit                func(*kueue.Workload)
		reason, cause, step string
	}{
		{func(wl *kueue.Workload) { workload.Finish(wl, workload.ReasonFailed, "It crashed", now) }, api.ReasonFailed, "It crashed", ""},
		{func(wl *kueue.Workload) {
			wl.Spec.Active = new(false)
			workload.Evict(wl, workload.ReasonDeactivated, workload.CauseOutOfTime, "It ran for 1h", now)
		}, api.ReasonTimedOut, "It ran for 1h", "Raise its time limit"},
		{func(wl *kueue.Workload) {
			wl.Spec.Active, wl.Annotations = new(false), map[string]string{"sluice.dev/held-by": "admin", "sluice.dev/hold-reason": "bad data"}
		}, api.ReasonHeld, `held by admin: "bad data"`, "Ask an administrator"},
		{keptOut("It has the annotation " + jobkind.HoldAnnotation), api.ReasonHeld, "annotation", "Run: kubectl sluice release"},
		{keptOut(`WorkloadPriorityClass "hihg" does not exist`), workload.ReasonOnHold, "hihg", "Mend that"},
	} {
		wl := new(kueue.Workload)
		c.edit(wl)
		if job, step := api.StoredJob(wl), releaseStep(wl); job.Reason != c.reason || !strings.Contains(job.Cause, c.cause) || !strings.HasPrefix(step, c.step) {
			t.Errorf("got %s, %q and %q, want %s, %q and %q", job.Reason, job.Cause, step, c.reason, c.cause, c.step)
		}
	}
}

func TestTheAdviceForPodsIsAboutWhatKeepsThem(t *testing.T) {
	for want, trouble := range map[string]api.PodTrouble{
		"Create the PersistentVolumeClaim": {Reason: corev1.PodReasonUnschedulable, Pod: "p", Message: `0/2 nodes are available: persistentvolumeclaim "data" not found`},
		"Wait for a node with room":        {Reason: corev1.PodReasonUnschedulable, Pod: "p", Message: "0/2 nodes are available: 2 Insufficient cpu"},
		`ResourceFlavor "a100"`:            {Reason: reasonFailedStart, Message: `ResourceFlavor "a100" does not exist`},
		"ResourceQuota":                    {Reason: reasonFailedCreate, Message: "exceeded quota"},
	} {
		if got := podStep([]api.PodTrouble{trouble}); !strings.Contains(got, want) {
			t.Errorf("%q gives the advice %q", trouble.Message, got)
		}
	}
}
