package forecast

import (
	"fmt"
	"strings"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

func TestAForecastFollowsDependencies(t *testing.T) {
	after := func(name, key, others string) *kueue.Workload {
		wl := newWorkload(name, "q", 1, 10)
		wl.Annotations = map[string]string{key: others}
		return wl
	}
	failed := newWorkload("failed", "q", 1, 10)
	workload.Finish(failed, workload.ReasonFailed, "", epoch)
	forecast, err := Play(t.Context(), Input{Now: epoch, Objects: append(queue("q", 9), failed), Arrivals: []*kueue.Workload{
		after("third", workload.AfterAnnotation, "wl/first, workload/second"), after("second", workload.AfterAnnotation, "wl/first"), newWorkload("first", "q", 1, 60),
		after("cleanup", workload.AfterAnyAnnotation, "wl/failed"), after("doomed", workload.AfterAnnotation, "wl/first,wl/failed"),
		after("lost", workload.AfterAnnotation, "job/first"), after("hen", workload.AfterAnnotation, "wl/egg"), after("egg", workload.AfterAnyAnnotation, "wl/hen"),
	}})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{
		"Waits start at 70: Waiting for wl/first to succeed", "Waits start at 60", "Starts", "Starts", "wl/failed to succeed, whose outcome was Failed",
		"job/first to succeed, which neither exists", "wl/egg to succeed, which itself waits", "wl/hen to end, which itself waits",
	} {
		e := forecast.Estimates[i]
		if got := fmt.Sprintf("%s %s: %s", e.Outcome, event("start", e.Start), e.Cause); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", e.Workload.Name, got, want)
		}
	}
}
