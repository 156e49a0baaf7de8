package responder

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/test/mixedload"
)

// BenchmarkFirstAnswer copies the engine, plays it to the end, and answers for the last job.
func BenchmarkFirstAnswer(b *testing.B) {
	mixedload.ForEach(b, func(b *testing.B, load mixedload.Load) {
		c := load.Start()
		mixedload.Measure(b, func() {
			r := newReport(b.Context(), load.Config(), c.Snapshot(), slices.Clone(c.Objects), c.Now)
			why := r.why(len(r.rows)-1, func(string) bool { return true })
			if at := slices.IndexFunc(r.rows, func(r row) bool { return r.start.IsZero() }); at >= 0 {
				b.Fatalf("%s has no start", r.rows[at].Workload.Name)
			}
			if _, err := packed.Encode(why); err != nil || why.EstimatedStart == nil {
				b.Fatalf("the last job has the start %v, and encoding gives the error %v", why.EstimatedStart, err)
			}
		})
	})
}
