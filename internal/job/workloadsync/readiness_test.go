package workloadsync

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestWhenReadinessIsWritten(t *testing.T) {
	var (
		late, second, third = Readiness{State: Late, Stage: 1}, Readiness{State: Late, Stage: 2}, Readiness{State: Late, Stage: 3}
		excused, stageReady = Readiness{State: Excused}, Readiness{State: StageReady}
		ready, byPods       = Readiness{State: Ready, Certain: true}, Readiness{State: Ready}
	)
	for name, test := range map[string]struct {
		// found is how the pods stand from each second after the admission.
		found map[int]Readiness
		// want has the second of each write, its reason, and the second from which it counts.
		want []string
	}{
		"a job that behaves":                {map[int]Readiness{0: late, 5: byPods, 6: ready, 50: late, 51: excused}, []string{"6 Started 6"}},
		"one that ends first":               {map[int]Readiness{0: late, 5: byPods, 6: late, 7: excused, 9: late}, nil},
		"only its pods say so":              {map[int]Readiness{0: late, 5: byPods}, []string{"7 Started 7"}},
		"no wait when time is short":        {map[int]Readiness{0: late, 599: byPods}, []string{"599 Started 599"}},
		"a short init container":            {map[int]Readiness{0: excused, 100: late, 200: ready}, []string{"200 Started 200"}},
		"a long init container":             {map[int]Readiness{0: excused, 700: late, 800: ready}, []string{"300 Progressing 300", "702 WaitForStage1 700", "800 Started 800"}},
		"a short stage":                     {map[int]Readiness{0: stageReady, 20: second, 60: ready}, []string{"60 Started 60"}},
		"a long stage":                      {map[int]Readiness{0: stageReady, 700: second, 800: ready}, []string{"30 Progressing 30", "702 WaitForStage2 700", "800 Started 800"}},
		"a stage that follows at once":      {map[int]Readiness{0: stageReady, 700: ready, 800: late}, []string{"30 Progressing 30", "700 Started 700", "802 WaitForRecovery 800"}},
		"each stage has its own time":       {map[int]Readiness{0: late, 100: second, 650: third}, []string{"300 WaitForStage2 100", "650 WaitForStage3 650"}},
		"but only once":                     {map[int]Readiness{0: late, 400: second, 500: late, 600: second}, []string{"400 WaitForStage2 400"}},
		"a recovery has no stages":          {map[int]Readiness{0: ready, 10: second, 20: third, 30: ready}, []string{"0 Started 0", "12 WaitForRecovery 10", "30 Recovered 30"}},
		"an unready job that begins to end": {map[int]Readiness{0: ready, 10: late, 20: excused}, []string{"0 Started 0", "12 WaitForRecovery 10", "40 Progressing 40"}},
	} {
		admitted := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		reporter, wl := NewReadinessReporter(&ReadinessTimeouts{Start: 10 * time.Minute, Recovery: time.Minute}), new(kueue.Workload)
		workload.Reserve(wl, &kueue.Admission{}, nil, admitted)
		var got []string
		var found Readiness
		var wake time.Time
		for second := range 1000 {
			now := admitted.Add(time.Duration(second) * time.Second)
			if next, changed := test.found[second]; changed {
				found = next
			} else if !now.Equal(wake) {
				continue
			}
			before := workload.EditStatus(wl)
			wake = now.Add(reporter.Report(wl, found, now))
			if written := workload.Condition(wl, workload.PodsReady); !cmp.Equal(written, workload.Condition(before, workload.PodsReady)) {
				from := now
				if !workload.Is(wl, workload.PodsReady) {
					from = workload.UnreadySince(wl)
				}
				got = append(got, fmt.Sprint(second, " ", written.Reason, " ", from.Sub(admitted).Seconds()))
			}
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
