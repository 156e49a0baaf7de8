// Package kinds tells people whether each JobKind works, and looks after the Workloads that a kind leaves
// behind when it stops being queued. Which kinds are queued is decided by the registry, on every replica.
package kinds

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// Options configure a Controller.
type Options struct {
	// Loop gives the metrics. Each loop has one worker.
	Loop  loop.Options
	Clock clock.PassiveClock
	Pods  *livepods.Cache
	// Mutating and Validating name the operator's webhook configurations.
	Mutating, Validating string
}

// Controller writes the status of JobKinds, and the last steps of Workloads whose kind is not queued.
type Controller struct {
	opts    Options
	kinds   *registry.Registry
	clients registry.Clients
	writes  write.Workloads

	jobKinds  sluicelisters.JobKindLister
	workloads kueuelisters.WorkloadLister

	statusLoop   *loop.Loop[string]
	leftoverLoop *loop.Loop[cache.ObjectName]
	// leading is false on a follower, whose loops would only collect keys.
	leading atomic.Bool

	// Each of these belongs to the one worker of a loop.
	webhooksSince map[string]time.Time
	noPodsSince   map[cache.ObjectName]time.Time
}

// New returns a Controller. It must be called before factory starts.
func New(kinds *registry.Registry, factory informers.SharedInformerFactory, clients registry.Clients, writes write.Workloads, opts Options) (*Controller, error) {
	jobKinds, workloads := factory.Sluice().V1alpha1().JobKinds(), factory.Kueue().V1beta2().Workloads()
	c := &Controller{
		opts: opts, kinds: kinds, clients: clients, writes: writes, jobKinds: jobKinds.Lister(), workloads: workloads.Lister(),
		webhooksSince: map[string]time.Time{}, noPodsSince: map[cache.ObjectName]time.Time{},
	}
	opts.Loop.Workers = 1
	c.statusLoop = loop.New("job-kinds", opts.Loop, c.syncStatus)
	c.leftoverLoop = loop.New("leftovers", opts.Loop, c.syncLeftover)
	kinds.WatchKinds(c.addAll)
	opts.Pods.Watch(c.podTouched)
	return c, errors.Join(loop.WatchEach(jobKinds.Informer(), c.addJobKind), loop.WatchEach(workloads.Informer(), c.addWorkload))
}

// Run works until ctx ends. The informers must have synced, and the registry must have looked at every kind.
func (c *Controller) Run(ctx context.Context) {
	c.leading.Store(true)
	c.addAll()
	var loops sync.WaitGroup
	loops.Go(func() { c.statusLoop.Run(ctx) })
	c.leftoverLoop.Run(ctx)
	loops.Wait()
}

func (c *Controller) addAll() {
	// A lister's List never fails.
	jobKinds, _ := c.jobKinds.List(labels.Everything())
	workloads, _ := c.workloads.Workloads(metav1.NamespaceAll).List(labels.Everything())
	for _, kind := range jobKinds {
		c.addJobKind(kind)
	}
	for _, wl := range workloads {
		c.addWorkload(wl)
	}
}

func (c *Controller) addJobKind(kind *sluice.JobKind) {
	if c.leading.Load() {
		c.statusLoop.Add(kind.Name)
	}
}

func (c *Controller) addWorkload(wl *kueue.Workload) {
	if c.leading.Load() && c.kinds.KindStateOf(wl) != registry.KindHandled {
		c.leftoverLoop.Add(cache.MetaObjectToName(wl))
	}
}

func (c *Controller) podTouched(pod *live.Pod) {
	if wl := c.opts.Pods.WorkloadOf(pod); wl != nil {
		c.addWorkload(wl)
	}
}
