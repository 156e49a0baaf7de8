// Package workloads takes a Workload through its life between the decisions of admission and the work
// of its job's controller: admission checks, stopped queues, time limits, backoff, deactivation,
// priority classes and retention. Each write and each deadline follows from stored objects alone, so a
// restart loses nothing.
package workloads

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Options configure a Controller.
type Options struct {
	Loop loop.Options
	Pods *livepods.Cache
	// PodsReady limits how long pods may be not ready. If nil, there is no limit.
	PodsReady *PodsReady
	// AfterFinished is how long a finished Workload is kept. If nil, it is never deleted.
	AfterFinished *time.Duration
}

// PodsReady says when a Workload whose pods are not ready is evicted, and when it may try again.
type PodsReady struct {
	// Timeout runs from admission until the pods are first ready.
	Timeout time.Duration
	// RecoveryTimeout runs while pods that were ready are not. Zero means no limit.
	RecoveryTimeout time.Duration
	// BackoffBase is the first wait. Each later one is twice as long, up to BackoffMax.
	BackoffBase, BackoffMax time.Duration
	// BackoffLimit is how often a Workload may try again before it is deactivated. If nil, always.
	BackoffLimit *int32
}

// Controller writes the steps of Workloads.
type Controller struct {
	opts        Options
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
		opts: opts, writes: writes, classClient: classes,
		workloads:       api.Workloads().Lister(),
		localQueues:     api.LocalQueues().Lister(),
		clusterQueues:   api.ClusterQueues().Lister(),
		classes:         api.WorkloadPriorityClasses().Lister(),
		workloadIndex:   api.Workloads().Informer().GetIndexer(),
		localQueueIndex: api.LocalQueues().Informer().GetIndexer(),
	}
	c.loop = loop.New("workloads", opts.Loop, c.sync)
	c.classLoop = loop.New("priority-classes", loop.Options{Metrics: opts.Loop.Metrics}, c.syncClass)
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
	s := next(wl, c.gather(wl), c.opts)
	var err, stopErr error
	if s.stopPods != "" {
		_, stopErr = c.opts.Pods.Stop(ctx, c.writes.Writer, wl, s.stopPods, func() error { return c.writes.ConfirmVersion(ctx, wl) })
	}
	switch s.action {
	case writeStatus:
		_, err = c.writes.Status(ctx, wl, s.want, effects(wl, s.events)...)
	case writeSpec:
		_, err = c.writes.Update(ctx, wl, s.want)
	case remove:
		err = c.writes.Delete(ctx, wl, effects(wl, s.events)...)
	}
	if !s.deadline.IsZero() {
		c.loop.AddAfter(key, time.Until(s.deadline))
	}
	return cmp.Or(err, stopErr)
}

// mindsPods reports whether the next step of wl depends on its live pods. Otherwise its job's controller sees to them.
func mindsPods(wl *kueue.Workload) bool {
	return wl.Status.Admission != nil && (workload.Is(wl, workload.Finished) || wl.DeletionTimestamp != nil || workload.Ownerless(wl))
}

func (c *Controller) gather(wl *kueue.Workload) (f facts) {
	f.now, f.podsLeft = time.Now(), mindsPods(wl) && c.opts.Pods.AnyLive(wl)
	if workload.Is(wl, workload.Finished) {
		return f
	}
	f.localQueue, _ = c.localQueues.LocalQueues(wl.Namespace).Get(wl.Spec.QueueName)
	if workload.HasQuota(wl) {
		f.clusterQueue, _ = c.clusterQueues.Get(wl.Status.Admission.ClusterQueue)
	} else if f.localQueue != nil {
		f.clusterQueue, _ = c.clusterQueues.Get(f.localQueue.Spec.ClusterQueue)
	}
	if name := className(wl); name != "" {
		f.class, _ = c.classes.Get(name)
	}
	return f
}

func effects(wl *kueue.Workload, events []event) []write.Effect {
	var all []write.Effect
	for _, e := range events {
		if !e.warning {
			all = append(all, write.Detail(write.Normal(write.WorkloadRef(wl), e.reason, e.message)))
			continue
		}
		all = append(all, write.Warning(write.WorkloadRef(wl), e.reason, e.message))
		if len(wl.OwnerReferences) > 0 {
			all = append(all, write.Warning(write.JobRef(wl), e.reason, e.message))
		}
	}
	return all
}
