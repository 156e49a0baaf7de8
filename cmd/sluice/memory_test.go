package main

import (
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"testing"
	"time"
)

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// object takes 128 bytes and has a pointer to follow, like the parts of a cached Workload.
type object struct {
	next *object
	_    [120]byte
}

func allocate(mebibytes int) []*object {
	chains := make([]*object, mebibytes*64)
	for i := range mebibytes << 20 / 128 {
		chains[i/128] = &object{next: chains[i/128]}
	}
	return chains
}

func restoreCollector(tb testing.TB) {
	tb.Setenv("GOGC", "")
	percent, limit := debug.SetGCPercent(100), debug.SetMemoryLimit(math.MaxInt64)
	tb.Cleanup(func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	})
}

func TestTheCollectorFollowsTheHeap(t *testing.T) {
	restoreCollector(t)
	paceCollector(t.Context())
	await := func(want func(percent uint64) bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !want(readMetric("/gc/gogc:percent")); runtime.GC() {
			if time.Now().After(deadline) {
				t.Fatalf("GOGC stays at %d with %d live bytes", readMetric("/gc/gogc:percent"), readMetric("/gc/heap/live:bytes"))
			}
		}
	}
	backlog := allocate(64)
	await(func(percent uint64) bool { return percent == leastGrowthPercent })
	runtime.KeepAlive(backlog)
	await(func(percent uint64) bool { return percent > 100 })
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// One operation makes 512 MiB of garbage beside a live heap. The memory limit is the Deployment's request.
func BenchmarkCollector(b *testing.B) {
	for _, liveMiB := range []int{8, 60, 300} {
		for _, setting := range []struct {
			name  string
			apply func(*testing.B)
		}{
			{"paced", func(b *testing.B) { paceCollector(b.Context()) }},
			{"GOGC=30", func(*testing.B) { debug.SetGCPercent(30) }},
			{"GOMEMLIMIT=256MiB", func(*testing.B) { debug.SetMemoryLimit(256 << 20) }},
		} {
			b.Run(fmt.Sprintf("%dMiB/%s", liveMiB, setting.name), func(b *testing.B) {
				restoreCollector(b)
				live := allocate(liveMiB)
				runtime.GC()
				setting.apply(b)
				var peak uint64
				began := cpuTime(b)
				for b.Loop() {
					for range 512 {
						allocate(1)
						peak = max(peak, readMetric("/memory/classes/heap/objects:bytes"))
					}
				}
				b.ReportMetric(float64((cpuTime(b)-began).Milliseconds())/float64(b.N), "cpu-ms/op")
				b.ReportMetric(float64(peak>>20), "peak-MiB")
				runtime.KeepAlive(live)
			})
		}
	}
}
