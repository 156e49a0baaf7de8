package jobkind

import (
	"fmt"
	"strings"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestAnAdoptedJobIsPaidForUntilItOrItsWorkloadChanges(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		before := s.waiting(t)
		wl := &kueue.Workload{Spec: s.read(before).Request()}
		if ops := s.read(before).Adopt(wl); ops != nil {
			t.Errorf("a job that waits is adopted: %v", ops)
		}
		running := s.start(t, before, inPool)
		running.SetAnnotations(nil)
		adopted := apply(t, running, s.read(running).Adopt(wl)...)
		job := s.read(adopted)
		if !job.PaidBy(wl, job.Request()) {
			t.Fatal("it is not paid for")
		}
		if text := fmt.Sprint(s.stop(t, adopted)); strings.Contains(text, "pool") || strings.Contains(text, "paid") {
			t.Errorf("stopped as %s", text)
		}

		grown, dearer, other, shrunk := job.Request(), job.Request(), wl.DeepCopy(), wl.DeepCopy()
		grown.PodSets[0].Count++
		dearer.PodSets[0].Template.Raw = []byte(`{"spec": {"containers": [{"resources": {"requests": {"cpu": "99"}}}]}}`)
		other.UID = "other"
		shrunk.Spec.PodSets[0].Count--
		if job.PaidBy(wl, grown) || job.PaidBy(wl, dearer) || job.PaidBy(other, job.Request()) || job.PaidBy(shrunk, job.Request()) {
			t.Error("it is still paid for after a change")
		}
		if ops := s.read(running).Adopt(shrunk); ops != nil {
			t.Errorf("a job with more pods than its Workload is adopted: %v", ops)
		}
	})
}
