package mixedload

import (
	"bytes"
	"testing"

	"k8s.io/cli-runtime/pkg/resource"

	"github.com/sluice/sluice/internal/plugin/simulate"
)

// BenchmarkJobEnds has the engine decide and explain all that follows from a job's end.
func BenchmarkJobEnds(b *testing.B) {
	ForEach(b, func(b *testing.B, load Load) {
		var c *Cluster
		var evaluations, causes int
		// Only the first tenth of the jobs end, so that the backlog keeps its size.
		left := 0
		for b.Loop() {
			if left == 0 {
				b.StopTimer()
				c, left = load.Start(), len(load.jobs)/10
				b.StartTimer()
			}
			evaluations, causes = evaluations-c.Evaluations(), causes-c.CausesWritten
			c.EndNext()
			evaluations, causes, left = evaluations+c.Evaluations(), causes+c.CausesWritten, left-1
		}
		b.ReportMetric(float64(evaluations)/float64(b.N), "evaluations/op")
		b.ReportMetric(float64(causes)/float64(b.N), "causes/op")
	})
}

// BenchmarkSimulate goes from the YAML to the report.
func BenchmarkSimulate(b *testing.B) {
	ForEach(b, func(b *testing.B, load Load) {
		files, err := load.YAML()
		if err != nil {
			b.Fatal(err)
		}
		Measure(b, func() {
			report, err := simulate.Run(b.Context(), simulate.Options{
				Files: resource.FilenameOptions{Filenames: []string{"-"}}, Stdin: bytes.NewReader(files), Namespace: Namespace, Now: Now,
			})
			if err != nil {
				b.Fatal(err)
			}
			if len(report.Jobs) != len(load.jobs) {
				b.Fatalf("the report has %d jobs of %d", len(report.Jobs), len(load.jobs))
			}
		})
	})
}
