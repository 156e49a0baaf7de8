package mixedload

import "testing"

// With a limit for each job there are as many lines as jobs. Neither a round nor the stored causes may follow their number.
func TestTheCostOfAnEndDoesNotGrowWithTheBacklog(t *testing.T) {
	const ends, mostCauses = 100, 3 * queues
	for name, features := range map[string]Features{"backfill": {Backfill: true}, "all": All} {
		evaluationsWith := func(jobs int) int {
			c := New(1, jobs, features).Start()
			evaluations, causes := c.Evaluations(), c.CausesWritten
			for range ends {
				c.EndNext()
			}
			evaluations, causes = (c.Evaluations()-evaluations)/ends, (c.CausesWritten-causes)/ends
			t.Logf("%s, %d jobs: an end costs %d evaluations and %d causes", name, jobs, evaluations, causes)
			if causes > mostCauses {
				t.Errorf("%s, %d jobs: an end rewrites %d causes, want at most %d", name, jobs, causes, mostCauses)
			}
			return evaluations
		}
		if few, many := evaluationsWith(1_000), evaluationsWith(8_000); many > 2*few {
			t.Errorf("%s: an end costs %d evaluations with 1,000 jobs, and %d with 8,000", name, few, many)
		}
	}
}
