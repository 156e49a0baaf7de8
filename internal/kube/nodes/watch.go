// Package nodes caches what placement by topology needs of the cluster: every node, and every foreign pod that
// has not ended. Package livepods has the others. It does so on every replica, only while a Topology exists, and keeps little of each object.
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

var foreignPods = metav1.ListOptions{LabelSelector: "!" + workload.PodSetLabel, FieldSelector: livepods.NotEnded}

// Caches are those of one stretch of time in which a Topology exists.
type Caches struct {
	// Nodes has objects of type *placement.Node, and Pods of type *Pod.
	Nodes, Pods cache.SharedIndexInformer
	life        context.Context
}

func newCaches(client kubernetes.Interface) (*Caches, error) {
	fresh := func(selection metav1.ListOptions) func(*metav1.ListOptions) {
		return func(opts *metav1.ListOptions) {
			opts.LabelSelector, opts.FieldSelector = selection.LabelSelector, selection.FieldSelector
			// Nothing may be placed by what a lagging API server remembers.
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

// Named returns the nodes that have a hostname label, which are seldom more than one.
func (c *Caches) Named(hostname string) []*placement.Node {
	return loop.Indexed[*placement.Node](c.Nodes.GetIndexer(), byHostname, hostname)
}

// Watch runs Caches for as long as a Topology exists.
type Watch struct {
	client     kubernetes.Interface
	topologies cache.Store
	// stirred says that a Topology came or went.
	stirred chan struct{}

	mu sync.Mutex
	// synced is nil unless there are Caches that have been read in full. Each change of it closes changed.
	synced  *Caches
	changed chan struct{}
}

// NewWatch returns a Watch. The informer of Topologies must not have been started.
func NewWatch(client kubernetes.Interface, topologies cache.SharedIndexInformer) (*Watch, error) {
	w := &Watch{client: client, topologies: topologies.GetStore(), stirred: make(chan struct{}, 1), changed: make(chan struct{})}
	return w, loop.WatchEach(topologies, func(*kueue.Topology) {
		select {
		case w.stirred <- struct{}{}:
		default:
		}
	})
}

func (w *Watch) wanted() bool { return len(w.topologies.ListKeys()) > 0 }

// await reports whether Topologies came to exist, or not to, before ctx ended.
func (w *Watch) await(ctx context.Context, exist bool) bool {
	for w.wanted() != exist && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-w.stirred:
		}
	}
	return ctx.Err() == nil
}

// Run works until ctx ends. Caches that have synced are given to feed before anyone else sees them, and feed
// is given nil when they end.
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
	if err = feed(c); err == nil {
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
	close(w.changed)
	w.synced, w.changed = c, make(chan struct{})
}

// Current returns the Caches, or nil if there are none that have synced. The channel is closed once that changes.
func (w *Watch) Current() (*Caches, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.synced, w.changed
}

// CatchUp returns once the Caches are as fresh as a live read made after the call, which the Topologies must
// be already. If their first read takes longer than patience, the queues that need no nodes go on without.
func (w *Watch) CatchUp(ctx context.Context, client metadata.Interface, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ctx.Err() == nil; {
		switch c, changed := w.Current(); {
		case c != nil:
			if err := c.catchUp(ctx, client); c.life.Err() == nil {
				return err
			}
			<-changed
		case !w.wanted():
			return nil
		case time.Now().After(deadline):
			klog.FromContext(ctx).Error(nil, "Nodes and pods have not been read yet, and until then every Topology counts as missing")
			return nil
		default:
			select {
			case <-changed:
			case <-time.After(time.Second):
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
