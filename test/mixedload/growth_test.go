package mixedload

import "testing"

// With a limit for each job there are as many lines as jobs. Neither a round nor the stored causes may follow their number.
func TestTheCostOfAnEndDoesNotGrowWithTheBacklog(t *testing.T) {
	const ends = 40
	costOf := func(jobs int) (evaluations, causes int) {
		c := New(1, jobs, All).Start()
		evaluations, causes = c.Evaluations(), c.CausesWritten
		for range ends {
			c.EndNext()
		}
		return (c.Evaluations() - evaluations) / ends, (c.CausesWritten - causes) / ends
	}
	fewEvaluations, fewCauses := costOf(1_000)
	evaluations, causes := costOf(8_000)
	t.Logf("an end costs %d evaluations and %d causes with 1,000 jobs, and %d and %d with 8,000", fewEvaluations, fewCauses, evaluations, causes)
	if evaluations > 2*fewEvaluations || causes > 2*fewCauses {
		t.Error("eight times the jobs make an end more than twice as costly")
	}
}
