// Package workloads carries out the steps that package lifecycle decides for each Workload, and records on each
// WorkloadPriorityClass which value its Workloads have been given. Every write and deadline follows from stored
// objects alone, so a restart loses nothing.
package workloads

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

// Options configure a Controller.
type Options struct {
	// Loop tunes the workers. Its clock is the whole controller's.
	Loop   loop.Options
	Pods   *livepods.Cache
	Policy lifecycle.Policy
}

// Controller writes the steps of Workloads.
type Controller struct {
	opts        Options
	clock       clock.PassiveClock
	writes      write.Workloads
	classClient kueueclient.WorkloadPriorityClassesGetter

	workloads       listers.WorkloadLister
	localQueues     listers.LocalQueueLister
	clusterQueues   listers.ClusterQueueLister
	classes         listers.WorkloadPriorityClassLister
	workloadIndex   cache.Indexer
	localQueueIndex cache.Indexer

	loop      *loop.Loop[cache.ObjectName]
	classLoop *loop.Loop[string]
	// running is false on a follower, whose loops would otherwise collect keys for ever.
	running atomic.Bool
}

// New returns a Controller that watches the informers of factory, which must not have been started.
func New(factory informers.SharedInformerFactory, writes write.Workloads, classes kueueclient.WorkloadPriorityClassesGetter, opts Options) (*Controller, error) {
	api := factory.Kueue().V1beta2()
	c := &Controller{
		opts: opts, writes: writes, classClient: classes, clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}),
		workloads:       api.Workloads().Lister(),
		localQueues:     api.LocalQueues().Lister(),
		clusterQueues:   api.ClusterQueues().Lister(),
		classes:         api.WorkloadPriorityClasses().Lister(),
		workloadIndex:   api.Workloads().Informer().GetIndexer(),
		localQueueIndex: api.LocalQueues().Informer().GetIndexer(),
	}
	c.loop = loop.New("workloads", opts.Loop, c.sync)
	c.classLoop = loop.New("priority-classes", loop.Options{Metrics: opts.Loop.Metrics, Clock: opts.Loop.Clock}, c.syncClass)
	return c, c.watch(api)
}

// Run works until ctx ends. The informers must have synced.
func (c *Controller) Run(ctx context.Context) {
	c.running.Store(true)
	all, _ := c.workloads.List(labels.Everything()) // A lister never fails to list.
	c.add(all...)
	classes, _ := c.classes.List(labels.Everything())
	for _, class := range classes {
		c.classLoop.Add(class.Name)
	}
	var loops sync.WaitGroup
	loops.Go(func() { c.classLoop.Run(ctx) })
	c.loop.Run(ctx)
	loops.Wait()
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) error {
	// A lister fails only for an object that does not exist, and then returns nil.
	wl, _ := c.workloads.Workloads(key.Namespace).Get(key.Name)
	if wl == nil {
		return nil
	}
	if workload.Orphaned(wl) && !c.opts.Pods.AnyLive(wl) {
		if err := c.opts.Pods.Confirm(ctx, wl); err != nil {
			return err
		}
	}
	step := lifecycle.Next(wl, c.gather(wl), c.opts.Policy)
	var err, stopErr error
	if step.StopPods != "" {
		_, stopErr = c.opts.Pods.Stop(ctx, c.writes.Writer, wl, step.StopPods, func() error { return c.writes.ConfirmVersion(ctx, wl) })
	}
	switch step.Action {
	case lifecycle.WriteStatus:
		_, err = c.writes.Status(ctx, wl, step.Want, effects(wl, step.Events)...)
	case lifecycle.WriteSpec:
		_, err = c.writes.Update(ctx, wl, step.Want)
	case lifecycle.Delete:
		err = c.writes.Delete(ctx, wl, effects(wl, step.Events)...)
	}
	if !step.Deadline.IsZero() {
		c.loop.AddAfter(key, step.Deadline.Sub(c.clock.Now()))
	}
	return cmp.Or(err, stopErr)
}

func (c *Controller) gather(wl *kueue.Workload) lifecycle.Facts {
	facts := lifecycle.Facts{Now: c.clock.Now(), PodsLeft: lifecycle.DependsOnPods(wl) && c.opts.Pods.AnyLive(wl)}
	if workload.Is(wl, workload.Finished) {
		return facts
	}
	facts.LocalQueue, _ = c.localQueues.LocalQueues(wl.Namespace).Get(wl.Spec.QueueName)
	facts.ClusterQueue, _ = c.clusterQueues.Get(lifecycle.ClusterQueueName(wl, facts.LocalQueue))
	if name := lifecycle.ClassName(wl); name != "" {
		facts.Class, _ = c.classes.Get(name)
	}
	return facts
}

func effects(wl *kueue.Workload, events []lifecycle.Event) []write.Effect {
	var all []write.Effect
	for _, e := range events {
		if !e.Warning {
			all = append(all, write.Detail(write.Normal(write.WorkloadRef(wl), e.Reason, e.Message)))
			continue
		}
		all = append(all, write.Warning(write.WorkloadRef(wl), e.Reason, e.Message))
		if len(wl.OwnerReferences) > 0 {
			all = append(all, write.Warning(write.JobRef(wl), e.Reason, e.Message))
		}
	}
	return all
}
