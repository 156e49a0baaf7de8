package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between two collections the heap may grow by the larger of these, but at most by mostGrowthPercent.
const (
	leastGrowthBytes   = 16 << 20
	leastGrowthPercent = 30
	mostGrowthPercent  = 150
)

// paceCollector makes the garbage collector keep to those bounds until ctx ends, unless GOGC is set. A GOMEMLIMIT
// applies on top of them.
//
// No fixed GOGC and GOMEMLIMIT do as well, because the heap grows with the backlog and has no known limit.
// In BenchmarkCollector, GOMEMLIMIT at the Deployment's request peaks at 174 MiB instead of 94 with 60 MiB live, and
// takes almost four times the CPU with 300 MiB live. GOGC=30 takes over twice the CPU with 8 MiB live.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	var adjust func(current int)
	adjust = func(current int) {
		if ctx.Err() != nil {
			return
		}
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		percent := growthPercent(live[0].Value.Uint64())
		if percent != current {
			debug.SetGCPercent(percent)
		}
		// Nothing refers to the new object, so the next collection frees it and calls adjust again.
		runtime.AddCleanup(new(*int), adjust, percent)
	}
	adjust(0)
}

// growthPercent is rounded down to tens, since each change of the setting stops the world.
func growthPercent(liveBytes uint64) int {
	return max(leastGrowthPercent, int(min(100*leastGrowthBytes/(liveBytes+1), mostGrowthPercent))/10*10)
}
