package mixedload

import (
	"fmt"
	"syscall"
	"testing"
	"time"
)

// ForEach runs a benchmark for each variant, for 1,000 and 10,000 jobs, and for three seeds.
func ForEach(b *testing.B, run func(*testing.B, Load)) {
	for _, variant := range Variants {
		for _, jobs := range []int{1_000, 10_000} {
			for seed := range uint64(3) {
				b.Run(fmt.Sprintf("%s/jobs=%d/seed=%d", variant.Name, jobs, seed+1), func(b *testing.B) { run(b, New(seed+1, jobs, variant.Features)) })
			}
		}
	}
}

// Measure is a benchmark's loop. It also reports the CPU time, the collector's included, which says more than the clock on a busy machine.
func Measure(b *testing.B, operation func()) {
	cpuTime := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	before := cpuTime()
	for b.Loop() {
		operation()
	}
	b.ReportMetric((cpuTime()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}
