// Package usage adds up, in each LocalQueue's UsageLedger, the quota that its Workloads have while they are admitted
// and what their live pods take beyond that. It also keeps there the record of each job that has ended.
//
// The leader remembers the runs that it sees. A checkpoint adds the part of each run that lies after the ledger's
// countedUntil, and moves that time on in the same conditional write. So nothing is counted twice, even if the
// checkpoint is repeated or the outcome of an earlier one is unknown. A new leader starts from the stored Workloads.
// So a Workload may not forget a run, or go, until the ledger has that; see Keep.
package usage

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	sluiceclient "github.com/sluice/sluice/generated/clientset/versioned/typed/sluice/v1alpha1"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
)

// A checkpoint stops this far short of the present, so that the starts and ends before it have been seen.
const lag = 5 * time.Second

// Options configure a Controller.
type Options struct {
	// Loop tunes the workers. Its clock is the whole controller's.
	Loop loop.Options
	// Interval is the time between checkpoints. With 0 there are none.
	Interval time.Duration
	// HistoryMaxAge and HistoryMaxBytes bound the pages of ended jobs in the whole cluster.
	HistoryMaxAge   time.Duration
	HistoryMaxBytes int64
	// Namespace is the operator's.
	Namespace string
	Metadata  metadata.Interface
	// JobGoesOn reports whether the job of a Workload exists, and has neither ended nor been deleted.
	JobGoesOn func(*kueue.Workload) bool
	// Counted is told of each sum that a stored checkpoint added.
	Counted func(queue types.NamespacedName, flavor string, resource corev1.ResourceName, seconds float64)
}

// Controller writes the UsageLedgers. A checkpoint reads its ledger first, since the cache leaves out the field recent.
type Controller struct {
	opts      Options
	clock     clock.Clock
	writer    *write.Writer
	client    sluiceclient.SluiceV1alpha1Interface
	workloads cache.SharedInformer

	workloadLister kueuelisters.WorkloadLister
	clusterQueues  kueuelisters.ClusterQueueLister
	localQueues    kueuelisters.LocalQueueLister
	ledgers        sluicelisters.UsageLedgerLister
	policies       sluicelisters.QueuePolicyLister

	meter meter
	// measuring is true once the meter has every stored Workload.
	measuring, leading atomic.Bool
	// Each of these loops writes checkpoints: the periodic ones, those that a write waits for, and those that can wait their turn.
	periodic, urgent, paced *loop.Loop[types.NamespacedName]
	// The checkpoints of tidying also visit idle queues. finalizers keeps those of the ledgers.
	tidying, finalizers *loop.Loop[types.NamespacedName]
	// writing lets one checkpoint of a queue run at a time. A queue has the lock that its name hashes to.
	writing keymutex.KeyMutex
	pace    flowcontrol.RateLimiter
	// lastPaced is when a queue was last added to paced.
	lastPaced atomic.Pointer[time.Time]

	mu sync.Mutex // guards the maps
	// requests has what the next checkpoint of each queue must include.
	requests map[types.NamespacedName]*request
	// failed says when a requested checkpoint of a queue last failed.
	failed map[types.NamespacedName]time.Time
}

// New returns a Controller. The informers of factory must not have been started.
func New(factory informers.SharedInformerFactory, writer *write.Writer, client sluiceclient.SluiceV1alpha1Interface, opts Options) (*Controller, error) {
	theirs, ours := factory.Kueue().V1beta2(), factory.Sluice().V1alpha1()
	c := &Controller{
		opts: opts, writer: writer, client: client, workloads: theirs.Workloads().Informer(), writing: keymutex.NewHashed(1024),
		workloadLister: theirs.Workloads().Lister(), clusterQueues: theirs.ClusterQueues().Lister(), localQueues: theirs.LocalQueues().Lister(),
		ledgers: ours.UsageLedgers().Lister(), policies: ours.QueuePolicies().Lister(),
	}
	c.clock = cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{})
	c.requests, c.failed = map[types.NamespacedName]*request{}, map[types.NamespacedName]time.Time{}
	c.pace = flowcontrol.NewTokenBucketRateLimiter(pacedPerSecond, pacedBurst)
	single := loop.Options{Metrics: opts.Loop.Metrics, Clock: opts.Loop.Clock}
	// Under load each checkpoint gives way to other writes for a moment, so one worker would reach only a few hundred queues a minute.
	c.periodic = loop.New("usage", opts.Loop, func(ctx context.Context, queue types.NamespacedName) error {
		return c.backgroundCheckpoint(ctx, queue, false)
	})
	c.tidying = loop.New("usage-tidying", single, func(ctx context.Context, queue types.NamespacedName) error {
		return c.backgroundCheckpoint(ctx, queue, true)
	})
	c.urgent = loop.New("usage-urgent", opts.Loop, c.serve)
	c.paced = loop.New("usage-paced", single, c.awaitTurn)
	c.finalizers = loop.New("usage-finalizers", single, c.syncFinalizer)
	return c, errors.Join(
		loop.WatchEach(ours.UsageLedgers().Informer(), func(stored *sluice.UsageLedger) {
			if c.leading.Load() {
				c.finalizers.Add(cache.MetaObjectToName(stored).AsNamespacedName())
			}
		}),
		loop.WatchEach(ours.QueuePolicies().Informer(), func(policy *sluice.QueuePolicy) {
			if len(policy.Spec.Budgets) > 0 && c.leading.Load() {
				c.addLedgers(c.finalizers)
			}
		}),
	)
}

// addLedgers adds every ledger to a loop.
func (c *Controller) addLedgers(l *loop.Loop[types.NamespacedName]) {
	all, _ := c.ledgers.List(labels.Everything()) // A cache never fails.
	for _, stored := range all {
		l.Add(cache.MetaObjectToName(stored).AsNamespacedName())
	}
}

// Run works until ctx ends. The informers must be fresh.
func (c *Controller) Run(ctx context.Context) {
	var writing sync.WaitGroup
	defer writing.Wait()
	if c.opts.Interval != 0 && c.measure(ctx) {
		for _, l := range []*loop.Loop[types.NamespacedName]{c.periodic, c.urgent, c.paced, c.tidying} {
			writing.Go(func() { l.Run(ctx) })
		}
		writing.Go(func() { c.keepTime(ctx) })
	}
	// Even without checkpoints, no namespace may hang on the finalizer of an earlier ledger.
	c.leading.Store(true)
	c.addLedgers(c.finalizers)
	c.finalizers.Run(ctx)
}

// measure shows the meter every Workload from now on, and reports whether it has them all. It begins only now, so that a
// follower does not spend memory on runs that it will never count.
func (c *Controller) measure(ctx context.Context) bool {
	watch, err := loop.Watch(c.workloads, func(old, cur *kueue.Workload) { c.meter.observe(old, cur, c.clock.Now().Unix()) })
	// That fails only if the informer has stopped, as it does when the process ends.
	c.measuring.Store(err == nil && cache.WaitFor(ctx, "", watch.HasSyncedChecker()))
	return c.measuring.Load()
}

// keepTime starts the work that is due after each interval.
func (c *Controller) keepTime(ctx context.Context) {
	for intervals := 1; ; intervals++ {
		select {
		case <-ctx.Done():
			return
		case <-c.clock.After(c.opts.Interval):
		}
		for _, queue := range c.meter.queues() {
			c.periodic.Add(queue)
		}
		if intervals%tidyEvery == 0 {
			c.addLedgers(c.tidying)
		}
		if intervals%expireEvery == 1 {
			if err := c.expirePages(ctx); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot delete old history, and will try again")
			}
		}
	}
}

// Extras counts what live pods are charged beyond the stored admissions.
func (c *Controller) Extras(changed []engine.Extra) {
	if c.opts.Interval != 0 {
		c.meter.observeExtras(changed, c.clock.Now().Unix())
	}
}
