// Package admission owns the engine: it feeds it objects, stores its decisions, and says why Workloads wait.
// Every replica feeds an engine; only the leader, in Run, lets it decide.
package admission

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/util/workqueue"

	"github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// Options configure a Controller.
type Options struct {
	Engine engine.Config
	// Loop tunes the workers that store decisions.
	Loop loop.Options
	// Attempt is told of each pass that looked for quota, and Preempted of each stored preemption.
	Attempt   func(took time.Duration, admitted bool)
	Preempted func(preemptingQueue, reason string)
	// Extras is told what live pods are charged beyond the stored admissions, whenever that changes.
	Extras func([]engine.Extra)
}

// Controller is the engine's one owner.
type Controller struct {
	opts   Options
	writes write.Workloads

	// mu guards the engine and the sources. No request is made while it is held.
	mu      sync.Mutex
	engine  *engine.Engine
	sources []*source
	// These are among the sources.
	workloads *source
	ground    ground
	// changed tells the deciding goroutine that the engine has news.
	changed chan struct{}

	commits  *loop.Loop[*commit]
	explains *loop.Loop[types.UID]
	resumes  *loop.Loop[types.UID]
	refusals workqueue.TypedRateLimiter[types.UID]
}

// New registers handlers with the informers of both factories, which must not have been started yet.
func New(kueue externalversions.SharedInformerFactory, kube informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	c := &Controller{
		opts: opts, writes: writes, engine: engine.New(opts.Engine),
		changed: make(chan struct{}, 1), refusals: loop.Backoff[types.UID](),
	}
	c.commits = loop.New("admission", opts.Loop, c.store)
	c.explains = loop.New("causes", loop.Options{Workers: explainers, Metrics: opts.Loop.Metrics}, c.explain)
	c.resumes = loop.New("refusals", loop.Options{Metrics: opts.Loop.Metrics}, c.resume)
	return c, c.watch(kueue, kube)
}

// Run decides until ctx ends. CatchUp must have been called since this replica became the leader.
func (c *Controller) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { c.commits.Run(ctx) })
	loops.Go(func() { c.explains.Run(ctx) })
	loops.Go(func() { c.resumes.Run(ctx) })

	// The ticks also bring the usage samples and the ends of minRunTime that fall due while nothing else happens.
	ticks := time.NewTicker(explainEvery)
	defer ticks.Stop()
	c.pass(false)
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.changed:
			c.pass(false)
		case <-ticks.C:
			c.pass(true)
		}
	}
}

// pass makes all possible decisions and hands them to the workers.
func (c *Controller) pass(explain bool) {
	c.mu.Lock()
	start, evaluations := time.Now(), c.engine.Evaluations()
	decisions := c.engine.Decide(start)
	took, evaluated := time.Since(start), c.engine.Evaluations() > evaluations
	extras := c.engine.TakeExtras()
	var unexplained []types.UID
	if explain {
		unexplained = c.engine.Unexplained()
	}
	c.mu.Unlock()

	for _, d := range decisions {
		c.commits.Add(&commit{Decision: d})
	}
	if len(extras) > 0 {
		c.opts.Extras(extras)
	}
	for _, uid := range unexplained {
		c.explains.AddAfter(uid, explainAfter)
	}
	if admitted := slices.ContainsFunc(decisions, func(d *engine.Decision) bool { return d.Action == engine.Admit }); admitted || evaluated {
		c.opts.Attempt(took, admitted)
	}
}

// change runs f, which changes the engine, and asks for a pass.
func (c *Controller) change(f func()) {
	c.mu.Lock()
	f()
	c.mu.Unlock()
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// View lets read look at the engine. It holds up admission, so it should copy what it needs and return.
func (c *Controller) View(read func(engine.View)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read(c.engine.View())
}

// Changed returns the queues and cohorts whose reports may have changed since the last call.
func (c *Controller) Changed() engine.Changed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.engine.Changed()
}
