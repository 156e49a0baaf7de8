// Package queues shows what the engine knows in the status of ClusterQueues, LocalQueues, Cohorts and
// QueuePolicies, and keeps ClusterQueues, ResourceFlavors, Topologies and AdmissionChecks from vanishing while
// they are in use. A new or edited object is written at once; all else is gathered for a second, or longer under load.
package queues

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	sluiceclient "github.com/sluice/sluice/generated/clientset/versioned/typed/sluice/v1alpha1"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// Counts are written this often at most, and less often while the writer is busy.
const period, busyPeriod = time.Second, 5 * time.Second

// Engine is the owner of the engine. By the time Run is called it must know all that is stored.
type Engine interface {
	// View calls read while the engine stands still.
	View(read func(engine.View))
	// Changed returns the names whose report may differ since the last call.
	Changed() engine.Changed
}

// Options configure a Controller.
type Options struct {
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
	kind            kind
	namespace, name string
}

// Controller writes the status and finalizers of queues and of what they list.
type Controller struct {
	writer       *write.Writer
	client       kueueclient.KueueV1beta2Interface
	policyClient sluiceclient.QueuePolicyInterface
	engine       Engine

	clusterQueues listers.ClusterQueueLister
	localQueues   listers.LocalQueueLister
	cohorts       listers.CohortLister
	flavors       listers.ResourceFlavorLister
	topologies    listers.TopologyLister
	checks        listers.AdmissionCheckLister
	policies      sluicelisters.QueuePolicyLister
	informers     map[kind]cache.SharedIndexInformer

	// Edits have a loop of their own, so that they do not wait behind the counts of every busy queue.
	edits, counts *loop.Loop[key]
	polled        time.Time
	// rewritten has the keys whose status has changed since the last poll. A sync that saw an older copy may
	// have found nothing to write, and the engine would not name the key again.
	rewritten sync.Map
	// running is false on a follower, whose loops would otherwise collect keys for ever.
	running atomic.Bool
}

// New returns a Controller that watches the informers of factory, which must not have been started.
func New(factory informers.SharedInformerFactory, writer *write.Writer, client versioned.Interface, owner Engine, opts Options) (*Controller, error) {
	api, policies := factory.Kueue().V1beta2(), factory.Sluice().V1alpha1().QueuePolicies()
	c := &Controller{
		writer: writer, client: client.KueueV1beta2(), policyClient: client.SluiceV1alpha1().QueuePolicies(), engine: owner,
		clusterQueues: api.ClusterQueues().Lister(),
		localQueues:   api.LocalQueues().Lister(),
		cohorts:       api.Cohorts().Lister(),
		flavors:       api.ResourceFlavors().Lister(),
		topologies:    api.Topologies().Lister(),
		checks:        api.AdmissionChecks().Lister(),
		policies:      policies.Lister(),
		informers: map[kind]cache.SharedIndexInformer{
			clusterQueue: api.ClusterQueues().Informer(),
			localQueue:   api.LocalQueues().Informer(),
			cohort:       api.Cohorts().Informer(),
			flavor:       api.ResourceFlavors().Informer(),
			topology:     api.Topologies().Informer(),
			check:        api.AdmissionChecks().Informer(),
			policy:       policies.Informer(),
		},
	}
	c.edits = loop.New("queue-edits", opts.Loop, c.sync)
	c.counts = loop.New("queue-counts", opts.Loop, c.sync)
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
					c.rewritten.Store(keyOf(kind, cur), nil)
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
	if c.edited(key{kind: policy, name: cmp.Or(old, cur).Name}); old == nil {
		return
	}
	for _, name := range flavorsOf(old) {
		c.edited(key{kind: flavor, name: name})
	}
	for _, name := range checksOf(old) {
		c.edited(key{kind: check, name: name})
	}
}

// flavorChanged looks again at a Topology that a flavor may have stopped naming.
func (c *Controller) flavorChanged(old, _ *kueue.ResourceFlavor) {
	if old != nil && old.Spec.TopologyName != "" {
		c.edited(key{kind: topology, name: old.Spec.TopologyName})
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
	wait.UntilWithContext(ctx, c.poll, period)
	loops.Wait()
}

func (c *Controller) poll(context.Context) {
	if c.writer.Busy() && time.Since(c.polled) < busyPeriod {
		return
	}
	c.polled = time.Now()
	// A key that was added twice could be written twice.
	changed, due := c.engine.Changed(), sets.New[key]()
	for _, name := range changed.ClusterQueues {
		due.Insert(key{kind: clusterQueue, name: name})
	}
	if len(changed.ClusterQueues) > 0 {
		flavors, _ := c.flavors.List(labels.Everything()) // A lister never fails to list.
		for _, obj := range flavors {
			if obj.DeletionTimestamp != nil {
				due.Insert(key{kind: flavor, name: obj.Name})
			}
		}
	}
	for _, name := range changed.LocalQueues {
		due.Insert(key{kind: localQueue, namespace: name.Namespace, name: name.Name})
	}
	for _, name := range changed.Cohorts {
		due.Insert(key{kind: cohort, name: name})
	}
	for k := range c.rewritten.Range {
		c.rewritten.Delete(k)
		due.Insert(k.(key))
	}
	for k := range due {
		c.counts.Add(k)
	}
}

func (c *Controller) sync(ctx context.Context, k key) (err error) {
	switch k.kind {
	case clusterQueue:
		err = c.syncClusterQueue(ctx, k.name)
	case localQueue:
		err = c.syncLocalQueue(ctx, types.NamespacedName{Namespace: k.namespace, Name: k.name})
	case cohort:
		err = c.syncCohort(ctx, k.name)
	case flavor:
		err = c.syncFlavor(ctx, k.name)
	case topology:
		err = c.syncTopology(ctx, k.name)
	case check:
		err = c.syncCheck(ctx, k.name)
	case policy:
		err = c.syncPolicy(ctx, k.name)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", k.kind, cache.NewObjectName(k.namespace, k.name), err)
	}
	return nil
}

func keyOf(kind kind, obj any) key {
	meta := obj.(metav1.Object)
	return key{kind: kind, namespace: meta.GetNamespace(), name: meta.GetName()}
}

// sameSpec reports whether a and b are one object, with no edit or deletion between them.
func sameSpec(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp())
}
