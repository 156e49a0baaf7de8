// Package multicluster runs the jobs of a manager cluster on worker clusters, as the controller of MultiKueue
// admission checks.
//
// The manager's loop (manager.go) reads only caches of the workers, and writes only to the manager. It nominates workers,
// dispatches the job to one that has admitted a copy of its Workload, and gives up on one that is lost. Each connected
// worker has a loop of its own (worker.go), which makes that worker agree with what is stored on the manager, so that a
// slow worker delays no other. The pure decisions of these loops are in dispatch.go and decide.go.
//
// An order of writes keeps a job from running on two workers. The condition workload.Dispatched is stored before
// the job is created on the worker that it names. It is removed only after a live read has shown the job to be
// gone from there, or when the worker is given up. No other worker is chosen for as long as it stands.
package multicluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// eventReason is that of every event about a dispatch.
	eventReason = "MultiKueue"
	// Index names are shared with every other user of an informer, hence the prefix.
	bySet = "multicluster/set"
)

// Dispatcher says who nominates workers, and how.
type Dispatcher int

const (
	// External leaves status.nominatedClusterNames to another controller.
	External Dispatcher = iota
	// AllAtOnce nominates every connected worker that has the job's kind.
	AllAtOnce
	// Incremental nominates a few more workers in each round.
	Incremental
)

// Options configure a Controller.
type Options struct {
	// Loop is for the manager's loop, and for that of each worker. Its clock is the whole controller's.
	Loop    loop.Options
	Kueue   kueueclient.KueueV1beta2Interface
	Dynamic dynamic.Interface
	// Origin is this manager's value of the origin label.
	Origin string
	// GCInterval is how often workers are searched for objects that have no Workload here. Zero leaves such objects alone.
	GCInterval time.Duration
	// LostTimeout is how long a worker that has a job is waited for.
	LostTimeout time.Duration
	Dispatcher  Dispatcher
	// StepSize is how many workers a round of Incremental adds.
	StepSize int
	// ExternalKinds are sent although another controller makes their Workloads.
	ExternalKinds []schema.GroupVersionKind
	// OrchestratePreemption lets the nominated workers preempt for a job one after another, and not all at once.
	OrchestratePreemption bool
	// Dispatched is told of each copy that is created, and Admitted of each check that turns Ready.
	Dispatched, Admitted func(clusterQueue, worker string)
}

// key names a Workload or, with set, the LeaderWorkerSet whose Workloads are decided together.
type key struct {
	cache.ObjectName
	set bool
}

func keyOf(wl *kueue.Workload) key {
	if _, ofParent := wl.Annotations[gatedpods.OwnerKindAnnotation]; ofParent {
		if job := jobOf(wl); job.gvk.GroupKind() == jobkind.LeaderWorkerSetKind {
			return key{job.ObjectName, true}
		}
	}
	return key{ObjectName: cache.MetaObjectToName(wl)}
}

// Controller dispatches Workloads.
type Controller struct {
	opts    Options
	clock   clock.WithTicker
	kinds   *registry.Registry
	remotes *remote.Workers
	writes  *workloadsync.Store
	loop    *loop.Loop[key]
	// clusterLoop and checkLoop write the Active conditions.
	clusterLoop, checkLoop *loop.Loop[string]

	workloads cache.Indexer
	checks    listers.AdmissionCheckLister
	configs   listers.MultiKueueConfigLister
	clusters  listers.MultiKueueClusterLister

	// leading is false on a follower, whose loop would only collect keys.
	leading atomic.Bool
	// inUse is false until there has been a MultiKueue check. Until then, the events of jobs are ignored at no cost.
	inUse atomic.Bool
	// workers maps the name of each connected worker to its *worker.
	workers sync.Map
	// settingKinds keeps an older list of kinds from overwriting a newer one.
	settingKinds sync.Mutex
}

// New returns a Controller. It must be called before the factories start.
func New(kinds *registry.Registry, remotes *remote.Workers, factory kueueinformers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	for _, kind := range opts.ExternalKinds {
		if framework := kinds.DispatchableFramework(kind.GroupKind()); framework != "" {
			return nil, fmt.Errorf("multiKueue.externalFrameworks names %s, which integrations.frameworks enables as %s", kind.GroupKind(), framework)
		}
	}
	api := factory.Kueue().V1beta2()
	workloads := api.Workloads().Informer()
	c := &Controller{
		opts: opts, clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}),
		kinds: kinds, remotes: remotes, writes: workloadsync.NewStore(factory, writes), workloads: workloads.GetIndexer(),
		checks: api.AdmissionChecks().Lister(), configs: api.MultiKueueConfigs().Lister(), clusters: api.MultiKueueClusters().Lister(),
	}
	c.loop = loop.New("dispatch", opts.Loop, c.sync)
	c.clusterLoop = loop.New("worker-clusters", loop.Options{Workers: 2, Metrics: opts.Loop.Metrics, Clock: c.clock}, c.syncCluster)
	c.checkLoop = loop.New("worker-checks", loop.Options{Workers: 2, Metrics: opts.Loop.Metrics, Clock: c.clock}, c.syncCheck)
	kinds.WatchKinds(c.kindsChanged)
	kinds.WatchJobs(c.jobTouched)
	_, err := loop.Watch(workloads, c.workloadChanged)
	_, checksErr := loop.Watch(api.AdmissionChecks().Informer(), c.checkChanged)
	return c, errors.Join(err, checksErr,
		workloads.AddIndexers(cache.Indexers{bySet: func(obj any) ([]string, error) {
			wl := obj.(*kueue.Workload)
			if k := keyOf(wl); k.set {
				return []string{k.String()}, nil
			}
			if workload.Elastic(wl) {
				return []string{slicesOf(write.JobRef(wl).UID)}, nil
			}
			return nil, nil
		}}),
		loop.WatchEach(api.MultiKueueConfigs().Informer(), func(*kueue.MultiKueueConfig) {
			c.addChecks()
			c.addAll()
		}),
		loop.WatchEach(api.MultiKueueClusters().Informer(), func(cluster *kueue.MultiKueueCluster) {
			c.clusterLoop.Add(cluster.Name)
			c.addChecks()
		}),
	)
}

// Run connects to the workers and dispatches until ctx ends. It returns once all its loops have stopped.
func (c *Controller) Run(ctx context.Context) {
	c.leading.Store(true)
	c.kindsChanged()
	var running sync.WaitGroup
	running.Go(func() { c.remotes.Run(ctx, c.workerChanged, c.newWorker) })
	running.Go(func() { c.clusterLoop.Run(ctx) })
	running.Go(func() { c.checkLoop.Run(ctx) })
	c.loop.Run(ctx)
	running.Wait()
}

// HealthyOnWorker reports whether the worker that runs wl finds its pods ready, or has begun the timeout of a later
// stage. Only the worker sees those pods, and it evicts the job itself if they turn out to be late.
func (c *Controller) HealthyOnWorker(wl *kueue.Workload) bool {
	w := c.worker(workload.Worker(wl))
	if w == nil {
		return false
	}
	copied := w.cachedCopy(wl.Namespace, wl.Name)
	return isCurrent(copied, wl, w.Name) && workload.MayRun(copied) && (workload.Is(copied, workload.PodsReady) || workload.AwaitedStage(copied) > 0)
}

// worker returns the loop of a connected worker, or nil.
func (c *Controller) worker(name string) *worker {
	found, _ := c.workers.Load(name)
	w, _ := found.(*worker)
	return w
}

func (c *Controller) kindsChanged() {
	c.settingKinds.Lock()
	kinds := c.kinds.DispatchableKinds()
	for _, kind := range c.opts.ExternalKinds {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	c.remotes.SetKinds(kinds)
	c.settingKinds.Unlock()
	c.addAll()
}

func (c *Controller) addAll() {
	if c.leading.Load() {
		for _, obj := range c.workloads.List() {
			c.add(obj.(*kueue.Workload))
		}
	}
}

// checkChanged syncs no Workload for a mere change of status, which comes whenever any worker is lost or back.
func (c *Controller) checkChanged(old, cur *kueue.AdmissionCheck) {
	if !isMultiKueue(old) && !isMultiKueue(cur) {
		return
	}
	c.checkLoop.Add(cmp.Or(cur, old).Name)
	if old == nil || cur == nil || old.UID != cur.UID || old.Generation != cur.Generation {
		c.inUse.Store(true)
		c.addAll()
	}
}

func isMultiKueue(check *kueue.AdmissionCheck) bool {
	return check != nil && check.Spec.ControllerName == workload.MultiKueue
}

// workerChanged leaves the loops of the other workers alone. A sync there costs live reads, and new offers would wait behind it.
func (c *Controller) workerChanged(name string) {
	c.clusterLoop.Add(name)
	w := c.worker(name)
	for _, obj := range c.workloads.List() {
		if wl := obj.(*kueue.Workload); c.concerns(wl) {
			c.loop.Add(keyOf(wl))
			if w != nil && (workload.Worker(wl) == name || slices.Contains(wl.Status.NominatedClusterNames, name)) {
				w.loop.Add(cache.MetaObjectToName(wl))
			}
		}
	}
}

// add asks for a sync of wl, which may be nil, by the manager's loop and by those of its worker and its nominees.
func (c *Controller) add(wl *kueue.Workload) {
	if !c.concerns(wl) {
		return
	}
	c.loop.Add(keyOf(wl))
	for _, name := range append([]string{workload.Worker(wl)}, wl.Status.NominatedClusterNames...) {
		if w := c.worker(name); w != nil {
			w.loop.Add(cache.MetaObjectToName(wl))
		}
	}
}

// concerns reports whether wl, which may be nil, has a worker or may need one.
func (c *Controller) concerns(wl *kueue.Workload) bool {
	return wl != nil && (workload.Worker(wl) != "" || workload.HasQuota(wl) && (wl.Status.ClusterName != "" || c.checkOf(wl) != nil))
}

func (c *Controller) workloadChanged(old, cur *kueue.Workload) {
	if !c.leading.Load() {
		return
	}
	if cur == nil && c.concerns(old) {
		for _, w := range c.workers.Range {
			w.(*worker).noteDeleted(cache.MetaObjectToName(old))
		}
		// A LeaderWorkerSet has been scaled down. The sync of any other group passes its new size on to the worker.
		for _, sibling := range c.siblings(keyOf(old)) {
			c.add(sibling)
		}
	}
	c.add(old)
	c.add(cur)
	// The current slice of an elastic job may be waiting for its growth.
	if wl := cmp.Or(cur, old); c.inUse.Load() && workload.Predecessor(wl) != "" {
		c.add(c.writes.Cached(wl.Namespace, workload.Predecessor(wl)))
	}
}

func (c *Controller) jobTouched(job *jobkind.Job) {
	if c.inUse.Load() && c.leading.Load() && job.Whole {
		c.add(c.writes.Cached(job.Namespace, job.WorkloadName()))
		for _, wl := range loop.Indexed[*kueue.Workload](c.workloads, bySet, slicesOf(job.UID)) {
			c.add(wl)
		}
	}
}

// checkOf returns the MultiKueue check among those of wl, or nil.
func (c *Controller) checkOf(wl *kueue.Workload) *kueue.AdmissionCheck {
	for _, state := range wl.Status.AdmissionChecks {
		if check, err := c.checks.Get(state.Name); err == nil && isMultiKueue(check) {
			return check
		}
	}
	return nil
}

// factsOf gathers what every decision about wl needs.
func (c *Controller) factsOf(wl *kueue.Workload) facts {
	f := facts{wl: wl, chain: c.chainOf(wl), lostTimeout: c.opts.LostTimeout, orchestrated: c.opts.OrchestratePreemption, now: c.clock.Now()}
	if check := c.checkOf(wl); check != nil {
		f.check = check.Name
		if config, err := workload.ParametersOf(check, "MultiKueueConfig", c.configs.Get); err == nil {
			f.clusters = config.Spec.Clusters
		}
	}
	return f
}
