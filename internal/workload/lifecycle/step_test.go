package lifecycle

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func play(t *testing.T, stories map[string]func(*story)) {
	for name, tell := range stories {
		t.Run(name, func(t *testing.T) { tell(begin(t)) })
	}
}

func TestPlainWorkloadCostsNoWrite(t *testing.T) {
	s := begin(t)
	s.policy.PodsReady = podsReady()
	for _, stage := range []func(){
		s.settle, s.reserve, func() { s.podsAre(true, workload.ReasonStarted) }, s.preempt, s.jobStops, s.reserve,
		func() { workload.Finish(s.wl, workload.ReasonSucceeded, "", s.Now); s.wait(1 << 20) },
	} {
		stage()
		s.wrote()
	}
}

func BenchmarkStepAtRest(b *testing.B) {
	s := begin(b)
	s.policy.PodsReady = podsReady()
	s.reserve()
	b.ReportAllocs()
	for b.Loop() {
		Next(s.wl, s.Facts, s.policy)
	}
}

func TestRetention(t *testing.T) {
	s := begin(t)
	s.policy.AfterFinished = new(time.Minute)
	s.reserve()
	s.wait(100)
	workload.Finish(s.wl, workload.ReasonFailed, "", s.Now)
	s.wait(59)
	s.wrote()
	s.wakesIn(1)
	s.wait(1)
	s.wrote(Delete)
	s.told("Deleted")

	s.wl.DeletionTimestamp = &metav1.Time{Time: s.Now}
	s.settle()
	s.wrote()
}

func TestWorkloadsWithoutOwners(t *testing.T) {
	play(t, map[string]func(*story){
		"an orphan is charged until its pods have ended": func(s *story) {
			s.reserve()
			s.wl.OwnerReferences, s.PodsLeft = nil, true
			s.settle()
			s.wrote()
			s.equal("why pods are stopped", s.stopPods, "")
			s.PodsLeft = false
			s.settle()
			s.shows("Finished=True/OwnerNotFound")
			s.equal("finalizers", s.wl.Finalizers, []string{})
		},
		"deactivating an orphan stops its pods, and frees its quota once they have gone": func(s *story) {
			s.reserve()
			s.wl.OwnerReferences, s.PodsLeft = nil, true
			s.setActive(false)
			s.shows("Finished=", "QuotaReserved=True", "Evicted=True/Deactivated")
			s.equal("why pods are stopped", s.stopPods, "The Workload is deactivated")
			s.PodsLeft = false
			s.settle()
			s.shows("Finished=True/OwnerNotFound")
		},
		"the pods of a deleted Workload are stopped if nobody else does that": func(s *story) {
			s.madeByHand()
			s.reserve()
			s.wl.DeletionTimestamp, s.PodsLeft = new(metav1.NewTime(s.Now)), true
			s.settle()
			s.wrote()
			s.equal("why pods are stopped", s.stopPods, "")
			s.wait(30)
			s.equal("why pods are stopped", s.stopPods, "Its Workload was deleted")
		},
		"deactivation evicts and releases in one write": func(s *story) {
			s.madeByHand()
			s.reserve()
			s.setActive(false)
			s.wrote(WriteStatus)
			s.told("EvictedDueToDeactivated")
			s.shows("Evicted=True/Deactivated", "QuotaReserved=False/Pending", "Admitted=False/NoReservation", "Requeued=False/Deactivated")
		},
		"an evicted one waits for its maker, who may leave the admission behind": func(s *story) {
			s.madeByHand()
			s.reserve()
			s.preempt()
			s.wrote()
			workload.SetCondition(s.wl, workload.QuotaReserved, false, workload.ReasonOnHold, "", s.Now)
			s.settle()
			s.shows("QuotaReserved=False/OnHold", "Admitted=False", "Requeued=True/Preempted")
			s.equal("admission", s.wl.Status.Admission, (*kueue.Admission)(nil))
		},
		"deletion frees the quota although another finalizer stays": func(s *story) {
			s.madeByHand()
			s.reserve()
			s.wl.Finalizers, s.wl.DeletionTimestamp = []string{workload.Finalizer, "example.com/keep"}, &metav1.Time{Time: s.Now}
			s.settle()
			s.equal("finalizers", s.wl.Finalizers, []string{"example.com/keep"})
			s.shows("QuotaReserved=False")
		},
		"with an owner, deletion is left to the job's controller": func(s *story) {
			s.reserve()
			s.wl.DeletionTimestamp = &metav1.Time{Time: s.Now}
			s.settle()
			s.wrote()
		},
	})
}

func TestPriorityClass(t *testing.T) {
	applied := map[string]string{AppliedValueAnnotation: "7"}
	for name, tc := range map[string]struct {
		annotations map[string]string
		change      func(*story)
		want        int32
	}{
		"a new value reaches a running Workload": {nil, func(s *story) { s.wl.Generation++; s.reserve() }, 7},
		"a new value reaches an inactive one":    {nil, func(s *story) { s.setActive(false) }, 7},
		"a finished one is left alone":           {nil, func(s *story) { workload.Finish(s.wl, workload.ReasonFailed, "", s.Now) }, 1},
		"a priority edited by hand stays":        {applied, func(s *story) { s.wl.Generation++ }, 1},
		"one made by hand is not defaulted":      {applied, (*story).madeByHand, 1},
		"one made from the old value catches up": {applied, func(*story) {}, 7},
		"deleting the class changes nothing":     {nil, func(s *story) { s.Class = nil }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			s.wl.Spec.Priority = new(int32(1))
			s.Class = &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Annotations: tc.annotations}, Value: 7}
			tc.change(s)
			s.settle()
			s.equal("priority", workload.Priority(s.wl), tc.want)
		})
	}
}
