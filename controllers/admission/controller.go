// Package admission connects the engine to the cluster. It feeds the engine the cached objects, lets it decide,
// stores each decision with one conditional write, and writes into each waiting Workload why it waits.
// Every replica feeds an engine of its own, so that it can answer questions. Only the leader calls Run, and so decides.
package admission

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/utils/clock"

	kueueapi "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// Options configure a Controller.
type Options struct {
	Engine engine.Config
	// Loop tunes the workers that store decisions. Its clock is the whole controller's.
	Loop loop.Options
	// Reserving may add to the status of a Workload that is about to be stored with its quota. It must make no request.
	Reserving func(*kueueapi.Workload)
	// Attempt is called after each pass that looked for quota.
	Attempt func(took time.Duration, admitted bool)
	// Preempted is called for each preemption that was stored.
	Preempted func(preemptingQueue, reason string)
	// Extras is told what live pods are charged beyond the stored admissions, whenever that changes.
	Extras func([]engine.Extra)
	// ReportsChanged is told after each pass which queues and cohorts may have a new report.
	ReportsChanged func(engine.Changed)
}

// Controller owns the engine. Everything else reads the engine through it.
type Controller struct {
	opts   Options
	writes write.Workloads
	clock  clock.WithTicker

	// mu guards the engine and the sources. No request is made while it is locked.
	mu      sync.Mutex
	engine  *engine.Engine
	sources []*source
	// These are among the sources.
	workloads *source
	placement placementSources
	// devices is nil until FeedDevices.
	devices *Devices

	// passes has one worker, so that the results of two passes never overtake each other.
	passes   *loop.Loop[passKind]
	commits  *loop.Loop[*commit]
	explains *loop.Loop[types.UID]
	// resumes lets the engine decide about a Workload again, once the pause after a refused write has passed.
	resumes  *loop.Loop[types.UID]
	refusals loop.Failures[types.UID]
}

// passKind says why the engine is asked for decisions.
type passKind string

const (
	afterChange passKind = "after a change"
	// A periodic pass also collects the Workloads whose cause may have changed. It lets the engine see time go by,
	// too: usage is sampled and a minRunTime ends while no object changes.
	periodic passKind = "periodic"
)

// New registers handlers with the informers of both factories, which must not have been started yet.
func New(kueue externalversions.SharedInformerFactory, kube informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	c := &Controller{
		opts: opts, writes: writes, clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}),
		engine: engine.New(opts.Engine),
	}
	c.passes = loop.New("passes", loop.Options{Clock: c.clock}, c.pass)
	c.commits = loop.New("admission", opts.Loop, c.store)
	c.explains = loop.New("causes", loop.Options{Workers: explainers, Metrics: opts.Loop.Metrics, Clock: c.clock}, c.explain)
	c.resumes = loop.New("refusals", loop.Options{Metrics: opts.Loop.Metrics, Clock: c.clock}, c.resume)
	return c, c.watch(kueue, kube)
}

// Run decides until ctx ends. CatchUp must have been called since this replica became the leader.
func (c *Controller) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { c.commits.Run(ctx) })
	loops.Go(func() { c.explains.Run(ctx) })
	loops.Go(func() { c.resumes.Run(ctx) })
	c.passes.Add(afterChange)
	c.passes.AddAfter(periodic, explainEvery)
	c.passes.Run(ctx)
}

// pass makes all possible decisions and hands them to the workers that store them.
func (c *Controller) pass(_ context.Context, kind passKind) error {
	if kind == periodic {
		c.passes.AddAfter(periodic, explainEvery)
	}
	c.mu.Lock()
	start, evaluations := c.clock.Now(), c.engine.Evaluations()
	decisions := c.engine.Decide(start)
	took, evaluated := c.clock.Since(start), c.engine.Evaluations() > evaluations
	extras, changed := c.engine.TakeExtras(), c.engine.Changed()
	var unexplained []types.UID
	if kind == periodic {
		unexplained = c.engine.Unexplained()
	}
	c.mu.Unlock()

	for _, d := range decisions {
		c.commits.Add(&commit{Decision: d})
	}
	c.opts.ReportsChanged(changed)
	if len(extras) > 0 {
		c.opts.Extras(extras)
	}
	for _, uid := range unexplained {
		c.explains.AddAfter(uid, explainAfter)
	}
	admitted := slices.ContainsFunc(decisions, func(d *engine.Decision) bool { return d.Action == engine.Admit })
	if admitted || evaluated {
		c.opts.Attempt(took, admitted)
	}
	return nil
}

// change runs f, which changes the engine, and asks for a pass.
func (c *Controller) change(f func()) {
	c.mu.Lock()
	f()
	c.mu.Unlock()
	c.passes.Add(afterChange)
}

// View lets read look at the engine. Admission waits meanwhile, so read should copy what it needs and return.
func (c *Controller) View(read func(engine.View)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A replica that does not lead never decides, and would otherwise report the quota of another date.
	c.engine.SetDate(c.clock.Now())
	read(c.engine.View())
}
