// Package nodes caches what placement by topology needs of the cluster: every node, and every bound pod that has not ended and that no Workload
// has started. Package livepods caches the other pods. The caches run on every replica, but only while a Topology exists, and keep only a
// few fields of each object.
package nodes

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/kube/leader"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/workload"
)

const byHostname = "hostname"

// A pod takes no room until it is bound.
var foreignPods = metav1.ListOptions{LabelSelector: "!" + workload.PodSetLabel, FieldSelector: livepods.NotEnded + ",spec.nodeName!="}

// Caches are the informers of one period in which a Topology exists. The next period gets new ones.
type Caches struct {
	// Nodes has objects of type *placement.Node, and Pods of type *Pod.
	Nodes, Pods cache.SharedIndexInformer
	life        context.Context
}

func newCaches(client kubernetes.Interface) (*Caches, error) {
	fresh := func(selection metav1.ListOptions) func(*metav1.ListOptions) {
		return func(opts *metav1.ListOptions) {
			opts.LabelSelector, opts.FieldSelector = selection.LabelSelector, selection.FieldSelector
			// Version 0 would allow a stale list from a lagging API server, and pods would be placed on nodes that are full.
			if opts.ResourceVersion == "0" {
				opts.ResourceVersion = ""
			}
		}
	}
	c := &Caches{
		Nodes: coreinformers.NewFilteredNodeInformer(client, 0, cache.Indexers{byHostname: func(obj any) ([]string, error) {
			return []string{obj.(*placement.Node).Hostname()}, nil
		}}, fresh(metav1.ListOptions{})),
		Pods: coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, nil, fresh(foreignPods)),
	}
	return c, errors.Join(c.Nodes.SetTransform(trimmer(c.Nodes.GetStore(), trimNode)), c.Pods.SetTransform(trimmer(c.Pods.GetStore(), trimPod)))
}

// Named returns the nodes whose hostname label has that value. There is seldom more than one.
func (c *Caches) Named(hostname string) []*placement.Node {
	return loop.Indexed[*placement.Node](c.Nodes.GetIndexer(), byHostname, hostname)
}

// Watch runs Caches for as long as a Topology exists.
type Watch struct {
	client     kubernetes.Interface
	topologies cache.Store

	// mu guards the fields below. Each channel is closed and replaced in order to wake all who wait on it.
	mu sync.Mutex
	// synced is nil unless there are Caches that have been read in full.
	synced                       *Caches
	syncedChanged, topologyEvent chan struct{}
}

// NewWatch returns a Watch. The informer of Topologies must not have been started.
func NewWatch(client kubernetes.Interface, topologies cache.SharedIndexInformer) (*Watch, error) {
	w := &Watch{client: client, topologies: topologies.GetStore(), syncedChanged: make(chan struct{}), topologyEvent: make(chan struct{})}
	return w, loop.WatchEach(topologies, func(*kueue.Topology) {
		w.mu.Lock()
		defer w.mu.Unlock()
		close(w.topologyEvent)
		w.topologyEvent = make(chan struct{})
	})
}

// wanted reports whether a Topology exists. The channel is closed once the answer may have changed.
func (w *Watch) wanted() (bool, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.topologies.ListKeys()) > 0, w.topologyEvent
}

// await waits until a Topology exists or, if exist is false, until none does. It returns false if ctx ends first.
func (w *Watch) await(ctx context.Context, exist bool) bool {
	for wanted, event := w.wanted(); wanted != exist && ctx.Err() == nil; wanted, event = w.wanted() {
		select {
		case <-ctx.Done():
		case <-event:
		}
	}
	return ctx.Err() == nil
}

// Run works until ctx ends. It calls feed with each set of Caches once that has synced and before Current returns it, and with nil when it
// has stopped.
func (w *Watch) Run(ctx context.Context, feed func(*Caches) error) {
	for w.await(ctx, true) {
		if err := w.runCaches(ctx, feed); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot watch nodes and pods, so nothing is placed by topology")
			w.await(ctx, false)
		}
	}
}

func (w *Watch) runCaches(ctx context.Context, feed func(*Caches) error) error {
	c, err := newCaches(w.client)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.life = ctx
	running.Go(func() { c.Nodes.RunWithContext(ctx) })
	running.Go(func() { c.Pods.RunWithContext(ctx) })
	running.Go(func() { w.await(ctx, false); cancel() })
	if !cache.WaitForCacheSync(ctx.Done(), c.Nodes.HasSynced, c.Pods.HasSynced) {
		return nil
	}
	err = feed(c)
	if err == nil {
		klog.FromContext(ctx).Info("Watching nodes and pods, since a Topology exists")
		w.publish(c)
		<-ctx.Done()
		w.publish(nil)
	} else if ctx.Err() != nil {
		// Informers that have just stopped take no handlers.
		err = nil
	}
	return errors.Join(err, feed(nil))
}

func (w *Watch) publish(c *Caches) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.syncedChanged)
	w.synced, w.syncedChanged = c, make(chan struct{})
}

// Current returns the Caches, or nil if there are none that have synced. The channel is closed once that changes.
func (w *Watch) Current() (*Caches, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.synced, w.syncedChanged
}

// CatchUp returns once the Caches are as fresh as a live read made after the call. The cache of Topologies must be that fresh
// already. If the first sync takes longer than timeout, it returns nil too, so that queues that need no nodes can go on.
func (w *Watch) CatchUp(ctx context.Context, client metadata.Interface, timeout time.Duration) error {
	for deadline := time.Now().Add(timeout); ctx.Err() == nil; {
		c, changed := w.Current()
		switch wanted, event := w.wanted(); {
		case c != nil:
			if err := c.catchUp(ctx, client); c.life.Err() == nil {
				return err
			}
			<-changed
		case !wanted:
			return nil
		case !time.Now().Before(deadline):
			klog.FromContext(ctx).Error(nil, "Nodes and pods have not been read yet, and until then every Topology counts as missing")
			return nil
		default:
			select {
			case <-changed:
			case <-event:
			case <-time.After(time.Until(deadline)):
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

func (c *Caches) catchUp(ctx context.Context, client metadata.Interface) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	core := corev1.SchemeGroupVersion
	return errors.Join(
		leader.CatchUp(ctx, client, core.WithResource("nodes"), c.Nodes.GetStore()),
		leader.CatchUpSelected(ctx, client, core.WithResource("pods"), foreignPods, c.Pods.GetStore()),
	)
}
