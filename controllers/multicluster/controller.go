// Package multicluster runs the jobs of a manager cluster on worker clusters, as the controller of MultiKueue
// admission checks.
//
// One loop decides, from caches, and writes only to the manager: it nominates workers, chooses among those that
// admit a copy of the Workload, and gives up on one that is lost. Each connected worker has a loop of its own,
// which makes that worker agree with what is stored on the manager. So no call to a worker holds up another.
//
// A job is never in two places because of an order of writes. The condition workload.Dispatched is stored before
// the job is created on the worker that it names. It is removed only after a live read has shown the job to be
// gone from there, or when the worker is given up. No other worker is chosen for as long as it stands.
package multicluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/livepods"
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
	// Loop is for the deciding loop, and for that of each worker.
	Loop    loop.Options
	Pods    *livepods.Cache
	Dynamic dynamic.Interface
	// Origin is this manager's value of the origin label.
	Origin string
	// GCInterval is how often workers are searched for what has no Workload here. Zero leaves that alone.
	GCInterval time.Duration
	// LostTimeout is how long a worker that has a job is waited for.
	LostTimeout time.Duration
	Dispatcher  Dispatcher
	// StepSize is how many workers a round of Incremental adds.
	StepSize int
	// ExternalKinds are sent although another controller makes their Workloads.
	ExternalKinds []schema.GroupVersionKind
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
	kinds   *registry.Registry
	remotes *remote.Workers
	writes  *workloadsync.Store
	loop    *loop.Loop[key]

	workloads cache.Indexer
	checks    listers.AdmissionCheckLister
	configs   listers.MultiKueueConfigLister
	clusters  listers.MultiKueueClusterLister

	// leading is false on a follower, whose loop would only collect keys.
	leading atomic.Bool
	// inUse is false until there has been a MultiKueue check, and spares every job's event a look at its Workload.
	inUse atomic.Bool
	// workers maps the name of each connected worker to its *worker.
	workers sync.Map
	// announcing keeps an older list of kinds from overwriting a newer one.
	announcing sync.Mutex
}

// New returns a Controller. It must be called before the factories start and remotes run.
func New(kinds *registry.Registry, remotes *remote.Workers, factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	for _, kind := range opts.ExternalKinds {
		if framework := kinds.DispatchableFramework(kind.GroupKind()); framework != "" {
			return nil, fmt.Errorf("multiKueue.externalFrameworks names %s, which integrations.frameworks enables as %s", kind.GroupKind(), framework)
		}
	}
	api := factory.Kueue().V1beta2()
	workloads := api.Workloads().Informer()
	c := &Controller{
		opts: opts, kinds: kinds, remotes: remotes, writes: workloadsync.New(factory, kubeFactory, opts.Pods, writes), workloads: workloads.GetIndexer(),
		checks: api.AdmissionChecks().Lister(), configs: api.MultiKueueConfigs().Lister(), clusters: api.MultiKueueClusters().Lister(),
	}
	c.loop = loop.New("dispatch", opts.Loop, c.sync)
	kinds.WatchKinds(c.kindsChanged)
	kinds.WatchJobs(c.jobTouched)
	remotes.Serve(c.serve)
	remotes.WatchWorkers(c.workerChanged)
	remotes.WatchWorkloads(func(link *remote.Link, copied *kueue.Workload) {
		if w := c.worker(link.Name); w != nil && w.Link == link {
			w.copyTouched(copied)
		}
	})
	remotes.WatchJobs(func(link *remote.Link, job *unstructured.Unstructured) {
		if w := c.worker(link.Name); w != nil && w.Link == link {
			w.jobTouched(job)
		}
	})
	_, err := loop.Watch(workloads, c.workloadChanged)
	_, checksErr := loop.Watch(api.AdmissionChecks().Informer(), c.checkChanged)
	return c, errors.Join(err, checksErr,
		workloads.AddIndexers(cache.Indexers{bySet: func(obj any) ([]string, error) {
			if k := keyOf(obj.(*kueue.Workload)); k.set {
				return []string{k.String()}, nil
			}
			return nil, nil
		}}),
		loop.WatchEach(api.MultiKueueConfigs().Informer(), func(*kueue.MultiKueueConfig) { c.addAll() }),
	)
}

// Run decides until ctx ends, and returns once its workers have.
func (c *Controller) Run(ctx context.Context) {
	c.leading.Store(true)
	c.kindsChanged()
	c.loop.Run(ctx)
}

func (c *Controller) worker(name string) *worker {
	found, _ := c.workers.Load(name)
	w, _ := found.(*worker)
	return w
}

func (c *Controller) sendable() []schema.GroupVersionKind {
	kinds := c.kinds.DispatchableKinds()
	for _, kind := range c.opts.ExternalKinds {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (c *Controller) kindsChanged() {
	c.announcing.Lock()
	c.remotes.SetKinds(c.sendable())
	c.announcing.Unlock()
	c.addAll()
}

func (c *Controller) addAll() {
	if c.leading.Load() {
		for _, obj := range c.workloads.List() {
			c.add(obj.(*kueue.Workload))
		}
	}
}

// checkChanged passes over a new status, which comes whenever any worker is lost or back.
func (c *Controller) checkChanged(old, cur *kueue.AdmissionCheck) {
	if old != nil && cur != nil && old.UID == cur.UID && old.Generation == cur.Generation {
		return
	}
	for _, check := range []*kueue.AdmissionCheck{old, cur} {
		if check != nil && check.Spec.ControllerName == workload.MultiKueue {
			c.inUse.Store(true)
			c.addAll()
			return
		}
	}
}

// workerChanged spares the loops of the other workers, where a sync costs live reads and new offers would wait behind it.
func (c *Controller) workerChanged(name string) {
	if !c.leading.Load() {
		return
	}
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

// add asks for a look at wl by each loop that it concerns.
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

func (c *Controller) concerns(wl *kueue.Workload) bool {
	return workload.Worker(wl) != "" || workload.HasQuota(wl) && (wl.Status.ClusterName != "" || c.checkOf(wl) != nil)
}

func (c *Controller) workloadChanged(old, cur *kueue.Workload) {
	if !c.leading.Load() {
		return
	}
	if old != nil && cur == nil && c.concerns(old) {
		c.workers.Range(func(_, w any) bool {
			w.(*worker).noteDeleted(cache.MetaObjectToName(old))
			return true
		})
		// A LeaderWorkerSet has been scaled down, which one of its other groups passes on.
		for _, sibling := range c.siblings(keyOf(old)) {
			c.add(sibling)
		}
	}
	for _, wl := range []*kueue.Workload{old, cur} {
		if wl != nil {
			c.add(wl)
		}
	}
}

func (c *Controller) jobTouched(job *jobkind.Job) {
	if c.inUse.Load() && c.leading.Load() && job.Whole {
		if wl := c.writes.Cached(job.Namespace, job.WorkloadName()); wl != nil {
			c.add(wl)
		}
	}
}

// checkOf returns the state of the MultiKueue check in wl, or nil.
func (c *Controller) checkOf(wl *kueue.Workload) *kueue.AdmissionCheckState {
	for i, state := range wl.Status.AdmissionChecks {
		if check, err := c.checks.Get(state.Name); err == nil && check.Spec.ControllerName == workload.MultiKueue {
			return &wl.Status.AdmissionChecks[i]
		}
	}
	return nil
}

// stateOf takes a check that has been removed from the queue for one that was passed.
func (c *Controller) stateOf(wl *kueue.Workload) kueue.CheckState {
	if check := c.checkOf(wl); check != nil {
		return check.State
	}
	return kueue.CheckReady
}

// clustersOf returns the workers that wl may go to, in order. It is nil if they are not known.
func (c *Controller) clustersOf(wl *kueue.Workload) []string {
	if state := c.checkOf(wl); state != nil {
		if check, err := c.checks.Get(state.Name); err == nil {
			if config, err := workload.ParametersOf(check, "MultiKueueConfig", c.configs.Get); err == nil {
				return config.Spec.Clusters
			}
		}
	}
	return nil
}

// seeks reports whether a worker is all that wl lacks. One that was admitted before its queue got the check runs here.
func (c *Controller) seeks(wl *kueue.Workload) bool {
	ours := c.checkOf(wl)
	return ours != nil && ours.State == kueue.CheckPending && workload.HasQuota(wl) && !workload.Leaving(wl) && !workload.Is(wl, workload.Admitted) &&
		wl.Status.ClusterName == "" && workload.Worker(wl) == "" &&
		!slices.ContainsFunc(wl.Status.AdmissionChecks, func(other kueue.AdmissionCheckState) bool {
			return other.Name != ours.Name && other.State != kueue.CheckReady
		})
}

// assigned reports whether wl has a worker, and nothing has begun to take it away from there.
func (c *Controller) assigned(wl *kueue.Workload) bool {
	state := c.stateOf(wl)
	return wl.Status.ClusterName != "" && workload.HasQuota(wl) && !workload.Leaving(wl) && (state == kueue.CheckPending || state == kueue.CheckReady)
}

// unsent reports whether the worker of wl, which is assigned, has yet to get the job. A check is also Pending when
// its queue has gained it since.
func (c *Controller) unsent(wl *kueue.Workload) bool {
	return c.stateOf(wl) == kueue.CheckPending && !workload.Is(wl, workload.Admitted)
}

// answer sets the check of want, a copy of a Workload. With no check to ask for a retry, it evicts instead.
func (c *Controller) answer(want *kueue.Workload, state kueue.CheckState, message string) {
	switch check := c.checkOf(want); {
	case check != nil:
		workload.SetCheckState(check, state, message, time.Now())
	case state == kueue.CheckRetry:
		workload.Evict(want, workload.ReasonAdmissionCheck, "", message, time.Now())
	}
}

// tell stores an answer, and repeats it in an event made by write.Normal or write.Warning.
func (c *Controller) tell(ctx context.Context, wl *kueue.Workload, state kueue.CheckState, event eventType, message string) error {
	want := workload.EditStatus(wl)
	c.answer(want, state, message)
	return c.writes.WriteStatus(ctx, wl, want, event(write.WorkloadRef(wl), eventReason, message))
}
