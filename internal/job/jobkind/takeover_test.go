package jobkind_test

import (
	"fmt"
	"strings"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/jobtest"
)

func TestAnAdoptedJobIsPaidForUntilItOrItsWorkloadChanges(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		before := s.Waiting(t)
		wl := &kueue.Workload{Spec: s.Read(before).Request()}
		if ops := s.Read(before).RecordTakeover(wl, nil); ops != nil {
			t.Errorf("a job that waits is adopted: %v", ops)
		}
		running := s.Start(t, before, jobtest.InPool)
		running.SetAnnotations(nil)
		adopted := jobtest.Apply(t, running, s.Read(running).RecordTakeover(wl, nil)...)
		job := s.Read(adopted)
		if !job.CoveredBy(wl, job.Request()) {
			t.Fatal("it is not paid for")
		}
		if text := fmt.Sprint(s.Stop(t, adopted)); strings.Contains(text, "pool") || strings.Contains(text, "paid") {
			t.Errorf("stopped as %s", text)
		}

		grown, dearer, other, shrunk := job.Request(), job.Request(), wl.DeepCopy(), wl.DeepCopy()
		grown.PodSets[0].Count++
		dearer.PodSets[0].Template.Raw = []byte(`{"spec": {"containers": [{"resources": {"requests": {"cpu": "99"}}}]}}`)
		other.UID = "other"
		shrunk.Spec.PodSets[0].Count--
		if job.CoveredBy(wl, grown) || job.CoveredBy(wl, dearer) || job.CoveredBy(other, job.Request()) || job.CoveredBy(shrunk, job.Request()) {
			t.Error("it is still paid for after a change")
		}
		if ops := s.Read(running).RecordTakeover(shrunk, nil); ops != nil {
			t.Errorf("a job with more pods than its Workload is adopted: %v", ops)
		}
	})
}
