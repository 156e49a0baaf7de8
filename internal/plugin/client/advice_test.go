package client

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

func TestEachWayToBeStoppedHasItsOwnReasonAndAdvice(t *testing.T) {
	now := time.Now()
	ownersHold := map[string]string{"sluice.dev/hold": "true", "sluice.dev/held-by": "alice", "sluice.dev/hold-reason": "typo"}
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
		{keptOut("The job is on hold until its annotation sluice.dev/hold is removed"), api.ReasonHeld, "annotation", "Run: kubectl sluice release"},
		{keptOut(jobkind.WhyOwnerHolds(ownersHold)), api.ReasonHeld, `held by alice: "typo"`, "Run: kubectl sluice release"},
		{keptOut("The job cannot be queued: sluice.dev/hold is not true or false"), "KeptOut", "cannot be queued", "Mend that"},
		{keptOut(`WorkloadPriorityClass "hihg" does not exist`), "KeptOut", "hihg", "Mend that"},
	} {
		wl := new(kueue.Workload)
		c.edit(wl)
		if job, step := api.StoredJob(wl), releaseStep(wl); job.Reason != c.reason || !strings.Contains(job.Cause, c.cause) || !strings.HasPrefix(step, c.step) {
			t.Errorf("got %s, %q and %q, want %s, %q and %q", job.Reason, job.Cause, step, c.reason, c.cause, c.step)
		}
	}
}

func TestTheAdviceForPodsIsAboutWhatKeepsThem(t *testing.T) {
	volumeStep := func(pod string) string { return map[string]string{"mounts": "Create the PersistentVolumeClaim"}[pod] }
	for want, trouble := range map[string]api.PodTrouble{
		"Create the PersistentVolumeClaim": {Reason: reasonGroupUnschedulable, Pod: "mounts"},
		"Wait for a node with room":        {Reason: corev1.PodReasonUnschedulable, Pod: "p", Message: "0/2 nodes are available: 2 Insufficient example.com/volume"},
		`ResourceFlavor "a100"`:            {Reason: reasonFailedStart, Message: `ResourceFlavor "a100" does not exist`},
		"ResourceQuota":                    {Reason: reasonFailedCreate, Message: "exceeded quota"},
	} {
		if got := podStep([]api.PodTrouble{trouble}, volumeStep); !strings.Contains(got, want) {
			t.Errorf("%q gives the advice %q", trouble.Message, got)
		}
	}
}

func TestAVolumeThatAwaitsItsPodsNodeIsNotBlamed(t *testing.T) {
	asked := metav1.ObjectMeta{Annotations: map[string]string{"volume.kubernetes.io/storage-provisioner": "disks"}}
	ofClass, bound := corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")}, corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}
	for name, c := range map[string]struct {
		claim  corev1.PersistentVolumeClaim
		blocks bool
	}{
		"bound":            {corev1.PersistentVolumeClaim{Status: bound}, false},
		"awaits a node":    {corev1.PersistentVolumeClaim{Spec: ofClass}, false},
		"has no class":     {corev1.PersistentVolumeClaim{}, true},
		"is not made yet":  {corev1.PersistentVolumeClaim{ObjectMeta: asked, Spec: ofClass}, true},
		"is being deleted": {corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}, Status: bound}, true},
	} {
		if got := blocksScheduling(&c.claim); got != c.blocks {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
