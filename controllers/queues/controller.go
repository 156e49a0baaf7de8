// Package queues shows what the engine knows in the status of ClusterQueues, LocalQueues, Cohorts and
// QueuePolicies, and keeps ClusterQueues, ResourceFlavors, Topologies and AdmissionChecks from vanishing while
// they are in use. A new or edited object is written at once. Changes of counts and usage are collected and written
// once a second, or less often under load.
package queues

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	sluiceclient "github.com/sluice/sluice/generated/clientset/versioned/typed/sluice/v1alpha1"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// Engine is the owner of the engine. By the time Run is called it must know all that is stored.
type Engine interface {
	// View calls read, during which the engine does not change.
	View(read func(engine.View))
}

// Options configure a Controller.
type Options struct {
	// Loop tunes the workers. Its clock is the whole controller's.
	Loop loop.Options
}

type kind string

const (
	clusterQueue kind = "ClusterQueue"
	localQueue   kind = "LocalQueue"
	cohort       kind = "Cohort"
	flavor       kind = "ResourceFlavor"
	topology     kind = "Topology"
	check        kind = "AdmissionCheck"
	policy       kind = "QueuePolicy"
)

type key struct {
	kind kind
	types.NamespacedName
}

func clusterKey(kind kind, name string) key { return key{kind, types.NamespacedName{Name: name}} }

// Controller writes the status and finalizers of queues and of what they list.
type Controller struct {
	writer       *write.Writer
	client       kueueclient.KueueV1beta2Interface
	policyClient sluiceclient.QueuePolicyInterface
	engine       Engine
	clock        clock.PassiveClock

	clusterQueues listers.ClusterQueueLister
	flavors       listers.ResourceFlavorLister
	informers     map[kind]cache.SharedIndexInformer

	// Edits have a loop of their own, so that they do not wait behind the counts of every busy queue.
	edits, counts *loop.Loop[key]
	// flushes has one key, which is the timer that hands the due keys to counts. Only its worker uses flushed.
	flushes *loop.Loop[string]
	flushed time.Time
	// mu guards due, the objects whose status may be out of date.
	mu  sync.Mutex
	due sets.Set[key]
	// running is false on a follower, whose loops would otherwise collect keys for ever.
	running atomic.Bool
}

// New returns a Controller that watches the informers of factory, which must not have been started.
func New(factory informers.SharedInformerFactory, writer *write.Writer, client versioned.Interface, owner Engine, opts Options) (*Controller, error) {
	api := factory.Kueue().V1beta2()
	c := &Controller{
		writer: writer, client: client.KueueV1beta2(), policyClient: client.SluiceV1alpha1().QueuePolicies(), engine: owner,
		clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}), due: sets.New[key](),
		clusterQueues: api.ClusterQueues().Lister(),
		flavors:       api.ResourceFlavors().Lister(),
		informers: map[kind]cache.SharedIndexInformer{
			clusterQueue: api.ClusterQueues().Informer(),
			localQueue:   api.LocalQueues().Informer(),
			cohort:       api.Cohorts().Informer(),
			flavor:       api.ResourceFlavors().Informer(),
			topology:     api.Topologies().Informer(),
			check:        api.AdmissionChecks().Informer(),
			policy:       factory.Sluice().V1alpha1().QueuePolicies().Informer(),
		},
	}
	c.edits = loop.New("queue-edits", opts.Loop, c.sync)
	c.counts = loop.New("queue-counts", opts.Loop, c.sync)
	c.flushes = loop.New("queue-flushes", loop.Options{Clock: opts.Loop.Clock}, c.flush)
	_, err := loop.Watch(c.informers[clusterQueue], c.clusterQueueChanged)
	_, flavorErr := loop.Watch(c.informers[flavor], c.flavorChanged)
	err = errors.Join(err, flavorErr)
	for kind, informer := range c.informers {
		_, failure := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { c.edited(keyOf(kind, obj)) },
			UpdateFunc: func(old, cur any) {
				if a, b := old.(metav1.Object), cur.(metav1.Object); !sameSpec(a, b) || !slices.Equal(a.GetFinalizers(), b.GetFinalizers()) {
					c.edited(keyOf(kind, cur))
				} else if c.running.Load() {
					// The status has changed. A sync that saw the older copy may have found nothing to write, and the
					// engine would not name the object again.
					c.markDue(keyOf(kind, cur))
				}
			},
		})
		err = errors.Join(err, failure)
	}
	return c, err
}

// clusterQueueChanged looks again at the policy of a ClusterQueue, and at what it may have stopped listing.
func (c *Controller) clusterQueueChanged(old, cur *kueue.ClusterQueue) {
	if old != nil && cur != nil && sameSpec(old, cur) {
		return
	}
	c.edited(clusterKey(policy, cmp.Or(old, cur).Name))
	if old == nil {
		return
	}
	for _, name := range flavorsOf(old) {
		c.edited(clusterKey(flavor, name))
	}
	for _, name := range checksOf(old) {
		c.edited(clusterKey(check, name))
	}
}

// flavorChanged looks again at a Topology that a flavor may have stopped naming.
func (c *Controller) flavorChanged(old, _ *kueue.ResourceFlavor) {
	if old != nil && old.Spec.TopologyName != "" {
		c.edited(clusterKey(topology, old.Spec.TopologyName))
	}
}

func (c *Controller) edited(k key) {
	if c.running.Load() {
		c.edits.Add(k)
	}
}

// Run works until ctx ends. The informers must have synced.
func (c *Controller) Run(ctx context.Context) {
	c.running.Store(true)
	for kind, informer := range c.informers {
		for _, obj := range informer.GetStore().List() {
			c.counts.Add(keyOf(kind, obj))
		}
	}
	var loops sync.WaitGroup
	loops.Go(func() { c.edits.Run(ctx) })
	loops.Go(func() { c.counts.Run(ctx) })
	c.flushes.Run(ctx)
	loops.Wait()
}

func keyOf(kind kind, obj any) key {
	meta := obj.(metav1.Object)
	return key{kind, types.NamespacedName{Namespace: meta.GetNamespace(), Name: meta.GetName()}}
}
