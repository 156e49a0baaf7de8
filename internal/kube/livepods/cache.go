// Package livepods is the one cache of the pods that were started under a Workload and have not ended. It runs on every
// replica, keeps little of each pod, and serves charging, readiness, placement and why alike. The pods and
// failurerecovery controllers have caches of their own, because they need pods that have ended.
package livepods

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/leader"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

// NotEnded is the field selector for the pods that have neither succeeded nor failed.
const NotEnded = "status.phase!=" + string(corev1.PodSucceeded) + ",status.phase!=" + string(corev1.PodFailed)

const (
	byWorkload          = "workload"
	workloadsRemembered = 1 << 14
)

var (
	podResource = corev1.SchemeGroupVersion.WithResource("pods")
	selection   = metav1.ListOptions{LabelSelector: workload.PodSetLabel, FieldSelector: NotEnded}
)

// Cache has objects of type *live.Pod.
type Cache struct {
	clock    clock.PassiveClock
	client   kubernetes.Interface
	metadata metadata.Interface
	informer cache.SharedIndexInformer
	// workloads is the cache of Workloads.
	workloads cache.Indexer
	// watchers are told of each pod that changes or is written off.
	watchers []func(*live.Pod)
	// changeWatchers are not told of a version that is like the last.
	changeWatchers []func(*live.Pod)
	// timers notify the watchers of a pod at a deadline, since no event of the informer marks that.
	timers *loop.Loop[cache.ObjectName]
	// progress maps the UID of a Workload to its stopProgress. Forgetting one only makes its wait begin again.
	progress *lru.Cache
	// deletions maps the name of a Workload to when one of its pods was last deleted. Forgetting one costs a request.
	deletions *lru.Cache
}

// New returns a Cache that has not been started. Nor may the informer of Workloads have been.
func New(client kubernetes.Interface, meta metadata.Interface, workloads cache.SharedIndexInformer, clock clock.WithTicker) (*Cache, error) {
	indexers := cache.Indexers{byWorkload: func(obj any) ([]string, error) { return []string{obj.(*live.Pod).Workload().String()}, nil }}
	c := &Cache{clock: clock, client: client, metadata: meta, workloads: workloads.GetIndexer(), progress: lru.New(workloadsRemembered), deletions: lru.New(workloadsRemembered)}
	c.informer = coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, indexers, func(opts *metav1.ListOptions) {
		opts.LabelSelector, opts.FieldSelector = selection.LabelSelector, selection.FieldSelector
		// Version 0 may be answered from the cache of a lagging API server, by which nothing may be charged or freed.
		if opts.ResourceVersion == "0" {
			opts.ResourceVersion = ""
		}
	})
	c.timers = loop.New("pod-timers", loop.Options{Clock: clock}, c.checkDeadline)
	_, err := loop.Watch(c.informer, c.changed)
	return c, errors.Join(err, c.informer.SetTransform(trim), workloads.AddIndexers(cache.Indexers{byChain: indexChain}))
}

func trim(obj any) (any, error) {
	if whole, isWhole := obj.(*corev1.Pod); isWhole {
		return live.NewPod(whole), nil
	}
	return obj, nil
}

// Watch calls touched whenever a pod comes, changes, goes or is written off. The pod only says where to look, since
// the cache may be ahead of it. Watch must be called before Run, and touched may be called on several goroutines.
func (c *Cache) Watch(touched func(*live.Pod)) { c.watchers = append(c.watchers, touched) }

// WatchChanges is Watch without the versions that are new only in what the cache does not keep. It suits a watcher that
// looks at all pods of the Workload for each call.
func (c *Cache) WatchChanges(touched func(*live.Pod)) {
	c.changeWatchers = append(c.changeWatchers, touched)
}

// BatchTime returns for how long the events of so many pods are collected before a sync that reads them all. It grows
// with their number, so that those syncs take a small share of a core whatever the size of the job.
func BatchTime(pods int) time.Duration {
	return min(time.Duration(max(pods-1, 0))*50*time.Microsecond, 500*time.Millisecond)
}

func (c *Cache) notify(pod *live.Pod) {
	tell(c.watchers, pod)
	tell(c.changeWatchers, pod)
}

func tell(watchers []func(*live.Pod), pod *live.Pod) {
	for _, touched := range watchers {
		touched(pod)
	}
}

func (c *Cache) changed(old, cur *live.Pod) {
	c.noteDeletion(cmp.Or(cur, old))
	if old != nil && (cur == nil || cur.Workload() != old.Workload()) {
		c.notify(old)
	}
	if cur == nil {
		return
	}
	if old != nil && cur.Like(old) {
		tell(c.watchers, cur)
		return
	}
	c.notify(cur)
	if cur.Terminating() {
		c.timers.Add(cache.MetaObjectToName(cur))
	}
}

// checkDeadline notifies the watchers of a pod. For a terminating pod that still counts, it waits until that is written off.
func (c *Cache) checkDeadline(_ context.Context, name cache.ObjectName) error {
	pod := loop.Cached[live.Pod](c.informer.GetStore(), name)
	if pod == nil {
		return nil
	}
	if now := c.clock.Now(); pod.Terminating() && pod.Live(now) {
		c.timers.AddAfter(name, live.WrittenOff(&pod.ObjectMeta).Sub(now))
	} else {
		c.notify(pod)
	}
	return nil
}

// Run fills the cache until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { c.informer.RunWithContext(ctx) })
	c.timers.Run(ctx)
	running.Wait()
}

// AwaitSync reports whether the pods were read in full before ctx ended.
func (c *Cache) AwaitSync(ctx context.Context) bool {
	return cache.IsDone(c.informer.HasSyncedChecker()) || cache.WaitFor(ctx, "", c.informer.HasSyncedChecker())
}

// CatchUp returns once the cache, which must have synced, is as fresh as a live read made after the call.
func (c *Cache) CatchUp(ctx context.Context) error {
	return leader.CatchUpSelected(ctx, c.metadata, podResource, selection, c.informer.GetStore())
}

// Store has all cached pods, live or not.
func (c *Cache) Store() cache.Store { return c.informer.GetStore() }

// Started returns the pods of a Workload that have not ended, in no order. They may be gated or written off.
func (c *Cache) Started(wl *kueue.Workload) []*live.Pod {
	if !workload.HasPods(wl) {
		return nil
	}
	return loop.Indexed[*live.Pod](c.informer.GetIndexer(), byWorkload, nameOf(wl).String())
}

// Live returns the pods that a Workload is charged for now, in no order.
func (c *Cache) Live(wl *kueue.Workload) []*live.Pod {
	now := c.clock.Now()
	return slices.DeleteFunc(c.Started(wl), func(pod *live.Pod) bool { return !pod.Live(now) })
}

// AnyLive reports whether a Workload is charged for any pod now.
func (c *Cache) AnyLive(wl *kueue.Workload) bool { return len(c.Live(wl)) > 0 }
