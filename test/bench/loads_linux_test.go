package main

import "testing"

// Each load is run at its smallest, and must take at least the writes that it cannot do without.
func TestLoadsBeyondPlainJobsRun(t *testing.T) {
	for scenario, least := range map[string]map[figure]float64{
		"dispatch": {dispatchManagerWrites: 5, dispatchWorkerWrites: 7},
		"queues":   {queuesCosts.writes: 5},
		"devices":  {deviceCosts.writes: 4},
		"jobsets":  {jobSetCosts.writes: 4},
	} {
		t.Run(scenario, func(t *testing.T) {
			all, err := small(scenario).execute(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			for which, want := range least {
				if got := median(all[which][sluice]); got < want {
					t.Errorf("%s: got %v, want at least %v", which.name, got, want)
				}
			}
		})
	}
}
