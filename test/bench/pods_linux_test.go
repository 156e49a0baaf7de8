package main

import "testing"

func TestLoadsWithPodsRunToTheirEnd(t *testing.T) {
	// A pod or a Job has a Workload, an admission and a start. The members of a group share the first two.
	for name, least := range map[string]figures{
		"pods": {podsCosts.writes: 3}, "group": {groupCosts.writes: 2}, "gang": {gangCosts.writes: 2}, "real": {realCosts.writes: 3},
	} {
		all, err := small(name).execute(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for which, want := range least {
			if got := median(all[which][sluice]); got < want {
				t.Errorf("%s: got %v, want at least %v", which.name, got, want)
			}
		}
	}
}
