// Package pods keeps each set of gated pods in step with its Workload: it makes the Workload, lifts the gates
// once that is admitted, and deletes the pods and gives the quota back when it no longer is. A set is a plain
// Pod, a pod group, a StatefulSet or one group of a LeaderWorkerSet. No pod is given a finalizer.
//
// A sync gathers facts (sync.go), decides on plans in pure functions (from decide.go on), and carries those out (steps.go).
package pods

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// Options configure a Controller. Their AfterDeactivated applies only to a Pod or a group.
type Options struct {
	workloadsync.Options
	Loop    loop.Options
	Dynamic dynamic.Interface
	// Metadata patches pods, since its replies cost the API server and us far less than JSON.
	Metadata metadata.Interface
	// Cost and IgnoreUndeclared say what a pod is charged, as they do for admission.
	Cost             func() cost.Rules
	IgnoreUndeclared bool
	// Ungated is told of each pod that starts.
	Ungated    func(gate string, wl *kueue.Workload)
	PlaceFirst PlaceFirst
}

// Controller reconciles sets of gated pods. It looks after every pod that has the gate until it ends, even if its kind
// is no longer queued.
type Controller struct {
	opts   Options
	kinds  *registry.Registry
	runner *workloadsync.Runner[key]
	loop   *loop.Loop[key]

	workloads cache.Indexer
	queues    kueuelisters.ClusterQueueLister
	pods      cache.SharedIndexInformer
	// parents maps a *gatedpods.ParentKind to its informer, for as long as the kind is queued.
	parents   sync.Map
	successes successes
	// inDoubt maps a key to the startPods of the writes whose outcome is unknown. Only the sync of that key uses it.
	inDoubt sync.Map

	// leading is false on a follower, whose loop would only collect keys.
	leading atomic.Bool
	// leadingSince is set before the loop runs.
	leadingSince time.Time
}

// New returns a Controller. It must be called before the factories start.
func New(kinds *registry.Registry, factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	ours := factory.Kueue().V1beta2()
	workloads := ours.Workloads().Informer()
	c := &Controller{opts: opts, kinds: kinds, workloads: workloads.GetIndexer(), queues: ours.ClusterQueues().Lister()}
	c.successes.byWorkload, c.successes.exits = map[types.UID]succeededPods{}, map[types.UID]cleanExits{}
	c.loop = loop.New("pods", opts.Loop, c.sync)
	var runnerErr, podErr error
	c.runner, runnerErr = workloadsync.NewRunner(c.loop, factory, kubeFactory, writes, opts.Options)
	c.pods, podErr = newInformer(opts.Dynamic, podResource, gatedpods.ManagedLabel+"=true", gatedpods.ReadPod, c.podChanged)
	opts.Pods.WatchChanges(c.livePodTouched)
	_, workloadErr := loop.Watch(workloads, c.workloadChanged)
	_, classErr := loop.Watch(ours.WorkloadPriorityClasses().Informer(), func(old, _ *kueue.WorkloadPriorityClass) { c.classChanged(old == nil) })
	_, podClassErr := loop.Watch(kubeFactory.Scheduling().V1().PriorityClasses().Informer(), func(old, _ *schedulingv1.PriorityClass) { c.classChanged(old == nil) })
	return c, errors.Join(runnerErr, podErr, workloadErr, classErr, podClassErr,
		c.pods.AddIndexers(cache.Indexers{bySet: indexPod}), workloads.AddIndexers(cache.Indexers{bySet: indexWorkload}))
}

// Run syncs sets until ctx ends, and returns once its workers have. Only the leader caches pods.
func (c *Controller) Run(ctx context.Context) {
	c.leading.Store(true)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.pods.RunWithContext(ctx) })
	for _, kind := range []*gatedpods.ParentKind{gatedpods.StatefulSet, gatedpods.LeaderWorkerSet} {
		running.Go(func() {
			c.kinds.While(ctx, kind.GVK.GroupKind(), func(ctx context.Context) { c.watchParents(ctx, kind) })
		})
	}
	for _, obj := range c.workloads.List() {
		c.workloadChanged(nil, obj.(*kueue.Workload))
	}
	if cache.WaitForCacheSync(ctx.Done(), c.pods.HasSynced) {
		c.leadingSince = c.opts.Clock.Now()
		c.loop.Run(ctx)
	}
}

func (c *Controller) watchParents(ctx context.Context, kind *gatedpods.ParentKind) {
	selector := workload.QueueLabel
	if c.kinds.ManageUnlabelled {
		selector = ""
	}
	informer, err := newInformer(c.opts.Dynamic, kind.GVR, selector, kind.Read, c.parentChanged)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot watch a kind", "resource", kind.GVR.GroupResource())
		return
	}
	c.parents.Store(kind, informer)
	defer c.parents.Delete(kind)
	informer.RunWithContext(ctx)
}

// podChanged passes over the updates that would not change a decision, since a sync reads the whole set. A sync may be
// waiting to see the result of one of our own writes, so that is never passed over.
func (c *Controller) podChanged(old, cur *gatedpods.Pod) {
	if old != nil && cur != nil && !cur.DiffersFrom(old) && !c.runner.Writer.Outdated(old) {
		return
	}
	c.podTouched(old)
	c.podTouched(cur)
}

// podTouched asks for a sync of the set of a pod, which may be nil.
func (c *Controller) podTouched(pod *gatedpods.Pod) {
	if pod == nil || !pod.Managed() {
		return
	}
	k := keyOfPod(pod)
	// The pod may be deleted before a sync has seen this.
	if k.group && (pod.Succeeded() || pod.ExitedCleanly()) {
		if wl := c.runner.Cached(k.Namespace, k.Name); wl != nil && !workload.Is(wl, workload.Finished) {
			c.successes.note(wl, pod)
		}
	}
	c.loop.AddAfter(k, livepods.BatchTime(c.sizeOfSet(k, pod)))
}

// sizeOfSet returns about how many pods are in the set of a pod.
func (c *Controller) sizeOfSet(k key, pod *gatedpods.Pod) int {
	if parent := c.cachedParent(k); parent != nil {
		return workload.PodsIn(parent.PodSets)
	}
	return pod.Total()
}

// livePodTouched looks again at a Workload that may be waiting for its live pods to go. Those need not be members of its set.
func (c *Controller) livePodTouched(pod *live.Pod) {
	if wl := c.opts.Pods.WorkloadOf(pod); wl != nil && c.leading.Load() {
		if k, ours := keyOfWorkload(wl); ours {
			c.loop.AddAfter(k, livepods.BatchTime(workload.PodsIn(wl.Spec.PodSets)))
		}
	}
}

func (c *Controller) parentChanged(old, cur *gatedpods.Parent) {
	if old == nil || cur == nil || cur.DiffersFrom(old) {
		c.parentTouched(old)
		c.parentTouched(cur)
	}
}

// parentTouched asks for a sync of every set of a parent, which may be nil.
func (c *Controller) parentTouched(parent *gatedpods.Parent) {
	if parent == nil || !parent.Marked {
		return
	}
	groups := 1
	if parent.Kind == gatedpods.LeaderWorkerSet {
		groups = min(parent.Replicas, gatedpods.MaxGroups)
		// A rollout may have made groups beyond the replicas.
		for _, wl := range loop.Indexed[*kueue.Workload](c.workloads, bySet, groupsOf(cache.MetaObjectToName(parent))) {
			k, _ := keyOfWorkload(wl)
			c.loop.Add(k)
		}
	}
	for index := range groups {
		c.loop.Add(key{ObjectName: cache.MetaObjectToName(parent), parent: parent.Kind, index: index})
	}
}

func (c *Controller) workloadChanged(old, cur *kueue.Workload) {
	if !c.leading.Load() {
		return
	}
	c.runner.WorkloadChanged(old, cur)
	if old != nil && (cur == nil || cur.UID != old.UID) {
		c.successes.forget(old)
	}
	for _, wl := range []*kueue.Workload{old, cur} {
		if wl == nil {
			continue
		}
		if k, ours := keyOfWorkload(wl); ours {
			c.loop.Add(k)
		}
		for _, pod := range loop.Indexed[*gatedpods.Pod](c.pods.GetIndexer(), bySet, adopting(wl.Namespace, wl.Name)) {
			c.loop.Add(keyOfPod(pod))
		}
	}
}

// classChanged looks at every set again when a priority class is created, which is rare, since any may be waiting for it.
func (c *Controller) classChanged(created bool) {
	if !created || !c.leading.Load() {
		return
	}
	for _, pod := range c.pods.GetStore().List() {
		c.podTouched(pod.(*gatedpods.Pod))
	}
	for _, informer := range c.parents.Range {
		for _, parent := range informer.(cache.SharedIndexInformer).GetStore().List() {
			c.parentTouched(parent.(*gatedpods.Parent))
		}
	}
}
