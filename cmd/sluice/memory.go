package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The heap may grow by the larger of these between two collections. Go's default of 100 percent collects
// too often while little is cached, and doubles the memory of a large backlog.
const (
	leastGarbage   = 16 << 20
	garbagePercent = 30
)

// paceCollector keeps to those bounds until ctx ends, unless GOGC is set.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := 100
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		// Setting it stops the world, so it moves in steps.
		if percent := max(garbagePercent, int(min(100*leastGarbage/(live[0].Value.Uint64()+1), 150))/10*10); percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
	}, 250*time.Millisecond)
}
