package faults

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// injector is what the proxies of all replicas share: the plan, the tally and the open watches.
type injector struct {
	// scope is the namespace whose objects meet faults, and the prefix of the cluster-scoped ones that do.
	scope string
	// log gets a line for each fault.
	log io.Writer

	mu       sync.Mutex // guards the fields below, and those of a proxy that say so
	plan     plan
	seen     map[request]int // by the request without its number
	injected map[kind]int
	stalled  map[string]time.Time // a resource -> when its watches move again
	watches  map[*watch]struct{}
}

func newInjector(scope string, log io.Writer) *injector {
	return &injector{
		scope: scope, log: log, plan: noFaults,
		seen: map[request]int{}, injected: map[kind]int{}, stalled: map[string]time.Time{}, watches: map[*watch]struct{}{},
	}
}

// follow changes the plan, and numbers requests afresh.
func (in *injector) follow(p plan) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.plan = p
	clear(in.seen)
}

// draw returns the fault of a request that has come through p, and does what that does to watches.
// A replica that is about to be killed gets no further.
func (in *injector) draw(p *proxy, r request) (f fault, doomed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if p.doomed {
		return fault{}, true
	}
	in.seen[r]++
	r.nth = in.seen[r]
	f = in.plan(r)
	if f.kind == none {
		return f, false
	}
	in.injected[f.kind]++
	fmt.Fprintf(in.log, "%s %s: %s\n", time.Now().Format("15:04:05.000"), r, f)

	p.doomed = f.kind == killBefore || f.kind == killAfter
	if until := time.Now().Add(f.stall); until.After(in.stalled[f.watch]) {
		in.stalled[f.watch] = until
	}
	for w := range in.watches {
		if f.kind == away || w.resource == f.watch && (f.kind == cutWatch || f.kind == expire) {
			w.proxy.expired[w.resource] = w.proxy.expired[w.resource] || f.kind == expire
			w.cut()
		}
	}
	return f, false
}

// unavailable reports whether the requests for a resource fail now, as they do at a load balancer with no server behind it.
func (in *injector) unavailable(resource string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return time.Until(in.stalled[everything]) > 0 || resource == "leases" && time.Until(in.stalled[resource]) > 0
}

func (in *injector) dooms(p *proxy) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return p.doomed
}

// count returns how many faults of those kinds there were, or of all kinds if none is given.
func (in *injector) count(kinds ...kind) (total int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for k, n := range in.injected {
		if len(kinds) == 0 || slices.Contains(kinds, k) {
			total += n
		}
	}
	return total
}

func (in *injector) String() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	var parts []string
	for _, k := range slices.Sorted(maps.Keys(in.injected)) {
		parts = append(parts, fmt.Sprint(in.injected[k], " ", k))
	}
	return strings.Join(parts, ", ")
}

// watch is one open watch of one replica.
type watch struct {
	proxy    *proxy
	resource string
	cut      context.CancelFunc
}

// open registers a watch, and reports whether the one before it was expired.
func (in *injector) open(w *watch) (expired bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.watches[w] = struct{}{}
	expired = w.proxy.expired[w.resource]
	delete(w.proxy.expired, w.resource)
	return expired
}

func (in *injector) close(w *watch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.watches, w)
}

// awaitFlow returns when the stall that the watches of a resource are in has passed, or ctx has ended.
func (in *injector) awaitFlow(ctx context.Context, resource string) {
	in.mu.Lock()
	left := time.Until(in.stalled[resource])
	in.mu.Unlock()
	if left > 0 {
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
}
