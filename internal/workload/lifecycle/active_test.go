package lifecycle

import (
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestDeactivation(t *testing.T) {
	play(t, map[string]func(*story){
		"a running job keeps its quota until it has stopped": func(s *story) {
			s.reserve()
			s.setActive(false)
			s.told("EvictedDueToDeactivated")
			s.shows("Evicted=True/Deactivated", "QuotaReserved=True")
			s.jobStops()
			s.wrote()
			s.setActive(true)
			s.shows("Requeued=True/Reactivated")
		},
		"activated by hand, it loses the note of its hold": func(s *story) {
			s.wl.Annotations = map[string]string{"sluice.dev/held-by": "admin", "sluice.dev/hold-reason": "bad data", "other": "kept"}
			s.setActive(false)
			s.equal("annotations", len(s.wl.Annotations), 3)
			s.setActive(true)
			s.equal("annotations", s.wl.Annotations, map[string]string{"other": "kept"})
			s.shows("Requeued=True/Reactivated")
		},
		"reactivated while it stops": func(s *story) {
			s.reserve()
			s.setActive(false)
			s.setActive(true)
			s.jobStops()
			s.shows("Requeued=True/Reactivated")
		},
		"one that never held quota is evicted without an event": func(s *story) {
			s.setActive(false)
			s.wrote(WriteStatus)
			s.told()
			s.shows("Evicted=True/Deactivated")
		},
		"an earlier eviction keeps its reason but loses its backoff": func(s *story) {
			s.policy.PodsReady = podsReady()
			s.reserve()
			s.wait(300)
			s.jobStops()
			s.setActive(false)
			s.shows("Evicted=True/PodsReadyTimeout")
			s.equal("requeueState", s.wl.Status.RequeueState, (*kueue.RequeueState)(nil))
			s.setActive(true)
			s.shows("Requeued=True/Reactivated")
		},
		"a person's deactivation is never taken for the operator's earlier one": func(s *story) {
			s.wl.Spec.MaximumExecutionTimeSeconds = new(int32(1))
			s.reserve()
			s.wait(1)
			s.jobStops()
			s.setActive(true)
			s.setActive(false)
			s.shows("Evicted=True/Deactivated", "Requeued=False/Deactivated")
		},
	})
}
