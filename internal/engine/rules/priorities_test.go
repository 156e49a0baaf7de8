package rules

import (
	"testing"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/workload"
)

func TestTheDefaultClassKeepsTheGroupsOnACronJobsRecord(t *testing.T) {
	restrictions := []sluice.RestrictedPriority{{PriorityClass: "urgent-pods", Groups: []string{"on-call"}}, {PriorityClass: "default", Groups: []string{"staff"}}}
	inherited := func(groups ...string) map[string]string {
		choice := workload.PriorityChoice{Class: "urgent-pods", User: "alice", Groups: groups}
		return map[string]string{workload.UserAnnotation: "alice", workload.PriorityByAnnotation: choice.String()}
	}
	if AllowDefaultClass(restrictions, inherited("on-call")) || !AllowDefaultClass(restrictions, inherited("staff")) {
		t.Error("the default class does not follow the recorded groups")
	}
	for class, want := range map[string]string{"default": "", "another": "urgent-pods"} {
		choice := workload.SubmitterIn(inherited("on-call", "staff"), class).Choice()
		if got := FirstForbidden(restrictions, choice, []string{class, "urgent-pods"}); got != want {
			t.Errorf("with the class %s, %q is forbidden, want %q", class, got, want)
		}
	}
}
