package admission

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/nodes"
)

// placementSources are the sources that placement reads. They are empty unless nodes and pods have been read in full: to
// the engine, a Topology does not exist until then.
type placementSources struct {
	nodes, pods, topologies *source
	topologyStore           cache.Store
}

// FeedNodes shows the engine the Topologies together with caches that have synced or, given nil, none of them.
func (c *Controller) FeedNodes(caches *nodes.Caches) (err error) {
	g := c.placement
	var nodeStore, podStore, topologyStore keyed = emptyStore{}, emptyStore{}, emptyStore{}
	if caches != nil {
		nodeStore, podStore, topologyStore = caches.Nodes.GetStore(), podUsages{caches.Pods.GetStore()}, g.topologyStore
		err = errors.Join(
			watchChanges(c, g.nodes, caches.Nodes, (*placement.Node).Equal),
			watchChanges(c, g.pods, caches.Pods, func(old, cur *nodes.Pod) bool { return old.Usage == cur.Usage }),
		)
	}
	c.change(func() {
		g.nodes.store, g.pods.store, g.topologies.store = nodeStore, podStore, topologyStore
		for _, s := range []*source{g.nodes, g.pods, g.topologies} {
			c.feedAll(s)
		}
	})
	return err
}

// watchChanges spares the engine, and its lock, the updates that mean nothing to it, such as heartbeats.
func watchChanges[T any](c *Controller, s *source, informer cache.SharedInformer, same func(old, cur *T) bool) error {
	_, err := loop.Watch(informer, func(old, cur *T) {
		if old != nil && cur != nil && same(old, cur) {
			return
		}
		if cur == nil {
			cur = old
		}
		c.change(func() { c.feed(s, cache.MetaObjectToName(any(cur).(metav1.Object)).String()) })
	})
	return err
}

// podUsages is a store of pods, as the engine sees them.
type podUsages struct{ cache.Store }

func (u podUsages) GetByKey(key string) (item any, exists bool, err error) {
	item, _, err = u.Store.GetByKey(key)
	if pod, _ := item.(*nodes.Pod); pod != nil && pod.Usage != nil {
		return pod.Usage, true, err
	}
	return nil, false, err
}

type emptyStore struct{}

func (emptyStore) GetByKey(string) (item any, exists bool, err error) { return nil, false, nil }
func (emptyStore) ListKeys() []string                                 { return nil }
