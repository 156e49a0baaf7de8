package admission

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/generated/informers/externalversions"
)

// source is one kind that the engine reads. Events only say which key to look at: the store runs ahead
// of them, and the engine must never be shown an older version than it has seen.
type source struct {
	store keyed
	fed   map[string]metav1.Object
}

// keyed is the part of an informer's store that a source reads.
type keyed interface {
	GetByKey(key string) (item any, exists bool, err error)
	ListKeys() []string
}

func (c *Controller) newSource(store keyed) *source {
	s := &source{store: store, fed: map[string]metav1.Object{}}
	c.sources = append(c.sources, s)
	return s
}

func (c *Controller) watch(kueue externalversions.SharedInformerFactory, kube informers.SharedInformerFactory) error {
	ours := kueue.Kueue().V1beta2()
	topologies, workloads := ours.Topologies().Informer(), ours.Workloads().Informer()
	c.ground = ground{nodes: c.newSource(nothing{}), pods: c.newSource(nothing{}), topologyStore: topologies.GetStore()}
	for _, informer := range []cache.SharedIndexInformer{
		kube.Core().V1().Namespaces().Informer(),
		kube.Core().V1().LimitRanges().Informer(),
		kube.Node().V1().RuntimeClasses().Informer(),
		ours.ResourceFlavors().Informer(),
		topologies,
		ours.AdmissionChecks().Informer(),
		ours.Cohorts().Informer(),
		kueue.Sluice().V1alpha1().QueuePolicies().Informer(),
		ours.ClusterQueues().Informer(),
		ours.LocalQueues().Informer(),
		workloads,
	} {
		s := c.newSource(informer.GetStore())
		switch informer {
		case topologies:
			c.ground.topologies, s.store = s, nothing{}
		case workloads:
			c.workloads = s
		}
		touched := func(obj any) {
			if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj); err == nil {
				c.change(func() { c.feed(s, key) })
			}
		}
		handlers := cache.ResourceEventHandlerFuncs{AddFunc: touched, UpdateFunc: func(_, cur any) { touched(cur) }, DeleteFunc: touched}
		if _, err := informer.AddEventHandler(handlers); err != nil {
			return fmt.Errorf("watching for the engine: %w", err)
		}
	}
	return nil
}

// feed shows the engine what the store has under key.
func (c *Controller) feed(s *source, key string) {
	item, _, _ := s.store.GetByKey(key) // An informer's store never fails.
	cur, _ := item.(metav1.Object)
	old := s.fed[key]
	if old == cur {
		return
	}
	if old != nil && (cur == nil || cur.GetUID() != old.GetUID()) {
		c.engine.Forget(old)
		delete(s.fed, key)
	}
	if cur != nil {
		c.engine.Observe(cur)
		s.fed[key] = cur
	}
}

// CatchUp makes the engine as fresh as the informers' stores, however far the handlers lag.
func (c *Controller) CatchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sources {
		c.feedAll(s)
	}
}

func (c *Controller) feedAll(s *source) {
	for key := range s.fed {
		c.feed(s, key)
	}
	for _, key := range s.store.ListKeys() {
		c.feed(s, key)
	}
}
