// Package pods keeps each set of gated pods in step with its Workload: it makes the Workload, lifts the gates
// once that is admitted, and deletes the pods and gives the quota back when it no longer is. A set is a plain
// Pod, a pod group, a StatefulSet or one group of a LeaderWorkerSet. No pod is given a finalizer.
package pods

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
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

const gather = 20 * time.Millisecond

// Options configure a Controller.
type Options struct {
	Loop    loop.Options
	Pods    *livepods.Cache
	Dynamic dynamic.Interface
	// LabelKeysToCopy are the labels that a new Workload takes from its pods or their parent.
	LabelKeysToCopy []string
	// Cost and IgnoreUndeclared say what a pod is charged, as they do for admission.
	Cost             cost.Rules
	IgnoreUndeclared bool
	// PodsReady, unless nil, turns on the Workload condition of that name.
	PodsReady *workloadsync.ReadinessTimeouts
	// AfterDeactivated is how long a Pod or a group is kept once the operator has deactivated its Workload. Nil is for ever.
	AfterDeactivated *time.Duration
	// WorkloadCreated is told how long an unedited job waited for its Workload. It may be nil.
	WorkloadCreated func(jobKind string, took time.Duration)
	// Ungated is told of each pod that starts.
	Ungated func(gate string, wl *kueue.Workload)
}

// Controller reconciles sets of gated pods. It sees every pod through that has the gate, also when its kind
// is no longer queued.
type Controller struct {
	opts   Options
	kinds  *registry.Registry
	writes *workloadsync.Store
	loop   *loop.Loop[key]

	workloads cache.Indexer
	queues    kueuelisters.ClusterQueueLister
	pods      cache.SharedIndexInformer
	// parents maps a *gated.ParentKind to its informer, for as long as the kind is queued.
	parents   sync.Map
	successes successes
	readiness *workloadsync.ReadinessReporter

	// leading is false on a follower, whose loop would only collect keys.
	leading atomic.Bool
}

// New returns a Controller. It must be called before the factories start.
func New(kinds *registry.Registry, factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	workloads := factory.Kueue().V1beta2().Workloads().Informer()
	c := &Controller{opts: opts, kinds: kinds, writes: workloadsync.New(factory, kubeFactory, opts.Pods, writes), workloads: workloads.GetIndexer()}
	c.queues = factory.Kueue().V1beta2().ClusterQueues().Lister()
	c.successes.byWorkload = map[types.UID]tally{}
	c.readiness = workloadsync.NewReadinessReporter(opts.PodsReady)
	c.loop = loop.New("pods", opts.Loop, c.sync)
	var err error
	if c.pods, err = newInformer(opts.Dynamic, podResource(), gatedpods.ManagedLabel+"=true", gatedpods.ReadPod, c.podTouched); err != nil {
		return nil, err
	}
	if err := c.pods.AddIndexers(indexBy(func(pod *gatedpods.Pod) (key, bool) { return keyOfPod(pod), pod.Managed() })); err != nil {
		return nil, fmt.Errorf("indexing pods: %w", err)
	}
	if err := workloads.AddIndexers(indexBy(keyOfWorkload)); err != nil {
		return nil, fmt.Errorf("indexing Workloads: %w", err)
	}
	opts.Pods.Watch(c.livePodTouched)
	_, err = loop.Watch(workloads, c.workloadChanged)
	return c, err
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
		c.loop.Run(ctx)
	}
}

func (c *Controller) watchParents(ctx context.Context, kind *gatedpods.ParentKind) {
	selector := workload.QueueLabel
	if c.kinds.ManageUnlabelled {
		selector = ""
	}
	informer, err := newInformer(c.opts.Dynamic, kind.GVR, selector, kind.Read, c.parentTouched)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot watch a kind", "resource", kind.GVR.GroupResource())
		return
	}
	c.parents.Store(kind, informer)
	defer c.parents.Delete(kind)
	informer.RunWithContext(ctx)
}

func (c *Controller) podTouched(pod *gatedpods.Pod) {
	if !pod.Managed() {
		return
	}
	k := keyOfPod(pod)
	// The pod may be deleted before a sync has seen this.
	if k.group && pod.Succeeded() {
		if wl := c.writes.Cached(k.Namespace, k.Name); wl != nil && !workload.Is(wl, workload.Finished) {
			c.successes.note(wl, pod)
		}
	}
	c.loop.Add(k)
}

// livePodTouched looks again at a Workload that may be waiting for its live pods to go. Those need not be members of its set.
func (c *Controller) livePodTouched(pod *live.Pod) {
	if wl := c.writes.Cached(pod.Namespace, pod.Workload().Name); wl != nil && c.leading.Load() {
		// A sync reads the whole set, so events are gathered for a moment.
		if k, ours := keyOfWorkload(wl); ours {
			c.loop.AddAfter(k, gather)
		}
	}
}

func (c *Controller) parentTouched(parent *gatedpods.Parent) {
	if !parent.Marked {
		return
	}
	groups := 1
	if parent.Kind == gatedpods.LeaderWorkerSet {
		groups = min(parent.Replicas, gatedpods.MaxGroups)
	}
	for index := range groups {
		c.loop.Add(key{ObjectName: cache.MetaObjectToName(parent), parent: parent.Kind, index: index})
	}
}

func (c *Controller) workloadChanged(old, cur *kueue.Workload) {
	if !c.leading.Load() {
		return
	}
	c.readiness.WorkloadChanged(old, cur)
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
	}
}
